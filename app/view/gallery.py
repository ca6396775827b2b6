"""The images of a set, worst first, with thumbnails that load as they are looked at."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from functools import partial

import numpy as np
from psygnal import Signal

from quantscope.compare.feeding import Sample
from quantscope.errors import ImageError
from quantscope.images import thumbnail
from quantscope.view import text
from quantscope.view.bench import Bench
from quantscope.view.jobs import Job

THUMBNAIL_SIDE = 96
_MOST_KEPT = 400


class Gallery:
    thumbnail_arrived = Signal()

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self.reset()

    def reset(self) -> None:
        self.order = [sample.index for sample in self._bench.opened.samples]
        self._thumbnails: OrderedDict[int, np.ndarray | None] = OrderedDict()
        self._asked: list[int] = []

    def sort(self) -> None:
        """Put measured images worst first, then the rest, then unreadable ones."""
        scores = self._bench.scores
        if not scores:
            return

        def rank(index: int) -> tuple[int, float, int]:
            score = scores.get(index)
            if score is None or score.problem:
                return 2 if score else 1, 0, index
            return 0, -math.inf if math.isnan(score.sqnr_db) else score.sqnr_db, index

        self.order = sorted(self.order, key=rank)

    def step(self, step: int) -> None:
        """To the next image or, with −1, the previous. Those known to be unreadable are passed."""
        scores, at = self._bench.scores, self.order.index(self._bench.image)
        for index in self.order[at::step][1:]:
            if index not in scores or not scores[index].problem:
                self._bench.show_image(index)
                return

    def lines(self, index: int) -> tuple[str, str, str]:
        """An image's name, its output's SQNR, and what that did to the answer."""
        opened, score = self._bench.opened, self._bench.scores.get(index)
        name = opened.samples[index].name + (f" ↔ {opened.runs[index]}" if opened.runs else "")
        if score is None:
            return name, "", ""
        if score.problem:
            return name, "skipped", score.problem
        return name, text.decibels(score.sqnr_db, " dB"), score.remark

    def thumbnail(self, index: int) -> np.ndarray | None:
        return self._thumbnails.get(index)

    def load(self, indices: Sequence[int]) -> None:
        """Fetch the thumbnails of the images in view."""
        missing = [index for index in indices if index not in self._thumbnails]
        loading = "thumbnails" in self._bench.jobs.current and set(missing) <= set(self._asked)
        if missing and not loading:
            self._asked = missing
            samples = [self._bench.opened.samples[index] for index in missing]
            self._bench.jobs.start("thumbnails", "", partial(self._decode, samples))

    def _decode(self, samples: Sequence[Sample], job: Job) -> None:
        for sample in samples:
            job.cancel.check()
            try:
                pixels = None if sample.image is None else thumbnail(sample.image, THUMBNAIL_SIDE)
            except ImageError:
                pixels = None
            job.post(self._take, sample.index, pixels)

    def _take(self, index: int, pixels: np.ndarray | None) -> None:
        self._thumbnails[index] = pixels
        if len(self._thumbnails) > _MOST_KEPT:
            self._thumbnails.popitem(last=False)
        self.thumbnail_arrived.emit()
