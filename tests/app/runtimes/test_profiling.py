"""What a profile counts comes from real runs. What it concludes is tested on made-up times."""

import json
from dataclasses import replace

import numpy as np
import pytest
from onnxruntime.quantization import QuantType

from quantscope.cancel import Cancel
from quantscope.errors import Cancelled, InputError
from quantscope.runtimes.profiling import Profile, profile
from quantscope.runtimes.providers import Provider
from quantscope.runtimes.session import PlacedNode
from quantscope.runtimes.timing import Split, Spread, Timing
from quantscope.runtimes.trace import Kernel
from quantscope.view.profile import details, sentences, slowest_nodes, times
from tests.graphs import Net, as_unit_input, classifier, pictures, quantized, saved
from tests.providers import command, cuda, pretend_nvidia, webgpu  # noqa: F401

# ruff: noqa: F811

FREE = ("n", 3, "h", "w")


def int8(folder, model, activations):
    feeds = [{"image": as_unit_input(picture)} for picture in pictures()]
    source = saved(model, folder / "float.onnx")
    return quantized(source, folder / "int8.onnx", feeds, activation_type=activations)


def test_an_operator_without_an_integer_kernel_leaves_one_pair_unfused(tmp_path):
    net = Net()
    model = net.model(net.conv(net.node("Erf", net.conv(net.input(), 3, 8)), 8, 8))
    result = profile([model, int8(tmp_path, model, QuantType.QUInt8)], seconds=0)
    floats, integers = result.timings
    assert (floats.unfused_pairs, len(floats.float_layers), floats.integer_layers) == (0, 2, [])
    assert (integers.unfused_pairs, integers.float_layers, len(integers.integer_layers)) == (
        1,
        [],
        2,
    )
    assert ("Unfused", "1 Q/DQ pair; 0 layers in float, 2 in integers") in details(integers)
    (sentence,) = sentences(result)
    assert sentence.startswith("int8.onnx on CPU") and " net (" in sentence


@pytest.mark.skipif(not Provider().is_x86, reason="the advice is for x86")
def test_uint8_activations_fuse_what_int8_ones_do_not(tmp_path):
    signed, unsigned = (
        profile([int8(tmp_path, classifier(), kind)], seconds=0).timings[0]
        for kind in (QuantType.QInt8, QuantType.QUInt8)
    )
    assert signed.float_layers and signed.signed_on_x86
    assert not unsigned.float_layers and not unsigned.signed_on_x86


def test_a_node_that_falls_back_is_counted_with_its_copies(webgpu):
    net = Net()
    model = net.model(net.node("Neg", net.node("Det", net.node("Relu", net.input()))))
    on_cpu, on_gpu = profile([model], ["cpu", "webgpu"], seconds=0).timings
    assert (on_cpu.nodes_by_provider, on_cpu.copies, on_cpu.split) == ({"CPU": 3}, 0, None)
    assert (on_gpu.nodes_by_provider, on_gpu.copies) == ({"WebGPU": 2, "CPU": 1}, 2)
    assert [node.op_type for node in on_gpu.fallback] == ["Det"]
    assert [part.split()[0] for part in dict(details(on_gpu))["One run"].split(", ")] == [
        "upload",
        "compute",
        "download",
    ]


def test_a_run_on_cuda_is_split(cuda):
    (timing,) = profile([classifier()], [cuda], seconds=0).timings
    assert timing.split.upload > 0 and timing.split.download > 0


def test_names_that_break_the_runtimes_trace_are_read():
    net = Net()
    name = 'a"b\\ [red]{"cat"'
    model = net.model(net.node("Neg", net.input(), name=name))
    ((node, op_type, *_),) = slowest_nodes(profile([model], seconds=0).timings[0]).rows
    assert (node.replace("\\", ""), op_type) == (name.replace("\\", "") + "_node", "Neg")


def test_a_cancel_keeps_what_was_timed():
    cancel, steps = Cancel(), []

    def progress(*step):
        steps.append(step)
        if step[0] == 1:
            cancel.request()

    arguments = {"seconds": 0, "progress": progress, "cancel": cancel}
    result = profile([classifier(), classifier(1)], **arguments)
    assert steps == [(0, 2), (1, 2)] and not result.complete
    assert [row[0] for row in times(result.timings).rows] == ["net #1"]
    with pytest.raises(Cancelled):
        profile([classifier()], **arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shapes": ["1,3,8,8"]}, "is not a shape"),
        ({"shapes": ["1x3x0x8"]}, "is not a shape"),
        ({"shapes": ["1x4x8x8"]}, "only its free sizes"),
        ({"shapes": ["other:1x3x8x8"]}, "no input named 'other'. It has: image"),
        ({"shapes": ["9999x3x9999x9999"]}, "smaller --shape"),
        ({"inputs": {"image": np.ones(3)}}, r"cannot take \[3\]"),
        ({"precision": "fp16"}, "Add another --provider"),
    ],
)
def test_unusable_settings(arguments, message):
    with pytest.raises(InputError, match=message):
        profile([classifier(shape=FREE)], **arguments)


