"""Pictures of fruit on a table, drawn from a seed, with the true box of each fruit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 800, 600
MIN_RADIUS, MAX_RADIUS = 38, 72
# Between a fruit's centre and any other fruit. The detector measures nothing further away.
CLEARANCE = 112
MARGIN = 16
LIGHT = np.array([-0.42, -0.55, 0.72], np.float32)


@dataclass(frozen=True)
class Kind:
    name: str
    colour: tuple[int, int, int]
    height_to_width: float
    roughness: float


KINDS = (
    Kind("tomato", (226, 48, 34), 0.92, 0.004),
    Kind("lemon", (250, 214, 44), 0.78, 0.022),
    Kind("lime", (104, 186, 48), 0.9, 0.035),
    Kind("plum", (98, 62, 184), 1.0, 0.012),
)


@dataclass(frozen=True)
class Fruit:
    """An index into KINDS, and the centre and half sides of the fruit's box in pixels."""

    kind: int
    x: float
    y: float
    half_width: float
    half_height: float


def draw_scene(seed: int) -> tuple[Image.Image, tuple[Fruit, ...]]:
    rng = np.random.default_rng(seed)
    shade, colour = _SURFACES[seed % len(_SURFACES)](rng)
    y, x = np.ogrid[:HEIGHT, :WIDTH]
    shade *= (1.06 - 0.1 * x / WIDTH - 0.1 * y / HEIGHT).astype(np.float32)
    canvas = shade[..., None] * np.array(colour, np.float32)
    fruits = _place(rng)
    for fruit in fruits:
        _paint(canvas, fruit, rng)
    return Image.fromarray(canvas.clip(0, 255).astype(np.uint8)), fruits


def _place(rng: np.random.Generator) -> tuple[Fruit, ...]:
    wanted = int(rng.integers(5, 9))
    # Each kind comes once before any comes twice, so that every score is exercised.
    kinds = np.resize(rng.permutation(len(KINDS)), wanted)
    fruits: list[Fruit] = []
    for _ in range(200):
        kind = int(kinds[len(fruits)])
        radius = rng.uniform(MIN_RADIUS, MAX_RADIUS)
        x, y = (rng.uniform(radius + MARGIN, side - radius - MARGIN) for side in (WIDTH, HEIGHT))
        if all(
            np.hypot(x - other.x, y - other.y) > CLEARANCE + max(radius, other.half_width)
            for other in fruits
        ):
            fruits.append(Fruit(kind, x, y, radius, radius * KINDS[kind].height_to_width))
        if len(fruits) == wanted:
            break
    return tuple(fruits)


def _paint(canvas: np.ndarray, fruit: Fruit, rng: np.random.Generator) -> None:
    """Draw a lit ellipsoid and its shadow."""
    kind, reach = KINDS[fruit.kind], 1.7 * fruit.half_width
    rows = slice(max(int(fruit.y - reach), 0), min(int(fruit.y + reach), HEIGHT))
    columns = slice(max(int(fruit.x - reach), 0), min(int(fruit.x + reach), WIDTH))
    patch = canvas[rows, columns]
    y, x = np.ogrid[rows, columns]
    u = ((x + 0.5 - fruit.x) / fruit.half_width).astype(np.float32)
    v = ((y + 0.5 - fruit.y) / fruit.half_height).astype(np.float32)
    patch *= (1 - 0.5 * _ramp(np.hypot(u - 0.17, v - 0.24), 1.3, 0.7))[..., None]

    radius = np.hypot(u, v)
    facing = u * LIGHT[0] + v * LIGHT[1] + np.sqrt((1 - radius**2).clip(0)) * LIGHT[2]
    facing = (facing + kind.roughness * _noise(rng, radius.shape, 2.5, 2.5)).clip(0, 1)
    skin = np.array(kind.colour, np.float32) * (0.56 + 0.44 * facing)[..., None]
    skin += (255 - skin) * (0.42 * facing**24)[..., None]
    angle = rng.uniform(-1.1, -0.5)
    stalk = np.hypot(u - 0.62 * np.cos(angle), v - 0.62 * np.sin(angle))
    skin *= (1 - 0.22 * _ramp(stalk, 0.22, 0.0) - 0.4 * _ramp(stalk, 0.07, 0.04))[..., None]
    edge = 0.8 / fruit.half_width
    patch += (skin - patch) * _ramp(radius, 1 + edge, 1 - edge)[..., None]


def _ramp(value: np.ndarray, zero_at: float, one_at: float) -> np.ndarray:
    t = ((value - zero_at) / (one_at - zero_at)).clip(0, 1)
    return t * t * (3 - 2 * t)


def _noise(
    rng: np.random.Generator, shape: tuple[int, ...], grain_y: float, grain_x: float
) -> np.ndarray:
    """Smooth noise of about unit deviation, with features of the given size in pixels."""
    height, width = shape
    coarse = rng.standard_normal((int(height / grain_y) + 2, int(width / grain_x) + 2), np.float32)
    return np.asarray(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


Surface = tuple[np.ndarray, tuple[int, int, int]]
_PAGE = (HEIGHT, WIDTH)


def _wood(rng: np.random.Generator) -> Surface:
    shade = 1 + 0.035 * _noise(rng, _PAGE, 3, 160) + 0.03 * _noise(rng, _PAGE, 22, 420)
    for seam in range(int(rng.integers(30, 130)), HEIGHT, 135):
        shade[seam:] *= rng.uniform(0.96, 1.04)
        shade[seam : seam + 3] *= 0.68
    return shade, (204, 186, 164)


def _slate(rng: np.random.Generator) -> Surface:
    shade = 1 + 0.09 * _noise(rng, _PAGE, 70, 130) + 0.06 * _noise(rng, _PAGE, 9, 22)
    return shade + 0.05 * _noise(rng, _PAGE, 2, 2), (70, 75, 82)


def _cloth(rng: np.random.Generator) -> Surface:
    shade = 1 + 0.02 * _noise(rng, _PAGE, 2, 16) + 0.02 * _noise(rng, _PAGE, 16, 2)
    check = int(rng.integers(40, 64))
    shade[np.arange(HEIGHT) // check % 2 == 0] *= 0.87
    shade[:, np.arange(WIDTH) // check % 2 == 0] *= 0.87
    return shade, (224, 228, 232)


_SURFACES: tuple[Callable[[np.random.Generator], Surface], ...] = (_wood, _slate, _cloth)
