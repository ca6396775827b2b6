"""Words for a dump's matches and for the shares of a device's error."""

from collections.abc import Sequence

from quantscope.compare.result import DumpedTensor, Match
from quantscope.compare.shares import Part, Share, device_entry
from quantscope.view import text


def matches_text(matches: Sequence[Match]) -> str:
    shown = [f"{match.image} ↔ {match.run}" for match in matches]
    return ", ".join(shown if len(shown) <= 3 else [*shown[:2], "…", shown[-1]])


def dumped_text(dumped: DumpedTensor) -> str:
    return " · ".join(filter(None, [dumped.name, f"by {dumped.paired_by}", dumped.solved]))


def part_text(part: Part) -> str:
    """In steps, or in dB for a tensor that has no scale."""
    if part.rms_steps is None:
        return text.decibels(part.sqnr_db, " dB")
    return f"{part.rms_steps:.2f}"


def shares_sentence(shares: Sequence[Share]) -> str:
    first = device_entry(shares)
    if first is None:
        return _unblamed(shares)
    unit = "" if first.step is None else " steps"
    return (
        f"The device leaves the simulation at '{first.pair.reference}': "
        f"{part_text(first.device)}{unit}, beside {part_text(first.quantization)}{unit} "
        "from quantization."
    )


def _unblamed(shares: Sequence[Share]) -> str:
    if not any(share.pair.kind == "output" for share in shares):
        return "The device keeps to the simulation in these tensors, none of which is an output."
    if apart := next((s for s in shares if s.step is not None and s.beyond_rounding), None):
        return (
            "Quantization explains most of the error. The device is "
            f"{part_text(apart.device)} steps from the simulation at '{apart.pair.reference}', "
            "but not much further from the float."
        )
    return "Quantization explains the error: the device adds no more than rounding would."
