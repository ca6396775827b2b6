"""Which axis of each activation holds its channels. ONNX does not record it."""

from collections.abc import Mapping

from quantscope.graph.flow import Flow, Op, Value
from quantscope.graph.model import attribute

_CHANNELS_FIRST = ("Conv", "ConvTranspose", "BatchNormalization", "InstanceNormalization")
_CHANNELS_LAST = ("MatMul", "LayerNormalization")

Shape = tuple[int, ...]


def infer_layouts(
    flow: Flow, shapes: Mapping[str, Shape], input_layouts: Mapping[str, str]
) -> dict[str, str]:
    """A layout for each tensor in `shapes`, which need not cover the whole graph."""
    shape_of = {flow.by_name[name]: shape for name, shape in shapes.items() if name in flow.by_name}
    axes: dict[Value, int | None] = {}
    for value in flow.values:
        layout = input_layouts.get(value.name, "")
        if value.producer:
            axes[value] = _channel_axis(value.producer, shape_of.get(value), axes, shape_of)
        else:
            axes[value] = layout.index("C") if "C" in layout else None
    return {
        name: input_layouts.get(name) or _layout(shape, axes.get(flow.by_name[name]))
        for name, shape in shapes.items()
        if name in flow.by_name
    }


def _channel_axis(
    op: Op, shape: Shape | None, axes: Mapping[Value, int | None], shapes: Mapping[Value, Shape]
) -> int | None:
    if op.kind in _CHANNELS_FIRST:
        return 1
    if op.kind in _CHANNELS_LAST:
        return -1
    source = max(op.inputs, key=lambda value: len(shapes.get(value, ())))
    axis, before = axes[source], shapes.get(source)
    if axis is None:
        return None
    if op.kind == "Transpose":
        order = attribute(op.node, "perm")
        return order.index(axis % len(order)) if order else -1 - axis
    if not shape or not before or (op.kind != "Reshape" and len(shape) == len(before)):
        return axis
    alike = [i for i, size in enumerate(shape) if size == before[axis % len(before)] and i]
    return alike[0] if len(alike) == 1 else None


def _layout(shape: Shape, axis: int | None) -> str:
    rank = len(shape)
    if rank < 2:
        return "*" * rank
    if axis is None or not -rank <= axis < rank:
        # Of a detector's two axes, the fields are the short one and the anchors the long one.
        axis = 2 if rank == 3 and shape[2] < shape[1] else 1
    axis %= rank
    if rank == 4 and axis in (1, 3):
        return "NCHW" if axis == 1 else "NHWC"
    return "".join("C" if i == axis else "*" if i else "N" for i in range(rank))
