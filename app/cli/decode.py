"""quantscope decode: a dump as real values, in the reference's layout."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from quantscope.errors import InputError

if TYPE_CHECKING:
    from quantscope.dumps import Dumps, Entry, Reading, Solution
    from quantscope.tensors import Tensor


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


def decode(
    dump: Annotated[Path, typer.Argument(metavar="DUMP", help="A device's file or folder.")],
    like: Annotated[
        Path | None, _option("REFERENCE.npy", "The same tensor from the float model.")
    ] = None,
    out: Annotated[Path | None, _option("F.npy", "Write the real values here.")] = None,
    tensor: Annotated[str | None, _option("NAME", "Which tensor, if there are several.")] = None,
    run: Annotated[int | None, _option("N", "Which run, from 0, if there are several.")] = None,
    dtype: Annotated[
        str | None, _option("T", "Element type, such as int8 or bfloat16.", "--type", "--dtype")
    ] = None,
    shape: Annotated[str | None, _option("1x3x224x224", "The shape as stored.")] = None,
    layout: Annotated[str, _option("L", "As stored: NCHW, NHWC, NC1HWC2…")] = "",
    row_pitch: Annotated[int | None, _option("N", "Elements from a row to the next.")] = None,
    plane_pitch: Annotated[int | None, _option("N", "Elements from a plane to the next.")] = None,
    offset: Annotated[int | None, _option("N", "Elements before the first value.")] = None,
    lanes: Annotated[int | None, _option("N", "C2 of NC1HWC2, or a pixel's pitch.")] = None,
    scale: Annotated[float | None, _option("S", "The scale, in --convention.")] = None,
    zero_point: Annotated[int | None, _option("Z", "The zero point, or QNN's offset.")] = None,
    convention: Annotated[
        str | None, _option("C", "onnx, tidl, qnn, tensorrt or range. Left out: the format's own.")
    ] = None,
    side_file: Annotated[
        list[Path] | None, _option("FILE", "Names or scales for the dump. Can be repeated.")
    ] = None,
    runner: Annotated[str | None, _option("NAME", "Which of Polygraphy's runners.")] = None,
) -> None:
    """Read a dump as real values. With --like, find its type, layout, padding and scale."""
    from quantscope.cli.terminal import say
    from quantscope.dumps import Hints, open_dumps
    from quantscope.dumps.elements import parse_shape
    from quantscope.files import check_destination
    from quantscope.kernels.quantize import real_values
    from quantscope.view.exports import save_array

    hints = Hints(
        dtype,
        None if shape is None else parse_shape(shape),
        layout,
        row_pitch,
        plane_pitch,
        offset,
        lanes,
        scale,
        zero_point,
        convention,
        tuple(side_file or ()),
        runner=runner,
    )
    dumps = open_dumps(dump, hints)
    entry = _chosen(dumps, tensor, run)
    reference = _reference(like, entry) if like else None
    twin = entry.twin and entry.twin.path
    inputs = [path for path in (entry.path, twin, like, *dumps.side_files) if path]
    if out:
        check_destination(out, inputs)

    say(f"{entry.original_name or entry.name}: {entry.format}", "bold")
    result, lines = _decoded(entry, reference)
    for line in (*lines, *(f"Side file  {path}" for path in dumps.side_files), *dumps.notes):
        say(line, whole=True)
    if out:
        exact = not result.quantization and result.data.dtype.name not in ("float16", "bfloat16")
        save_array(result.data if exact else real_values(result), out, inputs)
        say(f"Wrote {out}", whole=True)


def _chosen(dumps: "Dumps", name: str | None, index: int | None) -> "Entry":
    if (index is None and len(dumps) > 1) or not 0 <= (index or 0) < len(dumps):
        raise InputError(
            f"{dumps.path} holds the runs 0 to {len(dumps) - 1}. Choose one with --run."
        )
    return dumps[index or 0].chosen(name, dumps.path, "--tensor")


def _reference(path: Path, entry: "Entry") -> "Tensor":
    from quantscope.dumps import open_dumps

    dumps = open_dumps(path)
    if len(dumps) > 1:
        raise InputError(f"{path} holds {len(dumps)} runs. Give --like the file of one.")
    name = None if len(dumps[0]) == 1 else entry.original_name or entry.name
    return dumps[0].chosen(name, path, "--like, in a file of its own").read()


def _decoded(entry: "Entry", reference: "Tensor | None") -> tuple["Tensor", list[str]]:
    solution = entry.solve(reference)
    if solution.best:
        return solution.tensor(), _findings(solution, solution.best, entry.stated.convention)
    if reference is None:
        raise InputError(f"{entry.path}: {solution.message} Use --like, or --type and --scale.")
    try:
        stated = entry.read_like(reference)
    except InputError:
        raise InputError(f"{entry.path}: {solution.message}") from None
    return stated, ["Read as stated. The reference does not confirm it.", solution.message]


def _findings(solution: "Solution", best: "Reading", convention: str | None) -> list[str]:
    from quantscope.dumps import CONVENTIONS, formula
    from quantscope.dumps.elements import shape_text

    lines = [f"Stored as  {best.description}", f"Shape      {shape_text(best.arrangement.shape)}"]
    if best.quantization:
        for name in dict.fromkeys(["onnx", convention] if convention else CONVENTIONS):
            if written := formula(best.quantization, name):
                lines.append(f"Value      {written:32} {CONVENTIONS[name]}")
    if best.scale_range and best.scale_range[1] > 1.001 * best.scale_range[0]:
        low, high = best.scale_range
        lines.append(f"Scale      fitted; likely between {low:.5g} and {high:.5g}")
    if grid := solution.grid:
        lines.append(
            f"Grid       step {grid.step:.4g} ({grid.step:.8g}), from {grid.lowest} to "
            f"{grid.highest} steps. The values are dequantized already."
        )
    if best.correlation >= 0:
        steps = f", error {best.error_steps:.2f} steps RMS" if best.quantization else ""
        lines.append(
            f"Fit        SQNR {best.sqnr_db:.1f} dB, correlation {best.correlation:.4f}{steps}"
        )
    if len(solution.readings) > 1:
        second = solution.readings[1]
        lines.append(f"Next best  {second.description}: correlation {second.correlation:.4f}")
    return [*lines, *solution.notes]
