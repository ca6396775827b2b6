"""Which images calibrate, and which are held out to judge the result."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from quantscope.compare.feeding import Fed, Feeder, Sample
from quantscope.errors import ImageError
from quantscope.repair.fix.steps import Values, Work, size_of, spread

HELD_OUT_EVERY, MOST_HELD_OUT = 5, 100
MOST_CALIBRATING, _MOST_INPUT_BYTES = 200, 2**29


def split(samples: Sequence[Sample], apart: Sequence[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Those that calibrate, and those held out: `apart` if there are any, or else every fifth."""
    if not apart and len(samples) > 1:
        every_fifth = samples[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY]
        apart = spread(every_fifth or samples[-1:], MOST_HELD_OUT)
    taken = set(map(_identity, apart))
    calibrating = [sample for sample in samples if _identity(sample) not in taken]
    return calibrating, list(apart)


def _identity(sample: Sample) -> object:
    return sample.image.resolve() if isinstance(sample.image, Path) else sample


class Reader:
    """Passes over images that cannot be read, and keeps the reasons."""

    def __init__(self, feeder: Feeder, work: Work) -> None:
        self._feeder, self._work = feeder, work
        self.skipped: list[str] = []

    def each(self, stage: str, samples: Sequence[Sample]) -> Iterator[tuple[Sample, Fed]]:
        for sample in self._work.counting(stage, samples):
            try:
                fed = self._feeder.feed(sample)
            except ImageError as error:
                self.skipped.append(str(error))
            else:
                yield sample, fed

    def calibration(self, samples: Sequence[Sample]) -> dict[Sample, Values]:
        """The reference's inputs, for as many images as are of use and fit in memory."""
        chosen = spread(samples, MOST_CALIBRATING)
        # In this order, stopping early still takes images from all along the list.
        interleaved = [sample for start in range(8) for sample in chosen[start::8]]
        feeds, size = {}, 0
        for sample, fed in self.each("Reading images", interleaved):
            feeds[sample] = dict(fed.reference)
            size += size_of(fed.reference.values())
            if size > _MOST_INPUT_BYTES:
                break
        if not feeds:
            raise ImageError(f"No image can be used to calibrate. {self.skipped[0]}")
        return {sample: feeds[sample] for sample in chosen if sample in feeds}
