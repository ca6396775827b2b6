"""An ordinary int8 model from a float one, by ONNX Runtime's static quantizer."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx
from onnx import numpy_helper

from quantscope.cancel import Cancel
from quantscope.compare.comparison import Comparison
from quantscope.compare.feeding import Sample
from quantscope.compare.given import Images
from quantscope.errors import Cancelled, ImageError, ModelError, QuantscopeError
from quantscope.graph.load import load_model
from quantscope.graph.model import Model, set_nodes
from quantscope.graph.operators import is_quantized
from quantscope.graph.opsets import PER_CHANNEL_OPSET, raised
from quantscope.graph.save import self_contained
from quantscope.graph.surgery import Surgery
from quantscope.runtimes.onnx_source import Feeds
from quantscope.runtimes.session import scratch_folder

Progress = Callable[[int, int], None]


def quantize(
    comparison: Comparison,
    images: Images = (),
    progress: Progress | None = None,
    cancel: Cancel | None = None,
    on_skip: Callable[[str], None] = warnings.warn,
) -> Model:
    """The reference in QDQ int8: weights per channel, activations by their min-max range.

    `progress` gets the number of images done and their total. An unreadable image is passed over,
    and `on_skip` gets the reason.
    """
    cancel, model = cancel or Cancel(), comparison.reference.model
    if is_quantized(model):
        raise ModelError(f"{model.name} is quantized already. Give its float original.")
    feeds = _feeds(comparison, comparison.samples(images), progress, cancel, on_skip)
    prepared = self_contained(_with_stored_constants(raised(model, PER_CHANNEL_OPSET)))
    quantized = per_channel(prepared, feeds)
    cancel.check()
    return quantized


def per_channel(model: Model, feeds: Iterator[Feeds]) -> Model:
    """Of a self-contained model whose weights are initializers."""
    try:
        content = run_quantizer(model.serialized(), feeds, per_channel=True)
    except (QuantscopeError, Cancelled):
        raise
    except Exception as cause:  # The quantizer's exceptions share no base class.
        raise ModelError(
            f"ONNX Runtime cannot quantize {model.name}: {' '.join(str(cause).split())[:300]}. "
            "Check that the model is under 2 GB and gives finite values on these images."
        ) from cause
    quantized = load_model(onnx.ModelProto.FromString(content))
    return replace(quantized, name=f"{Path(model.name).stem}_int8.onnx")


def run_quantizer(model: bytes, feeds: Iterator[Feeds], **options: Any) -> bytes:
    """The model that `quantize_static` makes, with its defaults except for `options`."""
    from onnxruntime.quantization import quantize_static

    with scratch_folder() as folder, _quiet():
        # The quantizer writes files beside the one that it reads, so it gets a copy.
        source, quantized = Path(folder, "float.onnx"), Path(folder, "quantized.onnx")
        source.write_bytes(model)
        quantize_static(source, quantized, _Reader(feeds), **options)
        return quantized.read_bytes()


def _feeds(
    comparison: Comparison,
    samples: Sequence[Sample],
    progress: Progress | None,
    cancel: Cancel,
    on_skip: Callable[[str], None],
) -> Iterator[Feeds]:
    failures = []
    for done, sample in enumerate(samples, 1):
        cancel.check()
        try:
            yield comparison.feeder.feed(sample).reference
        except ImageError as error:
            failures.append(error)
        if progress:
            progress(done, len(samples))
    cancel.check()
    if len(failures) == len(samples):
        raise ImageError(f"No image can be used to calibrate. {failures[0]}")
    for failure in failures:
        on_skip(f"Not calibrated on: {failure}")


def _with_stored_constants(model: Model) -> Model:
    """The quantizer takes a weight that comes from a Constant or a Cast for an activation."""
    stored, nodes = model.draft(), []
    for node in model.graph.node:
        name = node.output[0]
        array = None if name in model.outputs else model.constant(name)
        if array is not None and array.dtype.kind == "f":
            stored.initializers[name] = numpy_helper.from_array(array, name)
        else:
            nodes.append(node)
    set_nodes(stored.graph, nodes)
    return Surgery(stored).finished()


class _Reader:
    """The quantizer's CalibrationDataReader protocol, over an iterator."""

    def __init__(self, feeds: Iterator[Feeds]) -> None:
        self._feeds = feeds

    def get_next(self) -> Feeds | None:
        return next(self._feeds, None)


@contextmanager
def _quiet() -> Iterator[None]:
    """Drop the advice that the quantizer gives to the root logger, and nobody else's records."""

    def is_wanted(record: logging.LogRecord) -> bool:
        return "onnxruntime" not in Path(record.pathname).parts

    root = logging.getLogger()
    # Without any handler, the first record would configure logging for the whole process.
    placeholder = logging.NullHandler()
    root.addHandler(placeholder)
    root.addFilter(is_wanted)
    try:
        yield
    finally:
        root.removeFilter(is_wanted)
        root.removeHandler(placeholder)
