"""What each demo consists of. The builders are imported only when a demo is asked for."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import resources
from pathlib import Path

from quantscope.errors import ImageError, InputError

DEMOS = {
    "detector": "A small detector that finds fruit in float and nothing in int8. No network.",
    "mobilenetv3": "MobileNetV3 under ONNX Runtime's default quantization. Downloads 10 MB.",
}
DEFAULT_DEMO = "detector"

SCENES = 6
MAX_CALIBRATION_IMAGES = 64

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Demo:
    """`recipe` names a preset, `class_names` holds a name a line, `story` says what to look at."""

    reference: Path
    candidate: Path
    images: tuple[Path, ...]
    recipe: str
    class_names: Path | None
    story: str


def build_demo(
    name: str, images: Sequence[Path] = (), progress: Progress = lambda message: None
) -> Demo:
    """Make the demo's files, or reuse them. `progress` is told of each step that has to run.

    `images` are files. All are returned, unreadable ones too, for the comparison to report.
    """
    if name not in DEMOS:
        raise InputError(f"There is no demo called {name!r}. Choose one of: {', '.join(DEMOS)}.")
    if name == "mobilenetv3":
        return _mobilenet_demo(tuple(images) or _shipped_photographs(), progress)
    if images:
        raise InputError(
            "The detector demo knows only the fruit in its own pictures. Leave out --images, "
            "or run `quantscope demo mobilenetv3` on your photographs."
        )
    return _detector_demo(progress)


def _detector_demo(progress: Progress) -> Demo:
    from quantscope.demo.cache import cache_folder, cached
    from quantscope.demo.detector import build_detector
    from quantscope.demo.quantizer import quantize
    from quantscope.demo.scenes import KINDS, draw_scene

    def picture(seed: int) -> bytes:
        progress(f"Drawing picture {seed + 1} of {SCENES}")
        stream = io.BytesIO()
        draw_scene(seed)[0].save(stream, "JPEG", quality=94, subsampling=0)
        return stream.getvalue()

    def quantized() -> bytes:
        progress("Quantizing the detector")
        # Seven-bit weights cannot saturate any processor's kernels, which leaves a single fault.
        return quantize(reference, images, "yolo", reduce_range=True)

    folder = cache_folder("detector")
    images = tuple(
        cached(folder / f"fruit_{seed + 1}.jpg", partial(picture, seed)) for seed in range(SCENES)
    )
    reference = cached(folder / "detector.onnx", lambda: build_detector().SerializeToString())
    names = "".join(f"{kind.name}\n" for kind in KINDS)
    return Demo(
        reference=reference,
        candidate=cached(folder / "detector_int8.onnx", quantized),
        images=images,
        recipe="yolo",
        class_names=cached(folder / "classes.txt", names.encode),
        story=(
            "In float this detector finds the fruit; in int8 it finds nothing. Look at channels "
            "4 to 7 of output0: the scores share one scale with boxes measured in pixels, so "
            "every score rounds to zero."
        ),
    )


def _mobilenet_demo(images: tuple[Path, ...], progress: Progress) -> Demo:
    from quantscope.demo.cache import cache_folder, cached
    from quantscope.demo.hub import fetch_imagenet_names, fetch_weights
    from quantscope.demo.mobilenet import REPOSITORY, build_mobilenet
    from quantscope.demo.quantizer import quantize

    def built() -> bytes:
        progress(f"Fetching {REPOSITORY}")
        return build_mobilenet(fetch_weights(REPOSITORY)).SerializeToString()

    def quantized() -> bytes:
        progress("Quantizing MobileNetV3")
        return quantize(reference, calibration, "timm")

    def names() -> bytes:
        return "".join(f"{name}\n" for name in fetch_imagenet_names()).encode()

    calibration = _calibration_images(images)
    reference = cached(cache_folder("mobilenetv3") / "mobilenetv3.onnx", built)
    folder = cache_folder("mobilenetv3_int8", calibration)
    return Demo(
        reference=reference,
        candidate=cached(folder / "mobilenetv3_int8.onnx", quantized),
        images=images,
        recipe="timm",
        class_names=cached(reference.with_name("classes.txt"), names),
        story=(
            "ONNX Runtime's default quantization ruins MobileNetV3. Follow the error from the "
            "input: most of the signal is lost in the first layers, where channels of very "
            "different sizes share one scale."
        ),
    )


def _calibration_images(images: Sequence[Path]) -> list[Path]:
    """Readable images, spread over the list because neighbours tend to be alike."""
    from quantscope.preprocess import fit_recipe, load_recipe, run_recipe
    from quantscope.tensors import InputSpec

    step = max(len(images) // MAX_CALIBRATION_IMAGES, 1)
    recipe = fit_recipe(load_recipe("timm"), InputSpec("input", (1, 3, 224, 224), "float32"))
    readable: list[Path] = []
    failure = None
    for path in (path for start in range(step) for path in images[start::step]):
        try:
            run_recipe(recipe, path)
        except ImageError as cause:
            failure = failure or cause
            continue
        readable.append(path)
        if len(readable) == MAX_CALIBRATION_IMAGES:
            break
    if not readable:
        raise ImageError(f"None of the images can be read. {failure}") from failure
    return readable


def _shipped_photographs() -> tuple[Path, ...]:
    folder = Path(str(resources.files("quantscope.resources"))) / "photos"
    return tuple(sorted(folder.glob("*.jpg")))
