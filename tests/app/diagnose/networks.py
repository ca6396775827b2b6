"""Random networks of five families, which differ in size, shape and names, and their images."""

import numpy as np
from PIL import Image

from tests.graphs import Net, disguised, transformer


def scenes(count, size, seed):
    """Smooth pictures with grain, each with a colour and a contrast of its own."""
    random, pictures = np.random.default_rng(seed), []
    for _ in range(count):
        coarse = random.integers(0, 256, (*random.integers(2, 7, 2), 3), np.uint8)
        smooth = np.asarray(Image.fromarray(coarse).resize(size[::-1], Image.Resampling.BICUBIC))
        tinted = smooth * random.uniform(0.6, 1.2, 3) + random.normal(0, 12, smooth.shape)
        pictures.append(tinted.clip(0, 255).astype(np.uint8))
    return pictures


def _activated(net, x):
    op = net.random.choice(["Relu", "Relu", "LeakyRelu", "HardSwish", "Clip"])
    limits = [np.float32(0), np.float32(6)] * (op == "Clip")
    return net.node(str(op), x, *limits)


def _body(net, separable=False):
    """The last tensor, and its number of channels."""
    shape = (1, 3, *(8 * int(n) for n in net.random.integers(3, 7, 2)))
    x, before = net.input(shape=shape), 3
    for depth in range(net.random.integers(2, 6)):
        after = 4 * int(net.random.integers(3, 9))
        if separable and depth:
            x = _activated(net, net.conv(x, before, before, group=before))
        size = 1 if separable and depth else 3
        x = _activated(net, net.conv(x, before, after, size=size, stride=1 + (depth == 0)))
        if net.random.random() < 0.4:
            x = net.node("Add", x, net.conv(x, after, after))
        if depth == 1:
            pool = str(net.random.choice(["MaxPool", "AveragePool"]))
            x = net.node(pool, x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        before = after
    return x, before


def classifier(net, separable=False):
    x, channels = _body(net, separable)
    flat = net.node("Flatten", net.node("GlobalAveragePool", x))
    classes = int(net.random.integers(8, 100))
    weight = net.normal(classes, channels, deviation=3 * channels**-0.5)
    return net.model(net.node("Gemm", flat, weight, net.normal(classes) / 4, transB=1))


def detector(net):
    """Boxes and scores from 0 to 1 in one output, and features in another."""
    x, channels = _body(net)
    counts = 4, int(net.random.integers(2, 12))
    parts = [net.node("Sigmoid", net.conv(x, channels, count, size=1)) for count in counts]
    rows = net.node("Reshape", net.node("Concat", *parts, axis=1), np.int64([1, sum(counts), -1]))
    return net.model(rows, net.conv(x, channels, 6, size=1))


def segmenter(net):
    x, channels = _body(net)
    larger = net.node("Resize", x, "", np.float32([1, 1, 2, 2]), mode="linear")
    mixed = _activated(net, net.conv(larger, channels, 12))
    return net.model(net.conv(mixed, 12, int(net.random.integers(4, 10)), size=1))


FAMILIES = {
    "classifier": lambda seed: classifier(Net(seed, 17)),
    "detector": lambda seed: detector(Net(seed, 17)),
    "separable": lambda seed: classifier(Net(seed, 19), separable=True),
    "segmenter": lambda seed: segmenter(Net(seed, 17)),
    "transformer": lambda seed: transformer(seed, blocks=1, opset=19),
}


def network(seed):
    """Every other one has names that say nothing."""
    model = list(FAMILIES.values())[seed % len(FAMILIES)](seed)
    if seed % 2:
        return model
    hidden, names = disguised(model, seed)
    order = {node.output[0]: place for place, node in enumerate(model.graph.node)}
    hidden.graph.node.sort(key=lambda node: order[names[node.output[0]]])
    return hidden
