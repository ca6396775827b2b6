"""A planter for each kind of fault and each healthy twin. All take a subject and a generator."""

from dataclasses import replace

import numpy as np
from onnx import TensorProto, helper
from onnxruntime.quantization import QuantFormat, QuantType

from quantscope.preprocess import Normalise, Reorder, load_recipe
from tests.app.diagnose.planting import Draft, Planted, Unfit, pick

_STORED = ("quantized", "scale", "quantized_scale")


def _quantizer(subject, random):
    """The twin, one of its Q nodes that has a scale of its own, and the float tensor's name."""
    twin, float_model = Draft(subject.twin), Draft(subject.model)
    options = [(n, n.input[1].removesuffix("_scale")) for n in twin.nodes("QuantizeLinear")]
    is_own = [(n, name) for n, name in options if n.output[0] == f"{name}_QuantizeLinear_Output"]
    node, name = pick(random, [(n, name) for n, name in is_own if float_model.array(name) is None])
    return twin, node, name


def _rescaled(subject, random, factor):
    twin, node, name = _quantizer(subject, random)
    twin.store(twin.array(node.input[1]) * np.float32(factor), node.input[1])
    return Planted(subject, subject.model, twin.model, {name}).harmful(subject.twin)


def clipping(subject, random):
    return _rescaled(subject, random, random.uniform(0.08, 0.4))


def coarse_range(subject, random):
    wide = 256 if subject.activations == QuantType.QUInt16 else 1
    return _rescaled(subject, random, wide * random.uniform(12, 60))


def quantized_io(subject, random):
    twin, node, name = _quantizer(subject, random)
    outputs, reader = [output.name for output in twin.graph.output], twin.readers(node.output[0])[0]
    if random.random() < 0.4:
        name = pick(random, [o for o in outputs if twin.producer(o).op_type == reader.op_type])
        reader = twin.producer(name)
        reader.CopyFrom(helper.make_node("Cast", reader.input[:1], [name], to=TensorProto.FLOAT))
    elif random.random() < 0.5:
        reader.input[2] = twin.store(twin.array(reader.input[2]) * 0)
    else:
        reader.input[1] = twin.store(
            twin.array(reader.input[1]) * np.float32(pick(random, [0.4, 3]))
        )
    return Planted(subject, subject.model, twin.model, {name}).harmful(subject.twin)


def _layer(model, random):
    draft = Draft(model)
    layer = pick(random, draft.layers())
    return draft, layer, draft.fused_with(layer.output[0])


