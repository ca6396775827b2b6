"""What was changed and why, in sentences."""

from quantscope.diagnose.wording import counted, named
from quantscope.repair.fix.half import Halved
from quantscope.repair.fix.int8 import Quantized


def int8_changes(quantized: Quantized, opsets: tuple[int, int]) -> list[str]:
    """`opsets` are the model's, before and after."""
    changes = []
    if opsets[0] != opsets[1]:
        changes.append("Raised the opset from {} to {}, for per-channel scales.".format(*opsets))
    changes += _balancing(quantized) + _ranges(quantized) + _omissions(quantized)
    biases = sum(fit.bias is not None for fit in quantized.fitted.values())
    changes.append(
        f"Rounded the weights of {counted(len(quantized.fitted), 'layer')} to int8 per channel "
        f"and corrected {counted(biases, 'bias', 'biases')}, in order, so that each layer makes "
        "up for the error of those before it."
    )
    return [*changes, _weight_limit(quantized)]


def _weight_limit(quantized: Quantized) -> str:
    if not quantized.seven_bits:
        return "Limited neighbouring weights, so that x86 processors without VNNI do not saturate."
    if not quantized.holds:
        return "Held the weights to 7 bits, which rules out saturation in integer kernels."
    return "Held the weights to 7 bits, because this processor's integer kernels went wrong with 8."


def _balancing(quantized: Quantized) -> list[str]:
    gained = quantized.equalised.gained
    if not gained:
        return []
    worst = max(gained, key=lambda each: each.benefit_db)
    multiplied = sum(each.by_multiplying for each in gained)
    return [
        f"Balanced the channels of {counted(len(gained), 'tensor')} ({len(gained) - multiplied} "
        f"in the weights, {multiplied} with a Mul), because one scale leaves small channels few "
        f"steps. '{worst.tensor}' gains most, about {worst.benefit_db:.0f} dB, from factors up to "
        f"{worst.spread:,.0f} times apart."
    ]


def _ranges(quantized: Quantized) -> list[str]:
    names = [site.name for site in quantized.plan.narrowed]
    reason = "because clipping rare peaks harms the output less than coarse steps do"
    return [f"Narrowed the range of {named(names)}, {reason}."] if names else []


def _omissions(quantized: Quantized) -> list[str]:
    omitted = quantized.plan.omitted
    changes = []
    if wide := [each for each in omitted if each.site.layers]:
        layers = {layer for each in wide for layer in each.site.layers}
        changes.append(
            f"Left the input of {len(layers)} of {counted(len(quantized.layers), 'layer')} in "
            f"float: {named([each.site.name for each in wide])}. In 8 bits, that would cause "
            f"{sum(each.share for each in wide):.0%} of the output's error."
        )
    if inner := [each.site.name for each in omitted if not each.site.layers]:
        changes.append(
            f"Left the result of {counted(len(inner), 'convolution')} in float up to the next "
            f"layer's input, because rounding it twice harms the output: {named(inner)}."
        )
    if not set(quantized.model.outputs) & {layer.result for layer in quantized.layers}:
        changes.append(
            "Left what follows the last layers in float, so that outputs of unlike size, such as "
            "boxes and scores, share no scale."
        )
    return changes


def half_changes(halved: Halved) -> list[str]:
    changes = ["Stored the model in fp16. Its inputs and outputs stay float32."]
    if not halved.unfit:
        return [*changes, "Nothing comes near the limits of fp16 on these images."]
    changes.append(f"Kept {len(halved.kept)} of {counted(halved.nodes, 'node')} in float32.")
    by_size = sorted(halved.unfit.items(), key=lambda entry: entry[1])
    if large := [(name, size) for name, size in by_size[::-1] if size > 1]:
        changes.append(
            f"fp16 ends at 65,504, too near for {named([name for name, _ in large])}: "
            f"values reach {large[0][1]:.3g}."
        )
    if small := [(name, size) for name, size in by_size if size < 1]:
        changes.append(
            f"fp16 would lose {named([name for name, _ in small])}: values are as small as "
            f"{small[0][1]:.3g}."
        )
    return changes
