"""Moving a recipe's arithmetic into the model, so that it takes the bytes that a camera gives."""

from quantscope.repair.bake.baking import INPUT_KINDS, Baking, bake

__all__ = ["INPUT_KINDS", "Baking", "bake"]
