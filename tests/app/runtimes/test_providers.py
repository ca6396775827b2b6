import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from quantscope.compare.comparison import Comparison
from quantscope.errors import ProviderError
from quantscope.graph.half import uses_half
from quantscope.graph.load import load_model
from quantscope.runtimes.engine_cache import with_engine_cache
from quantscope.runtimes.nvidia import preload_cuda
from quantscope.runtimes.onnx_source import OnnxSource
from quantscope.runtimes.providers import CUDA, TENSORRT, WEBGPU, Provider, providers_named
from quantscope.runtimes.session import Session
from tests.graphs import Net, as_unit_input, classifier, pictures, quantized, saved
from tests.providers import command, obstacle, pretend_nvidia, webgpu  # noqa: F401

# ruff: noqa: F811

SHAPES = {"min_shapes": "x:1x3x8x8", "opt_shapes": "x:2×3×8×8", "max_shapes": "x:4X3X8X8"}


@pytest.fixture(scope="module")
def int8(tmp_path_factory):
    folder = tmp_path_factory.mktemp("int8")
    feeds = [{"image": as_unit_input(picture)} for picture in pictures()]
    return quantized(saved(classifier(opset=17), folder / "f.onnx"), folder / "q.onnx", feeds)


def test_plain_options_become_the_runtimes_own():
    given = {"Device": "1", "memory-limit": "1.5 GiB", "algorithm_search": "Heuristic"}
    assert Provider.named("CUDA", given | {"tf32": "off", "prefer_nhwc": "1"}).options == {
        "device_id": "1",
        "gpu_mem_limit": str(3 * 2**29),
        "cudnn_conv_algo_search": "HEURISTIC",
        "use_tf32": "0",
        "prefer_nhwc": "1",
    }
    provider = Provider.named("trt", {"fp16": "1", "workspace": "512MB", **SHAPES})
    assert provider.options["trt_fp16_enable"] == "True"
    assert provider.options["trt_max_workspace_size"] == str(2**29)
    assert provider.options["trt_profile_opt_shapes"] == "x:2x3x8x8"
    assert Provider.named(provider.name, provider.options) == provider


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("cudo", {}, "no provider named 'cudo'. Choose from: CPU"),
        ("missing/plugin.so", {}, "no provider library"),
        ("cuda", {"memory_limit": "2"}, "a size such as 512MB"),
        ("cuda", {"device": "-1"}, "counted from 0"),
        ("cuda", {"device_id": "first"}, "counted from 0"),
        ("cuda", {"tf32": "maybe"}, "on or off"),
        ("cuda", {"memory_limt": "2GB"}, "Did you mean memory_limit"),
        ("cuda", {"fp16": "on"}, "--precision fp16"),
        ("cuda", {"device": "0", "device_id": "1"}, "two names"),
        ("cuda", {"trt_fp16_enable": "True"}, "CUDA has no option"),
        ("cuda", {"enable_cuda_graph": "1"}, "replay"),
        ("trt", {"tf32": "off"}, "NVIDIA_TF32_OVERRIDE"),
        ("trt", {"min_shapes": "x:1x3"}, "all three"),
        ("trt", SHAPES | {"max_shapes": "x:1x3x8x8"}, "do not fit together"),
        ("trt", SHAPES | {"max_shapes": "4x3x8x8"}, "NAME:1x3x224x224"),
        ("cpu", {"anything": "1"}, "CPU has no option"),
        ("webgpu", {"power": "high"}, "Its options are device, layout"),
    ],
)
def test_a_wrong_name_or_option_says_what_to_give(name, options, message):
    with pytest.raises(ProviderError, match=message):
        Provider.named(name, options)


