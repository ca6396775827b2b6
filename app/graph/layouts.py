"""Which axis of each activation holds its channels. ONNX does not record it."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from quantscope.graph.flow import Flow, Op, Value
from quantscope.graph.model import attribute

_CHANNELS_FIRST = ("Conv", "ConvTranspose", "BatchNormalization", "InstanceNormalization")
_CHANNELS_LAST = ("MatMul", "LayerNormalization")

Shape = tuple[int, ...]


class _Channels(NamedTuple):
    """`heads` are those of attention, whose other axes are no height and width."""

    axis: int | None = None
    heads: bool = False


def infer_layouts(
    flow: Flow, shapes: Mapping[str, Shape], input_layouts: Mapping[str, str]
) -> dict[str, str]:
    """A layout for each tensor in `shapes`, which need not cover the whole graph."""
    given = {value: input_layouts.get(value.name, "") for value in flow.inputs}
    known = {
        value: _Channels(layout.index("C")) for value, layout in given.items() if "C" in layout
    }
    stated = {name: layout for name, layout in input_layouts.items() if layout and name in shapes}
    return _layouts(flow, shapes, known) | stated


def _layouts(
    flow: Flow, shapes: Mapping[str, Shape], known: dict[Value, _Channels]
) -> dict[str, str]:
    names = [name for name in flow.by_name if name in shapes]
    shape_of = {flow.by_name[name]: shapes[name] for name in names}
    layouts: dict[str, str] = {}
    for value in flow.inputs:
        known.setdefault(value, _Channels())
    for op in flow.ops:
        for body in op.bodies.values():
            known.update({inner: known[outer] for inner, outer in flow.passed_in(op, body).items()})
            layouts |= _layouts(body, shapes, known)
        for value in op.outputs:
            known[value] = _channels(op, shape_of.get(value), known, shape_of)
    return layouts | {name: _layout(shapes[name], *known[flow.by_name[name]]) for name in names}


def _channels(
    op: Op, shape: Shape | None, known: Mapping[Value, _Channels], shapes: Mapping[Value, Shape]
) -> _Channels:
    if op.kind in _CHANNELS_FIRST:
        return _Channels(1)
    if op.kind == "MatMul" and len(op.inputs) == 2 and len(shape or ()) == 4:
        return _Channels(1, heads=True)
    if op.kind in _CHANNELS_LAST:
        return _Channels(-1)
    source = max(op.inputs, key=lambda value: len(shapes.get(value, ())))
    (axis, heads), before = known[source], shapes.get(source)
    if axis is None:
        return _Channels()
    if op.kind == "Transpose":
        order = attribute(op.node, "perm")
        return _Channels(order.index(axis % len(order)) if order else -1 - axis, heads)
    if not shape or not before or (op.kind != "Reshape" and len(shape) == len(before)):
        return known[source]
    return _reshaped(before, axis % len(before), shape, heads)


def _reshaped(before: Shape, axis: int, shape: Shape, heads: bool) -> _Channels:
    """The only axis of the same size, or else the one that the channels are split or merged at."""
    alike = [i for i, size in enumerate(shape) if size == before[axis] and i]
    if len(alike) == 1:
        return _Channels(alike[0], heads)
    outer = math.prod(before[:axis])
    starts = (i for i in range(2, len(shape)) if math.prod(shape[:i]) == outer > 1)
    return _Channels(next(starts, None), heads=len(before) == axis + 1 == 3)


def _layout(shape: Shape, axis: int | None, heads: bool) -> str:
    rank = len(shape)
    if rank < 2:
        return "*" * rank
    if axis is None or not -rank <= axis < rank:
        # Of a detector's two axes, the fields are the short one and the anchors the long one.
        axis = 2 if rank == 3 and shape[2] < shape[1] else 1
    axis %= rank
    if rank == 4 and axis in (1, 3) and not heads:
        return "NCHW" if axis == 1 else "NHWC"
    return "".join("C" if i == axis else "*" if i else "N" for i in range(rank))
