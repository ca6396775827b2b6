"""Reading a model's inner tensors, to hold a repair against its original."""

from collections.abc import Iterable

from quantscope.graph.model import Model


def exposing(model: Model, names: Iterable[str]) -> Model:
    exposed = model.draft()
    for name in names:
        if name not in model.outputs:
            exposed.graph.output.add(name=name)
    return exposed
