import numpy as np
import onnx
import onnxruntime
import pytest
import typer
from onnx.reference import ReferenceEvaluator
from PIL import Image
from typer.testing import CliRunner

from quantscope.cli.bake import bake as bake_command
from quantscope.cli.preprocess import preprocess as preprocess_command
from quantscope.compare.comparison import Comparison
from quantscope.compare.preprocess import preprocess
from quantscope.errors import InputError, ModelError, OutputError, RecipeError
from quantscope.graph.half import narrowed
from quantscope.graph.load import load_model
from quantscope.preprocess import Normalise, Pad, Recipe, Reorder, Resize
from quantscope.repair.bake import bake, folding
from tests.graphs import Net, as_unit_input, classifier, pictures, quantized, saved
from tests.real_data import DATA, needs_data

KINDS = ["uint8", "int8", "bgra8"]
MEAN, STD = (0.4, 0.5, 0.6), (0.2, 0.25, 0.3)
BGR = Recipe("bgr", (Reorder("BGR"), Resize(), Normalise(255.0, MEAN, STD)))
PIXELS = np.random.default_rng(1).integers(0, 256, (1, 16, 16, 3), np.uint8)
PIXELS[0, 0, :2] = [[0], [255]]


def as_bytes(pixels, kind):
    if kind == "bgra8":
        return np.concatenate([pixels[..., ::-1], np.full_like(pixels[..., :1], 7)], axis=-1)
    return (pixels.astype(int) - 128).astype(np.int8) if kind == "int8" else pixels


def as_floats(pixels, mean=MEAN, std=STD):
    values = (pixels[..., ::-1].astype(np.float32) / 255 - np.float32(mean)) / np.float32(std)
    return np.ascontiguousarray(values.transpose(0, 3, 1, 2))


def proto(baking):
    model = onnx.ModelProto.FromString(baking.model.serialized())
    onnx.checker.check_model(model, full_check=True)
    return model


def run(model, array):
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    return session.run(None, {session.get_inputs()[0].name: array})[0]


def ops(model):
    return [node.op_type for node in model.graph.node]


def stem(shape=(1, 3, 16, 16), opset=19, **geometry):
    net = Net(opset=opset)
    weight = net.normal(6, 3 // geometry.get("group", 1), 3, 3)
    return net.model(net.node("Conv", net.input(shape=shape), weight, **geometry))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("opset", [9, 13, 19, 21])
def test_the_network_gets_the_same_bits_at_any_size(kind, opset):
    net = Net(opset=opset)
    baking = bake(net.model(net.node("Neg", net.input(shape=("N", 3, "H", "W")))), BGR, kind)
    model = proto(baking)
    dims = model.graph.input[0].type.tensor_type.shape.dim
    assert [d.dim_param or d.dim_value for d in dims] == ["N", "H", "W", 3 + (kind == "bgra8")]
    pixels = np.random.default_rng(0).integers(0, 256, (2, 19, 31, 3), np.uint8)
    assert np.array_equal(-run(model, as_bytes(pixels, kind)), as_floats(pixels))
    first = ["DequantizeLinear", *["Add"] * (opset >= 21)] if kind == "int8" else ["Cast"]
    assert ops(model)[: len(first) + 1] == [*first, "Transpose"]
    assert (baking.bytes_before, baking.bytes_after) == (12, 3 + (kind == "bgra8"))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("mean", "geometry", "left"),
    [
        (MEAN, {}, set()),
        (MEAN, {"group": 3}, set()),
        (MEAN, {"pads": [1, 2, 0, 1], "strides": [2, 1]}, {"Sub"}),
        (0.45, {"pads": [1, 2, 0, 1], "dilations": [2, 1]}, {"Pad"}),
        (0.45, {"pads": [1, 1, 1, 1], "opset": 10}, {"Pad"}),
        (0.45, {"auto_pad": "SAME_UPPER"}, {"Sub"}),
    ],
)
def test_folding_is_exact_at_the_borders(kind, mean, geometry, left):
    original = stem(**geometry)
    recipe = Recipe("bgr", (Reorder("BGR"), Normalise(255.0, mean, STD)))
    model = proto(bake(original, recipe, kind, fold=True))
    expected = ReferenceEvaluator(original).run(None, {"image": as_floats(PIXELS, mean)})[0]
    np.testing.assert_allclose(run(model, as_bytes(PIXELS, kind)), expected, atol=5e-5)
    assert set(ops(model)) & {"Sub", "Add", "Div", "Pad"} == left


