"""A convolutional fruit detector whose weights are written down, with a YOLOv8-style head.

It tells fruit by colour, measures how far the fruit reaches from each cell of a grid, and scores
the cells that lie in the middle of one.
"""

import numpy as np
import onnx
from onnx import helper

from quantscope.demo.builder import GraphBuilder
from quantscope.demo.scenes import KINDS

SIZE = 640
STRIDE = 8
GRID = SIZE // STRIDE
# Cells looked at on each side of an anchor: more than the largest fruit's radius.
REACH = 9
OUTPUT = "output0"

BLUR = np.outer([1, 2, 1], [1, 2, 1]) / 16
# R−G, G−R, G−B, B−G, R−B, B−R. Greys give zero in each, and so does the letterbox.
OPPONENTS = np.array([[1, -1, 0], [-1, 1, 0], [0, 1, -1], [0, -1, 1], [1, 0, -1], [-1, 0, 1]])
# How each kind of fruit weighs the opponents that come out positive.
HUES = {
    "tomato": [0.8, 0, -1, -1, 0.2, -0.2],
    "lemon": [-1, -2, 1, 0, 0.1, 0],
    "lime": [-0.5, 1.8, 0, -1, 0, -0.5],
    "plum": [0, -0.5, 0, 0.9, -0.2, 0.4],
}
HUE_THRESHOLD = 0.17
HUE_GAIN = 30


def build_detector() -> onnx.ModelProto:
    """`images` [1, 3, 640, 640], RGB in 0..1, to `output0` [1, 4 + classes, anchors].

    Each anchor holds centre x, centre y, width and height in input pixels, then a score a class.
    """
    graph = GraphBuilder()
    coverage = _backbone(graph, "images")
    extents = _extents(graph, coverage)
    boxes, scores = _boxes(graph, extents), _scores(graph, coverage, extents)
    graph.node("Concat", OUTPUT, boxes, scores, axis=1)
    model = graph.model(
        "fruit_detector", {"images": [1, 3, SIZE, SIZE]}, {OUTPUT: [1, 4 + len(KINDS), GRID**2]}
    )
    names = {index: kind.name for index, kind in enumerate(KINDS)}
    helper.set_model_props(
        model,
        {"task": "detect", "names": str(names), "imgsz": str([SIZE, SIZE]), "stride": str(STRIDE)},
    )
    return model


def _layer(
    graph: GraphBuilder,
    name: str,
    x: str,
    mixing: np.ndarray,
    window: np.ndarray | None = None,
    *,
    bias: float = 0,
    stride: int = 1,
) -> str:
    """A convolution that mixes channels by a matrix [out, in], and positions by one window."""
    weight = mixing[:, :, None, None] * (1 if window is None else window)
    return graph.conv(name, x, weight, np.full(len(mixing), bias), stride=stride)


def _backbone(graph: GraphBuilder, images: str) -> str:
    """For each class, the share of each cell that its colour covers."""
    x = _layer(graph, "backbone.stem", images, OPPONENTS, BLUR, stride=2)
    x = graph.node("Relu", "backbone.colours", x)
    hues = HUE_GAIN * np.array([HUES[kind.name] for kind in KINDS])
    x = _layer(graph, "backbone.hues", x, hues, BLUR, bias=-HUE_GAIN * HUE_THRESHOLD, stride=2)
    x = graph.node("Sigmoid", "backbone.masks", x)
    return _layer(graph, "backbone.coverage", x, np.eye(len(KINDS)), BLUR, stride=2)


def _extents(graph: GraphBuilder, coverage: str) -> str:
    """How many cells of fruit lie to the left of, above, to the right of and below each cell."""
    silhouette = _layer(graph, "neck.silhouette", coverage, np.ones((1, len(KINDS))))
    leftward = np.zeros((2 * REACH + 1, 2 * REACH + 1))
    leftward[REACH, :REACH] = 1
    leftward[REACH, REACH] = 0.5
    rays = np.stack([np.rot90(leftward, -turns) for turns in range(4)])
    return graph.conv("neck.extents", silhouette, rays[:, None], np.zeros(4))


def _scores(graph: GraphBuilder, coverage: str, extents: str) -> str:
    """High where a class's colour fills the surroundings and opposite extents are equal."""
    opposite = np.eye(4) - np.roll(np.eye(4), 2, axis=1)
    x = graph.node("Relu", "head.imbalance", _layer(graph, "head.offsets", extents, opposite))
    centredness = _layer(graph, "head.centredness", x, np.full((len(KINDS), 4), -0.8))
    surroundings = np.full((5, 5), 1 / 25)
    x = _layer(graph, "head.classes", coverage, 11 * np.eye(len(KINDS)), surroundings, bias=-7.5)
    x = graph.node("Sigmoid", "head.score_maps", graph.node("Add", "head.logits", x, centredness))
    return graph.reshape("head.scores", x, [1, len(KINDS), -1])


def _boxes(graph: GraphBuilder, extents: str) -> str:
    """Distances from each anchor to a box's sides, turned into its centre and size in pixels."""
    # Three strided convolutions centre cell i on the middle of pixel 8i.
    anchors = np.mgrid[:GRID, :GRID][::-1].reshape(1, 2, -1) + 0.5 / STRIDE
    shift = _layer(graph, "head.shift_maps", extents, np.array([[-1, 0, 1, 0], [0, -1, 0, 1]]) / 2)
    size = _layer(graph, "head.size_maps", extents, np.array([[1, 0, 1, 0], [0, 1, 0, 1]]))
    shift = graph.reshape("head.shifts", shift, [1, 2, -1])
    size = graph.reshape("head.sizes", size, [1, 2, -1])
    centre = graph.node("Add", "head.centres", shift, graph.constant("head.anchors", anchors))
    cells = graph.node("Concat", "head.boxes_in_cells", centre, size, axis=1)
    return graph.node("Mul", "head.boxes", cells, graph.constant("head.stride", STRIDE))
