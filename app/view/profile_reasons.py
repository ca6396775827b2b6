"""Why a model runs as fast as it does, from its timings."""

from collections import Counter
from collections.abc import Iterable, Sequence

from quantscope.graph.operators import is_integer_kernel
from quantscope.runtimes.providers import CUDA, TENSORRT
from quantscope.runtimes.timing import CONVERSIONS, Timing
from quantscope.runtimes.trace import Kernel
from quantscope.view.text import counted

# Medians nearer than this differ from one profile to the next.
_SAME_SPEED = 1.1
_CLEAR_GAIN = 1.5
_NOTABLE_SHARE = 0.2
# About what it costs to launch a kernel on a GPU.
_LAUNCH_SECONDS = 15e-6
_MOVES = ("Transpose", "ReorderInput", "ReorderOutput")


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.1f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-4 else f"{seconds * 1e3:.3f} ms"


def baseline_of(timing: Timing, group: Sequence[Timing]) -> Timing | None:
    """What a timing is meant to beat: the float model there, or else a plainer provider."""
    earlier = group[: group.index(timing)]
    others = [other for other in group if other is not timing]
    rivals = [o for o in others if o.provider == timing.provider and o.quantized < timing.quantized]
    rivals += [
        o for o in earlier if (o.provider, o.quantized) == (timing.provider, timing.quantized)
    ]
    plainer = [o for o in others if o.model == timing.model and _rank(o) < _rank(timing)]
    return rivals[0] if rivals else max(plainer, key=_rank, default=None)


def reason(timing: Timing, baseline: Timing | None) -> str:
    """How the timing stands against its baseline, and why."""
    return _verdict(timing, baseline) + _warm_up(timing) + _noise(timing, baseline or timing)


def _verdict(timing: Timing, baseline: Timing | None) -> str:
    subject = f"{timing.model} on {timing.provider.label}"
    median = timing.steady.median
    if baseline is None:
        cause = _obstacle(timing, None) or _where_time_goes(timing)
        return f"{subject} takes {duration(median)}: {cause}."
    other = f"on {baseline.provider.label}" if baseline.model == timing.model else baseline.model
    gain = baseline.steady.median / median
    figures = f"({duration(median)} against {duration(baseline.steady.median)})"
    cause = _obstacle(timing, baseline)
    if gain >= _SAME_SPEED and median < baseline.steady.low:
        standing = f"is {gain:.1f}× as fast as {other} {figures}"
        if gain >= _CLEAR_GAIN:
            remark = f", although {cause}" if cause else ""
            return f"{subject} {standing}{remark}."
        standing = standing.replace("is", "is only", 1)
    elif gain <= 1 / _SAME_SPEED and median > baseline.steady.high:
        standing = f"takes {1 / gain:.1f}× as long as {other} {figures}"
    elif not 1 / _SAME_SPEED < gain < _SAME_SPEED:
        return f"{subject} cannot be told from {other} {figures}, as the times vary too much."
    else:
        standing = f"is not measurably faster than {other} {figures}"
    cause = cause or _lesser_cause(timing, baseline)
    return f"{subject} {standing}: {cause}."


def commonest(op_types: Iterable[str], most: int = 3) -> str:
    counts = Counter(op_types).most_common()
    listed = ", ".join(f"{count} {op_type}" for op_type, count in counts[:most])
    return listed + (", …" if len(counts) > most else "")


def _rank(timing: Timing) -> int:
    return 0 if timing.provider.is_cpu else {CUDA: 1, TENSORRT: 3}.get(timing.provider.name, 2)


def _obstacle(timing: Timing, baseline: Timing | None) -> str:
    """Something that plainly holds it back, the gravest first."""
    if timing.provider.is_cpu:
        return _integer_obstacle(timing) if timing.quantized else ""
    same_provider = baseline is not None and baseline.provider == timing.provider
    causes = [
        timing.emulated
        and not same_provider
        and "its device is a software driver that imitates a GPU on the processor",
        _fallback(timing),
        _simulated_integers(timing),
        _transfers(timing),
    ]
    return next((cause for cause in causes if cause), "")


def _fallback(timing: Timing) -> str:
    """Shape arithmetic is put on the CPU on purpose, and costs neither copies nor time."""
    label, nodes = timing.provider.label, timing.fallback
    elsewhere = [kernel for kernel in timing.kernels if kernel.provider != label]
    own = [k for k in timing.kernels if k.provider == label and not k.op_type.startswith("Memcpy")]
    engines = len(own) if timing.provider.name == TENSORRT else 0
    spent = sum(kernel.seconds for kernel in elsewhere) / timing.steady.median
    if not nodes or not (timing.copies or engines > 1 or spent >= _NOTABLE_SHARE):
        return ""
    places = " and ".join(dict.fromkeys(node.provider for node in nodes))
    kinds = commonest(node.op_type for node in nodes)
    cause = f"{label} leaves {len(nodes)} of {counted(len(timing.nodes), 'node')} ({kinds})"
    cause += f" to {places}"
    if engines > 1:
        return f"{cause}, which cuts the graph into {engines} engines"
    copies = "1 copy" if timing.copies == 1 else f"{timing.copies} copies"
    return cause + (
        f", which costs {copies} between providers in each run" if timing.copies else ""
    )


