"""The one model behind a front end: what is compared, and the project that stores it.

This module imports no runtime, so that a window can appear before any has loaded.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from psygnal import Signal

from quantscope.compare.settings import Settings
from quantscope.errors import RecipeError
from quantscope.view.history import History
from quantscope.view.jobs import Deliver, Job, Jobs

if TYPE_CHECKING:
    from quantscope.preprocess import Recipe
    from quantscope.view.bench import Bench
    from quantscope.view.project import Project, Selection
    from quantscope.view.snapshot import Opened, Snapshot

PROJECT_SUFFIX = ".quantscope"
MODEL_SUFFIXES = (".onnx", ".tflite")

# Asked before any stored setting that runs code or writes files is used.
Consent = Callable[[list[str]], bool]


class Workspace:
    """Use it from one thread. `bench` holds the results, once there is enough to compare."""

    settings_changed = Signal()
    bench_changed = Signal()
    opening = Signal()
    informed = Signal(str)

    def __init__(self, deliver: Deliver) -> None:
        self.jobs = Jobs(deliver, urgent_lanes=frozenset({"open", "inspect", "profile"}))
        self.settings = Settings()
        self.bench: Bench | None = None
        self.project_path: Path | None = None
        # Why no recipe could be found, if that is all that is missing.
        self.recipe_problem = ""
        # The recipe from the editor, until a project holds it.
        self.made_recipe: Recipe | None = None
        self._replacing: Job | None = None

    @property
    def leaving(self) -> bool:
        """Whether other models are on their way. Edits made now would be lost."""
        return self._replacing in self.jobs.current.values()

    @property
    def unsaved(self) -> bool:
        """Edits that the user has agreed to leave count again if the new models fail to open."""
        if self.bench is None or self.leaving:
            return False
        made = (
            self.made_recipe is not None and self.bench.opened.settings.recipe is self.made_recipe
        )
        return made or self.bench.history.unsaved

    def open(self, settings: Settings) -> None:
        """Edits stay while the models stay the same. If this fails, what was open stays open."""
        self.settings, self.recipe_problem = settings, ""
        self.jobs.stop("open", "sort")
        self.opening.emit()
        if _is_complete(settings):
            same_images = self.bench and self.bench.opened.settings.images == settings.images
            image = self.bench.image if self.bench and same_images else 0
            work = partial(_open, settings, image, self._take_opened)
            self.jobs.start("open", "Opening the models", work, self._open_failed)
            if not self.keeps_edits(settings):
                self._replacing = self.jobs.current.get("open")
        else:
            self._set_bench(None)
        self.settings_changed.emit()

    def changed(self, **changes: Any) -> Settings:
        """The settings with these changes. What belonged to a model does not pass to another."""
        before = self.settings
        if before.reference and changes.get("reference", before.reference) != before.reference:
            before = Settings(images=before.images, provider=before.provider)
        if (candidate := changes.get("candidate", before.candidate)) != before.candidate:
            before = replace(before, dump={}, scales=None, simulation=None)
            if candidate and candidate.suffix.lower() != ".onnx":
                before = replace(before, provider="cpu", provider_options={})
                before = replace(before, precision=None, candidate_recipe=None)
        return replace(before, **changes)

    def keeps_edits(self, settings: Settings) -> bool:
        now = self.bench.opened.settings if self.bench else settings
        return (settings.reference, settings.candidate) == (now.reference, now.candidate)

    def reload(self) -> None:
        if not self.leaving:
            self.open(self.settings)

    def sort_files(self, paths: Sequence[Path], receive: Callable[..., None]) -> None:
        """Work out the role of each dropped file, and give `receive` the settings that result."""

        def finish(changes: dict[str, Any], strays: list[Path]) -> None:
            if strays:
                self.informed.emit(f"Passed over {', '.join(path.name for path in strays[:9])}")
            receive(self.changed(**changes))

        self.jobs.start("sort", "Reading the files", partial(_sort, paths, self.settings, finish))

    def open_example(self, name: str) -> None:
        def work(job: Job) -> None:
            from quantscope.view.examples import example

            job.post(self.open, example(name, (), job.report)[0])

        self._replace("Making the demo", work)

    def open_project(self, path: Path, consent: Consent, given: Settings | None = None) -> None:
        """What `given` states counts over what is stored."""

        def work(job: Job) -> None:
            from quantscope.view.project import load_project

            project = load_project(path)
            history = History(project.edits)
            job.post(self._open_stored, project, history, path, consent, given or Settings())

        self._replace(f"Opening {path.name}", work)

    def recover(self, path: Path, consent: Consent, done: Callable[[], None]) -> None:
        """Open unsaved work that an earlier window left in this file."""

        def work(job: Job) -> None:
            from quantscope.view.project import load_unsaved

            left = load_unsaved(path)
            history = History.recovered(left.answered, left.project.edits)
            job.post(
                self._open_stored, left.project, history, left.origin, consent, Settings(), done
            )

        self._replace("Restoring", work)

    def save_project(self, path: Path, selection: "Selection") -> None:
        from quantscope.view.project import Project, save_project

        assert self.bench is not None
        opened, history = self.bench.opened, self.bench.history
        save_project(Project(opened.settings, history.to_save, selection), path, opened.files)
        self.project_path, history.saved, self.made_recipe = path, history.to_save, None
        self.settings_changed.emit()
        self.informed.emit(f"Saved {path.name}")

    def close(self) -> None:
        self.jobs.close()

    def _replace(self, title: str, work: Callable[[Job], None]) -> None:
        self.jobs.stop("sort")
        self.opening.emit()
        self.jobs.start("open", title, work, self._go_back)
        self._replacing = self.jobs.current.get("open")
        self.settings_changed.emit()

    def _take_opened(self, opened: "Opened", first: "Snapshot") -> None:
        from quantscope.view.bench import Bench

        if self.bench and self.keeps_edits(opened.settings):
            self.bench.replace(opened, first)
        else:
            self.project_path = None
            self._set_bench(Bench(self.jobs, opened, first, History()))
        self.settings_changed.emit()

    def _open_stored(
        self,
        project: "Project",
        history: History,
        path: Path | None,
        consent: Consent,
        given: Settings,
        done: Callable[[], None] | None = None,
    ) -> None:
        def take(opened: "Opened", first: "Snapshot") -> None:
            from quantscope.view.bench import Bench

            self.settings, self.project_path, self.recipe_problem = opened.settings, path, ""
            self._set_bench(Bench(self.jobs, opened, first, history, project.selection))
            self.settings_changed.emit()
            if done:
                done()

        if project.risks and not consent(project.risks):
            project = project.without_risks()
        work = partial(_open, project.under(given).settings, project.selection.image, take)
        self._replace("Opening the models", work)

    def _set_bench(self, bench: "Bench | None") -> None:
        if self.bench:
            self.bench.stop()
        self.jobs.stop("quantize")
        self.bench, self._replacing = bench, None
        self.bench_changed.emit()
        if bench:
            bench.start()

    def _open_failed(self, error: Exception) -> None:
        lacks_recipe = isinstance(error, RecipeError) and self.settings.recipe is None
        if lacks_recipe and not (self.bench and self.keeps_edits(self.settings)):
            self.recipe_problem = str(error)
            self._set_bench(None)
            self.settings_changed.emit()
        else:
            self._go_back(error)

    def _go_back(self, error: Exception) -> None:
        self._replacing = None
        self.settings = self.bench.opened.settings if self.bench else self.settings
        self.settings_changed.emit()
        self.jobs.report_error(error)


def _open(settings: Settings, image: int, receive: Callable[..., None], job: Job) -> None:
    # Imported here, where the wait for the runtimes holds up no window.
    from quantscope.view.work import open_all

    job.post(receive, *open_all(settings, image, job))


def _sort(paths: Sequence[Path], now: Settings, receive: Callable[..., None], job: Job) -> None:
    from quantscope.view.dropping import changes_for

    job.post(receive, *changes_for(paths, now))


def _is_complete(settings: Settings) -> bool:
    """Two dumps are compared without running anything, and so need no image."""
    sides = settings.reference, settings.candidate
    are_dumps = all(side and side.suffix.lower() not in MODEL_SUFFIXES for side in sides)
    return bool(settings.reference and (settings.images or settings.inputs or are_dumps))