def weight_damage(subject, random):
    """A scale that an outlier stretched, or channels that were swapped in conversion."""
    _, layer, places = _layer(subject.model, random)
    twin, name = Draft(subject.twin), layer.input[1]
    codes = twin.array(f"{name}_quantized")
    if random.random() < 0.7:
        factor = np.float32(np.abs(codes.astype(int)).max() / random.uniform(0.8, 2.5))
        twin.store(twin.array(f"{name}_scale") * factor, f"{name}_scale")
        codes = np.rint(codes / factor).astype(codes.dtype)
    else:
        codes[: len(codes) // 3 + 1] = codes[len(codes) // 3 :: -1].copy()
    twin.store(codes, f"{name}_quantized")
    return Planted(subject, subject.model, twin.model, places).harmful(subject.twin)


def bias_overflow(subject, random):
    """Training has left some channels nothing but a bias."""
    draft, layer, places = _layer(subject.model, random)
    if len(layer.input) < 3:
        raise Unfit
    weight, bias = draft.array(layer.input[1]), draft.array(layer.input[2])
    idle = random.choice(len(bias), len(bias) // 6 + 1, replace=False)
    weight[idle] *= 1e-9
    bias[idle] = random.uniform(1, 3) * subject.values(layer.output[0])[0].std()
    draft.store(weight, layer.input[1]), draft.store(bias, layer.input[2])
    healthy = subject.quantize(draft.model)
    faulty = subject.quantize(draft.model, QDQDisableWeightAdjustForInt32Bias=True)
    # A real model may have such channels in other layers too, which must stay sound.
    twin, source = Draft(healthy), Draft(faulty)
    for name in (f"{name}_{part}" for name in layer.input[1:] for part in _STORED):
        if source.array(name) is not None:
            twin.store(source.array(name), name)
    return Planted(subject, draft.model, twin.model, places).harmful(healthy)


def integer_saturation(subject, random):
    """One layer's weights are all large, and use all eight bits."""
    draft, layer, places = _layer(subject.model, random)
    name, weight = layer.input[1], draft.array(layer.input[1])
    if subject.activations == QuantType.QUInt16 or weight.shape[1] == 1:
        raise Unfit
    draft.store(np.sign(weight) * weight.std(), name)
    healthy = subject.quantize(draft.model)
    twin = Draft(healthy)
    twin.store(twin.array(f"{name}_quantized").clip(-63, 63) * 2, f"{name}_quantized")
    twin.store(twin.array(f"{name}_scale") / 2, f"{name}_scale")
    for bias in layer.input[2:]:
        twin.store(twin.array(f"{bias}_quantized") * 2, f"{bias}_quantized")
        twin.store(twin.array(f"{bias}_quantized_scale") / 2, f"{bias}_quantized_scale")
    return Planted(subject, draft.model, twin.model, places).harmful(healthy)


def _feature_map(subject, random):
    """A draft, a Conv's input or result in it, and that tensor's values."""
    draft = Draft(subject.model)
    convs = draft.nodes("Conv")
    name = pick(random, [node.input[0] for node in convs[1:]] or [convs[0].output[0]])
    return draft, name, subject.values(name)


def shared_scale(subject, random, gain=None):
    """Two branches are joined and parted again, or boxes in pixels are joined to scores."""
    draft, name, values = _feature_map(subject, random)
    gain = gain or random.uniform(80, 700) * (
        256 if subject.activations == QuantType.QUInt16 else 1
    )
    if random.random() < 0.5 and subject.values(draft.graph.output[0].name)[0].ndim > 2:
        name = draft.graph.output[0].name
        draft.graph.output[0].type.tensor_type.ClearField("shape")
        draft.insert(
            name,
            lambda add, x: add(
                "Concat",
                add(
                    "Mul",
                    add("Abs", x),
                    np.float32(gain / max(np.abs(v).max() for v in subject.values(name))),
                ),
                add("Sigmoid", x),
                axis=1,
            ),
        )
    else:

        def detour(add, x):
            joined = add("Concat", x, add("Mul", x, np.float32(gain)), axis=1, name="joined_up")
            return add("Slice", joined, *np.int64([[0], [values[0].shape[1]], [1]]))

        draft.insert(name, detour)
        name = "joined_up"
    twin = subject.quantize(draft.model)
    found = Planted(subject, draft.model, twin, {name})
    if name == "joined_up" and gain > 1:
        replace(found, reference=subject.model).harmful(subject.twin)
    return found


def _normalised(subject, random, peak, epsilon, threshold=False):
    """The fp16 model, with a tensor scaled to this peak and divided by its root mean square."""
    draft, name, values = _feature_map(subject, random)
    largest = max(np.abs(each).max() for each in values)
    is_recent = draft.model.opset_import[0].version >= 18

    def steps(add, x):
        cut = np.float32(np.quantile(values[0].max(1), 0.2))
        y = add("Relu", add("Sub", x, cut)) if threshold else x
        y = add("Mul", y, np.float32(peak / largest))
        square = add("Mul", y, y, name="square")
        mean = (
            add("ReduceMean", square, np.int64([1]))
            if is_recent
            else add("ReduceMean", square, axes=[1])
        )
        unit = add("Div", y, add("Sqrt", add("Add", mean, np.float32(epsilon), name="guarded")))
        return add("Mul", unit, np.float32(values[0].std()))

    draft.insert(name, steps)
    places = {"guarded" if threshold else "square"}
    return Planted(subject, draft.model, None, places, {"precision": "fp16"})


def fp16_overflow(subject, random):
    if random.random() < 0.6:
        return _normalised(subject, random, random.uniform(600, 5000), 1e-2)
    draft, name, values = _feature_map(subject, random)
    gain = np.float32(
        np.sqrt(random.uniform(1e5, 1e6) / max(np.abs(each).max() for each in values))
    )
    draft.insert(
        name,
        lambda add, x: add(
            "Div", add("Div", add("Mul", add("Mul", x, gain), gain, name="large"), gain), gain
        ),
    )
    return Planted(subject, draft.model, None, {"large"}, {"precision": "fp16"})


def fp16_underflow(subject, random):
    if random.random() < 0.5:
        return _normalised(subject, random, 8, 10 ** random.uniform(-12, -8), threshold=True)
    return _normalised(subject, random, random.uniform(1e-4, 4e-4), 1e-12)


def _either(subject, random):
    """The float model or its twin, for a fault that can befall both."""
    return subject.twin if random.random() < 0.5 else subject.model


def _converted(subject, random, model):
    is_float = random.random() < 0.5
    return (model, subject.model) if is_float else (subject.quantize(model), subject.twin)


def preprocessing(subject, random):
    """Another recipe, or a step that the converter has added to the model."""
    name = subject.model.graph.input[0].name
    if random.random() < 0.3:
        draft = Draft(subject.model)
        swap = lambda add, x: add("Gather", x, np.int64([2, 1, 0]), axis=1)  # noqa: E731
        draft.insert(name, pick(random, [swap, lambda add, x: add("Mul", x, np.float32(0.3))]))
        candidate, healthy = _converted(subject, random, draft.model)
        return Planted(subject, subject.model, candidate, {name}).harmful(healthy)
    recipe, healthy = subject.recipe, _either(subject, random)
    recipe = load_recipe(recipe) if isinstance(recipe, str) else recipe
    other = pick(random, [Normalise(), Normalise(mean=(0.48, 0.46, 0.41), std=0.2), None, None])
    steps = [other if other and isinstance(step, Normalise) else step for step in recipe.steps]
    if other is None:
        steps.insert(
            sum(s.op in ("decode", "reorder") for s in steps), Reorder(recipe.channels[::-1])
        )
    other = replace(recipe, steps=tuple(steps))
    found = Planted(subject, subject.model, healthy, {name}, {"candidate_recipe": other})
    return found.harmful(healthy, subject.feeds(subject.images, other))


def layout(subject, random):
    """Channels-last values that are read as channels-first, at the input, inside or at the end."""
    draft, name, _ = _feature_map(subject, random)
    name = pick(random, [name, draft.graph.input[0].name, draft.graph.output[0].name])
    values = subject.values(name)
    if values[0].ndim < 3 or len({each.shape for each in values}) > 1:
        raise Unfit
    places = {name}.union(*(draft.fused_with(node.output[0]) for node in draft.readers(name)))
    order = [0, *range(2, values[0].ndim), 1]
    draft.insert(
        name,
        lambda add, x: add("Reshape", add("Transpose", x, perm=order), np.int64(values[0].shape)),
    )
    candidate, healthy = _converted(subject, random, draft.model)
    return Planted(subject, subject.model, candidate, places).harmful(healthy)


def output_order(subject, random):
    """Two outputs change places, or names."""
    reference = Draft(subject.model)
    if len(reference.graph.output) < 2:
        reference.graph.output.add(
            name=reference.nodes("Conv")[0].output[0]
        ).type.tensor_type.elem_type = 1
    draft = Draft(_converted(subject, random, reference.model)[0])
    one, other = (
        draft.graph.output[i] for i in random.choice(len(draft.graph.output), 2, replace=False)
    )
    swap = {one.name: other.name, other.name: one.name}
    for output in (one, other):
        output.type.tensor_type.ClearField("shape")
    if random.random() < 0.5:
        one.name, other.name = other.name, one.name
    else:
        for names in (each for node in draft.graph.node for each in (node.input, node.output)):
            names[:] = [swap.get(name, name) for name in names]
    return Planted(subject, reference.model, draft.model, set(swap))


_OTHER_ATTRIBUTE = {
    "AveragePool": ("count_include_pad", 1),
    "Resize": ("coordinate_transformation_mode", "align_corners"),
    "LeakyRelu": ("alpha", 0.3),
    "HardSigmoid": ("alpha", 0.4),
    "Softmax": ("axis", 2),
}
_OTHER_OPERATOR = {
    "HardSwish": "Relu",
    "Sigmoid": "HardSigmoid",
    "MaxPool": "AveragePool",
    "Erf": "Softsign",
}


def operator_mismatch(subject, random):
    draft = Draft(subject.model)
    node = pick(random, draft.nodes("Conv", *_OTHER_ATTRIBUTE, *_OTHER_OPERATOR))
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    if node.op_type == "Conv":
        top, left, bottom, right = attributes.get("pads", [0] * 4)
        attributes["pads"] = [0, 0, top + bottom, left + right]
    elif node.op_type in _OTHER_ATTRIBUTE:
        attributes.update([_OTHER_ATTRIBUTE[node.op_type]])
    else:
        node.op_type = _OTHER_OPERATOR[node.op_type]
        attributes = {
            name: attributes[name]
            for name in attributes.keys() & {"kernel_shape", "pads", "strides"}
        }
    del node.attribute[:]
    node.attribute.extend(helper.make_attribute(*entry) for entry in attributes.items())
    candidate, healthy = _converted(subject, random, draft.model)
    places = draft.fused_with(node.output[0]) | set(node.input[:1] * (node.op_type == "Relu"))
    return Planted(subject, subject.model, candidate, places).harmful(healthy)


def nondeterminism(subject, random):
    """Noise that training added, and that the export has kept."""
    draft, name, values = _feature_map(subject, random)
    places = {"noise", "noisy"}.union(*(draft.fused_with(n.output[0]) for n in draft.readers(name)))
    scale = float(values[0].std())
    draft.insert(
        name,
        lambda add, x: add(
            "Add", x, add("RandomNormalLike", x, scale=scale, name="noise"), name="noisy"
        ),
    )
    reference = pick(random, [subject.model, draft.model])
    return Planted(subject, reference, draft.model, places)


FAULTS = {
    plant.__name__.replace("_", "-"): plant
    for plant in (
        preprocessing,
        shared_scale,
        clipping,
        coarse_range,
        weight_damage,
        bias_overflow,
        fp16_overflow,
        fp16_underflow,
        integer_saturation,
        layout,
        quantized_io,
        output_order,
        operator_mismatch,
        nondeterminism,
    )
}

HEALTHY = {
    "QDQ": lambda s, _: Planted(s, s.model, s.twin),
    "QOperator": lambda s, _: Planted(
        s,
        s.model,
        replace(s, activations=QuantType.QUInt8).quantize(s.model, QuantFormat.QOperator),
    ),
    "symmetric": lambda s, _: Planted(s, s.model, s.quantize(s.model, ActivationSymmetric=True)),
    "joined": lambda s, random: shared_scale(s, random, gain=1),
    "fp16": lambda s, _: Planted(s, s.model, None, options={"precision": "fp16"}),
    "normalised fp16": lambda s, random: _normalised(s, random, 8, 1e-2),
    "float32": lambda s, _: Planted(s, s.model, s.model),
}
