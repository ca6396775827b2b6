"""Nodes that run somewhere other than on the provider that was asked for."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from quantscope.diagnose.case import Case
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.wording import counted, listed
from quantscope.errors import QuantscopeError
from quantscope.runtimes.session import Session


def findings(case: Case) -> Iterator[Finding]:
    info = case.result.candidate
    if case.source is None or not info.fallback:
        return
    # Arithmetic on shapes is put on the CPU on purpose, and is not in the flow.
    flow = case.matching.candidate
    computing = {op.node.op_type for op in flow.ops}
    idle = {n.name for n in flow.model.graph.node if n.name and n.output[0] not in flow.by_name}
    strays = [n for n in info.fallback if n.op_type in computing and n.name not in idle]
    if not strays:
        return
    names, kinds = {node.name for node in strays}, Counter(node.op_type for node in strays)
    ops = [op for op in flow.ops if op.node.op_type in kinds]
    first = next((op for op in ops if op.node.name in names), ops[0])
    row, places = case.row_after(first.outputs[0]), sorted({node.provider for node in strays})
    refused = "CPU" in places and _needs_cpu(case)
    yield Finding(
        "provider-fallback",
        row.pair.reference if row else None,
        refused or "CPU" not in places,
        f"{len(strays)} of {counted(len(info.nodes), 'node')} ran on {listed(places)} and not on "
        f"{info.provider}: {listed([f'{n} {kind}' for kind, n in kinds.most_common(4)])}.",
        "With the CPU forbidden, the model no longer loads. This costs time, not accuracy."
        if refused
        else "The session's own record of where it put each node says so.",
        0.0,
        f"Replace those operators by ones that {info.provider} has, and make their shapes "
        "static. `quantscope profile` shows what they cost.",
    )


def _needs_cpu(case: Case) -> bool:
    assert case.source is not None
    provider = case.source.provider
    options = {**provider.options, "session.disable_cpu_ep_fallback": "1"}
    try:
        Session(case.source.model, replace(provider, options=options))
    except QuantscopeError:
        return True
    return False
