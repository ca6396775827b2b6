"""Plain names for providers' options, checked and turned into ONNX Runtime's own."""

import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import NamedTuple

from quantscope.errors import ProviderError

SESSION_PREFIXES = ("session.", "optimization.", "mlas.")
SHAPE_KEYS = tuple(f"trt_profile_{bound}_shapes" for bound in ("min", "opt", "max"))

_GRAPH_CAPTURE = ("enable_cuda_graph", "trt_cuda_graph_enable", "enableGraphCapture")
_ON, _OFF = ("on", "true", "yes", "1"), ("off", "false", "no", "0")


class Option(NamedTuple):
    """`convert` raises ValueError, or KeyError, for a value that is not what `expects` says."""

    key: str
    convert: Callable[[str], str]
    expects: str


def parse_shapes(text: str) -> dict[str, tuple[int, ...]]:
    """`x:1x3x224x224,y:1x4` by input. A shape without a name is under the empty one."""
    entries = (entry.strip().rpartition(":") for entry in text.split(","))
    shapes = {name: tuple(map(int, re.split("[xX×]", sizes))) for name, _, sizes in entries}
    if len(shapes) <= text.count(",") or min(map(min, shapes.values())) < 1:
        raise ValueError(text)
    return shapes


def is_on(value: str | None) -> bool:
    return str(value).lower() in _ON


def _switch(key: str, on: str, off: str) -> Option:
    values = dict.fromkeys(_ON, on) | dict.fromkeys(_OFF, off)
    return Option(key, lambda value: values[value.lower()], "on or off")


def _choice(key: str, **values: str) -> Option:
    return Option(key, lambda value: values[value.lower()], " or ".join(values))


def _index(value: str) -> str:
    if int(value) < 0:
        raise ValueError(value)
    return str(int(value))


def _bytes(value: str) -> str:
    match = re.fullmatch(r"([\d.]+) *(?:([kmgt])i?)?b?", value.lower())
    size = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) if match else 0
    # No model runs in less than a megabyte: such a number has lost its unit.
    if not 2**20 <= size < 2**63:
        raise ValueError(value)
    return str(size)


def _named_shapes(value: str) -> str:
    shapes = parse_shapes(value)
    if "" in shapes:
        raise ValueError(value)
    return ",".join(f"{name}:{'x'.join(map(str, shape))}" for name, shape in shapes.items())


_SIZE, _DEVICE = "a size such as 512MB or 2GB", "a device's number, counted from 0"
_CUDA = {
    "device": Option("device_id", _index, _DEVICE),
    "memory_limit": Option("gpu_mem_limit", _bytes, _SIZE),
    # What the runtime calls DEFAULT is not its default, but cuDNN's slow fallback.
    "algorithm_search": _choice(
        "cudnn_conv_algo_search", exhaustive="EXHAUSTIVE", heuristic="HEURISTIC", none="DEFAULT"
    ),
}
_PLUGIN = {"device": Option("device", _index, _DEVICE)}
_PLAIN = {
    "CPU": {},
    "CUDA": _CUDA | {"tf32": _switch("use_tf32", "1", "0")},
    "TensorRT": {
        **_CUDA,
        "fp16": _switch("trt_fp16_enable", "True", "False"),
        "int8": _switch("trt_int8_enable", "True", "False"),
        "workspace": Option("trt_max_workspace_size", _bytes, _SIZE),
        "engine_cache": _switch("trt_engine_cache_enable", "True", "False"),
        **{
            key.removeprefix("trt_profile_"): Option(key, _named_shapes, "NAME:1x3x224x224")
            for key in SHAPE_KEYS
        },
    },
    "WebGPU": _PLUGIN | {"layout": _choice("preferredLayout", nchw="NCHW", nhwc="NHWC")},
}
_ALL_PLAIN = {name for options in _PLAIN.values() for name in options}
_INSTEAD = {
    "fp16": "Use --precision fp16.",
    "int8": "Give a quantized model as the candidate.",
    "tf32": "On an NVIDIA GPU, NVIDIA_TF32_OVERRIDE=0 in the environment turns TF32 off.",
}


def native_option(label: str, name: str, value: str) -> tuple[str, str]:
    """One option of the provider called `label`, as the runtime spells it."""
    plain = _PLAIN.get(label, _PLUGIN)
    name, value = name.strip(), str(value).strip()
    spelt = name.lower().replace("-", "_")
    if option := plain.get("device" if spelt == "device_id" else spelt):
        try:
            return option.key, option.convert(value)
        except (ValueError, KeyError, OverflowError):
            raise ProviderError(
                f"{label}'s option {spelt} cannot be '{value}'. Give {option.expects}."
            ) from None
    close = get_close_matches(spelt, plain, 1, 0.85)
    is_known = name in (option.key for option in plain.values())
    if is_known or (spelt not in _ALL_PLAIN and not close and _may_be_native(label, name)):
        return name, value
    choices = f"Its options are {', '.join(plain)}, and ONNX Runtime's own keys."
    cure = f"Did you mean {close[0]}?" if close else choices if plain else "Leave it out."
    raise ProviderError(f"{label} has no option '{name}'. {_INSTEAD.get(spelt, cure)}")


def native_options(label: str, given: Mapping[str, str]) -> dict[str, str]:
    options = dict(native_option(label, name, value) for name, value in given.items())
    if len(options) < len(given):
        raise ProviderError(f"An option of {label} is given under two names. Keep one.")
    for key in _GRAPH_CAPTURE:
        if is_on(options.get(key)):
            raise ProviderError(
                f"With {key}, every run would replay the first one's buffers. Leave it out."
            )
    if any(key in options for key in SHAPE_KEYS):
        _check_shape_profile(options)
    return options


def _may_be_native(label: str, name: str) -> bool:
    """CUDA and TensorRT refuse unknown keys themselves; the CPU and WebGPU would ignore them."""
    if name.startswith(SESSION_PREFIXES):
        return True
    if name.startswith("trt_"):
        return label == "TensorRT"
    if label == "WebGPU":
        return re.fullmatch("[a-z]+[A-Z][A-Za-z0-9]*", name) is not None
    return label != "CPU"


def _check_shape_profile(options: Mapping[str, str]) -> None:
    if not all(key in options for key in SHAPE_KEYS):
        raise ProviderError("TensorRT needs min_shapes, opt_shapes and max_shapes. Give all three.")
    try:
        bounds = [parse_shapes(options[key]) for key in SHAPE_KEYS]
    except ValueError:
        return  # The runtime's own keys can hold several profiles, which it checks itself.
    for name in {name for shapes in bounds for name in shapes}:
        shapes = [each.get(name, ()) for each in bounds]
        same_rank = len(set(map(len, shapes))) == 1
        if not same_rank or not all(a <= b <= c for a, b, c in zip(*shapes, strict=True)):
            raise ProviderError(
                f"TensorRT's shapes for '{name}' do not fit together. Give it in min_shapes, "
                "opt_shapes and max_shapes, with sizes that do not shrink in that order."
            )