def test_each_of_several_providers_gets_the_options_that_it_takes():
    cpu, cuda, tensorrt = providers_named(["cpu", "cuda", "trt"], {"device": "1", "fp16": "on"})
    assert (cpu.options, cuda.options) == ({}, {"device_id": "1"})
    assert tensorrt.options == {"device_id": "1", "trt_fp16_enable": "True"}
    with pytest.raises(ProviderError, match="cannot be 'x'"):
        providers_named(["cuda", "cpu"], {"tf32": "x"})


def test_a_session_setting_reaches_the_runtime(int8):
    def kernels(options):
        session = Session(load_model(int8), Provider.named("cpu", options), trace=True)
        session.run({"image": as_unit_input(pictures()[0])}, ["logits"])
        return session.kernels()

    assert kernels({})["QLinearConv"]
    assert not kernels({"session.disable_quant_qdq": "1"})["QLinearConv"]


@pytest.mark.parametrize("name", ["cuda", "tensorrt"])
def test_a_missing_provider_is_one_line_that_points_to_the_doctor(name, tmp_path, capfd):
    if not obstacle(name):
        pytest.skip(f"{name} works here")
    preload_cuda.cache_clear()
    np.save(tmp_path / "x.npy", np.ones((3, 16, 16)))
    model = saved(classifier(), tmp_path / "m.onnx")
    assert command("compare", model, f"--input=image={tmp_path}/x.npy", "--provider", name) == 2
    printed, errors = capfd.readouterr()
    assert not printed and errors.count("\n") == 1 and "quantscope doctor" in errors


def test_a_file_that_is_no_plugin(tmp_path):
    (tmp_path / "plugin.so").write_text("text")
    with pytest.raises(ProviderError, match=r"cannot load .*plugin\.so as a provider"):
        Provider.named(str(tmp_path / "plugin.so"))


def test_cuda_runs_with_the_runtimes_defaults(pretend_nvidia):
    source = OnnxSource(load_model(classifier()), Provider.named("cuda"))
    Session(source.model, source.provider)
    assert pretend_nvidia.providers == [[(CUDA, {})]]
    assert source.info.label == "net · CUDA (TF32 allowed)"


def test_tensorrt_is_followed_by_cuda_on_the_same_gpu(pretend_nvidia, int8):
    options = {"device": "1", "memory_limit": "1GB", "workspace": "2GB"}
    Session(load_model(int8), Provider.named("trt", options))
    (first, own), second = pretend_nvidia.providers[0]
    assert second == (CUDA, {"device_id": "1", "gpu_mem_limit": str(2**30)})
    assert Path(own.pop("trt_engine_cache_path")).is_dir()
    assert (first, own) == (
        TENSORRT,
        {
            "device_id": "1",
            "trt_max_workspace_size": str(2**31),
            "trt_int8_enable": "True",
            "trt_engine_cache_enable": "True",
        },
    )
    with pytest.raises(ProviderError, match="it has no scales"):
        Session(load_model(classifier()), Provider.named("trt", {"int8": "on"}))


def test_fp16_is_a_flag_for_tensorrt_and_a_converted_graph_elsewhere(int8):
    model = load_model(classifier())
    tensorrt, cuda = (OnnxSource(model, Provider.named(name), "fp16") for name in ("trt", "cuda"))
    assert tensorrt.model is model and tensorrt.provider.options == {"trt_fp16_enable": "True"}
    assert uses_half(cuda.model) and not cuda.provider.options
    assert tensorrt.info.precision == cuda.info.precision == "fp16"
    with pytest.raises(ProviderError, match="contradicts"):
        OnnxSource(model, Provider.named("trt", {"fp16": "on"}), "fp32")
    with pytest.raises(ProviderError, match="scales cannot be fp16"):
        OnnxSource(load_model(int8), Provider.named("cuda"), "fp16")


