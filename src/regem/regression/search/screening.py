"""Moments of a component's residuals that point to the columns along which it should split.

If a component covers two regressions, its residual is about ±⟨x, δ⟩ plus noise, with δ half their difference. Then
E[t(residual²)·xxᵀ] has δ as its leading direction, for any increasing t with mean zero.
"""

import numpy as np

from regem.arrays import Array
from regem.data.design import Design

# t(e²) = (e² - 1)/(e² + SQUARE_OFFSET) is bounded, so that a few large residuals cannot set the direction.
SQUARE_OFFSET = 1.2
# Each step of the truncated power method keeps this many entries of a direction.
POWER_STEPS = (2, 4, 6, 8)
# The screen looks for products of each column with this many columns, those of the largest x²·t.
LEADING_COLUMNS = 4


def spread_signal(residuals: Array, weights: Array) -> Array:
    """weights·(t(e²) - its mean), for residuals e of unit variance."""
    squares = residuals**2
    signal = (squares - 1) / (squares + SQUARE_OFFSET)
    return weights * (signal - np.vecdot(weights, signal)[..., None] / weights.sum(axis=-1, keepdims=True))


def screen(design: Design, residuals: Array, weights: Array, size: int) -> Array:
    """The `size` columns with the largest z-score in any of the moments x·e, x·t, x²·t and x·(a leading column)·t."""
    signal = spread_signal(residuals, weights)
    # Var(x²) = 2 for a normal column.
    second = design.correlate(_unit(signal), squared=True).max(axis=0) / np.sqrt(2)
    leading = np.sort(np.argsort(-second)[:LEADING_COLUMNS])
    crossed = np.nan_to_num(design.take(None, leading)).T * signal.sum(axis=0)
    first = np.abs(design.correlate(_unit(np.vstack([weights * residuals, signal, crossed])))).max(axis=0)
    # If the leading columns are noise, a true column shows only in x²·t. So that moment fills a third of the places.
    first[np.argsort(-second)[: size // 3]] = np.inf
    return np.sort(np.argsort(-first)[:size])


def split_directions(
    design: Design, signal: Array, seeds: Array, count: int, steps: tuple[int, ...]
) -> tuple[Array, Array]:
    """Sparse leading directions of Σ signal_i·x_i·x_iᵀ, best first: their coefficients and the rows' projections.

    The truncated power method runs from the intercept, from the `seeds`, and from the columns of largest diagonal.
    Each of its `steps` cuts a direction to that many columns.
    """
    n_columns = design.shape[1]
    diagonal = design.correlate(signal[None], squared=True)[0]
    diagonal[seeds[np.argsort(-diagonal[seeds])[: count // 2]]] = np.inf
    origins = np.argsort(-diagonal)[: count - 1]
    directions = np.zeros((origins.size + 1, n_columns + 1))
    directions[np.arange(origins.size + 1), np.r_[0, origins + 1]] = 1
    for size in steps:
        weighted = _project(design, directions) * signal
        directions = np.column_stack([weighted.sum(axis=1), design.correlate(weighted)])
        sizes, place = np.abs(directions), -min(size, n_columns + 1)
        directions = _unit(directions * (sizes >= np.partition(sizes, place, axis=1)[:, place, None]))
    projections = _unit(_project(design, directions)) * np.sqrt(signal.size)
    order = np.argsort(-(projections**2 @ signal))
    return directions[order, 1:], projections[order]


def _project(design: Design, directions: Array) -> Array:
    return design.multiply(directions[:, 1:]) + directions[:, :1]


def _unit(vectors: Array) -> Array:
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(norms > 0, norms, 1)
