"""quantscope bake: a model that takes interleaved bytes."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from quantscope.cli import options

if TYPE_CHECKING:
    from quantscope.repair.bake import Baking


class Kind(StrEnum):
    UINT8 = "uint8"
    INT8 = "int8"
    BGRA8 = "bgra8"


def bake(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A float32, fp16 or int8 model.")],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="Where to write the baked model.")],
    recipe: options.Recipe = None,
    kind: Annotated[
        Kind,
        typer.Option("--input", case_sensitive=False, help="RGB, RGB less 128, or BGRA."),
    ] = Kind.UINT8,
    fold: Annotated[
        bool, typer.Option("--fold", help="Fold the normalisation into the first convolution.")
    ] = False,
    name: Annotated[
        list[str] | None,
        typer.Option(
            "--name",
            metavar="NAME",
            help="The input to change, where there are several. Can be repeated.",
        ),
    ] = None,
    images: Annotated[
        list[str] | None,
        typer.Option("--images", metavar="PATH", help="Check on these too. Can be repeated."),
    ] = None,
) -> None:
    """Move channel order, normalisation, transposition and the cast into the model."""
    from quantscope.cli.terminal import say
    from quantscope.files import check_destination
    from quantscope.graph.load import load_model
    from quantscope.images import find_images
    from quantscope.repair.bake import bake as run

    network, pictures = load_model(model), find_images(images or [])
    inputs = [*network.files, *pictures, *([Path(recipe)] if recipe else [])]
    check_destination(out, inputs)
    baking = run(network, recipe, kind.value, fold=fold, names=name or (), images=pictures)
    baking.save(out, [*inputs, Path(baking.recipe.name)])
    for line in [*_lines(baking), f"Wrote {out}"]:
        say(line, whole=True)


def _lines(baking: "Baking") -> list[str]:
    from quantscope.preprocess import describe
    from quantscope.preprocess.steps import PIXEL_STEPS, Reorder
    from quantscope.runtimes.inputs import shape_text

    first, channels = baking.after[0], baking.recipe.channels.replace("L", "grey")
    lines = [
        f"Input '{old.name}': {old.dtype} {shape_text(old.shape)} → {new.dtype} "
        f"{shape_text(new.shape)}, {channels}" + " as pixel − 128" * (new.dtype == "int8")
        for old, new in zip(baking.before, baking.after, strict=True)
    ]
    unit = "an image" if all(first.shape[first.layout.index(axis)] for axis in "HW") else "a pixel"
    saved = baking.bytes_before - baking.bytes_after
    change = f"{saved:,} saved ({saved / baking.bytes_before:.0%})"
    lines.append(
        f"Bytes {unit}: {baking.bytes_before:,} → {baking.bytes_after:,}, "
        + (change if saved >= 0 else f"{-saved:,} more")
    )
    if baking.folded:
        lines.append(f"Folded into the convolution that gives '{', '.join(baking.folded)}'.")
    difference = baking.check.difference
    outcome = f"within {difference:.1e} of their largest value" if difference else "identical"
    steps = (step for step in baking.recipe.steps if isinstance(step, PIXEL_STEPS))
    geometry = [step for step in steps if not isinstance(step, Reorder)]
    return [
        *lines,
        *baking.notes,
        f"Checked against the original on {baking.check.images} images: outputs {outcome}.",
        *["The application still does:"] * bool(geometry),
        *(f"  {step.op:<7} {describe(step)}" for step in geometry),
    ]
