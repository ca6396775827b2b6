"""What overflow and underflow in fp16 have in common: stretches of the graph to keep in float32."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from quantscope.compare.edits import Edit
from quantscope.compare.pairs import Pair
from quantscope.compare.rows import Row
from quantscope.diagnose.case import Case
from quantscope.diagnose.rewrites import unrounded
from quantscope.diagnose.trials import Change
from quantscope.diagnose.walking import reachable
from quantscope.graph.flow import Op, Value
from quantscope.graph.half import HALF

LARGEST, SMALLEST_NORMAL = (float(x) for x in (np.finfo("f2").max, np.finfo("f2").smallest_normal))


@dataclass(eq=False)
class Stretch:
    """Neighbouring tensors that fp16 cannot hold, in running order, and the constants they read.

    `readers` are the rows that are made from those constants.
    """

    rows: list[Row]
    constants: dict[str, np.ndarray] = field(default_factory=dict)
    readers: list[Row] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return [row.pair.reference for row in self.rows]

    def cure(self, case: Case) -> tuple[Change, tuple[Edit, ...]]:
        """The experiment, and the edits that do the same where the candidate takes any."""
        if case.source is None:
            return Change(in_float32=True), ()
        if case.source.provider.builds_in_fp16:
            return Change(options={"trt_fp16_enable": "False"}), ()
        forms = [form.name for row in self.rows for form in case.value_of(row.pair).forms]
        change = Change(in_float32=True, rewrite=partial(unrounded, forms, self.constants))
        if not case.can_edit or self.constants:
            return change, ()
        edits = tuple(Edit(name, "float32") for name in self.names)
        return Change(edits), edits


def half_rows(case: Case) -> list[Row]:
    """TensorRT and dumps do not say which layers ran in fp16, so there it may be any."""
    if case.source is None:
        return [row for row in case.result.tensors if not row.statistics.code_bits]
    anywhere = case.source.provider.builds_in_fp16
    return [row for row in case.result.tensors if anywhere or row.dtype == "float16"]


def half_constants(case: Case) -> Iterator[tuple[Op, str, np.ndarray]]:
    """Each fp16 constant: its reader, its name, and the values that the reference has for it."""
    ours, theirs = case.matching.reference.model, case.matching.candidate.model
    for twins in case.matching.twins:
        for expected, found in zip(
            twins.reference.constants, twins.candidate.constants, strict=False
        ):
            if theirs.types.get(found.name) == HALF and not twins.folded:
                exact, held = ours.constant(expected.name), theirs.constant(found.name)
                if exact is not None and held is not None and exact.shape == held.shape:
                    yield twins.candidate, found.name, exact


def stretches(
    case: Case, rows: Sequence[Row], is_lost: Callable[[np.ndarray], bool]
) -> list[Stretch]:
    """These rows, with the results of constants that fp16 loses, joined where they touch."""
    constants: dict[Row, dict[str, np.ndarray]] = {row: {} for row in rows}
    for op, name, exact in half_constants(case) if case.source and half_rows(case) else ():
        if is_lost(exact) and (row := case.row_after(op.outputs[0])):
            constants.setdefault(row, {})[name] = exact
    order = {row.pair: place for place, row in enumerate(case.result.tensors) if row in constants}
    touching: dict[Pair, list[Pair]] = {pair: [] for pair in order}
    for pair in order:
        for parent in filter(order.__contains__, pair.parents):
            touching[pair].append(parent)
            touching[parent].append(pair)
    found, taken = [], set[Pair]()
    for start in (pair for pair in order if pair not in taken):
        pairs = sorted(reachable(start, touching.__getitem__), key=order.__getitem__)
        taken.update(pairs)
        own = [case.rows[pair] for pair in pairs]
        found.append(joined([Stretch([r], constants[r], [r] * bool(constants[r])) for r in own]))
    return found


def joined(parts: Sequence[Stretch]) -> Stretch:
    return Stretch(
        [row for part in parts for row in part.rows],
        {name: array for part in parts for name, array in part.constants.items()},
        [row for part in parts for row in part.readers],
    )


def is_divisor(value: Value) -> bool:
    """Whether a zero here, directly or under a root, turns into NaN or infinity."""
    return any(
        op.kind in ("Reciprocal", "Log")
        or (op.kind == "Div" and op.node.input[1] in [form.name for form in value.forms])
        or (op.kind in ("Sqrt", "Pow", "Expand", "Reshape") and is_divisor(op.outputs[0]))
        for op in value.consumers
    )
