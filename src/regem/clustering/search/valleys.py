"""Tell clusters from cuts: between two real clusters the rows thin out, and along a cut they do not.

A better likelihood does not show this, since a mixture also fits one skewed or heavy-tailed population better than a
single Gaussian does.
"""

from itertools import combinations

import numpy as np
from scipy.optimize import isotonic_regression

from regem.arrays import Array

# Grades of `valley_evidence`. A cut through one normal, flat, skewed or heavy-tailed mode passes the faint one about
# once in a hundred times with 30 to 100 rows, and less often with more.
ONE_MODE = -1.0
FAINT_VALLEY = 1.5
CLEAR_VALLEY = 4.0
OVERWHELMING_VALLEY = 10.0

GRID_POINTS = 400
# The grid reaches this many standard deviations beyond both means.
GRID_MARGIN = 3.0
# A small cluster's variance on the line is shrunk toward the pooled one by this many rows.
PSEUDO_ROWS = 4


def valley_evidence(left: Array, right: Array) -> float:
    """The log-likelihood ratio Σ log f(x_i)/g(x_i) for two modes against one, from two clusters' positions on a line.

    f is the two Gaussians that fit the clusters, and g the nearest density with one mode: f with its valley and one of
    its peaks levelled. The two differ only there, so skew and heavy tails earn nothing.
    """
    sizes, means = np.array([len(left), len(right)]), np.array([left.mean(), right.mean()])
    squares = sizes * np.array([left.var(), right.var()])
    if means[1] <= means[0]:
        return 0.0
    variances = (squares + PSEUDO_ROWS * squares.sum() / sizes.sum()) / (sizes - 1 + PSEUDO_ROWS)
    spreads = np.maximum(np.sqrt(variances), (means[1] - means[0]) / GRID_POINTS)
    grid = np.linspace(means[0] - GRID_MARGIN * spreads[0], means[1] + GRID_MARGIN * spreads[1], GRID_POINTS)
    bumps = sizes / spreads * np.exp(-(((grid[:, None] - means) / spreads) ** 2) / 2)
    # The added level, one row spread over the grid, keeps a lone row in a wide gap from undoing the evidence.
    density = bumps.sum(axis=1) + np.sqrt(2 * np.pi) / (grid[-1] - grid[0])
    dip = np.flatnonzero(np.diff(np.sign(np.diff(density))) > 0)
    if not len(dip):
        return 0.0
    ratios = []
    for peak in (density[: dip[0] + 1].argmax(), dip[0] + density[dip[0] :].argmax()):
        levelled = np.r_[isotonic_regression(density[:peak]).x, isotonic_regression(density[peak:], increasing=False).x]
        ratios.append(np.interp(np.r_[left, right], grid, np.log(density / levelled)).sum())
    return float(min(ratios))


def optimism(column_weights: Array, n_columns: int, n_searched: int) -> float:
    """The valley evidence that the search itself can produce, and that leaving a row out does not undo.

    A direction picked among q for its two modes earns about q/2, as any q fitted parameters do. One that rests on m
    columns, counted as (Σw)²/Σw², is the best of p, which is worth about log(p)/2 for a lone column and fades with m.
    """
    concentration = column_weights @ column_weights / column_weights.sum() ** 2 if len(column_weights) else 0
    return float(n_searched + concentration * np.log(n_columns)) / 2


def dithered(values: Array, step: Array, rng: np.random.Generator) -> Array:
    """The values spread evenly over their column's `step`, so that the gap between 0 and 1 is no valley."""
    return values + (rng.random(values.shape, dtype=np.float32) - 0.5) * step


def weakest_valley(values: Array, labels: Array, precision: Array, pull: Array | None = None) -> float:
    """The least `valley_evidence` over all pairs of clusters, each on the line through the two means.

    A row is left out of its own cluster's mean, because with many columns it would otherwise pull the line its way
    and open a valley in pure noise. `pull` is the derivative of precision·mean by the mean, where the precision was
    fitted too.
    """
    members = np.eye(labels.max() + 1, dtype=values.dtype)[labels]
    sizes = members.sum(axis=0)
    if sizes.min() < 2 or not values.shape[1]:
        return 0.0
    means = members.T @ values / sizes[:, None]
    residuals = values - means[labels]
    # Without row i its cluster's mean moves by -r_i/(size - 1), for r_i the row's residual.
    own_pull = residuals**2 @ (precision if pull is None else pull) / (sizes[labels] - 1)
    positions = values @ (means * precision).T - members * own_pull[:, None]
    weakest = np.inf
    for left, right in combinations(range(len(sizes)), 2):
        line = positions[:, right] - positions[:, left]
        weakest = min(weakest, valley_evidence(line[labels == left], line[labels == right]))
    return weakest