def test_the_command_times_each_shape_and_reports_one_that_fails(tmp_path, capsys):
    net = Net()
    model = net.model(net.node("Reshape", net.input(shape=FREE), np.int64([2, -1])))
    path, report = saved(model, tmp_path / "m.onnx"), tmp_path / "profile.json"
    shapes = ["--shape=1x3x8x8", "--shape=1x3x7x7", "--shape=image:2x3x4x4"]
    assert command("profile", path, *shapes, "--seconds=0", "--json", report) == 2
    document = json.loads(report.read_text())
    assert [t["shapes"]["image"] for t in document["timings"]] == [[1, 3, 8, 8], [2, 3, 4, 4]]
    printed, errors = capsys.readouterr()
    assert printed.splitlines()[-2:] == document["reasons"]
    assert "[1, 3, 7, 7]" in errors and "--shape" in document["failures"][0]
    assert command("profile", path, "--json", path) == 2
    assert command("profile", path, "--seconds=0") == 0
    assert "1×3×224×224" in capsys.readouterr().out


def timing(provider, milliseconds, *kernels, **facts):
    """Each kernel is an operator, with its provider where that is another. They share the time."""
    provider, seconds = Provider.named(provider), milliseconds / 1000
    parts = [(*kernel.split(), provider.label) for kernel in kernels or ["Conv"]]
    ran = tuple(Kernel("node", *part[:2], seconds / len(parts)) for part in parts)
    nodes = tuple(PlacedNode(*k[:3]) for k in ran if not k.op_type.startswith("Memcpy"))
    steady = Spread(seconds, seconds * 0.98, seconds * 1.02, 100)
    plain = Timing("m", provider, "", {"x": (1,)}, 0.1, 0.1, steady, None, nodes, ran)
    return replace(plain, **facts)


INT8 = {"model": "q", "quantized": True}
PAIR = ("DequantizeLinear", "QuantizeLinear")
CPU, CUDA = timing("cpu", 10), timing("cuda", 10)


@pytest.mark.parametrize(
    ("timings", "expected"),
    [
        ([CPU], "m on CPU takes 10 ms: 100% of the time goes into 1 Conv node."),
        ([CPU, timing("cuda", 2)], "m on CUDA is 5.0× as fast as on CPU (2 ms against 10 ms)."),
        ([timing("cuda", 2), CPU], "m on CUDA is 5.0× as fast as on CPU"),
        (
            [CUDA, timing("trt", 9.9)],
            "not measurably faster than on CUDA (9.9 ms against 10 ms): fp16",
        ),
        ([CUDA, timing("trt", 2, first_run=60)], "Starting up takes 60.1 s"),
        (
            [CUDA, timing("trt", 12, "A", "Det CPU", "MemcpyToHost", "B")],
            "leaves 1 of 3 nodes (1 Det) to CPU, which cuts the graph into 2 engines",
        ),
        ([CPU, timing("cuda", 20, "Det CPU", "MemcpyToHost")], "2.0× as long as on CPU"),
        ([CPU, timing("cuda", 2, "Det CPU", "MemcpyToHost")], "although CUDA leaves 1 of 1 node"),
        ([CPU, timing("cuda", 8, split=Split(5, 2, 1))], "75% of a run goes into copying"),
        ([CPU, timing("cuda", 10, *["Mul"] * 900, split=Split(0, 0.01, 0))], "a larger batch"),
        ([CPU, timing("webgpu", 90, emulated=True)], "a software driver"),
        ([CUDA, timing("cuda", 12, "Conv", *PAIR, **INT8)], "real int8 on this GPU needs TensorRT"),
        ([CPU, timing("cpu", 12, "Conv", "QLinearConv", **INT8)], "1 of its 2 layers did not fuse"),
        ([CPU, timing("cpu", 9, "Conv", signed_on_x86=True, **INT8)], "try uint8 activations"),
        (
            [timing("cpu", 12, "QLinearConv", "Erf", *PAIR, **INT8), CPU],
            "50% of the time goes into converting and transposing for 1 unfused Q/DQ pair around "
            "float operators (1 Erf)",
        ),
        ([CPU, timing("cpu", 30, "ConvInteger", **INT8)], "quantize it statically"),
        (
            [CPU, timing("cpu", 8, "QLinearConv", **INT8)],
            "integer layers take 8 ms where the float",
        ),
        ([CPU, timing("cuda", 8, steady=Spread(0.008, 0.005, 0.02, 9))], "on an idle machine"),
    ],
)
def test_the_reason(timings, expected):
    (sentence,) = sentences(Profile([timings], []))
    assert expected in sentence
