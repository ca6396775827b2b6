"""Planting one fault at a random place of any float model, with plain ONNX and ONNX Runtime.

None of the product's graph code takes part, so that a mistake in it cannot hide its own trace.
"""

import copy
import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantFormat, QuantType

from quantscope import Comparison
from quantscope.graph.load import load_model
from quantscope.preprocess import run_recipe
from quantscope.runtimes.inputs import image_input
from tests.app.diagnose.networks import network, scenes
from tests.graphs import quantized, saved


class Unfit(Exception):
    """The model has no place for this fault, or the fault does no harm there."""


@dataclass
class Subject:
    """A float model. Its healthy twin has 7-bit weights, and is calibrated on other images."""

    model: onnx.ModelProto
    images: list
    calibration: list
    recipe: object = "inception"
    activations: QuantType = QuantType.QInt8

    @classmethod
    def generated(cls, seed):
        model = network(seed)
        size = tuple(d.dim_value + 9 for d in model.graph.input[0].type.tensor_type.shape.dim[2:])
        activations = (QuantType.QInt8, QuantType.QUInt8)[seed // 2 % 2]
        return cls(
            model, scenes(6, size, seed), scenes(24, size, seed + 10**6), activations=activations
        )

    def feeds(self, images, recipe=None):
        spec, fitted = image_input(load_model(self.model), recipe or self.recipe)
        return [{spec.name: run_recipe(fitted, image)[-1].tensor.data} for image in images]

    @cached_property
    def given(self):
        return self.feeds(self.images)

    @cached_property
    def twin(self):
        return self.quantize(self.model)

    def quantize(self, model, form=QuantFormat.QDQ, *, defaults=False, **extra):
        with tempfile.TemporaryDirectory() as folder:
            path = quantized(
                saved(model, Path(folder, "float.onnx")),
                Path(folder, "int8.onnx"),
                self.feeds(self.calibration),
                per_channel=not defaults,
                reduce_range=not defaults and self.activations != QuantType.QUInt16,
                activation_type=self.activations,
                quant_format=form,
                extra_options={"UseQDQContribOps": self.activations == QuantType.QUInt16, **extra},
            )
            return onnx.load(path)

    def values(self, name):
        """A float tensor, for each image."""
        model = copy.deepcopy(self.model)
        model.graph.output.insert(0, onnx.ValueInfoProto(name=name))
        return [outputs[0] for outputs in run(model, self.given)]


@dataclass
class Planted:
    """`places` may be named: the tensor where the fault is, and those that are fused with it."""

    subject: Subject
    reference: onnx.ModelProto
    candidate: onnx.ModelProto | None
    places: set = field(default_factory=set)
    options: dict = field(default_factory=dict)

    def comparison(self, **more):
        return Comparison(
            self.reference, self.candidate, recipe=self.subject.recipe, **self.options, **more
        )

    def harmful(self, healthy, feeds=None):
        """Itself, if it leaves some output at least four times the healthy model's noise."""
        given = self.subject.given
        expected = run(self.reference, given)
        sound, faulty = (
            _noise(expected, run(m, f))
            for m, f in ((healthy, given), (self.candidate, feeds or given))
        )
        if not np.any(faulty > np.maximum(4 * sound, 2e-3)) or faulty.mean() < 2 * sound.mean():
            raise Unfit
        return self


def run(model, feeds, **entries):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    return [session.run(None, each) for each in feeds]


def _noise(expected, found):
    def flat(side, output):
        return np.concatenate([each[output].ravel() for each in side]).astype(np.float64)

    pairs = [(flat(expected, n), flat(found, n)) for n in range(len(expected[0]))]
    return np.array([np.sum((y - x) ** 2) / np.sum(x**2) for x, y in pairs])


class Draft:
    """A copy of a model to change."""

    def __init__(self, model):
        self.model = copy.deepcopy(model)
        self.graph = self.model.graph
        del self.graph.value_info[:]

    def nodes(self, *op_types):
        return [node for node in self.graph.node if node.op_type in op_types]

    def producer(self, name):
        return next((node for node in self.graph.node if name in node.output), None)

    def readers(self, name):
        return [node for node in self.graph.node if name in node.input]

    def array(self, name):
        found = [numpy_helper.to_array(t) for t in self.graph.initializer if t.name == name]
        return found[0].copy() if found else None

    def store(self, array, name=None):
        name = name or f"planted{len(self.graph.initializer)}"
        tensor = numpy_helper.from_array(np.asarray(array), name)
        old = [each for each in self.graph.initializer if each.name == name]
        (old[0] if old else self.graph.initializer.add()).CopyFrom(tensor)
        return name

    def insert(self, name, steps):
        """Put `steps(add, x)` between a tensor and its readers. An output keeps its name."""
        producer, readers, made = self.producer(name), self.readers(name), []
        source, is_output = name, name in [output.name for output in self.graph.output]
        if is_output:
            source = producer.output[list(producer.output).index(name)] = f"{name}_before"

        def add(op, *inputs, name=None, **attributes):
            names = [each if isinstance(each, str) else self.store(each) for each in inputs]
            result = name or f"planted_{op}{len(made)}"
            made.append(helper.make_node(op, names, [result], f"{result}_node", **attributes))
            return result

        result = steps(add, source)
        if is_output:
            made[-1].output[0] = result = name
        for reader in readers:
            reader.input[:] = [result if each == name else each for each in reader.input]
        place = list(self.graph.node).index(producer) + 1 if producer else 0
        for node in made[::-1]:
            self.graph.node.insert(place, node)

    def fused_with(self, name):
        """A layer's result, and that of the bias or clamp which a quantizer may fold into it."""
        readers = self.readers(name)
        return {
            name,
            *(n.output[0] for n in readers if len(readers) == 1 and n.op_type in ("Relu", "Clip")),
        }

    def layers(self):
        """The layers with constant weights."""
        return [
            n for n in self.nodes("Conv", "Gemm", "MatMul") if self.array(n.input[1]) is not None
        ]


def pick(random, options):
    if not options:
        raise Unfit
    return options[random.integers(len(options))]


def planted(plant, subject, seed, attempts=12):
    """The first draw that takes, or None."""
    for attempt in range(attempts):
        try:
            return plant(subject, np.random.default_rng([seed, attempt]))
        except Unfit:
            continue
    return None
