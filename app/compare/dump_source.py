"""A file or folder of dumps as one side of a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from onnx import ModelProto

from quantscope.compare.feeding import Sample
from quantscope.dumps import Hints, Run, open_dumps
from quantscope.errors import InputError
from quantscope.graph.flow import Flow
from quantscope.graph.model import Model
from quantscope.runtimes.onnx_source import RunInfo
from quantscope.runtimes.providers import Provider
from quantscope.tensors import InputSpec

DUMP = "dump"


@dataclass(frozen=True, eq=False)
class DumpedSample(Sample):
    """Which run answers to a sample depends on the whole set: `among` has its files' names."""

    among: tuple[str, ...] = ()

    @classmethod
    def all_of(cls, samples: Sequence[Sample]) -> list[Sample]:
        among = tuple(s.name if isinstance(s.image, Path) else "" for s in samples)
        return [cls(sample.index, sample.image, among) for sample in samples]


class DumpSource:
    """It has no graph and takes no input. Its files are read when a sample needs them.

    `tensor` is the other side's name for the dump's only tensor, if the user states it.
    """

    def __init__(self, path: Path, hints: Hints, tensor: str = "") -> None:
        self.dumps, self.tensor = open_dumps(path, hints), tensor
        if sum(name.endswith((".weight", ".bias")) for name in self.dumps[0]) * 2 > len(
            self.dumps[0]
        ):
            raise InputError(
                f"{path} holds a model's weights, and nothing that it computed. Export it to ONNX."
            )
        self._input_list = hints.input_list
        name = path.absolute().name
        self.model = Model(name, ModelProto(), {})
        self.flow, self.provider = Flow(self.model), Provider()
        self.inputs: list[InputSpec] = []
        formats = dict.fromkeys(entry.format for entry in self.dumps[0].values())
        self.info = RunInfo(name, DUMP, ", ".join(formats))
        self._matched: tuple[tuple[str, ...], list[Run]] = ((), [])

    @property
    def files(self) -> list[Path]:
        path, named = self.dumps.path, [Path(self._input_list)] if self._input_list else []
        inside = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else []
        return [path, *self.dumps.side_files, *named, *inside]

    @property
    def input_count(self) -> int:
        """How many inputs it answers to, as far as it tells without images."""
        shapes = [entry.shape or () for entry in self.dumps[0].values()]
        batches = {shape[0] if len(shape) in (2, 4) else 1 for shape in shapes}
        each = batches.pop() if len(batches) == 1 else 1
        return len(self.dumps.inputs) or len(self.dumps) * max(each, 1)

    def run_of(self, sample: Sample) -> Run:
        among = sample.among if isinstance(sample, DumpedSample) else ("",)
        known, runs = self._matched
        if among is not known and among != known:
            files = [Path(name) for name in among]
            runs = self.dumps.for_images(files) if all(among) else self.dumps.split(len(among))
        self._matched = among, runs
        return runs[sample.index if len(runs) > 1 else 0]
