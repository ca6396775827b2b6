"""Handing a comparison to the desktop window, which runs in a process of its own.

Qt's loop would hold up a notebook's kernel, and a fault in Qt would end it.
"""

import csv
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from quantscope.compare.comparison import Comparison
from quantscope.compare.feeding import Sample
from quantscope.compare.given import labels_by_index
from quantscope.compare.settings import Settings
from quantscope.errors import InputError, OutputError
from quantscope.graph.load import load_model
from quantscope.graph.save import save_model
from quantscope.images import ImageSource, decode
from quantscope.runtimes.providers import Provider
from quantscope.view.question import Question
from quantscope.widgets.system import has_display, missing_libraries_advice

# -P keeps a folder called quantscope beside the notebook from being imported in its place.
_CHILD = (sys.executable, "-P", "-c", "from quantscope.api.window import serve; serve()")


def open_window(
    comparison: Comparison, question: Question, folder: str | Path | None
) -> subprocess.Popen[bytes]:
    if not has_display():
        raise InputError(
            "There is no display where this Python runs, so no window can open. "
            "Use the notebook's widget, or report()."
        )
    if advice := missing_libraries_advice():
        raise InputError(advice)
    try:
        made = Path(tempfile.mkdtemp(prefix="quantscope-", dir=folder)).absolute()
    except OSError as cause:
        raise OutputError(f"Cannot write in {folder}: {cause.strerror}. Give another.") from cause
    try:
        handed = pickle.dumps((settings_of(comparison, question, made), None if folder else made))
    except BaseException:
        shutil.rmtree(made)
        raise
    # In a session or group of its own, the window outlives an interrupt or a restart of the kernel.
    group = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
    child = subprocess.Popen(
        _CHILD, stdin=subprocess.PIPE, start_new_session=True, creationflags=group
    )
    # The list of images may not fit in the pipe until the child has started to read.
    threading.Thread(target=child.communicate, args=(handed,), daemon=True).start()
    return child


def serve() -> None:
    """The window's process. What it reads comes from its parent alone."""
    from quantscope.widgets.launch import launch

    settings, temporary = pickle.load(sys.stdin.buffer)
    try:
        launch(settings)
    finally:
        if temporary:
            shutil.rmtree(temporary, ignore_errors=True)


def settings_of(comparison: Comparison, question: Question, folder: Path) -> Settings:
    """The window reads files, so whatever exists only in memory is written into `folder`."""
    known = {field.name for field in fields(Settings)}
    given: dict[str, Any] = {
        n: v for n, v in comparison.arguments.items() if n in known and v is not None
    }
    for name, value in {**given, "task": question.task}.items():
        if callable(value):
            raise InputError(
                f"The {name} is a Python function, which the window cannot run. "
                "Use the notebook's widget, or report()."
            )
    provider = given["provider"]
    provider = Provider.named(provider) if isinstance(provider, str) else provider
    images = [_image(each, folder, n) for n, each in enumerate(question.images[: question.limit])]
    inputs = enumerate(given.get("inputs", {}).items())
    for name, value in given.items():
        if name in ("reference", "candidate", "simulation"):
            given[name] = _model(value, folder / f"{name}.onnx")
        elif name == "scales":
            given[name] = Path(value)
        elif name.endswith("recipe") and isinstance(value, Path):
            given[name] = str(value)
    given |= {
        "provider": provider.name,
        "provider_options": dict(provider.options),
        "inputs": {name: _tensor(each, folder / f"input{n}.npy") for n, (name, each) in inputs},
        "images": tuple(images),
        "labels": _labels(question, images, folder / "labels.csv"),
        "classes": _classes(question, folder / "classes.txt"),
        "task": question.task,
    }
    if comparison.edits:
        comparison.export(folder / "edited.onnx")
        given |= {"candidate": folder / "edited.onnx", "precision": None}
    return Settings(**given)


def _model(model: Any, path: Path) -> Path:
    if isinstance(model, str | Path):
        return Path(model)
    save_model(load_model(model), path)
    return path


def _image(image: ImageSource, folder: Path, number: int) -> Path:
    if isinstance(image, Path):
        return image
    path = folder / f"image {number}.png"
    # Unturned and with its EXIF data, so that the recipe decides on the orientation as before.
    exif = b"" if isinstance(image, np.ndarray) else image.getexif()
    decode(image, orient=False, alpha="keep").save(path, exif=exif, compress_level=1)
    return path


def _tensor(tensor: Any, path: Path) -> str:
    if isinstance(tensor, str | Path):
        return str(tensor)
    np.save(path, tensor)
    return str(path)


def _labels(question: Question, images: list[Path], path: Path) -> Path | None:
    if question.labels is None or isinstance(question.labels, str | Path):
        return Path(question.labels) if question.labels else None
    samples = [Sample(index, image) for index, image in enumerate(question.images)]
    labels = labels_by_index(question.labels, samples, question.class_names) if images else {}
    with path.open("w", encoding="utf-8", newline="") as stream:
        rows = [(image, labels[index]) for index, image in enumerate(images) if index in labels]
        csv.writer(stream).writerows([("file", "label"), *rows])
    return path if rows else None


def _classes(question: Question, path: Path) -> Path | None:
    if not question.class_names:
        return None
    path.write_text("\n".join(question.class_names), encoding="utf-8")
    return path
