"""Files that users give by mistake, and the words by which a message tells what each is."""

import gzip
import io
import pickle
import zipfile

import numpy as np
from onnx import helper
from PIL import Image


def _zipped(member):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(member, "content")
    return content.getvalue()


def _saved(save):
    content = io.BytesIO()
    save(content)
    return content.getvalue()


# What a failed download or copy leaves under the right name.
STAND_INS = {
    "empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
    "web page": b"\n<!DOCTYPE html>\n<html><body>404</body></html>\n",
    "zip archive": _zipped("photos/a.jpg"),
    "compressed archive": gzip.compress(b"content", mtime=0),
    "workbook": _zipped("[Content_Types].xml"),
    "macOS": b"\0\x05\x16\x07\0\x02\0\0Mac OS X        " + bytes(100),
}
OTHER_KINDS = {
    "PyTorch checkpoint": _zipped("archive/data.pkl"),
    "pickle": pickle.dumps({"weights": [1.5] * 9}, protocol=4),
    "NumPy array": _saved(lambda stream: np.save(stream, np.ones(3))),
    "NumPy archive": _saved(lambda stream: np.savez(stream, a=np.ones(3))),
    "an image": _saved(lambda stream: Image.new("RGB", (2, 2)).save(stream, "JPEG")),
    "ONNX model": helper.make_model(
        helper.make_graph([], "net", [], []), producer_name="pytorch"
    ).SerializeToString(),
}
