"""What devices and vendors' tools write: tensors and scale tables, in ONNX's convention."""

from quantscope.dumps.conventions import CONVENTIONS, formula
from quantscope.dumps.entry import Entry
from quantscope.dumps.hints import Hints
from quantscope.dumps.opening import is_dump, open_dumps
from quantscope.dumps.recognising import read_scale_table
from quantscope.dumps.runs import Dumps, Run
from quantscope.dumps.solution import Reading, Solution
from quantscope.dumps.solving import solve
from quantscope.dumps.table import ScaleTable

__all__ = [
    "CONVENTIONS",
    "Dumps",
    "Entry",
    "Hints",
    "Reading",
    "Run",
    "ScaleTable",
    "Solution",
    "formula",
    "is_dump",
    "open_dumps",
    "read_scale_table",
    "solve",
]
