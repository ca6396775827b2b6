"""What one step of a recipe leaves behind."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from PIL import Image

from quantscope.kernels.arrays import is_on_gpu, to_host
from quantscope.preprocess.geometry import Placement
from quantscope.tensors import Tensor


@dataclass(frozen=True, eq=False)
class Stage:
    """A named tensor, with its channel order ("BGR", or "L" for grey) and its place on the image.

    `content` may still be Pillow's image. Copying a photograph out of Pillow costs a good part
    of decoding it, so that waits until `tensor` is read. Stages share memory: never write to one.
    """

    name: str
    content: Tensor | Image.Image = field(repr=False)
    description: str
    channels: str
    placement: Placement
    device: Literal["CPU", "GPU"] = "CPU"

    @cached_property
    def tensor(self) -> Tensor:
        if isinstance(self.content, Tensor):
            return self.content
        return Tensor(np.asarray(self.content).reshape(self.shape), "HWC")

    def on_host(self) -> "Stage":
        """The stage with its tensor in host memory."""
        if isinstance(self.content, Tensor) and is_on_gpu(self.content.data):
            return replace(self, content=replace(self.content, data=to_host(self.content.data)))
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        """The tensor's shape, at no cost."""
        if isinstance(self.content, Tensor):
            return self.content.shape
        return self.content.height, self.content.width, len(self.channels)

    @property
    def layout(self) -> str:
        return self.content.layout if isinstance(self.content, Tensor) else "HWC"

    @property
    def size(self) -> tuple[int, int]:
        """Height and width."""
        return self.shape[self.layout.index("H")], self.shape[self.layout.index("W")]
