"""Errors meant for the user. Each message names the subject, the cause and the cure."""

import re

_OUT_OF_MEMORY = re.compile(
    r"(?i)out.of.memory|insufficient memory|bad.alloc|can't start new thread|failed to map segment"
)


class QuantscopeError(Exception):
    """Unusable input. Front ends show the message alone, with no traceback."""


class ImageError(QuantscopeError):
    """An image cannot be found, decoded or preprocessed."""


class RecipeError(QuantscopeError):
    """A recipe is missing, malformed or does not fit the model."""


class ModelError(QuantscopeError):
    """A model cannot be read, loaded or run."""


class ProviderError(QuantscopeError):
    """An execution provider or a GPU is missing or unusable."""


class InputError(QuantscopeError):
    """Labels, a tensor file or a setting cannot be used."""


class OutputError(QuantscopeError):
    """A result cannot be written."""


class KernelError(QuantscopeError):
    """A kernel was given an array or a workspace that it cannot take."""


class Cancelled(Exception):
    """The user stopped the work. This is no fault, so it is not a QuantscopeError."""


def explanation(error: BaseException) -> str:
    """What to tell the user of an error. Empty if it is a fault of quantscope's own."""
    if isinstance(error, QuantscopeError):
        return str(error)
    # CuPy's OutOfMemoryError is a MemoryError, while CUDA's and OpenCV's show only in their words.
    if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error)):
        where = "the GPU" if type(error).__module__.startswith("cupy") else "this machine"
        detail = str(error).strip().partition("\n")[0].rstrip(".")
        return (
            f"There is not enough memory on {where}{f' ({detail})' * bool(detail)}. "
            "Use smaller images, or close other programs."
        )
    if isinstance(error, OSError) and error.strerror:
        subject = f"use {error.filename}" if error.filename else "read or write a file"
        return f"Cannot {subject}: {error.strerror}. Check the free space and the permissions."
    return ""