def test_signed_bytes_are_folded_from_opset_21():
    original, recipe = (
        stem(opset=21, pads=[1] * 4),
        Recipe("bgr", (Reorder("BGR"), Normalise(255.0, 0.45, STD))),
    )
    model = proto(bake(original, recipe, "int8", fold=True))
    expected = ReferenceEvaluator(original).run(None, {"image": as_floats(PIXELS, 0.45)})[0]
    np.testing.assert_allclose(run(model, as_bytes(PIXELS, "int8")), expected, atol=5e-5)


def test_the_check_catches_a_wrong_border(monkeypatch):
    padded = folding._padded
    monkeypatch.setattr(folding, "_padded", lambda *given: padded(*given[:3], np.float32(0)))
    with pytest.raises(ModelError, match="nothing was written"):
        bake(classifier(opset=19), "unit", "int8", fold=True)


@pytest.mark.parametrize("fold", [False, True])
def test_fp16(fold):
    half = narrowed(load_model(stem(pads=[1] * 4)))
    model = proto(bake(half, BGR, "int8", fold=fold))
    found = run(model, as_bytes(PIXELS, "int8"))
    assert found.dtype == np.float16
    np.testing.assert_allclose(found, run(stem(pads=[1] * 4), as_floats(PIXELS)), atol=0.05)


@pytest.fixture(scope="module")
def int8_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("int8")
    feeds = [{"image": as_unit_input(picture)} for picture in pictures()]
    return onnx.load(quantized(saved(classifier(), folder / "a.onnx"), folder / "q.onnx", feeds))


@pytest.mark.parametrize("kind", KINDS)
def test_a_quantized_model_gives_the_same_codes(kind, int8_model):
    baking = bake(int8_model, "unit", kind)
    expected = run(int8_model, as_unit_input(PIXELS[0]))
    assert np.array_equal(run(proto(baking), as_bytes(PIXELS, kind)), expected)
    rows = Comparison(classifier(), baking.model, recipe="unit").measure(pictures()).tensors
    plain = Comparison(classifier(), int8_model, recipe="unit").measure(pictures()).tensors
    assert [(r.pair.reference, r.sqnr_db) for r in rows] == [
        (r.pair.reference, r.sqnr_db) for r in plain
    ]


def test_an_integer_input_is_quantized_inside():
    net = Net()
    encoding = np.float32(0.02), np.int8(-3)
    original = net.model(net.node("DequantizeLinear", net.input(dtype="int8"), *encoding))
    codes = (np.rint(as_floats(PIXELS) / encoding[0]) - 3).clip(-128, 127).astype(np.int8)
    assert np.array_equal(run(proto(bake(original, BGR)), PIXELS), run(original, codes))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fold", [False, True])
def test_compare_feeds_and_pairs_a_baked_model(kind, fold):
    steps = Reorder("BGR"), Resize("letterbox"), Pad(fill=(9, 90, 200)), Normalise(255.0, MEAN, STD)
    recipe, images = Recipe("tinted", steps), pictures(2, (20, 33))
    baked = bake(classifier(), recipe, kind, fold=fold).model
    other = (classifier(), baked) if kind == "int8" else (baked, classifier())
    for sides, given in (((classifier(), baked), recipe), (other, None)):
        result = Comparison(*sides, recipe=given).measure(images)
        names = {row.pair.reference for row in result.tensors}
        assert {"stem", "joined", "logits"} <= names
        assert len(names) == 11 - fold
        assert [row.pair.reference for row in result.stages] == ["decoded", "resized", "padded"]
        assert min(row.sqnr_db for row in (*result.stages, *result.tensors)) > 100


