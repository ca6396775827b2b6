"""The names under which an ONNX model may be written."""

from pathlib import Path

from quantscope.errors import OutputError

_OTHER_FORMATS = (
    *(".tflite", ".lite", ".ort", ".engine", ".plan", ".trt", ".pt", ".pth", ".pte", ".h5"),
    *(".keras", ".safetensors", ".xml", ".mlmodel", ".mlpackage", ".rknn", ".dlc", ".hef"),
)


def check_onnx_name(path: str | Path) -> None:
    path = Path(path)
    if path.suffix.lower() in _OTHER_FORMATS:
        raise OutputError(
            f"{path.name} would hold an ONNX model, since quantscope writes no {path.suffix} "
            f"files. Name it {path.stem}.onnx."
        )
