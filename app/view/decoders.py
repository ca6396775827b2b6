"""Finding the functions that a decoder's file offers, without running it."""

import ast
from pathlib import Path

from quantscope.errors import InputError
from quantscope.files import read_text


def functions_in(path: Path) -> list[str]:
    try:
        module = ast.parse(read_text(path), path.name)
    except (SyntaxError, ValueError) as cause:
        raise InputError(f"{path} is not valid Python: {cause}. Correct it.") from cause
    names = [node.name for node in module.body if isinstance(node, ast.FunctionDef)]
    if not names:
        raise InputError(f"{path} defines no function. Write one that takes the model's outputs.")
    return [name for name in names if not name.startswith("_")] or names
