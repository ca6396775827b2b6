"""The nodes that lead from interleaved bytes to what the network took before."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper

from quantscope.graph.surgery import Surgery
from quantscope.preprocess import Normalise, Recipe
from quantscope.preprocess.baked import BakedInput
from quantscope.preprocess.steps import per_channel
from quantscope.tensors import InputSpec

# ONNX Runtime repeats a quantization after a Transpose. From this opset on, it gives the copy a
# wrong type: some releases with a zero point, others without. An Add between them stops that.
_MISTYPED_OPSET = 21


@dataclass(frozen=True)
class Plan:
    """One input as it is, the recipe fitted to it, and what it is to take."""

    spec: InputSpec
    fitted: Recipe
    takes: BakedInput

    @property
    def shift(self) -> int:
        """What the caller subtracts from each pixel."""
        return 128 if self.takes.dtype == "int8" else 0

    @property
    def normalise(self) -> Normalise:
        """A network that takes raw int8 gets pixel − 128."""
        raw_int8 = self.spec.dtype == "int8" and not self.spec.quantization
        steps = (step for step in self.fitted.steps if isinstance(step, Normalise))
        return next(steps, Normalise(mean=128.0 * raw_int8))

    def by_channel(self, setting: float | tuple[float, ...]) -> np.ndarray:
        return np.array(per_channel(setting, self.takes.read))


class Front:
    """Adds one node after another to an input, and then hands the last to the input's readers."""

    def __init__(self, surgery: Surgery, plan: Plan) -> None:
        self._surgery, self._plan, self._spec = surgery, plan, plan.spec
        self._first = self._last = plan.spec.name
        # What the last node's values still lack of the pixels'.
        self.shift = plan.shift

    def unpack(self) -> None:
        """To float32, in the network's layout and channel order."""
        takes, layout = self._plan.takes, self._spec.layout
        # TensorRT lets nothing but a Cast read uint8, and nothing but a DequantizeLinear int8.
        if takes.dtype == "int8":
            self._add("DequantizeLinear", "float", np.float32(1), np.int8(0))
        else:
            self._add("Cast", "float", to=TensorProto.FLOAT)
        self._first, interleaved = self._last, _interleaved(layout)
        if self._surgery.model.opset >= _MISTYPED_OPSET:
            self._unshift()
        if interleaved != layout:
            self._add("Transpose", "planar", perm=[interleaved.index(axis) for axis in layout])
        order = [takes.channels.index(channel) for channel in self._plan.fitted.channels]
        if order != list(range(len(takes.channels))):
            self._add("Gather", "reordered", np.array(order, np.int64), axis=layout.index("C"))

    def normalise(self) -> None:
        """The recipe's own operations in its own order, so that every bit is the same."""
        plan, step = self._plan, self._plan.normalise
        mean = plan.by_channel(step.mean)
        if step.divisor == 1 and np.array_equal(mean, np.rint(mean)):
            mean = mean - self.shift
        else:
            self._unshift()
        self.by_channel("Div", "scaled", np.array([step.divisor]))
        self.by_channel("Sub", "centred", mean)
        self.by_channel("Div", "normalised", plan.by_channel(step.std))

    def by_channel(self, op_type: str, stage: str, values: np.ndarray) -> None:
        """An operation that would change nothing is left out."""
        if (values == (op_type == "Div")).all():
            return
        shape = [-1 if axis == "C" else 1 for axis in self._spec.layout]
        operand = values.reshape(shape) if np.ptp(values) else values[0]
        self._add(op_type, stage, np.asarray(operand, np.float32))

    def finish(self) -> str:
        """The name of the tensor that takes the input's place."""
        spec, quantization = self._spec, self._spec.quantization
        readers = [n for n in self._surgery.consumers[spec.name] if n.output[0] != self._first]
        if quantization:
            axis = {} if quantization.per_tensor else {"axis": quantization.axis}
            zero_point = quantization.zero_point.astype(spec.dtype)
            self._add("QuantizeLinear", "quantized", quantization.scale, zero_point, **axis)
        elif spec.dtype != "float32" and not _only_cast(spec, readers):
            self._add("Cast", spec.dtype, to=helper.np_dtype_to_tensor_dtype(np.dtype(spec.dtype)))
        for reader in readers:
            self._surgery.redirect(reader, spec.name, self._last)
        self._declare(next(v for v in self._surgery.graph.input if v.name == spec.name))
        return self._last

    def _unshift(self) -> None:
        self.by_channel("Add", "pixels", np.array([self.shift]))
        self.shift = 0

    def _declare(self, value: onnx.ValueInfoProto) -> None:
        """Free dimensions keep their names."""
        takes, layout = self._plan.takes, self._spec.layout
        dims = dict(zip(layout, value.type.tensor_type.shape.dim, strict=True))
        dims["C"] = onnx.TensorShapeProto.Dimension(dim_value=len(takes.channels))
        shape = onnx.TensorShapeProto(dim=[dims[axis] for axis in _interleaved(layout)])
        value.type.tensor_type.shape.CopyFrom(shape)
        value.type.ClearField("denotation")
        value.doc_string = f"Interleaved {takes.channels} pixels" + " − 128" * bool(
            self._plan.shift
        )
        self._surgery.retype(value.name, helper.np_dtype_to_tensor_dtype(np.dtype(takes.dtype)))

    def _add(self, op_type: str, stage: str, *constants: object, **attributes: object) -> None:
        output = self._surgery.fresh(f"{self._spec.name}_{stage}")
        operands = [self._surgery.store(f"{output}_operand", each) for each in constants]
        self._last = self._surgery.add(op_type, [self._last, *operands], output, **attributes)


def _only_cast(spec: InputSpec, readers: list[NodeProto]) -> bool:
    """Integers that are at once widened again need not be made, and TensorRT could not."""
    return "int" in spec.dtype and all(node.op_type == "Cast" for node in readers)


def _interleaved(layout: str) -> str:
    return layout.replace("C", "") + "C" * ("C" in layout)
