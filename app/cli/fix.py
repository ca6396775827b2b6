"""quantscope fix: an accurate int8 or fp16 model."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from quantscope.cli import options
from quantscope.errors import InputError

if TYPE_CHECKING:
    from quantscope.repair.fix import Fixed, Score

_MOST_NOTES = 8
_SLOWER = 1.1
_OTHER_GRID = (
    "TensorRT rounds on a symmetric grid, which these biases were not corrected for. "
    "--target tensorrt gives it a more accurate model."
)


class Target(StrEnum):
    INT8 = "int8"
    TENSORRT = "tensorrt"
    FP16 = "fp16"


def fix(
    reference: options.Reference,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="Where to write the model.")],
    images: options.Images = None,
    recipe: options.Recipe = None,
    wide: Annotated[
        float,
        typer.Option(
            metavar="PERCENT",
            help="The largest share of Conv, Gemm and MatMul layers whose input may stay float.",
        ),
    ] = 10,
    target: Annotated[
        Target | None,
        typer.Option(
            case_sensitive=False,
            help="tensorrt is int8 with symmetric activations. "
            "Left out: int8, or tensorrt with --tensorrt-cache.",
        ),
    ] = None,
    held_out: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Images to judge on. Left out: every fifth of --images."),
    ] = None,
    tensorrt_cache: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the ranges as a calibration cache.")
    ] = None,
    aimet_encodings: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the ranges for AIMET and QNN.")
    ] = None,
    balanced: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the float model with its channels balanced."),
    ] = None,
    inputs: options.Inputs = None,
    classes: options.Classes = None,
    task: options.Task = None,
    decoder: options.Decoder = None,
    json: options.Json = None,
) -> None:
    """Make an accurate int8 or fp16 model from a float one and unlabelled images."""
    unused = dict.fromkeys(
        ("candidate", "candidate_recipe", "provider_option", "precision", "labels")
    )
    settings = options.settings(locals() | unused | {"provider": "cpu"})

    from quantscope.cli.progress import stopped_by_interrupt
    from quantscope.compare.given import list_images
    from quantscope.files import check_destinations, write_file
    from quantscope.graph.save import check_onnx_name, save_model
    from quantscope.repair import fix as repair
    from quantscope.repair.fix.result import NO_RANGES

    for path in filter(None, (out, balanced)):
        check_onnx_name(path)
    floats = out.with_name(f"{out.stem}_float.onnx") if tensorrt_cache or aimet_encodings else None
    target = target or (Target.TENSORRT if tensorrt_cache else Target.INT8)
    if floats and target == Target.FP16:
        raise InputError(NO_RANGES)
    if balanced and target == Target.FP16:
        raise InputError("Channels are not balanced for fp16. Leave --balanced out.")
    written = list(filter(None, (out, floats, tensorrt_cache, aimet_encodings, balanced, json)))
    with _stage_bars() as progress, stopped_by_interrupt() as cancel:
        pictures, apart = list_images(settings.images), list_images(held_out or ())
        comparison = settings.comparison()
        read = [*comparison.files, *settings.side_files(), *map(Path, map(str, pictures + apart))]
        check_destinations(written, read)
        fixed = repair.fix(
            comparison,
            pictures,
            wide=wide,
            target=target.value,
            held_out=apart,
            task=settings.task_choice(),
            class_names=settings.class_names(),
            progress=progress,
            cancel=cancel,
        )
    label = fixed.after.model.replace(fixed.model.name, out.name)
    fixed = replace(fixed, after=replace(fixed.after, model=label))
    fixed.save(out)
    if floats:
        fixed.save_ranges(floats, tensorrt_cache=tensorrt_cache, aimet_encodings=aimet_encodings)
    if balanced and fixed.balanced:
        save_model(fixed.balanced, balanced, read)
    if json:
        write_file(json, fixed.as_json(), read)
    if tensorrt_cache and target == Target.INT8:
        fixed.notes.insert(int(fixed.after.is_poor), _OTHER_GRID)
    _print(fixed, written, floats)


@contextmanager
def _stage_bars() -> Iterator[Callable[[str, int, int], None]]:
    """One bar at a time: each stage begins with a count of zero."""
    from quantscope.cli.progress import progress_bar

    with ExitStack() as current:
        advance = current.enter_context(progress_bar("Opening"))

        def progress(stage: str, done: int, total: int) -> None:
            nonlocal advance
            if not done:
                current.close()
                advance = current.enter_context(progress_bar(stage))
            advance(total, done)

        yield progress


def _print(fixed: "Fixed", written: list[Path], floats: Path | None) -> None:
    from quantscope.cli.terminal import say
    from quantscope.repair.fix.result import POOR
    from quantscope.view.text import counted

    held = f", and judged on {counted(len(fixed.held_out), 'other')}" * bool(fixed.held_out)
    say(f"Calibrated on {counted(len(fixed.calibrated_on), 'image')}{held}.")
    say()
    for change in fixed.changes:
        say(f"- {change}")
    say()
    for title, score in (("Before", fixed.before), ("After", fixed.after)):
        if score:
            say(f"{title:<7} {score.model}")
            say(f"        {_sentence(score)}", "bold")
    say()
    for path in written:
        remark = ": the float model to use with the ranges" * (path is floats)
        say(f"Wrote {path}{remark}", whole=True)
    for note in fixed.notes[:_MOST_NOTES]:
        say(note, "bold red" if note == POOR else "yellow")
    if len(fixed.notes) > _MOST_NOTES:
        say(f"and {len(fixed.notes) - _MOST_NOTES} more, which --json lists", "yellow")
    if fixed.time_ratio and fixed.time_ratio >= _SLOWER:
        say(
            f"On this CPU it takes {fixed.time_ratio:.1f} times as long as the float model. "
            "`quantscope profile`, given both, shows where. Other hardware will differ.",
            "yellow",
        )


def _sentence(score: "Score") -> str:
    from quantscope.view.text import decibels
    from quantscope.view.verdict import figures_sentence

    sqnr = f"Output SQNR: {decibels(score.sqnr_db, ' dB')}."
    return f"{figures_sentence(score.task.figures)} {sqnr}" if score.task else sqnr
