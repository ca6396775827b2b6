"""How many of a candidate's quantized activations pair once every name is gone, and how rightly.

    python -m benchmarks.pairing REFERENCE CANDIDATE ... [--recipe R]

A pair is wrong if the candidate's original name says that it is another tensor of the reference,
and that tensor holds other values.
"""

import argparse
import re
from pathlib import Path

import numpy as np
import onnx

from benchmarks.models import DATA
from quantscope.compare.comparison import Comparison
from quantscope.compare.pairs import Observed
from quantscope.graph.flow import Probe
from tests.graphs import disguised
from tests.oracles import session

PHOTOGRAPH = DATA / "winml" / "fish.png"
_SUFFIX = re.compile(r"_QuantizeLinear.*|_quantized$")


def count(reference: Path, candidate: Path, recipe: str | None) -> str:
    renamed, original = disguised(onnx.load(candidate))
    comparison = Comparison(reference, renamed, recipe=recipe)
    inspection = comparison.inspect(PHOTOGRAPH)
    ours, theirs = comparison.reference.flow, comparison.candidate.flow
    tensors = [each for each in inspection.tensors if not each.pair.inside]
    measured = {theirs.by_name[each.pair.candidate] for each in tensors}
    quantized = [value for value in theirs.values if value.quantized]

    def named(forms: list[Probe]) -> list[str]:
        stems = (_SUFFIX.sub("", original[form.name]) for form in forms if form.name in original)
        return [stem for stem in stems if stem in ours.by_name]

    def is_wrong(observed: Observed) -> bool:
        names = named(theirs.by_name[observed.pair.candidate].forms)
        if not names or ours.by_name[observed.pair.reference] in map(ours.by_name.get, names):
            return False
        return not np.array_equal(*values(observed.pair.reference, names[0]))

    def values(*names: str) -> list[np.ndarray]:
        whole = onnx.ModelProto.FromString(ours.model.serialized())
        whole.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        return session(whole).run(names, comparison.feeder.feed(inspection.sample).reference)

    paired = len(measured.intersection(quantized))
    return f"{paired} of {len(quantized)} | {len(tensors)} | {sum(map(is_wrong, tensors))}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path)
    parser.add_argument("candidates", type=Path, nargs="+")
    parser.add_argument("--recipe")
    given = parser.parse_args()
    print("| Candidate | Quantized activations measured | All pairs | Wrong |\n|---|--:|--:|--:|")
    for candidate in given.candidates:
        print(f"| {candidate} | {count(given.reference, candidate, given.recipe)} |", flush=True)


if __name__ == "__main__":
    main()
