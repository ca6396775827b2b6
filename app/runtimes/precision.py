"""Running a model in fp16 or fp32, in the way that suits each provider."""

from typing import Literal, NamedTuple, TypeAlias

from quantscope.errors import ProviderError
from quantscope.graph.half import narrowed, uses_half, widened
from quantscope.graph.model import Model
from quantscope.graph.operators import is_quantized
from quantscope.runtimes.provider_options import is_on
from quantscope.runtimes.providers import CUDA, TENSORRT, Provider

Precision: TypeAlias = Literal["fp32", "fp16"]

_HALF_SCALES_OPSET = 19


class Deployment(NamedTuple):
    """`note` says in a few words what is special about the arithmetic."""

    model: Model
    provider: Provider
    note: str


def deployed(model: Model, provider: Provider, precision: Precision | None) -> Deployment:
    """TensorRT picks fp16 layers itself, when allowed to. Other providers need an fp16 graph."""
    if provider.name == TENSORRT:
        half = precision == "fp16" or (precision is None and uses_half(model))
        provider = provider.with_defaults(trt_fp16_enable="True") if half else provider
        if precision and provider.builds_in_fp16 != half:
            raise ProviderError(
                f"TensorRT's option fp16 contradicts --precision {precision}. Leave one out."
            )
    elif precision == "fp16" and not uses_half(model):
        if is_quantized(model) and model.opset < _HALF_SCALES_OPSET and not provider.is_cpu:
            raise ProviderError(
                f"{model.name} is quantized at opset {model.opset}, whose scales cannot be fp16. "
                f"Leave --precision out, or quantize at opset {_HALF_SCALES_OPSET} or later."
            )
        model = narrowed(model)
    if precision == "fp32" and uses_half(model):
        return Deployment(widened(model, keep_rounding=False), provider, "widened from fp16")
    if uses_half(model) or provider.builds_in_fp16:
        return Deployment(model, provider, "fp16")
    tf32 = provider.name == CUDA and is_on(provider.options.get("use_tf32", "1"))
    return Deployment(model, provider, "TF32 allowed" if tf32 else "")
