import numpy as np
import onnx
import pytest
from PIL import Image

from quantscope import Comparison, real_values
from quantscope.cancel import Cancel
from quantscope.errors import Cancelled, ImageError, ModelError
from quantscope.graph.half import narrowed
from quantscope.graph.load import load_model
from quantscope.graph.save import save_model
from quantscope.repair.plain import quantize
from tests.edited import PICTURES, by_default, weights_of
from tests.graphs import as_unit_input, classifier
from tests.oracles import every_tensor, sqnr


@pytest.mark.parametrize("kind", ["opset 11", "external data", "fp16"])
def test_a_float_model_becomes_per_channel_int8_with_min_max_ranges(kind, tmp_path):
    path, model = tmp_path / "net.onnx", classifier(opset=11)
    if kind == "fp16":
        save_model(narrowed(load_model(model)), path)
    else:
        onnx.save(classifier(opset=11), path, save_as_external_data=kind == "external data")
    steps = []
    made = quantize(Comparison(path, recipe="unit"), PICTURES, lambda *step: steps.append(step))
    assert (made.name, made.opset, steps) == ("net_int8.onnx", 13, [(n, 4) for n in (1, 2, 3, 4)])

    save_model(made, tmp_path / made.name)
    onnx.checker.check_model(tmp_path / made.name)
    comparison = Comparison(path, tmp_path / made.name, recipe="unit")
    inspection = comparison.inspect(PICTURES[0])
    logits = real_values(inspection["logits"].candidate)
    assert np.array_equal(by_default(onnx.load(tmp_path / made.name))[0], logits)
    seen = [every_tensor(model)({"image": as_unit_input(p)})["joined"] for p in PICTURES]
    scale = inspection["joined"].candidate.quantization.scale
    assert scale == pytest.approx(np.ptp(seen) / 255, rel=0.01)
    weights = [w for w in weights_of(comparison).values() if len(w.reference.shape) > 1]
    assert len(weights) == 5
    for weight in weights:
        assert weight.candidate.quantization.scale.shape == weight.reference.shape[:1]
        assert sqnr(weight.reference.data, real_values(weight.candidate)) > 40


def test_unreadable_images_are_passed_over_unless_all_are(tmp_path):
    comparison = Comparison(classifier(), recipe="unit")
    (tmp_path / "broken.png").write_bytes(b"not a picture")
    with pytest.raises(ImageError, match=r"No image can be used.*broken\.png"):
        quantize(comparison, tmp_path)
    Image.fromarray(PICTURES[0]).save(tmp_path / "sound.png")
    with pytest.warns(UserWarning, match=r"Not calibrated on.*broken\.png"):
        made = quantize(comparison, tmp_path)
    assert made.initializers == quantize(comparison, PICTURES[0]).initializers
    with pytest.raises(ModelError, match="quantized already"):
        quantize(Comparison(made, recipe="unit"), PICTURES)


def test_a_cancel_stops_at_the_next_image():
    cancel, steps = Cancel(), []

    def progress(done, _):
        steps.append(done)
        cancel.request()

    with pytest.raises(Cancelled):
        quantize(Comparison(classifier(), recipe="unit"), PICTURES, progress, cancel)
    assert steps == [1]
