"""One self-contained HTML file about a comparison."""

from quantscope.report.writing import write_report

__all__ = ["write_report"]
