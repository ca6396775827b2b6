"""Running recipes on an image, step by step."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from quantscope.errors import ImageError
from quantscope.images import MAX_PIXELS, ImageSource, decode, source_name
from quantscope.preprocess.describing import STAGE_NAMES, describe, size_text
from quantscope.preprocess.fitting import fit_recipe
from quantscope.preprocess.geometry import Placement, placed, size_after
from quantscope.preprocess.gpu import GpuRun, has_kernel
from quantscope.preprocess.operations import apply
from quantscope.preprocess.recipe import Recipe
from quantscope.preprocess.stage import Stage
from quantscope.preprocess.steps import Call, Crop, Decode, Pad, Resize, Step, channels_after
from quantscope.tensors import Tensor


def run_recipe(recipe: Recipe, image: ImageSource, *, gpu: bool = False) -> tuple[Stage, ...]:
    """One stage for each step. The last is the model's input.

    With `gpu`, each step that has a kernel runs on CuPy's current device and stream, and leaves its
    stage there. Each stage's description then says where it was made.
    """
    return run_recipes([recipe], image, gpu=[gpu])[0]


def run_recipes(
    recipes: Sequence[Recipe], image: ImageSource, *, gpu: Sequence[bool] = ()
) -> list[tuple[Stage, ...]]:
    """The stages of each recipe. Leading steps that are equal and on the CPU run once.

    `gpu` has an entry for each recipe. Nothing is kept between calls, so threads may call this at
    once.
    """
    done: dict[tuple[Step, ...], Stage] = {}
    runs = []
    for recipe, wants_gpu in zip_longest(recipes, gpu):
        steps = (recipe if recipe.has_sizes else fit_recipe(recipe, None)).steps
        # The kernels start from pixels, which a function does not give.
        on_gpu, shareable = GpuRun() if wants_gpu and not recipe.call else None, True
        stages: list[Stage] = []
        for count, step in enumerate(steps, 1):
            so_far, runner = steps[:count], on_gpu if has_kernel(step) else None
            shareable = shareable and runner is None
            if shareable and so_far not in done:
                done[so_far] = _next_stage(so_far, stages, image, None)
            stages.append(done[so_far] if shareable else _next_stage(so_far, stages, image, runner))
        _check_required_size(recipe, stages[-1].size, image)
        runs.append(tuple(map(_saying_where, stages) if wants_gpu else stages))
    return runs


def _next_stage(
    steps: tuple[Step, ...], stages: list[Stage], image: ImageSource, gpu: GpuRun | None
) -> Stage:
    step = steps[-1]
    name = STAGE_NAMES[type(step)]
    if isinstance(step, Decode):
        pixels = decode(image, orient=step.exif_orientation, alpha=step.alpha)
        return Stage(name, pixels, describe(step), channels_after(step, ""), Placement())
    if (count := sum(type(other) is type(step) for other in steps)) > 1:
        name += f" {count}"
    before = stages[-1]
    placement = before.placement
    if isinstance(step, Resize | Crop | Pad):
        _check_room(step, before.size, image)
        placement = placed(step, before.size, placement)
    try:
        content = gpu.apply(step, before) if gpu else apply(step, before.on_host())
    except MemoryError as cause:
        raise ImageError(
            f"The {step.op} step needs more memory than is free for {source_name(image)} at "
            f"{size_text(before.size)}. Use a smaller size in the recipe."
        ) from cause
    if isinstance(step, Call) and isinstance(content, Tensor):
        # What the function did to the geometry is unknown, and is taken for a stretch.
        height, width = content.shape[:2]
        placement = placement.scaled(width / before.size[1], height / before.size[0])
    channels = channels_after(step, before.channels)
    return Stage(name, content, describe(step), channels, placement, "GPU" if gpu else "CPU")


def _saying_where(stage: Stage) -> Stage:
    where = "on the GPU" if stage.device == "GPU" else "on the CPU: no GPU kernel"
    return replace(stage, description=f"{stage.description} ({where})")


def _check_room(step: Resize | Crop | Pad, size: tuple[int, int], image: ImageSource) -> None:
    height, width = size_after(step, size)
    if height * width > MAX_PIXELS:
        raise ImageError(
            f"Cannot {step.op} {source_name(image)} from {size_text(size)} to {height}×{width}: "
            f"that is more than {MAX_PIXELS // 10**6} megapixels. Crop the image, or use a "
            "smaller size."
        )
    if isinstance(step, Pad) and (height < size[0] or width < size[1]):
        raise ImageError(
            f"Cannot pad {source_name(image)} to {height}×{width}: it is {size_text(size)} "
            "already. Put a resize step with mode 'letterbox' before the pad step."
        )


def _check_required_size(recipe: Recipe, size: tuple[int, int], image: ImageSource) -> None:
    if any(need not in (None, have) for need, have in zip(recipe.required_size, size, strict=True)):
        cure = "Resize it in the function" if recipe.call else "Add a resize step to the recipe"
        raise ImageError(
            f"Recipe {recipe.name} leaves {source_name(image)} at {size_text(size)}, but the "
            f"model takes {size_text(recipe.required_size)}. {cure}."
        )
