"""A tiny comparison whose names look like markup, and a reader for the pages made of it."""

import base64
import io
from html.parser import HTMLParser

import numpy as np
from PIL import Image

from tests import graphs

TAG = "<img src=x onerror=alert(1)></script><b id='planted'>\"$x$"
FORMULA = "=HYPERLINK(A1)"
MODULE = "/stem/conv/Conv_output_0"
STEP = 0.5
PICTURES = graphs.pictures(3)


def models():
    """The candidate rounds `TAG`, which is the input doubled, to a coarse step."""

    def model(rounded):
        net = graphs.Net()
        doubled = net.node("Mul", net.input(), np.float32(2), name=TAG)
        doubled = graphs.requantized(net, doubled, STEP) if rounded else doubled
        features = net.node("Relu", net.conv(doubled, 3, 8, MODULE), name=FORMULA)
        pooled = net.node(
            "Flatten", net.node("GlobalAveragePool", features, name="pooled"), name="flat"
        )
        return net.model(
            net.node("MatMul", pooled, net.constant(net.normal(8, 10), "fc"), name="logits")
        )

    return model(False), model(True)


def doubled(image):
    """The reference's `TAG` and the candidate's, worked out in NumPy."""
    exact = graphs.as_unit_input(PICTURES[image]) * 2
    return exact, np.rint(exact / STEP) * STEP


def files(folder):
    """The two models and a folder of photographs."""
    (photographs := folder / "ward 7").mkdir(parents=True)
    for name, picture in zip(("alice", "bob", "carol"), PICTURES, strict=True):
        Image.fromarray(picture).save(photographs / f"{name}.png")
    paths = map(graphs.saved, models(), (folder / "float.onnx", folder / "int8.onnx"))
    return *paths, photographs


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    @property
    def text(self):
        return "".join(self.texts)

    def values(self, attribute):
        return [each[attribute] for _, each in self.elements if attribute in each]

    def pictures(self, alt=None):
        chosen = [
            each for tag, each in self.elements if tag == "img" and alt in (None, each["alt"])
        ]
        contents = (base64.b64decode(each["src"].partition(",")[2]) for each in chosen)
        return [Image.open(io.BytesIO(content)) for content in contents]
