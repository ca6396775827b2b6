"""What a saved notebook shows, where there is no kernel to ask."""

from collections.abc import Sequence

from quantscope.compare.result import Result
from quantscope.diagnose import Finding
from quantscope.report.markup import templates
from quantscope.view import digest

_MOST_ROWS = 8


def summary_text(result: Result, findings: Sequence[Finding] = ()) -> str:
    heading = f"{result.candidate.label} against {result.reference.label}, {digest.extent(result)}"
    sentences = [remark.sentence for remark in digest.remarks(result)]
    return "\n".join([heading, *sentences, *result.notes, *(each.message for each in findings)])


def summary_html(result: Result, findings: Sequence[Finding] = (), mark: str = "") -> str:
    """Plain tags only: viewers of notebooks strip styles and scripts. `mark` is a CSS class."""
    worst = digest.worst_tensors(result, (each.tensor for each in findings), _MOST_ROWS)
    lines = [line for line in digest.tensor_lines(result.tensors) if line.row in worst]
    template = templates().get_template("summary.html")
    return template.render(result=result, findings=findings, lines=lines, mark=mark)
