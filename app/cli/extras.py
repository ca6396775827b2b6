"""Arguments that a command has no place for, and what they were probably meant as."""

import shlex
from pathlib import Path
from typing import Any

from typer.core import TyperCommand

_ONE_MODEL = (
    "`quantscope {}` takes one model, the float one, and writes a new one to --out. "
    "To measure one model against another, use `quantscope compare`."
)


class ExplainingExtras(TyperCommand):
    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        context.allow_extra_args = True
        extras = super().parse_args(context, arguments)
        if extras and not context.resilient_parsing:
            context.fail(" ".join([f"There is no place for {extras[0]!r}.", *self._cures(extras)]))
        return extras

    def _cures(self, extras: list[str]) -> list[str]:
        models = [word for word in extras if Path(word).suffix.lower() in (".onnx", ".tflite")]
        images = [word for word in extras if word not in models]
        cures = []
        if models and self.name in ("fix", "bake"):
            cures.append(_ONE_MODEL.format(self.name))
        if images and any("--images" in parameter.opts for parameter in self.params):
            cures.append(f"For images, write --images {shlex.quote(images[0])}")
        return cures
