"""Timing the open models: the reference and the candidate, on the CPU and on the provider."""

from collections.abc import Sequence
from functools import partial

from psygnal import Signal

from quantscope.compare.given import load_tensor
from quantscope.compare.settings import Settings
from quantscope.errors import Cancelled
from quantscope.runtimes.profiling import Profile, profile
from quantscope.runtimes.providers import Provider
from quantscope.view.bench import Bench
from quantscope.view.jobs import Job, message_of


class Profiler:
    changed = Signal()

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self.profile: Profile | None = None
        self.problem = ""

    @property
    def shape(self) -> str:
        """That of the picture on show, where both models take the same."""
        fed = self._bench.snapshot.inspection.stages[-1:]
        same = fed and fed[0].expected.shape == fed[0].found.shape
        fixed = all(
            None not in spec.shape for spec in self._bench.opened.comparison.candidate.inputs
        )
        return "x".join(map(str, fed[0].found.shape)) if same and not fixed else ""

    def run(self, shapes: Sequence[str]) -> None:
        self._take(None)
        work = partial(self._time, self._bench.opened.settings, shapes)
        self._bench.jobs.start("profile", "Profiling", work, self._failed)

    def close(self) -> None:
        self._bench.jobs.stop("profile")

    def _time(self, settings: Settings, shapes: Sequence[str], job: Job) -> None:
        chosen = Provider.named(settings.provider, settings.provider_options)
        result = profile(
            [path for path in (settings.reference, settings.candidate) if path],
            [chosen] if chosen.is_cpu else [Provider(), chosen],
            precision=None if chosen.is_cpu else settings.precision,
            shapes=shapes,
            inputs={name: load_tensor(path) for name, path in settings.inputs.items()},
            progress=partial(job.report, "Profiling"),
            cancel=job.cancel,
        )
        job.post(self._take, result)

    def _failed(self, error: Exception) -> None:
        self._take(None, "Stopped." if isinstance(error, Cancelled) else message_of(error))

    def _take(self, result: Profile | None, problem: str = "") -> None:
        self.profile, self.problem = result, problem
        self.changed.emit()
