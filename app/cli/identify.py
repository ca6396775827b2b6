"""quantscope identify: what an application did to an image."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from quantscope.cli import options
from quantscope.errors import InputError

if TYPE_CHECKING:
    from quantscope.diagnose.identify import Cost, Identification

_VERDICTS = {
    "exact": "This gives every value of the dump, to the rounding of its type:",
    "close": "This is close, {error:.2g} pixel levels RMS from the dump, but not exact:",
    "rough": "The dump shows this picture, but the nearest recipe is {error:.2g} pixel levels RMS "
    "away, so its resize and its last digits are not to be trusted:",
}


def identify(
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="The image or raw frame.")],
    dump: Annotated[
        Path, typer.Argument(metavar="DUMP", help="The input tensor that the application built.")
    ],
    model: Annotated[
        Path | None, typer.Option(metavar="M", help="The ONNX or TFLite model that it was for.")
    ] = None,
    recipe: Annotated[
        str | None,
        typer.Option(metavar="R", help="The intended recipe: lists what differs, and its cost."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="RECIPE", help="Write the recipe found as TOML.")
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(metavar="N", help="The input, where the model or the dump has several."),
    ] = None,
    size: Annotated[
        str | None,
        typer.Option(metavar="HEIGHTxWIDTH", help="The tensor's size, where the model's is free."),
    ] = None,
    json: options.Json = None,
) -> None:
    """Find the recipe that turned an image into an application's input tensor."""
    from dataclasses import replace

    import msgspec

    from quantscope.cli.terminal import say
    from quantscope.diagnose.identify import identify as run
    from quantscope.files import check_destinations, json_bytes, write_file
    from quantscope.preprocess import save_recipe
    from quantscope.runtimes.tflite_source import load_either

    network = load_either(model) if model else None
    inputs = [image, dump, *([Path(recipe)] if recipe else []), *(network.files if network else [])]
    inputs += dump.rglob("*") if dump.is_dir() else ()
    check_destinations((out, json), inputs)
    found = run(image, dump, network, recipe, name=name, size=_size(size))
    _print(found, compared=recipe is not None)
    if json:
        document = msgspec.to_builtins(replace(found, recipe=None))
        document["recipe"] = found.recipe and found.recipe.steps
        write_file(json, json_bytes(document), inputs)
    if not found.fits or not found.recipe:
        raise InputError(
            f"No recipe turns {image} into {dump}. Check that the tensor was made from this very "
            "image, and dumped whole, just before the model ran."
        )
    if out:
        slips = "".join(f" Not included: {slip.message}" for slip in found.slips)
        description = f"Found from {image.name} and {dump.name}: {found.verdict}.{slips}"
        save_recipe(replace(found.recipe, description=description), out, inputs)
        say(f"Wrote {out}", whole=True)


def _size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"([1-9][0-9]{0,3})(?:[x×,]([1-9][0-9]{0,3}))?", text.lower())
    if not match:
        raise InputError(f"--size {text} is not a size. Give height and width, as in 480x640.")
    return int(match[1]), int(match[2] or match[1])


def _print(found: "Identification", *, compared: bool) -> None:
    from quantscope.cli.terminal import say
    from quantscope.diagnose.identify.aspects import summary
    from quantscope.preprocess import describe

    if found.recipe:
        say(summary(found.recipe), "bold")
        for slip in found.slips:
            say(f"Slip: {slip.message}", "bold red")
        verdict = _VERDICTS[found.verdict].format(error=found.error_levels)
        say(f"Slips apart, t{verdict[1:]}" if found.slips else verdict)
        for step in found.recipe.steps:
            say(f"  {step.op:<10} {describe(step)}")
    for tie in found.ties:
        say(f"This image cannot tell the {tie.aspect} from: {' | '.join(tie.others)}.")
    for note in found.notes:
        say(note)
    if compared and found.recipe:
        say("")
        say("Against the intended recipe:" + " no step differs." * (not found.differences), "bold")
    for difference in found.differences:
        change = f"{difference.found}, where {difference.intended} was intended"
        say(f"  {difference.aspect}: {change if difference.intended else 'the slip above'}")
        if difference.cost:
            say(f"    {_cost_text(difference.cost)}")
    if found.total_cost and (found.differences or found.verdict != "exact"):
        say(f"The dump as it is: {_cost_text(found.total_cost)}")


def _cost_text(cost: "Cost") -> str:
    def decibels(sqnr: float) -> str:
        if math.isnan(sqnr):
            return "not finite or of another shape"
        return "unchanged" if sqnr == math.inf else f"SQNR {sqnr:.1f} dB"

    text = f"input {decibels(cost.input_sqnr_db)}"
    if cost.output_sqnr_db is not None:
        text += f", output {decibels(cost.output_sqnr_db)}"
    if cost.top_class:
        before, after = cost.top_class
        text += f", top class {before} " + ("kept" if before == after else f"→ {after}")
    return text
