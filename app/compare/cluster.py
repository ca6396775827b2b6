"""A Dask cluster as a pool. Its workers need quantscope, but none of the user's files."""

from collections.abc import Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from quantscope.compare import worker
from quantscope.compare.feeding import Sample
from quantscope.compare.given import load_tensor
from quantscope.compare.worker import Assignment, Measured, Parcel
from quantscope.errors import InputError
from quantscope.graph.load import load_model
from quantscope.graph.save import self_contained

try:
    import distributed
except ImportError as cause:
    raise InputError("A cluster needs Dask. Install quantscope's extra `cluster`.") from cause

_CONNECT_SECONDS, _WORKER_SECONDS = 10, 60


class _Enlisting(distributed.WorkerPlugin):
    """The scheduler hands this to each worker once, also to one that joins or restarts later."""

    def __init__(self, assignment: Assignment) -> None:
        self.name, self._assignment = f"quantscope-{assignment.key}", assignment

    def setup(self, **_: Any) -> None:
        worker.accept(self._assignment)

    def teardown(self, **_: Any) -> None:
        worker.forget(self._assignment.key)


class Cluster:
    def __init__(self, assignment: Assignment, address: str) -> None:
        self._key, self._address = assignment.key, address
        first = self.pack(assignment.first.sample)
        self._plugin = _Enlisting(
            replace(assignment, arguments=_carried(assignment.arguments), first=first)
        )
        try:
            self._client = distributed.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as cause:
            raise InputError(
                f"No Dask scheduler answers at {address}. Start one, and give its address as "
                "tcp://HOST:PORT."
            ) from cause
        try:
            self._client.wait_for_workers(1, _WORKER_SECONDS)
            self._client.register_plugin(self._plugin)
        except Exception as cause:  # Dask passes on whatever went wrong on the other machine.
            self.close()
            raise InputError(
                f"The cluster at {address} cannot take the work: {cause}. It needs a worker, and "
                "this release of quantscope on the scheduler and on each worker."
            ) from cause
        self.size = max(1, sum(self._client.nthreads().values()))

    def pack(self, sample: Sample) -> Parcel:
        if not isinstance(sample.image, Path):
            return Parcel(sample)
        try:
            return Parcel(sample, sample.image.read_bytes())
        except OSError:
            # The worker cannot read it either, and says so in the usual words.
            return Parcel(sample)

    def submit(self, parcels: Sequence[Parcel], labels: Mapping[int, int]) -> Any:
        return self._client.submit(_Chunk(self._key, parcels, labels), pure=False)

    def collect(self, future: Any) -> Measured:
        try:
            return future.result(timeout=0.1)
        except distributed.KilledWorker as cause:
            raise BrokenExecutor from cause
        except TimeoutError:
            raise
        except (distributed.CancelledError, distributed.comm.CommClosedError) as cause:
            raise InputError(
                f"The scheduler at {self._address} has gone. Start it again, and resume the run."
            ) from cause

    def close(self) -> None:
        with suppress(Exception):
            self._client.unregister_worker_plugin(self._plugin.name)
        self._client.close()


class _Chunk:
    """An object, so that Dask does not search the images for tasks of its own."""

    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments

    def __call__(self) -> Measured:
        return worker.measure_chunk(*self._arguments)


def _carried(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """With ONNX models and tensors in memory. Dumps can be huge, and stay where they are."""
    carried = dict(arguments)
    for side in ("reference", "candidate"):
        if isinstance(given := carried[side], str | Path) and Path(given).suffix.lower() == ".onnx":
            carried[side] = replace(self_contained(load_model(given)), path=None)
    carried["inputs"] = {
        name: np.array(load_tensor(t)) for name, t in (carried["inputs"] or {}).items()
    }
    return carried
