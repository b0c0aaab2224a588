"""The hypotheses about the noise under which clusters are looked for."""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.clustering.search.geometry import principal_scores
from regem.clustering.search.sample import Sample

# Columns are taken to share a unit unless the 95th percentile of their spreads is this many times the median.
COMMON_UNIT_RATIO = 3.5
# A lone column this many times wider than the median one is in another unit.
FOREIGN_UNIT_RATIO = 10.0
# No column counts as wider than this quantile of the spreads, so that none can decide alone.
WIDEST_QUANTILE = 0.99
# A direction is shared when its variance is this many times what independent columns can reach.
SPIKE_MARGIN = 1.15
MOST_FACTORS = 20
# With fewer rows than this for each direction taken out, any partition looks well separated in what is left.
ROWS_PER_FACTOR = 10
# What is left of a float32 sum of squares below this share of the first component's is rounding.
ROUNDING = 1e-4
# The share of columns, those that load least, that is taken to hold no markers.
CONTROL_SHARE = 0.85
# From this many columns on, most are taken to be no markers, and a row's mean to be the brightness of its array.
WIDE = 100
# Row means are a shared effect when their variance is this many times that of a mean of independent columns.
LEVEL_EXCESS = 4.0


class View(NamedTuple):
    """The sample as one hypothesis about its noise sees it."""

    values: Array  # (n, p) float32, centred
    variance: Array  # (p,) of `values`
    step: Array  # (p,) the gap between distinct values
    floor: Array  # (p,) the least variance within a cluster
    pooled: bool  # whether all columns are taken to share one noise variance, 1
    n_factors: int  # how many shared directions were taken out
    n_searched: int = 0  # among how many directions the one that was left in was picked for its two modes

    @property
    def is_wide(self) -> bool:
        return bool(np.count_nonzero(self.variance) >= WIDE)

    @property
    def graded(self) -> Array:
        """A mask of the columns that are neither 0/1 nor constant."""
        return self.step**2 < self.variance


def shares_a_unit(sample: Sample) -> bool:
    """Whether the columns' spreads are close enough for their differences to be information."""
    spread = sample.spread[sample.spread > 0]
    return bool(len(spread)) and np.quantile(spread, 0.95) < COMMON_UNIT_RATIO * np.median(spread)


def standardized_view(sample: Sample) -> View:
    """Every column has a variance of its own, so units do not matter."""
    return _view(sample.values, sample.step, sample.floor, pooled=False, n_factors=0)


def own_units_view(sample: Sample, tame: bool) -> View:
    """One noise variance for all, so a column that varies more counts more; `tame` reins in the widest few."""
    spread = sample.spread
    if tame:
        typical = np.median(spread[spread > 0])
        spread = np.where(spread > FOREIGN_UNIT_RATIO * typical, typical, spread)
        spread = np.minimum(spread, np.quantile(spread[spread > 0], WIDEST_QUANTILE, method="higher"))
    scale = (spread / np.sqrt(np.mean(spread[spread > 0] ** 2))).astype(np.float32)
    return _view(sample.values * scale, sample.step * scale, np.maximum(sample.floor * scale**2, 1e-12), True, 0)


def row_levels(view: View) -> Array | None:
    """The rows' means, where they vary far more than independent columns would make them."""
    if not view.is_wide:
        return None
    n_columns = np.count_nonzero(view.variance)
    levels = view.values.sum(axis=1) / n_columns
    return levels if levels.var() > LEVEL_EXCESS * view.variance.sum() / n_columns**2 else None


def without_levels(view: View, levels: Array) -> View:
    """The view after each row's overall level is subtracted, with the pooled variance at 1 again."""
    values = (view.values - levels[:, None]) * (view.variance > 0)
    scale = 1 / np.sqrt(max(view.variance.sum() / np.count_nonzero(view.variance) - levels.var(), 1e-6))
    values *= scale
    return _view(values, view.step * scale, view.floor * scale**2, view.pooled, n_factors=1)


def without_directions(view: View, basis: Array) -> View:
    """The view after the orthonormal row patterns `basis` (n, q) are regressed out, standardised again."""
    values = view.values - basis @ (basis.T @ view.values)
    left = np.einsum("ij,ij->j", values, values) / len(values)
    scale = 1 / np.sqrt(np.maximum(left, view.floor)).astype(np.float32)
    values *= scale
    return _view(values, view.step * scale, view.floor * scale**2, pooled=False, n_factors=basis.shape[1])


def spikes(values: Array, rng: np.random.Generator) -> Array:
    """An orthonormal basis (n, q) of the row patterns that the columns share.

    They are the leading components that stand above the Marchenko–Pastur edge, σ²(√n + √p)², of what the others leave.
    """
    column_squares = np.einsum("ij,ij->j", values, values)
    n_rows, n_columns = len(values), int(np.count_nonzero(column_squares))
    most = min(MOST_FACTORS, n_rows // ROWS_PER_FACTOR + 1, n_rows - 2, n_columns - 1)
    if most < 1:
        return values[:, :0]
    scores = principal_scores(values, most, rng)
    squares, before = np.einsum("ij,ij->j", scores, scores), np.arange(most)
    left = np.maximum(column_squares.sum() - (np.cumsum(squares) - squares), ROUNDING * squares[0])
    noise = left / ((n_rows - 1 - before) * (n_columns - before))
    edge = noise * (np.sqrt(n_rows - before) + np.sqrt(n_columns - before)) ** 2
    count = np.cumprod(squares > SPIKE_MARGIN * edge).sum()
    return scores[:, :count] / np.sqrt(squares[:count])


def broad_spikes(view: View, basis: Array, rng: np.random.Generator) -> Array:
    """The spikes that remain without the columns that load most: a factor survives that, and a few markers do not."""
    if not (view.is_wide and basis.shape[1]):
        return basis
    loadings = (basis.T @ view.values) ** 2
    leverage = (loadings / loadings.sum(axis=1, keepdims=True)).sum(axis=0)
    return spikes(view.values[:, leverage <= np.quantile(leverage, CONTROL_SHARE)], rng)


def _view(values: Array, step: Array, floor: Array, pooled: bool, n_factors: int) -> View:
    variance = np.einsum("ij,ij->j", values, values) / len(values)
    return View(values, variance, step.astype(np.float32), floor.astype(np.float32), pooled, n_factors)
