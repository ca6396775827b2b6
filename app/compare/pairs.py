"""A candidate tensor with its reference: named, and then observed."""

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Literal, TypeAlias

import numpy as np

from quantscope.kernels.quantize import quantize, real_values
from quantscope.preprocess import Stage
from quantscope.tensors import Quantization, Tensor

Kind: TypeAlias = Literal["stage", "input", "activation", "output", "weight"]
SideName: TypeAlias = Literal["reference", "candidate"]


@dataclass(frozen=True)
class Pair:
    """Equal pairs name the same tensors, also across a reload.

    `parents` are the nearest pairs upstream. `clamp` is the range outside which the tensor's
    reader, such as a Relu, is constant: what a quantizer cuts off there is no error. `gains` are
    factors by which the candidate differs on purpose; the reference is multiplied by them too.
    `inside` is If or Loop for a tensor of a subgraph, which can be measured but not edited.
    """

    kind: Kind
    reference: str
    candidate: str
    op: str = field(default="", compare=False)
    dtype: str = field(default="", compare=False)
    parents: tuple["Pair", ...] = field(default=(), compare=False, repr=False)
    clamp: tuple[float, float] | None = field(default=None, compare=False)
    gains: np.ndarray | None = field(default=None, compare=False, repr=False)
    inside: str = field(default="", compare=False)


@dataclass(frozen=True)
class Unpaired:
    side: SideName
    name: str
    reason: str
    output: bool = False
    weight: bool = False


@dataclass(frozen=True, eq=False)
class Observed:
    """A pair's tensors for one input. A stage is only turned into an array when it is read.

    The candidate's may lie on the GPU: `kernels.arrays.to_host` brings an array down.
    """

    pair: Pair
    expected: Tensor | Stage
    found: Tensor | Stage

    @property
    def identical(self) -> bool:
        """Whether both sides share the very same data, so that there is nothing to measure."""
        if isinstance(self.expected, Stage) and isinstance(self.found, Stage):
            return self.expected.content is self.found.content
        return self.expected is self.found

    @cached_property
    def reference(self) -> Tensor:
        tensor, gains = _tensor(self.expected), self.pair.gains
        if gains is not None:
            tensor = Tensor(real_values(tensor) * gains, tensor.layout)
        return clamped(tensor, self.pair.clamp)

    @cached_property
    def candidate(self) -> Tensor:
        """In the reference's layout and shape, if it can be put in them."""
        return clamped(aligned(_tensor(self.found), self.reference), self.pair.clamp)

    @property
    def comparable(self) -> bool:
        return self.identical or self.reference.shape == self.candidate.shape


def aligned(candidate: Tensor, reference: Tensor) -> Tensor:
    shape, layout = reference.shape, reference.layout
    if candidate.layout and layout and candidate.layout != layout:
        if sorted(candidate.layout) == sorted(layout) and layout.count("*") < 2:
            candidate = candidate.transposed(tuple(candidate.layout.index(a) for a in layout))
    elif candidate.shape != shape and len(candidate.shape) == len(shape) == 4:
        for order in ((0, 3, 1, 2), (0, 2, 3, 1)):
            if tuple(candidate.shape[axis] for axis in order) == shape:
                candidate = candidate.transposed(order)
                break
    if candidate.shape != shape:
        uniform = not candidate.quantization or candidate.quantization.per_tensor
        if not uniform or _without_ones(candidate.shape) != _without_ones(shape):
            return candidate
        return Tensor(candidate.data.reshape(shape), layout, candidate.quantization)
    return Tensor(candidate.data, layout, candidate.quantization)


def _without_ones(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def _tensor(held: Tensor | Stage) -> Tensor:
    return held if isinstance(held, Tensor) else held.tensor


def clamped(tensor: Tensor, clamp: tuple[float, float] | None) -> Tensor:
    if clamp is None:
        return tensor
    quantization = tensor.quantization
    if quantization is None:
        return replace(tensor, data=real_values(tensor).clip(*clamp))
    if quantization.per_tensor and quantization.scale > 0:
        # Quantizing keeps the order of values, so the limits' own codes serve.
        return replace(tensor, data=tensor.data.clip(*_codes_of(clamp, quantization)))
    return replace(tensor, data=quantize(real_values(tensor).clip(*clamp), quantization))


@lru_cache(maxsize=4096)
def _codes_of(limits: tuple[float, float], quantization: Quantization) -> list[np.generic]:
    return list(quantize(np.array(limits), quantization))
