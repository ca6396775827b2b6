"""Rounding a layer's weights so that its result, not each weight, stays close."""

from typing import NamedTuple

import numpy as np

# Without VNNI, x86 adds the products of two neighbouring weights in int16. With inputs of up to
# 255, two weights that sum to at most this cannot overflow it.
PAIR_LIMIT = 128
_BLOCK, _PANEL = 768, 64
_RIDGE, _TINY = 3.0, 1e-12
_LARGEST_BIAS_CODE = 2**29


class Limits(NamedTuple):
    """The largest code, and whether neighbours' sums are held to `PAIR_LIMIT`."""

    largest: int
    paired: bool


def fit_matrix(
    matrix: np.ndarray,
    exact: np.ndarray,
    given: np.ndarray,
    least_scales: np.ndarray,
    limits: Limits,
) -> tuple[np.ndarray, np.ndarray]:
    """Codes [groups, inputs, outputs] and scales [groups, 1, outputs] for a float matrix.

    `exact` and `given` are [groups, rows, inputs]: what the layer reads in the float model, and
    at the same places in the quantized one. The weights first move to undo what they can of the
    difference, by ridge regression. They are then rounded one input at a time, and those still to
    come make up for each error. Long matrices are taken in blocks, which keeps the time linear.
    """
    starts = range(0, matrix.shape[1], _BLOCK)
    blocks = [slice(start, start + _BLOCK) for start in starts]
    fits = [_regress(matrix[:, b], exact[:, :, b], given[:, :, b]) for b in blocks]
    scales = _scales(np.concatenate([moved for moved, _ in fits], axis=1), least_scales, limits)
    codes = [_round(moved / scales, covariance, limits) for moved, covariance in fits]
    return np.concatenate(codes, axis=1), scales


def _scales(matrix: np.ndarray, least: np.ndarray, limits: Limits) -> np.ndarray:
    scales = np.abs(matrix).max(axis=1, keepdims=True) / limits.largest
    if limits.paired:
        sums = matrix[:, :-1:2] + matrix[:, 1::2]
        scales = np.maximum(scales, np.abs(sums).max(axis=1, keepdims=True, initial=0) / PAIR_LIMIT)
    # A channel of zeros still needs a scale, and one that no product with another flushes to zero.
    return np.maximum(scales, np.maximum(least, _TINY)).astype(np.float32)


def least_scales(bias: np.ndarray, input_scale: float) -> np.ndarray:
    """Below these weight scales, the bias would not fit in int32."""
    return np.abs(bias) / (input_scale * _LARGEST_BIAS_CODE)


def _regress(
    matrix: np.ndarray, exact: np.ndarray, given: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The moved weights, and the inputs' covariance, damped the more the fewer rows there are."""
    half = given.shape[1] // 2
    error = (exact - given) @ matrix
    parts = [(given[:, rows], error[:, rows]) for rows in (slice(half), slice(half, None))]
    covariances = [x.transpose(0, 2, 1) @ x for x, _ in parts]
    pulls = [x.transpose(0, 2, 1) @ lack for x, lack in parts]
    # The move is trusted as far as one fitted to half of the images helps on the other half.
    trial = np.linalg.solve(_damped(covariances[0], half), pulls[0])
    helped, moved = (trial * pulls[1]).sum(), (trial * (covariances[1] @ trial)).sum()
    covariance = _damped(covariances[0] + covariances[1], given.shape[1])
    if not helped > 0 < moved:
        return matrix, covariance
    move = np.linalg.solve(covariance, pulls[0] + pulls[1])
    return matrix + min(helped / moved, 1) * move, covariance


def _damped(covariance: np.ndarray, rows: int) -> np.ndarray:
    damped = covariance.copy()
    power = np.einsum("gii->gi", damped)
    typical = power.mean(axis=1, keepdims=True)
    power += (power + typical) / 2 * (0.01 + _RIDGE * power.shape[1] / max(rows, 1)) + (
        typical < 1e-30
    )
    return damped


def _round(steps: np.ndarray, covariance: np.ndarray, limits: Limits) -> np.ndarray:
    # With covariance = U·Uᵀ and U upper triangular, column j of U over its diagonal says how much
    # of each earlier error the j-th weight should take on.
    upper = np.linalg.cholesky(covariance[:, ::-1, ::-1].astype(float))[:, ::-1, ::-1]
    shares = (upper / np.einsum("gii->gi", upper)[:, None]).transpose(0, 2, 1).astype("f4", "C")
    steps = np.ascontiguousarray(steps, np.float32)
    codes, errors = np.zeros_like(steps), np.zeros_like(steps)
    for start in range(0, steps.shape[1], _PANEL):
        panel = slice(start, start + _PANEL)
        wanted = steps[:, panel] + shares[:, panel, :start] @ errors[:, :start]
        for j in range(start, start + wanted.shape[1]):
            owed = (shares[:, j : j + 1, start:j] @ errors[:, start:j])[:, 0]
            code = np.rint(wanted[:, j - start] + owed)
            if limits.paired and j % 2:
                before = codes[:, j - 1]
                code = np.minimum(np.maximum(code, -PAIR_LIMIT - before), PAIR_LIMIT - before)
            codes[:, j] = np.minimum(np.maximum(code, -limits.largest), limits.largest)
            errors[:, j] = steps[:, j] - codes[:, j]
    return codes.astype(np.int8)
