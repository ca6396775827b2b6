"""quantscope preprocess: an image as a model's input tensor."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from quantscope.preprocess import Recipe, Stage


def preprocess(
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="The image file.")],
    recipe: Annotated[
        str | None,
        typer.Option(
            metavar="R",
            help="A preset, a TOML recipe, or a Hugging Face or timm config. "
            "Left out: what the model's metadata or a file beside it says.",
        ),
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(metavar="M", help="The ONNX or TFLite model that sets size, layout and type."),
    ] = None,
    device: Annotated[
        str, typer.Option(metavar="D", help="Where the steps run: cpu, cuda or cuda:NUMBER.")
    ] = "cpu",
    out: Annotated[
        Path | None, typer.Option(metavar="F.npy", help="Write the input tensor to this .npy.")
    ] = None,
    stages: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write each stage here as .npy.")
    ] = None,
    save_recipe: Annotated[
        Path | None,
        typer.Option(metavar="F.toml", help="Write the steps that ran as a TOML recipe."),
    ] = None,
) -> None:
    """Turn an image into a model's input tensor, and list the stages on the way."""
    import numpy as np

    from quantscope.cli.terminal import say
    from quantscope.compare.preprocess import fitted_recipe, run_on
    from quantscope.files import check_destinations
    from quantscope.preprocess import save_recipe as save
    from quantscope.view.exports import save_array

    network = None
    if model:
        from quantscope.runtimes.tflite_source import load_either

        network = load_either(model)
    fitted = fitted_recipe(recipe, network)
    results = [stage.on_host() for stage in run_on(device, fitted, image)]
    # A recipe read from a file goes by its path.
    inputs = [image, Path(fitted.name), *(network.files if network else [])]
    arrays = _stage_files(results, stages) if stages else []
    arrays += [(out, results[-1])] if out else []
    check_destinations([save_recipe, *(path for path, _ in arrays)], inputs)

    _print_stages(fitted, results)
    for path, stage in arrays:
        save_array(np.ascontiguousarray(stage.tensor.data), path, inputs)
    if save_recipe:
        save(fitted, save_recipe, inputs)
    for written in filter(None, (stages, out, save_recipe)):
        say(f"Wrote {written}", whole=True)


def _stage_files(results: Sequence["Stage"], folder: Path) -> list[tuple[Path, "Stage"]]:
    from quantscope.errors import OutputError

    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as cause:
        raise OutputError(
            f"Cannot make the folder {folder}: {cause.strerror}. Choose another for --stages."
        ) from cause
    return [
        (folder / f"{number}_{stage.name.replace(' ', '_')}.npy", stage)
        for number, stage in enumerate(results)
    ]


def _print_stages(recipe: "Recipe", results: Sequence["Stage"]) -> None:
    from quantscope.cli.terminal import print_table, say

    say(f"Recipe {recipe.name}", "bold", whole=True)
    print_table(("Stage", "Shape", "Type", "Order", "Range", "Step"), map(_row, results), ())


def _row(stage: "Stage") -> Sequence[str]:
    data = stage.tensor.data
    extent = f"{float(data.min()):.4g}..{float(data.max()):.4g}"
    shape = "×".join(map(str, data.shape))
    return stage.name, shape, stage.tensor.dtype, stage.channels, extent, stage.description
