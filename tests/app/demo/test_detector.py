import ast
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from PIL import Image

from quantscope.demo import build_demo
from quantscope.demo.detector import SIZE
from quantscope.demo.quantizer import quantize
from quantscope.demo.scenes import HEIGHT, WIDTH, draw_scene
from quantscope.errors import InputError

ZOOM = SIZE / WIDTH
TOP = round(SIZE - HEIGHT * ZOOM) // 2


@pytest.fixture(scope="module")
def demo(cache):
    return build_demo("detector")


@pytest.fixture(scope="module")
def scenes():
    """Inputs and true (class, box) pairs, from seeds that the demo is not calibrated on."""
    return [letterboxed(*draw_scene(seed)) for seed in range(100, 109)]


def letterboxed(picture, fruits):
    page = Image.new("RGB", (SIZE, SIZE), (114, 114, 114))
    page.paste(picture.resize((SIZE, SIZE - 2 * TOP), Image.Resampling.BILINEAR), (0, TOP))
    truth = [
        (f.kind, ZOOM * np.array([f.x, f.y + TOP / ZOOM, 2 * f.half_width, 2 * f.half_height]))
        for f in fruits
    ]
    return np.asarray(page, np.float32).transpose(2, 0, 1)[None] / 255, truth


def overlap(a, b):
    low = np.maximum(a[:2] - a[2:] / 2, b[:2] - b[2:] / 2)
    high = np.minimum(a[:2] + a[2:] / 2, b[:2] + b[2:] / 2)
    common = (high - low).clip(0).prod()
    return common / (a[2:].prod() + b[2:].prod() - common)


def detections(output):
    """YOLO's usual decoding: scores above 0.25, then suppression of boxes that overlap."""
    boxes, scores = output[0, :4].T, output[0, 4:].T
    best = scores.max(axis=1)
    kept = []
    for anchor in np.argsort(-best)[: (best > 0.25).sum()]:
        if all(overlap(boxes[anchor], box) < 0.45 for _, box in kept):
            kept.append((scores[anchor].argmax(), boxes[anchor]))
    return kept


def outputs(model, scenes):
    session = ort.InferenceSession(model, providers=["CPUExecutionProvider"])
    return [session.run(None, {"images": pixels})[0] for pixels, _ in scenes]


def assert_finds_the_fruit(model, scenes):
    for output, (_, truth) in zip(outputs(model, scenes), scenes, strict=True):
        found = detections(output)
        assert len(found) == len(truth) > 0
        for kind, box in truth:
            assert any(kind == guess and overlap(box, place) > 0.75 for guess, place in found)


def test_float_finds_every_fruit_and_nothing_else(demo, scenes):
    assert_finds_the_fruit(demo.reference, scenes)


def test_int8_keeps_the_boxes_and_loses_every_score(demo, scenes):
    pairs = zip(outputs(demo.reference, scenes), outputs(demo.candidate, scenes), strict=True)
    for reference, candidate in pairs:
        assert not candidate[0, 4:].any()
        assert np.abs(candidate[0, :4] - reference[0, :4]).mean() < 2


def test_leaving_only_the_concat_in_float_restores_the_detections(demo, scenes):
    repaired = quantize(
        demo.reference,
        demo.images,
        demo.recipe,
        reduce_range=True,
        nodes_to_exclude=["output0/Concat"],
    )
    assert_finds_the_fruit(repaired, scenes)


def test_no_pair_of_products_can_saturate_sixteen_bits(demo):
    stored = onnx.load(demo.candidate).graph.initializer
    weights = [onnx.numpy_helper.to_array(t) for t in stored if t.name.endswith("weight_quantized")]
    assert 0 < 2 * 255 * max(np.abs(weight.astype(int)).max() for weight in weights) <= 32767


def test_both_models_are_valid_and_name_their_classes(demo):
    for path in (demo.reference, demo.candidate):
        onnx.checker.check_model(path, full_check=True)
        metadata = {entry.key: entry.value for entry in onnx.load(path).metadata_props}
        names = ast.literal_eval(metadata["names"])
        assert list(names.values()) == demo.class_names.read_text().splitlines()
        assert metadata["task"] == "detect"


def test_files_are_reused_and_a_lost_one_is_made_again(demo):
    steps = []
    assert build_demo("detector", progress=steps.append) == demo
    assert steps == []
    content = demo.images[2].read_bytes()
    demo.images[2].unlink()
    build_demo("detector", progress=steps.append)
    assert len(steps) == 1
    assert demo.images[2].read_bytes() == content


def test_what_cannot_work_is_refused(demo):
    with pytest.raises(InputError, match="detector, mobilenetv3"):
        build_demo("yolo")
    with pytest.raises(InputError, match="demo mobilenetv3"):
        build_demo("detector", demo.images)


def test_the_import_is_light():
    script = "import sys, quantscope.demo; sys.exit('numpy' in sys.modules)"
    assert subprocess.call([sys.executable, "-c", script]) == 0
