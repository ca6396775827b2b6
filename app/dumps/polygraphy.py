"""Polygraphy's --save-outputs and --save-inputs: JSON around whole .npy files."""

import base64
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from quantscope.dumps.arrays import PICKLED, npy_array, npy_header, npz_member
from quantscope.dumps.entry import Entry
from quantscope.dumps.hints import Hints
from quantscope.dumps.parsing import read_json
from quantscope.errors import InputError

POLYGRAPHY = "Polygraphy's JSON"
_HEADER_CHARACTERS = 4096


def read_results(path: Path, hints: Hints) -> list[Entry]:
    iterations = _iterations(read_json(path), hints.runner)
    return [
        _entry(path, name, value, f"iteration {index}" if len(iterations) > 1 else "")
        for index, iteration in enumerate(iterations)
        for name, value in iteration.items()
    ]


def _iterations(document: Any, runner: str | None) -> list[dict[str, Any]]:
    if isinstance(document, list):
        return document
    if "lst" not in document:
        return [document["outputs"] if "polygraphy_class" in document else document]
    runners = [pair for pair in document["lst"] if pair[0].startswith(runner or "")]
    if len(runners) != 1:
        names = ", ".join(name for name, _ in document["lst"]) or "no runner"
        raise InputError(f"It holds the results of {names}. Name one runner, or its first letters.")
    return [iteration["outputs"] for iteration in runners[0][1]]


def _entry(path: Path, name: str, value: dict[str, Any], run: str) -> Entry:
    value = value.get("values", value)
    if "tensor" in value:
        raise InputError(PICKLED)
    text, stated = value["array"], Hints()
    if text.startswith("k05VTVBZ"):  # "\x93NUMPY" in base64
        start = BytesIO(base64.b64decode(text[:_HEADER_CHARACTERS], validate=True))
        stated = npy_header(start, len(text) * 3 // 4).stated
    return Entry(name, path, POLYGRAPHY, partial(_array, text), stated, run=run, parsed=True)


def _array(text: str) -> np.ndarray:
    legacy = text.startswith(("\x93NUMPY", "PK\x03\x04"))
    data = text.encode("latin-1") if legacy else base64.b64decode(text, validate=True)
    if data.startswith(b"PK"):
        with ZipFile(BytesIO(data)) as archive:
            return npz_member(BytesIO(data), archive.getinfo("arr_0.npy"))
    return npy_array(data)
