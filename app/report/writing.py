"""Putting the report together."""

import base64
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from markupsafe import Markup

from quantscope.cancel import Cancel
from quantscope.compare.comparison import Comparison
from quantscope.compare.feeding import Sample
from quantscope.compare.given import Images, list_images
from quantscope.compare.measuring import ImageScore
from quantscope.compare.result import Result
from quantscope.compare.rows import Row
from quantscope.compare.tasks import TaskChoice
from quantscope.files import check_destination, write_file
from quantscope.report import provenance
from quantscope.report.markup import Keys, asset, templates
from quantscope.report.privacy import ImageNames, Paths, anonymous
from quantscope.view import digest
from quantscope.view.exhibits import Exhibits, exhibits
from quantscope.view.question import Measured, Question

if TYPE_CHECKING:
    from quantscope.diagnose import Finding

_MOST_PICTURED, _MOST_IMAGES_LISTED = 6, 10


def write_report(
    path: str | Path,
    comparison: Comparison,
    result: Result,
    *,
    images: Images,
    findings: "Sequence[Finding]" = (),
    photographs: bool = True,
    inputs: Iterable[Path] = (),
    scores: Iterable[ImageScore] = (),
    class_names: Sequence[str] = (),
    task: TaskChoice = None,
    cancel: Cancel | None = None,
) -> None:
    """Write `result`, which `comparison` measured on `images`, as one HTML file.

    Up to three images are run again for the pictures: the worst among `scores`, or else the
    first. Give `class_names` and `task` as they were given to `measure`. Without `photographs`,
    the file has no picture, no image's name and no answer for a single image. It is written
    atomically, and never over a model, an image or one of `inputs`.
    """
    question = Question(list_images(images), None, class_names, task)
    measured = Measured(comparison, question, result, list(scores))
    report_on(measured, Path(path), findings, photographs, inputs, cancel or Cancel())


def report_on(
    measured: Measured,
    path: Path,
    findings: "Sequence[Finding]",
    photographs: bool,
    inputs: Iterable[Path],
    cancel: Cancel,
) -> None:
    comparison, result = measured.comparison, measured.result
    samples = comparison.samples(measured.question.images)
    files = [*comparison.files, *inputs, *(s.image for s in samples if isinstance(s.image, Path))]
    check_destination(path, files)
    ranked = digest.worst_images(measured.scores)
    worst = digest.worst_tensors(result, (each.tensor for each in findings), _MOST_PICTURED)
    shown = Exhibits()
    if photographs:
        order = [score.sample for score in ranked] or _measured(samples, result)
        channels = {row: _named_channel(row, measured, findings) for row in worst}
        shown = exhibits(comparison, measured.question, order, channels, cancel)
    # A run that is only a number tells nothing, and would be mistaken for the figures.
    matches = result.dump.matches if result.dump else []
    runs = [match.run if any(map(str.isalpha, match.run)) else "" for match in matches]
    script = asset("parts.js") + asset("report.js")
    page = templates(Paths(files, _names(comparison, result))).get_template("report.html")
    content = page.render(
        result=result,
        key=Keys(),
        findings=findings,
        edits=comparison.edits,
        worst=worst,
        shown=shown,
        ranked=ranked[:_MOST_IMAGES_LISTED],
        photographs=photographs,
        name_of=(lambda sample: sample.name) if photographs else anonymous,
        told=str if photographs else ImageNames(samples, runs),
        fingerprints=provenance.fingerprints(comparison),
        steps=provenance.recipe_steps(comparison),
        options=comparison.candidate.provider.options,
        versions=provenance.versions(),
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        style=Markup(asset("parts.css") + asset("report.css")),
        script=Markup(script),
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
    )
    write_file(path, content.encode(), files)


def _measured(samples: Sequence[Sample], result: Result) -> list[Sample]:
    """A limit or a stop leaves the later images out."""
    skipped = {each.image for each in result.skipped}
    return list(islice((s for s in samples if s.origin not in skipped), result.images))


def _named_channel(row: Row, measured: Measured, findings: "Sequence[Finding]") -> int | None:
    named = [each.channel for each in findings if each.tensor == row.pair.reference]
    named += [remark.channel for remark in measured.overview.verdict if remark.row is row]
    return next((channel for channel in named if channel is not None), None)


def _names(comparison: Comparison, result: Result) -> Iterator[str]:
    """Every name of a tensor or a node that the text may mention."""
    for row in (*result.tensors, *result.weights):
        yield from (row.pair.reference, row.pair.candidate)
    yield from (each.name for each in result.unpaired)
    yield from (node.name for node in result.candidate.nodes)
    for node in (*comparison.reference.model.graph.node, *comparison.candidate.model.graph.node):
        # Protobuf hands over text that is not UTF-8 as bytes.
        yield from (name for name in (node.name, *node.output) if isinstance(name, str))
