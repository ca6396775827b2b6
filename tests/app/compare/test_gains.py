"""A model from `fix` has rescaled channels, which must not read as error."""

import numpy as np
import onnx
import pytest

from quantscope import Comparison, Edit
from quantscope.cli.summary import print_result
from quantscope.errors import InputError
from quantscope.kernels.quantize import real_values
from quantscope.repair.fix import fix
from tests import graphs


@pytest.fixture(scope="module")
def models():
    net = graphs.Net()
    sizes = np.logspace(-1.5, 1, 8, dtype=np.float32).reshape(8, 1, 1, 1)
    uneven = net.node(
        "Relu", net.node("Conv", net.input(), net.normal(8, 3, 3, 3) * sizes), name="uneven"
    )
    even = net.node("Conv", uneven, net.normal(8, 1, 3, 3) / sizes, group=8)
    reference = net.model(net.conv(even, 8, 4, "last"))
    fixed = fix(reference, graphs.pictures(20), recipe="unit", wide=0)
    return reference, onnx.ModelProto.FromString(fixed.model.serialized()), fixed.balanced


def test_inner_tensors_score_as_against_the_balanced_model(models):
    reference, candidate, balanced = models
    found, expected = (
        Comparison(model, candidate, recipe="unit").measure(graphs.pictures(seed=1))
        for model in (reference, balanced)
    )
    assert found["uneven"].pair.gains is not None and expected["uneven"].pair.gains is None
    assert found["uneven"].sqnr_db == pytest.approx(expected["uneven"].sqnr_db, abs=0.01)
    assert found["uneven"].sqnr_db > 25


def test_edits_need_the_balanced_model(models):
    reference, candidate, balanced = models
    with pytest.raises(InputError, match="--balanced"):
        Comparison(reference, candidate, recipe="unit").edited([Edit("uneven", "float32")])
    assert Comparison(balanced, candidate, recipe="unit").edited([Edit("uneven", "float32")]).edits


def test_a_balanced_simulation_has_its_gains_counted_once(models, tmp_path):
    reference, candidate, _ = models
    picture = graphs.pictures(1, seed=1)[0]
    simulated = Comparison(reference, candidate, recipe="unit")
    codes = simulated.inspect(picture)["uneven"].candidate
    np.save(dump := tmp_path / "uneven.npy", real_values(codes))
    for device in (candidate, dump):
        result = Comparison(reference, device, recipe="unit", simulation=candidate).measure(picture)
        share = next(each for each in result.shares if each.pair.reference == "uneven")
        assert share.device.max_steps == 0
        assert share.total.sqnr_db == pytest.approx(simulated.measure(picture)["uneven"].sqnr_db)


def test_weights_that_are_not_measured_do_not_read_as_equal(models, capsys):
    reference, candidate, _ = models
    result = Comparison(reference, candidate, recipe="unit").measure(graphs.pictures(1))
    print_result(result)
    assert "Weights: none is measured" in capsys.readouterr().out
    assert sum(each.weight for each in result.unpaired) >= 3
