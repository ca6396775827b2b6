"""x86 kernels without VNNI, which clamp each pair of products to 16 bits."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from quantscope.diagnose.case import Case
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.layers import sound_weight
from quantscope.diagnose.own import EXACT_INTEGERS
from quantscope.diagnose.suspect import Suspect
from quantscope.diagnose.trials import Change
from quantscope.diagnose.wording import counted, decibels

# Seven bits cost a layer 6 dB, so only those that lose a fair part of the worst's share get them.
_WORTH_CURING = 0.01


def suspects(case: Case) -> Iterator[Suspect]:
    if case.own_noise.saturable:
        finding = Finding(
            "integer-saturation",
            None,
            False,
            "This processor's integer kernels clamp each pair of products to 16 bits",
            remedy="Use 7-bit weights (reduce_range), or set session.x64quantprecision to 1. "
            "Processors with VNNI, and Arm ones, do not have this fault.",
        )
        changes = (Change(options=EXACT_INTEGERS),)
        yield Suspect(finding, "Exact integer arithmetic", changes, locate=partial(_located, case))


def _located(case: Case, finding: Finding) -> Finding:
    own = case.own_noise
    layers = {layer.result.pair: layer for layer in own.saturable}
    excess = {pair: own.deployed.get(pair, 0) - own.exact.get(pair, 0) for pair in layers}
    worst = max(excess, key=excess.__getitem__)
    struck = [layers[pair] for pair in layers if excess[pair] >= _WORTH_CURING * excess[worst]]
    others = f", and {counted(len(struck) - 1, 'other layer')} less" * (len(struck) > 1)
    return replace(
        finding,
        tensor=worst.reference,
        message=f"{finding.message}: that takes the layer that makes '{worst.reference}' from "
        f"{decibels(own.exact.get(worst, 0))} to {decibels(own.deployed.get(worst, 0))}{others}.",
        edits=tuple(sound_weight(case, layer, seven_bits=True) for layer in struck),
        channel=layers[worst].result.worst_channel,
    )
