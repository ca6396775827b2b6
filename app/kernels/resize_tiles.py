"""Choosing the tile that a block resizes in shared memory."""

import functools
import itertools
from typing import NamedTuple

from quantscope.kernels.launch import SHARED_BYTES, ceil_div
from quantscope.kernels.resize_weights import Weights

_SIDES = (128, 64, 32, 16, 8, 4)  # powers of two, as resize_bytes.cu needs
_SECTOR_BYTES = 32  # memory is read in these, so a tile's row costs about one more than it holds
_WORDS_BYTES = 16
# resize_fused rereads its inputs from the L1 cache, which gets what shared memory leaves.
_FUSED_SHARED_BYTES = 36 * 1024
# Estimates of what starting a block or a strip costs, as bytes that could have been resized.
_BLOCK_COST, _STRIP_COST = 4096, 2048
# With fewer outputs than this between barriers, two separate passes keep more threads busy.
_LEAST_STRIP_OUTPUTS = 64


class Tile(NamedTuple):
    """Outputs along each pass's axis, the shared memory that they need, and the 8-bit stage."""

    first: int
    second: int
    shared: int
    stage_words: int = 0
    strip: int = 0
    strips: int = 1


@functools.lru_cache(maxsize=512)
def choose_tile(
    first: Weights, second: Weights, vertical_first: bool, channels: int, itemsize: int
) -> Tile | None:
    """The tile that rereads least of its neighbours' input, or None if none fits."""
    pixel = channels * itemsize

    def cost(tile: Tile) -> int:
        spans = first.travel(tile.first) + first.taps, second.travel(tile.second) + second.taps
        rows, columns = spans if vertical_first else spans[::-1]
        each = rows * (columns * pixel + _SECTOR_BYTES) + _BLOCK_COST + tile.strips * _STRIP_COST
        return each * tile_count(first, second, tile)

    fit = _byte_tile if itemsize == 1 else _wide_tile
    tiles = (fit(first, second, pixel, *sides) for sides in itertools.product(_SIDES, _SIDES))
    return min(filter(None, tiles), key=lambda tile: (cost(tile), tile.shared), default=None)


def tile_count(first: Weights, second: Weights, tile: Tile) -> int:
    return ceil_div(first.outputs, tile.first) * ceil_div(second.outputs, tile.second)


def _wide_tile(first: Weights, second: Weights, pixel: int, a: int, b: int) -> Tile | None:
    shared = min(a, first.outputs) * (second.travel(b) + second.taps) * pixel
    return Tile(a, b, shared) if shared <= _FUSED_SHARED_BYTES else None


def _byte_tile(first: Weights, second: Weights, channels: int, a: int, b: int) -> Tile | None:
    """The layout is that of `Tile` in resize_bytes.cu, counted in Words."""
    # A tile may start three pixels early, and a window reads one word past its groups.
    words = (first.travel(a) + 3) // 4 + first.groups + 1
    quads = (second.travel(b) + 3) // 4 + second.groups + 1
    stage_pitch = channels * words | 1
    middle = quads * (channels * a // 4 | 1)
    room = (SHARED_BYTES // _WORDS_BYTES - middle) // stage_pitch
    if room < 1 or (room < quads and room * min(a, first.outputs) < _LEAST_STRIP_OUTPUTS):
        return None
    strips = ceil_div(quads, room)
    strip = ceil_div(quads, strips)
    return Tile(a, b, (strip * stage_pitch + middle) * _WORDS_BYTES, words, strip, strips)