def test_engines_are_kept_apart_by_weights_external_data_and_options(tmp_path):
    def folder(model, **options):
        options["trt_engine_cache_path"] = str(tmp_path / "engines")
        return with_engine_cache(load_model(model), options)["trt_engine_cache_path"]

    path = tmp_path / "external.onnx"
    onnx.save(classifier(), path, save_as_external_data=True, location="weights")
    folders = [folder(path), folder(classifier()), folder(classifier(seed=1))]
    assert folders[:2] == [folder(path), folder(classifier())]
    (tmp_path / "weights").write_bytes((tmp_path / "weights").read_bytes()[::-1])
    folders += [folder(path), folder(classifier(), trt_fp16_enable="True")]
    folders += [folder(classifier(shape=(1, 3, 8, 8)))]
    assert len(set(folders)) == 6


def test_the_cache_keeps_the_engines_used_last(tmp_path, monkeypatch):
    monkeypatch.setattr("quantscope.runtimes.engine_cache.user_cache_path", lambda _: tmp_path)
    model = load_model(classifier())
    for number in range(40):
        last = with_engine_cache(model, {"trt_min_subgraph_size": str(number)})
    assert len(list((tmp_path / "tensorrt").iterdir())) == 32
    assert Path(last["trt_engine_cache_path"]).is_dir()


def test_tensorrt_on_a_gpu_runs_the_weights_it_is_given(tmp_path):
    if obstacle("tensorrt"):
        pytest.skip(obstacle("tensorrt"))
    provider = Provider.named("trt", {"trt_engine_cache_path": str(tmp_path)})
    for seed in (0, 1):
        result = Comparison(classifier(seed), recipe="unit", provider=provider).measure(pictures())
        assert result.outputs[0].sqnr_db > 40


def test_webgpu_lists_the_node_that_fell_back_and_prints_nothing_else(webgpu, tmp_path):
    net = Net()
    inner = net.node("Relu", net.input(shape=(1, 3, 4, 4)))
    model = net.model(net.node("Neg", net.node("Det", inner, name="det")))
    np.save(tmp_path / "x.npy", net.normal(1, 3, 4, 4))
    path = saved(model, tmp_path / "det.onnx")
    # In a new process, because the driver speaks only when it is first opened.
    line = [sys.executable, "-c", "from quantscope.cli import main; main()", "compare", path]
    line += [f"--input=image={tmp_path}/x.npy", "--provider=webgpu"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "WebGPU (1 node on CPU)" in done.stdout and "det_node (Det) on CPU" in done.stdout


def test_webgpu_by_its_library_agrees_with_the_reference_evaluator(webgpu):
    import onnxruntime_ep_webgpu

    provider = Provider.named(onnxruntime_ep_webgpu.get_library_path(), {"layout": "nchw"})
    assert provider.name == WEBGPU
    model, feeds = classifier(), {"image": as_unit_input(pictures()[0])}
    found = Session(load_model(model), provider).run(feeds, ["logits"])["logits"]
    np.testing.assert_allclose(found, ReferenceEvaluator(model).run(None, feeds)[0], atol=1e-4)
    with pytest.raises(ProviderError, match="no device 99"):
        Session(load_model(model), Provider.named("webgpu", {"device": "99"}))


def test_webgpu_overflows_in_true_fp16(webgpu):
    net = Net()
    square = net.node("Mul", net.input(shape=[4]), "image", name="square")
    model = net.model(net.node("Mul", square, np.float32(0.001), name="y"))
    inputs = {"image": np.float32([1, 2, 3, 300])}
    comparison = Comparison(model, provider=webgpu, precision="fp16", inputs=inputs)
    assert np.isinf(comparison.inspect()["y"].candidate.data).tolist() == [0, 0, 0, 1]
    assert comparison.candidate.info.label == "net · WebGPU (fp16)"


def test_webgpu_runs_an_int8_candidate(webgpu, int8):
    result = Comparison(classifier(), int8, recipe="unit", provider=webgpu).measure(pictures())
    assert 25 < result.outputs[0].sqnr_db < 60
    assert "WebGPU" in {node.provider for node in result.candidate.nodes}
