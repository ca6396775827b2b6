"""A Relu or Clip that was left to a quantizer, which some reader of the tensor goes around."""

from collections.abc import Iterator

from quantscope.diagnose.case import Case
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.scales import edits_to
from quantscope.diagnose.suspect import Suspect
from quantscope.diagnose.trials import Change
from quantscope.graph.model import inputs_of


def suspects(case: Case) -> Iterator[Suspect]:
    """ONNX Runtime's quantizer does this to a tensor that is read inside an If or a Loop."""
    for row, _ in case.quantized_rows() if case.source else ():
        value = case.value_of(row.pair)
        twin = case.matching.values.get(value)
        clamp = twin.producer if twin else None
        if not clamp or clamp.kind != "Clip" or clamp in case.matched or value.forms[0].encoding:
            continue
        if reader := next((op for op in value.consumers if value.name in inputs_of(op.node)), None):
            name, edits = row.pair.reference, edits_to([row], None)
            finding = Finding(
                "operator-mismatch",
                name,
                False,
                f"The {clamp.node.op_type} that makes '{name}' was deleted and left to its "
                f"quantizer, but the {reader.node.op_type} that makes '{reader.outputs[0].name}' "
                "reads the values from before that.",
                remedy=f"Exclude that {clamp.node.op_type} from quantization.",
                edits=edits,
                channel=row.worst_channel,
            )
            yield Suspect(finding, f"Putting the {clamp.node.op_type} back", (Change(edits),))
