import numpy as np
import pytest

from quantscope.dumps import Hints, open_dumps, solve
from quantscope.errors import InputError
from quantscope.tensors import Tensor
from tests.app.dumps.buffers import LAYOUTS, TYPES, activation, case, outcome


@pytest.mark.parametrize("seed", range(21))
def test_random_encodings_are_recovered(seed):
    random = np.random.default_rng(seed)
    values = activation(random)
    made = case(random, values, 20 if seed % 4 else None, TYPES[seed % 7], LAYOUTS[seed % 6])
    assert outcome(solve(made.data, Tensor(values, "NCHW")), made) == "right", made.name


@pytest.mark.parametrize("seed", range(6))
def test_noise_and_shuffled_values_are_refused(seed):
    random = np.random.default_rng(seed)
    values = activation(random)
    shuffled = random.permutation(values.ravel()).tobytes()
    data = shuffled if seed % 2 else random.bytes(2 * values.size + 64 * seed)
    assert solve(data, Tensor(values, "NCHW")).verdict == "none"


def test_two_readings_that_fit_alike_are_not_chosen_between():
    random = np.random.default_rng(0)
    plane = random.normal(size=(12, 12))
    values = (plane + plane.T).astype(np.float32)
    device = values + random.normal(size=values.shape).astype(np.float32) / 10
    solution = solve(device.tobytes(), Tensor(values))
    assert (solution.verdict, solution.alike) == ("ambiguous", 2)
    with pytest.raises(InputError, match="fit alike"):
        solution.tensor()


def test_a_quantized_softmax_and_an_item_of_a_batch():
    logits = np.random.default_rng(0).normal(size=(8, 1000)) * 3
    scores = (np.exp(logits) / np.exp(logits).sum(1, keepdims=True)).astype(np.float32)
    codes = (np.rint(scores * 256) - 128).astype(np.int8)
    found = solve(codes.tobytes(), Tensor(scores[5:6])).tensor()
    assert np.array_equal(found.data, codes[5:6]) and found.quantization.zero_point == -128
    assert float(found.quantization.scale) == pytest.approx(1 / 256, rel=0.01)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_grid_is_found_only_where_there_is_one(dtype):
    values = np.random.default_rng(0).normal(size=5000)
    on_grid = (np.rint(values / 0.0371) * 0.0371).astype(dtype)
    assert solve(on_grid).grid.step == pytest.approx(0.0371, rel=1e-3)
    assert solve(values.astype(dtype)).grid is None
    assert solve(np.abs(values / 10 + 1.5).astype(dtype)).grid is None


def test_what_is_stated_is_obeyed_however_badly_it_fits(tmp_path):
    random = np.random.default_rng(0)
    broken = random.normal(size=(1, 5, 5, 3)).astype(np.float32)
    np.save(tmp_path / "t.npy", broken)
    reference = Tensor(activation(random, (1, 3, 5, 5)), "NCHW")
    found = open_dumps(tmp_path / "t.npy")[0]["t"].read_like(reference)
    assert np.array_equal(found.data, broken.transpose(0, 3, 1, 2)) and found.layout == "NCHW"


def test_stated_pitches_and_lanes_need_no_reference():
    codes = np.arange(2 * 3 * 4, dtype=np.int16).reshape(1, 2, 3, 4)
    padded = np.pad(codes, ((0, 0), (0, 0), (1, 2), (2, 1))).tobytes()
    hints = Hints("int16", codes.shape, row_pitch=7, plane_pitch=42, offset=9)
    assert np.array_equal(solve(padded, None, hints).tensor().data, codes)
    blocked = np.pad(codes, ((0, 0), (0, 6), (0, 0), (0, 0))).transpose(0, 2, 3, 1).tobytes()
    hints = Hints("int16", codes.shape, "NC1HWC2", lanes=8)
    assert np.array_equal(solve(blocked, None, hints).tensor().data, codes)


def test_a_few_codes_past_the_top_bit_decide_the_sign():
    random = np.random.default_rng(0)
    values = np.maximum(random.normal(size=(1, 8, 20, 20)), 0).astype(np.float32)
    values.flat[[5, 900]] = 8
    device = np.maximum(values + random.normal(size=values.shape) / 4 * (values > 0), 0)
    codes = (np.rint(device / 0.04) - 128).astype(np.int8)
    assert np.array_equal(solve(codes.tobytes(), Tensor(values, "NCHW")).tensor().data, codes)
