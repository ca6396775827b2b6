"""A profile as tables and sentences, the same in every front end."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from quantscope.files import json_bytes
from quantscope.runtimes.profiling import Profile
from quantscope.runtimes.timing import Timing
from quantscope.view import text
from quantscope.view.profile_reasons import baseline_of, commonest, duration, reason


class Table(NamedTuple):
    """Cells are plain text. The columns at the indices in `numeric` read best aligned right."""

    headings: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]
    numeric: range = range(0)


def title(timing: Timing) -> str:
    precision = f" ({timing.precision})" if timing.precision else ""
    return f"{timing.model} · {timing.provider.label}{precision} · {shapes(timing)}"


def shapes(timing: Timing) -> str:
    return ", ".join(map(text.shape, timing.shapes.values()))


def times(timings: Sequence[Timing]) -> Table:
    """A row for each timing. The spread runs from the 10th to the 90th percentile."""
    rows = [
        (
            each.model,
            each.provider.label + " fp16" * (each.precision == "fp16"),
            shapes(each),
            *map(duration, (each.build, each.first_run, each.steady.median)),
            f"−{1 - each.steady.low / each.steady.median:.0%} "
            f"+{each.steady.high / each.steady.median - 1:.0%}",
        )
        for each in timings
    ]
    headings = ("Model", "Provider", "Input", "Build", "First run", "Median", "Spread")
    return Table(headings, rows, range(3, 7))


def details(timing: Timing) -> list[tuple[str, str]]:
    """Labelled lines: the parts of a run, where nodes ran, and what stayed unfused."""
    lines = []
    if timing.split:
        parts = zip(timing.split._fields, map(duration, timing.split), strict=True)
        lines.append(("One run", ", ".join(map(" ".join, parts))))
    counts = timing.nodes_by_provider.most_common()
    lines.append(("Nodes", ", ".join(f"{count} on {place}" for place, count in counts) or "none"))
    if timing.fallback:
        lines.append(("Fell back", commonest((node.op_type for node in timing.fallback), 6)))
    if not timing.provider.is_cpu:
        lines.append(("Copies", f"{timing.copies} between providers"))
    if timing.quantized:
        unfused = text.counted(timing.unfused_pairs, "Q/DQ pair")
        if timing.integer_layers or timing.float_layers:
            unfused += f"; {text.counted(len(timing.float_layers), 'layer')} in float"
            unfused += f", {len(timing.integer_layers)} in integers"
        lines.append(("Unfused", unfused))
    return lines


def slowest_nodes(timing: Timing, most: int | None = 5) -> Table:
    """A GPU works behind the host's back, so there the time is that for which the host waited."""
    kernels = sorted(timing.kernels, key=lambda kernel: -kernel.seconds)[:most]
    rows = [(*k[:3], duration(k.seconds), text.percent(timing.share([k]))) for k in kernels]
    time = "Time" if timing.provider.is_cpu else "Host time"
    return Table(("Slowest nodes", "Op", "On", time, "Share"), rows, range(3, 5))


def sentences(profile: Profile) -> list[str]:
    """The reasons: one for each timing, except those that only serve as another's baseline."""
    said = []
    for group in profile.groups:
        baselines = [baseline_of(timing, group) for timing in group]
        for timing, baseline in zip(group, baselines, strict=True):
            if baseline or timing not in baselines:
                place = f"At {shapes(timing)}, " if len(profile.groups) > 1 else ""
                said.append(place + reason(timing, baseline))
    return said


def as_json(profile: Profile) -> bytes:
    document = {
        "complete": profile.complete,
        "timings": [_entry(timing, group) for group in profile.groups for timing in group],
        "failures": profile.failures,
        "reasons": sentences(profile),
    }
    return json_bytes(document)


def _entry(timing: Timing, group: Sequence[Timing]) -> dict[str, Any]:
    return {
        "model": timing.model,
        "provider": timing.provider.label,
        "options": timing.provider.options,
        "precision": timing.precision,
        "shapes": timing.shapes,
        "build_seconds": timing.build,
        "first_run_seconds": timing.first_run,
        "steady_seconds": timing.steady._asdict(),
        "split_seconds": timing.split._asdict() if timing.split else None,
        "nodes_by_provider": dict(timing.nodes_by_provider),
        "fallback": [node._asdict() for node in timing.fallback],
        "copies": timing.copies,
        "unfused_pairs": timing.unfused_pairs,
        "kernels": [kernel._asdict() for kernel in timing.kernels],
        "reason": reason(timing, baseline_of(timing, group)),
    }
