"""A bias that does not fit in 32 bits at the product of its layer's two scales."""

from collections.abc import Iterator

import numpy as np

from quantscope.diagnose.case import Case, values_of
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.layers import sound_weight
from quantscope.diagnose.suspect import Suspect
from quantscope.diagnose.trials import Change
from quantscope.diagnose.wording import counted, number

# Just below the limit, adding the products takes the sum over it.
_FULL = 0.999 * 2**31


def suspects(case: Case) -> Iterator[Suspect]:
    for layer in case.layers:
        bias = layer.bias
        if not (bias and layer.weight and bias.quantization and bias.dtype == "int32"):
            continue
        observed = case.comparison.weights.observe(bias.pair)
        assert observed is not None
        values = values_of(observed.reference).ravel().astype(np.float64)
        steps = np.abs(values) / bias.quantization.scale.ravel()
        if steps.max() < _FULL:
            continue
        channel = int(np.argmax(np.abs(values) * (steps >= _FULL)))
        held = values_of(observed.candidate).ravel()[channel]
        edits = (sound_weight(case, layer),)
        finding = Finding(
            "bias-overflow",
            layer.name,
            False,
            f"The bias '{bias.pair.reference}' overflows 32 bits in "
            f"{counted(int(np.sum(steps >= _FULL)), 'channel')} of '{layer.name}': channel "
            f"{channel} needs {steps[channel]:.2g} steps to hold {number(values[channel])}, and "
            f"holds {number(held)}.",
            remedy="Enlarge the weight scales of those channels, whose weights are nearly zero.",
            edits=edits,
            channel=channel,
        )
        yield Suspect(finding, "Making room for that bias", (Change(edits),))
