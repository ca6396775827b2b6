"""Edits to weights, and what any edit means for the layers around it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from onnx import NodeProto

from quantscope.compare.edits import Edit, preview
from quantscope.compare.pairs import Pair
from quantscope.compare.weights import Weights
from quantscope.errors import InputError
from quantscope.graph.encodings import encoding_of
from quantscope.graph.flow import Flow, Op, Value
from quantscope.graph.forms import dequantized_constant
from quantscope.graph.operators import WEIGHTED, operands_of
from quantscope.graph.shields import hazard_of, shield, shield_faulty_rewrites
from quantscope.graph.surgery import Surgery
from quantscope.graph.weights import read_constant, stored_name, weight_channel_axis
from quantscope.kernels.quantize import quantize, real_values
from quantscope.tensors import Quantization, Tensor

# The sums of products are added to a bias in the same 32 bits, and need room too.
_LARGEST_BIAS = 2**30


class Parameters:
    """The candidate's weights and biases, by the reference's names for them."""

    def __init__(self, flow: Flow, weights: Weights) -> None:
        self.flow, self.weights = flow, weights
        self.layers = [op for op in flow.ops if op.kind in WEIGHTED and op.constants]
        self.names: dict[str, list[Pair]] = defaultdict(list)
        self._pairs = {pair.candidate: pair for pair in weights.pairs}
        self.places: dict[Pair, list[tuple[Op, int]]] = defaultdict(list)
        for pair in weights.pairs:
            self.names[pair.reference].append(pair)
        for op in flow.ops:
            for position in range(len(op.constants)):
                if stored := self._pair_at(op, position):
                    self.places[stored].append((op, position))

    def float_bias(self, op: Op, held: Tensor) -> np.ndarray:
        """The reference's bias, wherever the candidate's is only that, rounded or overflowed.

        A bias that was corrected after quantization differs by more, and keeps its correction.
        """
        own, pair = real_values(held), self._pair_at(op, 1)
        observed = self.weights.observe(pair) if pair else None
        if not (observed and observed.comparable and held.quantization):
            return own
        expected = real_values(observed.reference).reshape(own.shape)
        step = held.quantization.spread(held.shape)[0]
        is_rounded = np.abs(own - expected) <= step + 1e-5 * np.abs(expected)
        return np.where(is_rounded | (np.abs(expected) >= _LARGEST_BIAS * step), expected, own)

    def _pair_at(self, op: Op, position: int) -> Pair | None:
        return self._pairs.get(stored_name(self.flow.model, op.constants[position].name))


class LayerEdits:
    """`expand` puts an operator in QDQ form. Call `finish` after every other change."""

    def __init__(
        self, surgery: Surgery, parameters: Parameters, expand: Callable[[Op], None]
    ) -> None:
        self._surgery, self._parameters, self._expand = surgery, parameters, expand
        self._rescaled: set[Op] = set()
        self._chosen: set[tuple[Op, int]] = set()
        self._exact: set[Op] = set()

    def set_parameter(self, edit: Edit) -> None:
        for pair in self._parameters.names[edit.tensor]:
            observed = self._parameters.weights.observe(pair)
            if observed is None or not observed.comparable:
                raise InputError("the two models do not hold it as real values of one shape.")
            tensor, shape = preview(observed.reference, edit), observed.found.shape
            for op, position in self._parameters.places[pair]:
                self._expand(op)
                self._set(op, position, edit.tensor, _as_stored(tensor, shape, op, position))
                self._chosen.add((op, position))
                self._rescaled.add(op)
                if position or not edit.quantization or edit.quantization.bits != 8:
                    self._exact.add(op)

    def note_new_input(self, value: Value) -> None:
        self._rescaled.update(value.consumers)

    def finish(self) -> None:
        surgery, hazards = self._surgery, []
        shield_faulty_rewrites(surgery)
        for op in self._parameters.layers:
            name = op.node.output[0]
            if name not in surgery.model.producers:
                continue
            has_bias = len(op.inputs) == 1 and len(op.constants) == 2
            if has_bias and op in self._rescaled and (op, 1) not in self._chosen:
                self._fit_bias(op)
            # What the runtime did to the unedited model is part of what is being debugged.
            hazard = hazard_of(surgery, node := surgery.origin(name))
            if hazard and (
                op in self._exact
                or hazard != hazard_of(surgery.model, surgery.model.producers[name])
            ):
                hazards.append((node, hazard.position))
        for node, position in hazards:
            shield(surgery, node, position)

    def _fit_bias(self, op: Op) -> None:
        """An integer kernel takes a bias only at the product of its other two scales."""
        model = self._parameters.flow.model
        held = read_constant(model, op, 1)
        if held is None or held.dtype not in ("int32", "float32"):
            return
        values = self._parameters.float_bias(op, held)
        scale = _sum_scale(self._surgery, self._surgery.origin(op.node.output[0]))
        fits = scale is not None and values.ndim == 1 and scale.size in (1, values.size)
        if scale is not None and fits and scale.size > 1 and (op, 0) not in self._chosen:
            scale = self._make_room(op, np.abs(values) / (_LARGEST_BIAS * scale))
        name = stored_name(model, op.constants[1].name).removesuffix("_quantized")
        if scale is None or not fits or not np.all(np.abs(values) < _LARGEST_BIAS * scale):
            self._set(op, 1, name, Tensor(values))
            self._exact.add(op)
        elif held.quantization or not self._had_integer_operands(op):
            # Otherwise the bias was left in float on purpose, as TensorRT requires.
            quantization = Quantization.of(scale, 0, "int32", 0)
            self._set(op, 1, name, Tensor(quantize(values, quantization), "", quantization))

    def _make_room(self, op: Op, fullness: np.ndarray) -> np.ndarray | None:
        """Widen the scale of channels whose bias would overflow, and give that of the sums.

        Such a channel's products are next to nothing beside its bias, so it loses little.
        """
        model = self._parameters.flow.model
        weight = read_constant(model, op, 0) if np.any(fullness >= 1) else None
        if weight and weight.quantization and weight.quantization.axis == 0:
            factors = np.where(fullness >= 1, 1.01 * fullness, 1).astype(np.float32)
            wider = replace(weight.quantization, scale=weight.quantization.scale * factors)
            tensor = Tensor(quantize(real_values(weight), wider), "", wider)
            name = stored_name(model, op.constants[0].name).removesuffix("_quantized")
            self._set(op, 0, name, _as_stored(tensor, tensor.shape, op, 0))
        return _sum_scale(self._surgery, self._surgery.origin(op.node.output[0]))

    def _had_integer_operands(self, op: Op) -> bool:
        weight = read_constant(self._parameters.flow.model, op, 0)
        return bool(op.inputs[0].quantized and weight and weight.quantization)

    def _set(self, op: Op, position: int, name: str, tensor: Tensor) -> None:
        node = self._surgery.origin(op.node.output[0])
        index = operands_of(op.node).index(op.constants[position])
        real = dequantized_constant(self._surgery, name, tensor)
        with self._surgery.changing(node):
            node.input[index] = real


def _sum_scale(surgery: Surgery, node: NodeProto) -> np.ndarray | None:
    """The scale of a layer's sums, if it multiplies 8-bit integers."""
    scale = np.float32(1)
    for name in node.input[:2]:
        source = surgery.producers.get(name)
        if source is None or source.op_type != "DequantizeLinear":
            return None
        factor, zero_point = (surgery.constant(n) for n in operands_of(source)[0][1:])
        if zero_point is None:
            encoding = encoding_of(surgery.model, source, operands_of(source)[0])
            dtype = encoding.dtype if encoding else ""
        else:
            dtype = zero_point.dtype.name
        if factor is None or not dtype.endswith("int8"):
            return None
        if factor.ndim > 1 or (name == node.input[0] and factor.size > 1):
            return None
        scale = scale * factor
    return np.asarray(scale)


def _as_stored(tensor: Tensor, shape: tuple[int, ...], op: Op, position: int) -> Tensor:
    """Undo the move of a weight's channels to the front."""
    quantization = tensor.quantization
    if tensor.shape != shape:
        if quantization and not quantization.per_tensor:
            quantization = replace(quantization, axis=shape.index(tensor.shape[0]))
        tensor = Tensor(tensor.data.reshape(shape), "", quantization)
    axis = 0 if position else weight_channel_axis(op, len(shape))
    order = [*range(1, axis + 1), 0, *range(axis + 1, len(shape))]
    return tensor.transposed(tuple(order)) if axis else tensor
