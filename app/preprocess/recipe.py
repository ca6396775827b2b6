"""A recipe: preprocessing as a list of steps."""

from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise

from quantscope.errors import RecipeError
from quantscope.preprocess.geometry import resize_target, size_after
from quantscope.preprocess.steps import (
    CHANNEL_SETTINGS,
    PIXEL_STEPS,
    Call,
    Cast,
    Crop,
    Decode,
    Normalise,
    Pad,
    Quantize,
    Resize,
    Size,
    Step,
    Transpose,
    channels_after,
    lacks_size,
    sides,
)

MAX_STEPS = 64

# One order for all recipes lets one kernel, or a few nodes baked into a model, do all that
# follows the resize.
_PHASES = ((Decode,), PIXEL_STEPS, (Normalise, Call), (Transpose,), (Cast, Quantize))


@dataclass(frozen=True)
class Recipe:
    """Steps in the order decode, pixel steps, normalise, transpose, cast or quantize.

    A missing decode step is supplied. `default_size` serves steps without a size where the model
    has none either. `required_size` is the model's height and width (None where free), noted by
    `fit_recipe` when only the image itself can supply them.
    """

    name: str
    steps: tuple[Step, ...]
    default_size: Size | None = None
    description: str = field(default="", compare=False)
    required_size: tuple[int | None, int | None] = (None, None)

    def __post_init__(self) -> None:
        steps = tuple(self.steps)
        if not steps or not isinstance(steps[0], Decode):
            steps = (Decode(), *steps)
        object.__setattr__(self, "steps", steps)
        self._check_order()
        self._check_channels()

    @property
    def channels(self) -> str:
        """The order of the result's channels, such as "BGR", or "L" for grey."""
        return reduce(lambda channels, step: channels_after(step, channels), self.steps, "")

    @property
    def call(self) -> Call | None:
        """The user's own function, where that does the work."""
        return next((step for step in self.steps if isinstance(step, Call)), None)

    @property
    def has_sizes(self) -> bool:
        """Whether no step waits for a model's size."""
        return not any(map(lacks_size, self.steps))

    @property
    def output_size(self) -> tuple[int, int] | None:
        """The result's height and width, where they are the same for every image."""
        size = None
        for step in self.steps:
            if not isinstance(step, Resize | Crop | Pad):
                continue
            if lacks_size(step):
                size = None
            elif size:
                size = size_after(step, size)
            elif not isinstance(step, Resize):
                size = sides(step.size) if step.size else None
            elif step.mode == "stretch" and all(resize_target(step)):
                size = resize_target(step)
        return size

    @property
    def gives_pixels(self) -> bool:
        """Whether the result is raw integer pixels (as int8, pixel − 128)."""
        return not any(
            isinstance(step, Normalise | Quantize)
            or (isinstance(step, Call) and step.takes != "pixels")
            or (isinstance(step, Cast) and step.dtype.startswith("float"))
            for step in self.steps
        )

    @property
    def follows_image_size(self) -> bool:
        """Whether the result's size depends on the image, with no padding to a multiple."""
        padded = any(isinstance(step, Pad) and step.multiple for step in self.steps)
        return not (padded or self.call or self.output_size or all(self.required_size))

    def _check_order(self) -> None:
        if len(self.steps) > MAX_STEPS:
            raise RecipeError(f"Recipe {self.name} has more than {MAX_STEPS} steps. Remove some.")
        for before, step in pairwise(self.steps):
            repeatable = isinstance(before, PIXEL_STEPS) and isinstance(step, PIXEL_STEPS)
            if _phase(step) <= _phase(before) and not repeatable:
                raise RecipeError(
                    f"Recipe {self.name} has {step.op} after {before.op}. Put the steps in this "
                    "order: decode; reorder, grey, resize, crop and pad as needed; one "
                    "normalise; one transpose; one cast or quantize."
                )
        last = self.steps[-1]
        if isinstance(last, Cast) and last.dtype.startswith("int") and not self.gives_pixels:
            raise RecipeError(
                f"Recipe {self.name} casts normalised values to {last.dtype}. "
                "Use a quantize step, or leave out normalise."
            )

    def _check_channels(self) -> None:
        channels = ""
        for step in self.steps:
            channels = channels_after(step, channels)
            for setting in CHANNEL_SETTINGS:
                values = getattr(step, setting, None)
                if isinstance(values, tuple) and len(values) not in (1, len(channels)):
                    raise RecipeError(
                        f"Recipe {self.name} gives {len(values)} values as the {setting} of "
                        f"{step.op}, where the image has {len(channels)} channel(s) ({channels})."
                        " Give one value, or one for each channel."
                    )
            if isinstance(step, Transpose) and "C" not in step.layout and channels != "L":
                raise RecipeError(
                    f"Recipe {self.name} asks for layout {step.layout}, which has no room for "
                    f"{channels}. Add a grey step before it."
                )


def _phase(step: Step) -> int:
    return next(index for index, kinds in enumerate(_PHASES) if isinstance(step, kinds))
