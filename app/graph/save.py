"""Writing a model so that it stands on its own."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import onnx
from onnx import TensorProto, helper
from onnx.external_data_helper import load_external_data_for_tensor, set_external_data

from quantscope.errors import ModelError, OutputError
from quantscope.files import check_destination, replacing, write_file
from quantscope.graph.load import load_model
from quantscope.graph.model import Model

# Protobuf ends at 2 GiB, and the nodes need some of that.
MAX_INLINE_BYTES = 2**31 - 2**27
_SMALL_BYTES = 1024
_OTHER_FORMATS = (
    *(".tflite", ".lite", ".ort", ".engine", ".plan", ".trt", ".pt", ".pth", ".pte", ".h5"),
    *(".keras", ".safetensors", ".xml", ".mlmodel", ".mlpackage", ".rknn", ".dlc", ".hef"),
)


def save_model(model: Model, path: str | Path, inputs: Iterable[Path] = ()) -> None:
    """Write atomically, and never over `inputs` or the model's own files.

    External data is taken in. Weights too large for one file go to `<name>.data` beside it, or to
    `<name>.2.data` if the model being replaced reads that one, so that it stays whole to the end.
    """
    check_onnx_name(path)
    path, protected = Path(path), [*inputs, *model.files]
    if fits_one_file(model):
        write_file(path, self_contained(model).serialized(), protected)
        return
    first, second = (path.with_name(path.name + end) for end in (".data", ".2.data"))
    earlier = _data_of(path)
    new, old = (second, first) if first.absolute() in earlier else (first, second)
    with replacing(path, protected) as stream, replacing(new, protected) as data:
        stored = model.initializers.items()
        moved = {name: _moved(_loaded(model, tensor), data, new.name) for name, tensor in stored}
        skeleton = self_contained(replace(model, initializers={})).skeleton
        stream.write(replace(model, skeleton=skeleton, initializers=moved).serialized())
    if old.absolute() in earlier:
        with suppress(OSError, OutputError):
            check_destination(old, protected)
            old.unlink()


def check_onnx_name(path: str | Path) -> None:
    path = Path(path)
    if path.suffix.lower() in _OTHER_FORMATS:
        raise OutputError(
            f"{path.name} would hold an ONNX model, since quantscope writes no {path.suffix} "
            f"files. Name it {path.stem}.onnx."
        )


def _data_of(path: Path) -> list[Path]:
    try:
        return list(load_model(path).external_files)
    except ModelError:
        return []


def fits_one_file(model: Model) -> bool:
    return sum(map(_size, model.initializers.values())) <= MAX_INLINE_BYTES


def self_contained(model: Model) -> Model:
    """The model with its external data read into memory."""
    whole = model.draft()
    onnx.load_external_data_for_model(whole.skeleton, model.folder)
    whole.initializers.update({n: _loaded(model, t) for n, t in model.initializers.items()})
    return whole


def _loaded(model: Model, tensor: TensorProto) -> TensorProto:
    if not tensor.external_data:
        return tensor
    loaded = TensorProto()
    loaded.CopyFrom(tensor)
    try:
        load_external_data_for_tensor(loaded, model.folder)
    except (OSError, ValueError, onnx.checker.ValidationError) as cause:
        raise ModelError(
            f"{model.name}: the external data of '{tensor.name}' cannot be read ({cause}). "
            "Put its file back beside the model."
        ) from cause
    loaded.ClearField("external_data")
    loaded.ClearField("data_location")
    return loaded


def _moved(tensor: TensorProto, data: BinaryIO, location: str) -> TensorProto:
    content = tensor.raw_data
    if len(content) <= _SMALL_BYTES:
        return tensor
    stub = TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type, raw_data=b"")
    set_external_data(stub, location, data.tell(), len(content))
    stub.ClearField("raw_data")
    data.write(content)
    return stub


def _size(tensor: TensorProto) -> int:
    return math.prod(tensor.dims) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