def _simulated_integers(timing: Timing) -> str:
    # A provider that compiles the graph shows no layers, and may well use integers inside.
    in_float = any(kernel.provider == timing.provider.label for kernel in timing.float_layers)
    if not (timing.quantized and in_float) or timing.integer_layers:
        return ""
    cure = "; real int8 on this GPU needs TensorRT" if timing.provider.name == CUDA else ""
    return (
        f"{timing.provider.label} computes every layer in float, so its "
        f"{counted(timing.unfused_pairs, 'unfused Q/DQ pair')} only add work{cure}"
    )


def _transfers(timing: Timing) -> str:
    if not timing.split or not sum(timing.split):
        return ""
    upload, _, download = timing.split
    share = (upload + download) / sum(timing.split)
    if share < 2 * _NOTABLE_SHARE:
        return ""
    cure = (
        "upload bytes and preprocess on the GPU"
        if upload > download
        else "reduce the outputs on the GPU"
    )
    return f"{share:.0%} of a run goes into copying inputs and outputs; {cure}"


def _integer_obstacle(timing: Timing) -> str:
    dynamic = [k for k in timing.kernels if k.op_type in ("ConvInteger", "DynamicQuantizeLinear")]
    if timing.share(dynamic) >= _NOTABLE_SHARE:
        return (
            f"it is quantized dynamically, and {timing.share(dynamic):.0%} of the time goes into "
            "finding scales and into ConvInteger, which fuses with nothing; quantize it statically"
        )
    floats, layers = timing.float_layers, len(timing.float_layers) + len(timing.integer_layers)
    converting = [k for k in timing.kernels if k.op_type in (*CONVERSIONS, *_MOVES)]
    causes = []
    if timing.share(floats) >= _NOTABLE_SHARE / 2:
        causes.append(
            f"{len(floats)} of its {counted(layers, 'layer')} did not fuse into integer kernels "
            f"and run in float ({timing.share(floats):.0%} of the time)"
        )
    if timing.unfused_pairs and timing.share(converting) >= _NOTABLE_SHARE / 2:
        between = commonest(kernel.op_type for kernel in _float_operators(timing))
        causes.append(
            f"{timing.share(converting):.0%} of the time goes into converting and transposing for "
            + counted(timing.unfused_pairs, "unfused Q/DQ pair")
            + (f" around float operators ({between})" if between else "")
        )
    signed = causes and floats and timing.signed_on_x86
    cure = "; on x86 an int8 tensor with two readers does not fuse, so try uint8 activations"
    return ", and ".join(causes) + (cure if signed else "")


def _float_operators(timing: Timing) -> list[Kernel]:
    free = (*CONVERSIONS, *_MOVES, "Reshape", "Flatten", "Shape", "MaxPool")
    return [k for k in timing.kernels if not is_integer_kernel(k.op_type) and k.op_type not in free]


def _lesser_cause(timing: Timing, baseline: Timing) -> str:
    if timing.provider.is_cpu and timing.integer_layers and not baseline.integer_layers:
        ours, theirs = (
            sum(kernel.seconds for kernel in side.integer_layers + side.float_layers)
            for side in (timing, baseline)
        )
        if ours * _CLEAR_GAIN > theirs:
            return (
                f"on this processor its integer layers take {duration(ours)} where the float "
                f"ones take {duration(theirs)}"
            )
    if timing.provider.name == TENSORRT and not (timing.precision or timing.quantized):
        return "fp16 is off, so it does the same float32 arithmetic; try --precision fp16"
    launches = len(timing.kernels)
    if timing.split and timing.split.compute < launches * _LAUNCH_SECONDS:
        return (
            f"its {counted(launches, 'kernel')} average {duration(timing.split.compute / launches)}"
            ", about what a launch costs, so the GPU is probably idle; try a larger batch"
        )
    return _where_time_goes(timing)


def _where_time_goes(timing: Timing) -> str:
    if timing.split and sum(timing.split):
        return f"computing takes {timing.split.compute / sum(timing.split):.0%} of a run"
    by_type: dict[str, list[Kernel]] = {}
    for kernel in timing.kernels:
        by_type.setdefault(kernel.op_type, []).append(kernel)
    slowest = max(by_type.values(), key=timing.share, default=[])
    if not timing.share(slowest):
        return "its nodes take too little time to measure"
    nodes = counted(len(slowest), f"{slowest[0].op_type} node")
    return f"{timing.share(slowest):.0%} of the time goes into {nodes}"


def _noise(*timings: Timing) -> str:
    if all(timing.steady.high < 2 * timing.steady.low for timing in timings):
        return ""
    return " Runs varied more than twofold: profile again on an idle machine."


def _warm_up(timing: Timing) -> str:
    """A benchmark that counts the start is the commonest reason for a slow GPU."""
    start = timing.build + timing.first_run
    if timing.provider.is_cpu or start < max(1.0, 20 * timing.steady.median):
        return ""
    return f" Starting up takes {duration(start)}: leave that out of a benchmark."