@pytest.mark.parametrize("kind", KINDS)
def test_commands(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(classifier(), "net.onnx")
    Image.fromarray(PIXELS[0]).save("a.png")
    app = typer.Typer()
    app.command("bake")(bake_command)
    app.command("preprocess")(preprocess_command)

    def call(line):
        return CliRunner().invoke(app, line, catch_exceptions=False).output

    output = call(f"bake net.onnx --recipe caffe --input {kind} --out baked.onnx --images a.png")
    assert f"3,072 → {'1,024' if kind == 'bgra8' else 768}" in output
    assert "3 images: outputs identical" in output
    for option in ("", "--recipe caffe"):
        call(f"preprocess a.png --model baked.onnx --out a.npy {option}")
        assert np.array_equal(np.load("a.npy")[..., :3], as_bytes(PIXELS, kind)[..., :3])
    with pytest.raises(OutputError):
        call("bake net.onnx --recipe unit --out net.onnx")


@pytest.mark.parametrize("shape", [(1, 1, 8, 9), (1, 8, 9, 4), (3, 8, 9), (2, 8, 9, 3)])
def test_other_layouts(shape):
    net = Net()
    original = net.model(net.node("Neg", net.input(shape=shape)))
    baking, image = bake(original, "inception"), pictures(1, (20, 20))[0]
    old, new = (
        preprocess(image, *given)[-1].tensor.data.repeat(2 if shape[0] == 2 else 1, axis=0)
        for given in (("inception", original), (None, baking.model))
    )
    assert np.array_equal(run(proto(baking), new), -old)


def test_refusals(int8_model):
    net = Net()
    stereo = net.model(net.node("Add", net.input("left"), net.input("right")))
    assert len(bake(stereo, "unit", names=["left", "right"]).after) == 2
    with pytest.raises(InputError, match="--name"):
        bake(stereo, "unit")
    with pytest.raises(ModelError, match="goes to Add"):
        bake(stereo, "unit", names=["left"], fold=True)
    with pytest.raises(ModelError, match="is quantized"):
        bake(int8_model, "unit", fold=True)
    with pytest.raises(ModelError, match="baked already"):
        bake(bake(stem(), "unit").model, "unit")
    with pytest.raises(RecipeError, match="presets"):
        bake(stem())


def test_a_record_of_the_first_format_is_read():
    net = Net()
    model = net.model(net.node("Cast", net.input(shape=(1, 16, 16, 4), dtype="uint8"), to=1))
    record = (
        '{"version":1,"recipe":"[[step]]\\nop = \\"resize\\"","inputs":'
        '{"image":{"channels":"BGRA","dtype":"uint8","read":3,"entry":""}}}'
    )
    onnx.helper.set_model_props(model, {"quantscope.baked": record})
    assert np.array_equal(preprocess(PIXELS[0], model=model)[-1].tensor.data[..., 2::-1], PIXELS)
    onnx.helper.set_model_props(model, {"quantscope.baked": '{"version":2}'})
    with pytest.raises(RecipeError, match="newer"):
        preprocess(PIXELS[0], model=model)


@needs_data
def test_squeezenet_takes_bgra8():
    model = proto(bake(DATA / "winml" / "SqueezeNet_fp16.onnx", "winml", "bgra8"))
    pixels = np.asarray(Image.open(DATA / "winml" / "fish.png").convert("RGB"))[None]
    assert run(model, as_bytes(pixels, "bgra8")).ravel()[0] == pytest.approx(0.7378, abs=2e-3)


@pytest.mark.parametrize("kind", ["uint8", "int8", "bgra8"])
def test_a_recipe_given_in_python_is_not_applied_twice(kind):
    picture = pictures(1)[0]
    stages = preprocess(picture, "caffe", proto(bake(classifier(), "caffe", kind)))
    np.testing.assert_array_equal(
        stages[-1].tensor.data[..., :3],
        as_bytes(picture[None], kind)[..., :3].reshape(1, 16, 16, 3),
    )
