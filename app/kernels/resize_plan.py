"""A batch's sizes turned into at most three launches and the layout of their workspace.

The workspace holds, in order: the planes' addresses, the weight tables, each launch's jobs, and
the images between separate passes. The structures are those of resize.cuh.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quantscope.kernels.launch import THREADS, ceil_div
from quantscope.kernels.resize_tiles import Tile, choose_tile, tile_count
from quantscope.kernels.resize_weights import (
    SUPPORTS,
    Size,
    Weights,
    axis_weights,
    is_vertical_first,
)

ALIGNMENT = 16
_PLANE_BYTES = 32
_LINES = 4  # for each thread, as in resize.cu
_AXIS = np.dtype([("table", "<i8"), *((n, "<i4") for n in ("inputs", "outputs", "taps", "tile"))])
_JOB_FIELDS = ("plane", "first_block", "vertical_first", "stage_words", "strip", "unused")
_JOB = np.dtype(
    [("first", _AXIS), ("second", _AXIS), ("middle", "<i8"), *((n, "<i4") for n in _JOB_FIELDS)]
)


class Run(NamedTuple):
    """Consecutive planes with the same sizes."""

    source: Size
    target: Size
    planes: int


class Kernel(NamedTuple):
    template: str
    arguments: tuple[np.generic, ...] = ()


_BYTES, _FUSED, _NEAREST = Kernel("resize_bytes"), Kernel("resize_fused"), Kernel("resize_nearest")
_PASSES = Kernel("resize_pass", (np.int32(0),)), Kernel("resize_pass", (np.int32(1),))


class Launch(NamedTuple):
    template: str
    blocks: int
    shared: int
    arguments: tuple[np.generic, ...]


@dataclass(frozen=True)
class Plan:
    """`content` (bytes) follows the planes' addresses in a workspace of `workspace_size` bytes."""

    launches: tuple[Launch, ...]
    content: np.ndarray
    workspace_size: int


def plan_batch(runs: Iterable[Run], filter: str, channels: int, itemsize: int) -> Plan:
    """Plan planes of `channels` interleaved elements of `itemsize` bytes."""
    alike = itertools.groupby(runs, lambda run: (run.source, run.target))
    joined = (Run(*sizes, sum(run.planes for run in group)) for sizes, group in alike)
    return _plan(tuple(run for run in joined if run.planes), filter, channels, itemsize)


@functools.lru_cache(maxsize=32)
def _plan(runs: tuple[Run, ...], filter: str, channels: int, itemsize: int) -> Plan:
    planner = _Planner(_PLANE_BYTES * sum(run.planes for run in runs), filter, channels, itemsize)
    for run in runs:
        planner.add(run)
    return planner.finish()


def plane_bound(source: Size, target: Size, filter: str, channels: int, itemsize: int) -> int:
    """No plane within these sizes adds more to a workspace."""
    total = _PLANE_BYTES + 2 * _JOB.itemsize
    for inputs, outputs in zip(source, target, strict=True):
        # A window spans two supports, and up to two more taps through rounding. Each output also
        # takes 8 bytes for its window, and up to 8 for filling a group of four taps.
        taps = int(2 * SUPPORTS[filter] * max(inputs, outputs)) + 2 * outputs
        total += 8 * taps + 16 * outputs + 2 * ALIGNMENT
    if filter != "nearest":
        middle = max(source[0] * target[1], target[0] * source[1])
        total += _aligned(middle * channels * itemsize)
    return total


def _aligned(size: int) -> int:
    return ceil_div(size, ALIGNMENT) * ALIGNMENT


def _line_blocks(outputs: int, lines: int) -> int:
    return ceil_div(outputs * ceil_div(lines, _LINES), THREADS)


class _Planner:
    def __init__(self, start: int, filter: str, channels: int, itemsize: int) -> None:
        self.start, self.filter, self.channels, self.itemsize = start, filter, channels, itemsize
        self.content = bytearray()
        self.tables: dict[bytes, int] = {}
        self.jobs: dict[Kernel, list[np.ndarray]] = defaultdict(list)
        self.blocks: dict[Kernel, int] = defaultdict(int)
        self.shared: dict[Kernel, int] = defaultdict(int)
        self.planes = 0
        self.middle_size = 0

    def add(self, run: Run) -> None:
        y, x = (
            axis_weights(inputs, outputs, self.filter, self.itemsize)
            for inputs, outputs in zip(run.source, run.target, strict=True)
        )
        vertical = self.filter != "nearest" and is_vertical_first(run.source, run.target)
        first, second = (y, x) if vertical else (x, y)
        queue = functools.partial(self._queue, run.planes, first, second, vertical)
        if self.filter == "nearest":
            queue(_NEAREST, _line_blocks(x.outputs, y.outputs))
        elif tile := choose_tile(first, second, vertical, self.channels, self.itemsize):
            queue(_BYTES if self.itemsize == 1 else _FUSED, tile_count(first, second, tile), tile)
        else:
            size = _aligned(first.outputs * second.inputs * self.channels * self.itemsize)
            middle = self.middle_size + size * np.arange(run.planes)
            queue(_PASSES[0], _line_blocks(first.outputs, second.inputs))["middle"] = middle
            queue(_PASSES[1], _line_blocks(second.outputs, first.outputs))["middle"] = middle
            self.middle_size += size * run.planes
        self.planes += run.planes

    def _queue(
        self,
        planes: int,
        first: Weights,
        second: Weights,
        vertical: bool,
        kernel: Kernel,
        blocks: int,
        tile: Tile | None = None,
    ) -> np.ndarray:
        """Add a job of `blocks` blocks for each plane, and return the jobs."""
        tile = tile or Tile(0, 0, 0)
        axes = self._axis(first, kernel, tile.first), self._axis(second, kernel, tile.second)
        job = (*axes, 0, 0, 0, vertical, tile.stage_words, tile.strip, 0)
        jobs = np.array([job], _JOB).repeat(planes)
        jobs["plane"] = self.planes + np.arange(planes)
        jobs["first_block"] = self.blocks[kernel] + blocks * np.arange(planes)
        self.jobs[kernel].append(jobs)
        self.blocks[kernel] += blocks * planes
        self.shared[kernel] = max(self.shared[kernel], tile.shared)
        return jobs

    def _axis(self, weights: Weights, kernel: Kernel, tile: int) -> tuple[int, ...]:
        if kernel is _BYTES:
            table, rows = weights.byte_table, weights.groups
        else:
            table, rows = weights.table, weights.taps
        if table not in self.tables:
            self.tables[table] = self._append(table)
        return self.tables[table], weights.inputs, weights.outputs, rows, tile

    def _append(self, content: bytes) -> int:
        self.content += content
        return self.start + len(self.content) - len(content)

    def finish(self) -> Plan:
        job_bytes = sum(jobs.nbytes for runs in self.jobs.values() for jobs in runs)
        middle_start = self.start + len(self.content) + job_bytes
        launches = []
        for kernel, runs in self.jobs.items():
            jobs = np.frombuffer(bytearray().join(run.tobytes() for run in runs), _JOB)
            jobs["middle"] += middle_start
            where = np.int64(self._append(jobs.tobytes())), np.int32(len(jobs))
            size = self.blocks[kernel], self.shared[kernel]
            launches.append(Launch(kernel.template, *size, where + kernel.arguments))
        content = np.frombuffer(bytes(self.content), np.uint8)
        return Plan(tuple(launches), content, middle_start + self.middle_size)
