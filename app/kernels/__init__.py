"""The loops over elements: CuPy launchers and their CPU counterparts."""

from quantscope.kernels.resize import (
    prepare_resize,
    resize,
    resize_workspace_bound,
    resize_workspace_size,
)

__all__ = ["prepare_resize", "resize", "resize_workspace_bound", "resize_workspace_size"]
