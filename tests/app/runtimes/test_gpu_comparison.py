"""A comparison whose candidate stays on the GPU, held against one through host arrays."""

import numpy as np
import onnx
import pytest

from quantscope.compare.comparison import Comparison
from quantscope.errors import ModelError
from quantscope.graph.load import load_model
from quantscope.kernels.arrays import cupy, is_on_gpu, to_device, to_host
from quantscope.preprocess import Crop, Normalise, Recipe, Resize
from quantscope.runtimes.providers import Provider
from quantscope.runtimes.session import Session
from tests.graphs import Net, as_unit_input, classifier, pictures, quantized, saved
from tests.kernels.shim import activity
from tests.providers import cuda, pretend_nvidia, without_cupy  # noqa: F401

# ruff: noqa: F811

RECIPE = Recipe("r", (Resize("short_side", 20, filter="bicubic"), Crop(), Normalise(255)))
IMAGES = pictures(5, (30, 41))
CUDA = Provider.named("cuda")


def candidate_of(kind, folder):
    from onnxruntime.quantization import quantize_dynamic

    source = saved(classifier(), folder / "float.onnx")
    if kind == "int8":
        feeds = [{"image": as_unit_input(picture)} for picture in pictures()]
        return quantized(source, folder / "int8.onnx", feeds)
    if kind == "dynamic":
        quantize_dynamic(source, folder / "dynamic.onnx", op_types_to_quantize=["MatMul", "Gemm"])
        return folder / "dynamic.onnx"
    return classifier(shape=(2, 3, 16, 16)) if kind == "batch" else source


@pytest.mark.parametrize("kind", ["fp16", "int8", "dynamic", "batch"])
def test_the_figures_equal_those_through_host_arrays(kind, cuda, tmp_path):
    candidate, precision = candidate_of(kind, tmp_path), "fp16" if kind == "fp16" else None

    def comparison():
        return Comparison(
            classifier(), candidate, recipe=RECIPE, provider=cuda, precision=precision
        )

    with without_cupy():
        on_host = comparison()
        expected = on_host.measure(IMAGES)
        assert not any(is_on_gpu(o.candidate.data) for o in on_host.inspect(IMAGES[0]).tensors)
    on_gpu = comparison()
    assert "CuPy cannot be imported" in on_host.feeder.notes[0] and not on_gpu.feeder.notes
    found = on_gpu.measure(IMAGES)
    tensors = on_gpu.inspect(IMAGES[0]).tensors
    assert all(is_on_gpu(o.candidate.data) and not is_on_gpu(o.reference.data) for o in tensors)
    assert found.images == 5 and len(found.tensors) == len(expected.tensors) > 5
    for ours, theirs in zip(found.tensors, expected.tensors, strict=True):
        assert ours.pair == theirs.pair
        # Beyond 60 dB, what differs is the algorithm that cuDNN happened to pick.
        assert min(ours.sqnr_db, 60) == pytest.approx(min(theirs.sqnr_db, 60), abs=0.5)


def test_each_gpu_stage_is_paired_with_the_cpus(cuda):
    comparison = Comparison(classifier(), recipe=RECIPE, provider=cuda)
    decoded, *stages = comparison.inspect(IMAGES[0]).stages
    assert decoded.identical and "on the CPU" in decoded.pair.op
    assert [o.pair.reference for o in stages] == ["resized", "cropped", "normalised", "transposed"]
    for observed in stages:
        assert is_on_gpu(observed.candidate.data) and "on the GPU" in observed.pair.op
        np.testing.assert_array_equal(to_host(observed.candidate.data), observed.reference.data)
    assert all(row.sqnr_db == np.inf for row in comparison.measure(IMAGES).stages)


def test_a_tensor_given_directly_goes_up(cuda):
    comparison = Comparison(classifier(), provider=cuda, inputs={"image": np.ones((3, 16, 16))})
    assert is_on_gpu(comparison.inspect()["logits"].candidate.data)


def test_only_sums_come_down_and_all_threads_share_the_callers_stream(pretend_nvidia):
    comparison = Comparison(classifier(), recipe=RECIPE, provider="cuda")
    size = comparison.inspect(IMAGES[0]).size_in_bytes
    downloads = []
    with cupy().cuda.Stream(non_blocking=True) as stream:
        pretend_nvidia.streams.clear()
        for count in (1, 5):
            activity.clear()
            assert comparison.measure(IMAGES[:count]).outputs[0].sqnr_db > 100
            downloads.append(activity["bytes_down"])
    assert pretend_nvidia.streams == {stream}
    # For each image: the ten class scores, and the output's totals.
    assert (downloads[1] - downloads[0]) / 4 < 200 < size / 100


def test_outputs_go_into_cupys_memory_once_their_shapes_are_known(pretend_nvidia):
    net = Net()
    session = Session(
        load_model(net.model(net.node("Neg", net.input(shape=["n"]), name="y"))), CUDA
    )
    for length in (3, 3, 5, 5):
        session.run({"image": to_device(np.ones(length, np.float32))}, ["y"])
    assert [owner for _, owner in pretend_nvidia.bound] == ["the runtime's", "CuPy's"] * 2


def test_earlier_outputs_survive_later_runs_and_strides_are_honoured(cuda):
    net = Net()
    session = Session(
        load_model(net.model(net.node("Neg", net.input(shape=[4, 3]), name="y"))), cuda
    )
    inputs = [net.normal(3, 4) for _ in range(3)]
    outputs = [session.run({"image": to_device(x).T}, ["y"])["y"] for x in inputs]
    for x, y in zip(inputs, outputs, strict=True):
        np.testing.assert_array_equal(y.get(), -x.T)


@pytest.mark.parametrize("operator", ["NonZero", "Range"])
def test_an_output_whose_shape_follows_the_data(cuda, operator):
    net = Net()
    operands = [net.input(shape=[4])]
    if operator == "Range":
        operands = [np.float32(0), net.node("ReduceSum", *operands, keepdims=0), np.float32(1)]
    session = Session(load_model(net.model(net.node(operator, *operands, name="y"))), cuda)
    for values in ([1, 0, 1, 0], [0, 1, 0, 1], [1, 1, 1, 0], [0, 0, 0, 0], [0, 0, 0, 1]):
        found = session.run({"image": to_device(np.float32(values))}, ["y"])["y"]
        expected = np.arange(sum(values)) if operator == "Range" else np.nonzero(values)
        np.testing.assert_array_equal(found.get(), expected)
    with pytest.raises(ModelError, match=r"cannot run on image \[5\] with CUDA"):
        session.run({"image": to_device(np.ones(5, np.float32))}, ["y"])


@pytest.mark.parametrize("provider", ["cuda", "cpu"])
def test_what_cannot_stay_on_the_gpu_comes_to_the_host(cuda, provider):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        net (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x, x) }
    """)
    session = Session(load_model(model), Provider.named(provider))
    found = session.run({"x": to_device(np.float32([1, 2]))}, ["y"])["y"]
    np.testing.assert_array_equal(found, [[1, 2], [1, 2]])
