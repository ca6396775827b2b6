"""Two models, measured on some images."""

import subprocess
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from importlib.util import find_spec
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from quantscope.api.records import Part, lines_of, record
from quantscope.api.window import open_window
from quantscope.cancel import Cancel
from quantscope.compare import limits
from quantscope.compare.class_list import read_class_names
from quantscope.compare.comparison import Comparison
from quantscope.compare.edits import Edit
from quantscope.compare.feeding import Sample
from quantscope.compare.given import Images, Labels, check_type, list_edits, list_images
from quantscope.compare.inspection import Inspection
from quantscope.compare.measuring import ImageScore
from quantscope.compare.pairs import Observed
from quantscope.compare.result import Result
from quantscope.compare.tasks import TaskChoice
from quantscope.diagnose import Finding
from quantscope.errors import InputError
from quantscope.files import check_destination, write_file
from quantscope.graph.load import ModelSource
from quantscope.kernels.arrays import to_host
from quantscope.kernels.quantize import real_values
from quantscope.notebook.summary import summary_html, summary_text
from quantscope.report.writing import report_on
from quantscope.runtimes.inputs import RecipeSource
from quantscope.runtimes.precision import Precision
from quantscope.runtimes.providers import Provider
from quantscope.view import exports, tables
from quantscope.view.question import Measured, Phases, Question
from quantscope.view.verdict import absence

if TYPE_CHECKING:
    from quantscope.notebook.widget import ComparisonWidget

_NO_WIDGET = 'The interactive view needs anywidget. Install quantscope with its "notebook" extra.'


class Arrays(NamedTuple):
    """Real values, both in the reference's layout. They are copies, free to be changed."""

    reference: np.ndarray
    candidate: np.ndarray


def compare_models(
    reference: ModelSource,
    candidate: ModelSource | None = None,
    images: Images = (),
    *,
    recipe: RecipeSource | None = None,
    candidate_recipe: RecipeSource | None = None,
    provider: str | Provider = "cpu",
    precision: Precision | None = None,
    inputs: Mapping[str, str | Path | np.ndarray] | None = None,
    labels: Labels | None = None,
    classes: str | Path | Sequence[str] = (),
    task: TaskChoice = None,
    limit: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[ImageScore, int], None] | None = None,
    **more: Any,
) -> "Compared":
    """Measure every tensor of the candidate against its CPU reference.

    Models are files or `onnx.ModelProto`. Images are files, folders, globs, Pillow images or
    uint8 HWC RGB arrays. The other arguments are those of `quantscope compare`; `classes` may
    also be a list of names, and `labels` a list of indices or a dict by file name. `more` goes to
    `Comparison`.
    """
    check_type("limit", limit, Integral | None, "a whole number of images")
    check_type("workers", workers, Integral | None, "a whole number of processes")
    check_type("task", task, str | Callable | None, "a task's name or a decoder function")
    if isinstance(classes, Mapping):
        raise InputError("'classes' cannot take a dict. Give a list of names, in order of index.")
    check_type("classes", classes, Path | Iterable, "a file or a list of names")
    if limit is not None and limit < 1:
        raise InputError(f"A limit of {limit} leaves no image. Give 1 or more.")
    files = [Path(file) for file in (labels, classes) if isinstance(file, str | Path)]
    names = read_class_names(Path(classes)) if isinstance(classes, str | Path) else list(classes)
    question = Question(list_images(images), labels, names, task, limit)
    comparison = Comparison(
        reference,
        candidate,
        recipe=recipe,
        candidate_recipe=candidate_recipe,
        provider=provider,
        precision=precision,
        inputs=inputs,
        **more,
    )
    measured = question.answer(comparison, progress, workers=workers, scheduler=scheduler)
    return Compared(measured, files)


def assert_within(result: "Compared | Result", **chosen: Any) -> None:
    """Fail a test with a line for each limit that is missed. The keywords are those of `Limits`."""
    __tracebackhide__ = True
    check_type("result", result, Compared | Result, "what compare_models or measure returns")
    limits.assert_within(result.result if isinstance(result, Compared) else result, **chosen)


