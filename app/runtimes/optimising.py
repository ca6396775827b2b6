"""A graph as ONNX Runtime rewrites it for the CPU, before it runs it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

from quantscope.errors import ModelError
from quantscope.graph.load import load_model
from quantscope.graph.model import Model, nodes_in
from quantscope.graph.save import self_contained
from quantscope.runtimes.plugins import runtime
from quantscope.runtimes.providers import Provider
from quantscope.runtimes.session import scratch_folder, session_options

# Pairing undoes these itself, and they would take the weights' names away.
_FOLDS = ("ConvBNFusion", "ConvAddFusion", "ConvMulFusion")


def simplified(model: Model) -> Model:
    """The graph, less its weights, as the runtime has it just before it fuses integer kernels."""
    light = model.without_weights()
    with _rewritten(replace(model, skeleton=light, initializers={}), "BASIC") as rewritten:
        return self_contained(rewritten) if rewritten else model


def preprocessed(model: Model) -> Model:
    """The model as the runtime's quantizer asks to be given it. Its results stay the same."""
    with _rewritten(model, "BASIC", _FOLDS) as rewritten:
        if rewritten is None:
            return model
        return replace(self_contained(rewritten), name=model.name, path=model.path)


def stored_tensors(model: Model) -> set[str]:
    """The tensors that outlast fusion. The others exist only inside a kernel."""
    with _rewritten(model, "EXTENDED") as rewritten:
        nodes = nodes_in(rewritten.graph.node) if rewritten else ()
        return {name for node in nodes for name in node.output}


@contextmanager
def _rewritten(
    model: Model, level: Literal["BASIC", "EXTENDED"], without: Sequence[str] = ()
) -> Iterator[Model | None]:
    """Its weights can be read until the block ends. None if the runtime refuses the model."""
    options = session_options(model, Provider(), 1)
    options.graph_optimization_level = getattr(
        runtime().GraphOptimizationLevel, f"ORT_ENABLE_{level}"
    )
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", "weights"
    )
    with scratch_folder() as folder:
        options.optimized_model_filepath = str(Path(folder) / "rewritten.onnx")
        try:
            runtime().InferenceSession(
                model.serialized(), options, [Provider().name], disabled_optimizers=set(without)
            )
        except Exception:  # The runtime's exceptions share no base class.
            # Some operators insist on constant weights. Worse faults are met when the model runs.
            yield None
            return
        try:
            rewritten = load_model(options.optimized_model_filepath)
        except ModelError:
            rewritten = None
        yield rewritten
