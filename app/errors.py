"""Errors meant for the user. Each message names the subject, the cause and the cure."""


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