class Compared:
    """What `compare_models` found. As the last line of a notebook's cell it shows as a widget."""

    def __init__(self, measured: Measured, side_files: Iterable[Path] = ()) -> None:
        self._measured, self._side_files = measured, list(side_files)
        self._findings: list[Finding] | None = None
        self._diagnosing = threading.Lock()
        self._inspection: Inspection | None = None
        self._widget: ComparisonWidget | None = None

    @property
    def result(self) -> Result:
        """Every figure, over all images."""
        return self._measured.result

    @property
    def comparison(self) -> Comparison:
        """The two sides, ready to run on other images."""
        return self._measured.comparison

    @property
    def scores(self) -> list[ImageScore]:
        """How each image fared, in the order given."""
        return self._measured.scores

    @property
    def findings(self) -> list[Finding]:
        """The causes, most important first. The experiments run when this is first read."""
        return self._diagnose(None, Cancel())

    def table(self, part: Part = "tensors") -> list[dict[str, Any]]:
        """A record for each tensor, weight or stage in running order, for `pandas.DataFrame`."""
        return [record(line) for line in lines_of(self._measured, part)]

    def save_table(self, path: str | Path, part: Part = "tensors") -> None:
        """Write the window's table as CSV, in which no name can run as a spreadsheet formula."""
        content = tables.as_csv(tables.cells(lines_of(self._measured, part)))
        write_file(Path(path), exports.table_bytes(content), self._files)

    def arrays(self, name: str, image: int | str = 0) -> Arrays:
        """A tensor, weight or stage by its name in either model, for one image's number or name."""
        observed = self._observe(name, image)
        sides = observed.reference, observed.candidate
        return Arrays(*(np.array(to_host(real_values(side))) for side in sides))

    def edited(self, edits: Iterable[Edit]) -> "Compared":
        """The candidate with these edits added, measured on the same images."""
        comparison = self.comparison.edited([*self.comparison.edits, *list_edits(edits)])
        return Compared(self._measured.question.answer(comparison), self._side_files)

    def report(self, path: str | Path, *, photographs: bool = True, findings: bool = True) -> None:
        """Write one self-contained HTML file. See `quantscope.report.write_report`."""
        check_destination(Path(path), self._files)
        found = self.findings if findings else ()
        report_on(self._measured, Path(path), found, photographs, self._files, Cancel())

    def open_window(self, folder: str | Path | None = None) -> subprocess.Popen[bytes]:
        """Open the desktop window in a process of its own, and return at once.

        What has no file is written to a new folder inside `folder`, or else to a temporary one
        that goes when the window closes.
        """
        return open_window(self.comparison, self._measured.question, folder)

    @property
    def widget(self) -> "ComparisonWidget":
        """The interactive view, made on first use. Its `edits` are the ranges dragged in it."""
        if find_spec("anywidget") is None:
            raise InputError(_NO_WIDGET)
        from quantscope.notebook.widget import ComparisonWidget

        if self._widget is None or self._widget.comm is None:
            self._widget = ComparisonWidget(self._measured, self._diagnose)
        return self._widget

    def __repr__(self) -> str:
        return summary_text(self.result, self._findings or ())

    def _repr_html_(self) -> str:
        return summary_html(self.result, self._findings or ())

    def _ipython_display_(self) -> None:
        from quantscope.notebook.showing import show

        if find_spec("anywidget") is None:
            show(self.result, self._findings or (), lambda: None, advice=_NO_WIDGET)
        else:
            show(self.result, self._findings or (), lambda: self.widget)

    @property
    def _files(self) -> list[Path]:
        """All that was read, and so must not be written over."""
        given = [
            *self._measured.question.images,
            *(self.comparison.arguments["inputs"] or {}).values(),
        ]
        files = [Path(each) for each in given if isinstance(each, str | Path)]
        return [*self.comparison.files, *self._side_files, *files]

    def _diagnose(self, progress: Phases | None, cancel: Cancel) -> list[Finding]:
        # The widget asks from a thread of its own.
        with self._diagnosing:
            if self._findings is None:
                question = self._measured.question
                self._findings = question.diagnose(
                    self.comparison, self._measured, progress, cancel
                )
        return self._findings

    def _observe(self, name: str, image: int | str) -> Observed:
        weights = self.comparison.weights
        for pair in weights.pairs:
            if name in (pair.reference, pair.candidate) and (observed := weights.observe(pair)):
                return observed
        sample, inspection = self._sample(image), self._inspection
        if inspection is None or inspection.sample is not sample:
            # The last image's tensors go first, so that two images' are never held.
            self._inspection = inspection = None
            self._inspection = inspection = self.comparison.inspect(sample)
        with suppress(KeyError):
            return inspection[name]
        pairs = [row.pair for row in (*self.result.stages, *self.result.tensors)]
        for pair in pairs:
            if name in (pair.reference, pair.candidate):
                raise InputError(f"{absence(pair, inspection)} Give another image.")
        near = get_close_matches(name, [pair.reference for pair in (*pairs, *weights.pairs)], 1)
        advice = f"Is it '{near[0]}'?" if near else "See the column 'reference' of table()."
        raise InputError(f"There is no paired tensor, weight or stage named '{name}'. {advice}")

    def _sample(self, image: int | str) -> Sample:
        samples = self._measured.samples
        found = [s for s in samples if image in (s.index, s.index - len(samples), s.name, s.origin)]
        if len(found) != 1:
            raise InputError(
                f"{len(found) or 'None'} of the images go by {image!r}. "
                f"Give a number from 0 to {len(samples) - 1}."
            )
        return found[0]
