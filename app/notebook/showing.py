"""Putting a comparison into a cell's output."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from IPython import get_ipython
from IPython.display import display

from quantscope.compare.result import Result
from quantscope.diagnose import Finding
from quantscope.notebook.summary import summary_html, summary_text

if TYPE_CHECKING:
    from quantscope.notebook.widget import ComparisonWidget


def show(
    result: Result,
    findings: Sequence[Finding],
    make_widget: "Callable[[], ComparisonWidget | None]",
    advice: str = "",
) -> None:
    """The summary, and then the widget, which hides the summary while it is there.

    They are two outputs. As two forms of one, a notebook opened without its kernel would choose
    the widget, and show only that it cannot find it.
    """
    in_notebook = hasattr(get_ipython(), "kernel")
    widget = make_widget() if in_notebook else None

    def summary(findings: Sequence[Finding]) -> dict[str, str]:
        return {
            "text/plain": summary_text(result, findings),
            "text/html": summary_html(result, findings, widget.summary_mark if widget else ""),
        }

    handle = display(summary(findings), raw=True, display_id=True)
    if widget:
        widget.when_diagnosed(lambda found: handle.update(summary(found), raw=True))
        display(widget)
    elif in_notebook:
        print(advice)
