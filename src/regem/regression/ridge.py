"""Ridge regression on all the columns, with the strength that predicts held-out rows best.

One eigendecomposition of the smaller of the two Gram matrices gives the fit at every strength, and each row's exact
prediction from the other rows. A response that is not Gaussian enters as a working response with weights.
"""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.loop import INTERPOLATING
from regem.regression.held_out import group_shifts, row_shifts
from regem.regression.task import Task

# The decomposition is tried up to this many rows or columns, whichever are fewer, and up to this many entries of the
# rows' coordinates. It then takes seconds.
MOST_DIMENSIONS = 2000
MOST_ENTRIES = 2**23
# The strengths that are tried, as multiples of the mean eigenvalue.
STRENGTHS = np.geomspace(1e3, 1e-9, 37)
# A penalty factor counts as at least this, so that a column with no penalty leaves the system well conditioned.
LEAST_FACTOR = 0.01


class Regression(NamedTuple):
    """The intercept followed by the slopes of the columns, and each row's predictor when the row is left out."""

    coef: Array
    held_out: Array


def is_affordable(task: Task) -> bool:
    n_rows, rank = task.design.shape[0], min(task.design.shape)
    return rank <= MOST_DIMENSIONS and n_rows * rank <= MOST_ENTRIES


def best_ridge(task: Task, columns: Array, response: Array, weights: Array) -> Regression:
    """Minimise Σ weights·(response - b - ⟨x, β⟩)² + λ·Σ (factor_j·β_j)², for one component on the given columns.

    A column with heavy tails is also penalised in proportion to its kurtosis. A new row may lie far beyond the ones
    seen, and the error of the slope would then dominate its prediction.
    """
    layout, weights = task.model.layout, weights / weights.sum()
    factors = np.maximum(layout.factors[layout.index[0, 1:]], LEAST_FACTOR)

    def prepared(columns: Array) -> tuple[Array, Array, Array]:
        """The columns, centred and divided by what multiplies their slopes in the penalty; their means; and that."""
        X = np.concatenate(list(task.design.restrict(Block(), columns).map(lambda block: block.X)))
        means = weights @ X
        X = X - means
        squares = X * X
        kurtosis = weights @ (squares * squares) / np.maximum(weights @ squares, 1e-100) ** 2
        divisors = factors[columns] * np.sqrt(np.maximum(kurtosis / 3, 1))
        return X / divisors, means, divisors

    # The rows' coordinates F on the principal axes satisfy FᵀWF = diag(values).
    if columns.size <= weights.size:
        X, means, divisors = prepared(columns)
        rooted = X * np.sqrt(weights)[:, None]
        values, axes = _positive_eigenpairs(rooted.T @ rooted)
        gamma, held_out = _best_strength(task, X @ axes, values, response, weights)
        slopes = axes @ gamma
    else:
        slabs = task.design.in_slabs(columns)
        kernel, roots = sum(X @ X.T for X, *_ in map(prepared, slabs)), np.sqrt(weights)
        values, vectors = _positive_eigenpairs(kernel * roots * roots[:, None])
        duals = vectors * roots[:, None] / np.sqrt(values)
        gamma, held_out = _best_strength(task, kernel @ duals, values, response, weights)
        slopes, means, divisors = np.hstack([[duals @ gamma @ X, *rest] for X, *rest in map(prepared, slabs)])
    slopes = slopes / divisors
    return Regression(np.r_[weights @ response - means @ slopes, slopes], held_out)


def _positive_eigenpairs(gram: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-13 * values[-1]
    return values[kept], vectors[:, kept]


def _best_strength(
    task: Task, coordinates: Array, values: Array, response: Array, weights: Array
) -> tuple[Array, Array]:
    """The coefficients on the principal axes and the held-out predictors, at the best of the strengths."""
    mean, rows = weights @ response, task.rows
    inverses = 1 / (values + STRENGTHS[:, None] * values.sum() / max(values.size, 1))
    # Past this many degrees of freedom the fit interpolates, and what is left of a row's residual is rounding.
    inverses = inverses[inverses @ values <= max(INTERPOLATING * (np.count_nonzero(weights) - 1), inverses[0] @ values)]
    gammas = inverses * ((weights * (response - mean)) @ coordinates)
    fitted = mean + gammas @ coordinates.T
    scores = weights * (response - fitted)
    if rows.groups is None:
        shifts = row_shifts(1 + inverses @ coordinates.T**2, scores, weights, task.model, rows, np.finfo(float).eps)
    else:
        shifts = np.empty(fitted.shape)
        for shift, inverse, own in zip(shifts, inverses, scores, strict=True):
            whitened = np.column_stack([np.ones(weights.size), coordinates * np.sqrt(inverse)])
            shift[:] = group_shifts(whitened, own, whitened * weights[:, None], rows.groups)
    held_out = fitted - shifts
    best = np.argmin((response - held_out) ** 2 @ weights)
    return gammas[best], held_out[best]
