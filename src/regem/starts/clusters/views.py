"""The hypotheses about the noise under which clusters are looked for, and the column rankings that each suggests."""

import numpy as np

from regem.arrays import Array
from regem.starts.clusters.partitions import View
from regem.starts.clusters.sample import Sample

# Columns are taken to share a unit unless the 95th percentile of their spreads is this many times the median.
COMMON_UNIT_RATIO = 3.5
# A lone column this many times wider than the median one is in another unit.
FOREIGN_UNIT_RATIO = 10.0
# No column counts as wider than this quantile of the spreads, so that none can decide alone.
WIDEST_QUANTILE = 0.99
# A direction is shared when its variance is this many times what independent columns can reach.
SPIKE_MARGIN = 1.15
CORRELATION_BAND = 256
# Row means are a shared effect when their variance is this many times that of a mean of independent columns.
LEVEL_EXCESS = 4.0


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


def count_spikes(scores: Array, view: View) -> int:
    """How many leading components stand above the Marchenko–Pastur edge, σ²(√n + √p)², of what the others leave."""
    n_rows, n_columns = len(scores), np.count_nonzero(view.variance)
    squares = np.einsum("ij,ij->j", scores, scores)[: min(n_rows - 2, n_columns - 1)]
    before = np.arange(len(squares))
    left = n_rows * view.variance.sum() - (np.cumsum(squares) - squares)
    noise = left / ((n_rows - before) * (n_columns - before))
    above = squares > SPIKE_MARGIN * noise * (np.sqrt(n_rows - before) + np.sqrt(n_columns - before)) ** 2
    return int(np.cumprod(above).sum())


def non_normality(view: View) -> Array:
    """Jarque and Bera's skewness²/6 + (kurtosis - 3)²/24, which a small or a far subgroup raises; 0 for 0/1 columns."""
    squares = view.values**2
    variance = np.maximum(view.variance, 1e-12) * len(squares) ** (2 / 3)
    skewness = np.einsum("ij,ij->j", squares, view.values) / variance**1.5
    kurtosis = np.einsum("ij,ij->j", squares, squares) * len(squares) ** (1 / 3) / variance**2
    return (skewness**2 / 6 + (kurtosis - 3) ** 2 / 24) * (view.step**2 < view.variance)


def strong_correlations(view: View) -> Array:
    """Σ_l r_jl⁸ over the other columns l: the markers of a cluster correlate, and the power keeps chance out."""
    n_rows, n_columns = view.values.shape
    strength = np.zeros(n_columns)
    for first in range(0, n_columns, CORRELATION_BAND):
        band = (view.values[:, first : first + CORRELATION_BAND].T / np.float32(n_rows)) @ view.values[:, first:]
        np.fill_diagonal(band, 0)
        band *= band
        band += np.float32(1e-4)  # keeps the powers clear of subnormal numbers, which are slow
        band *= band
        band *= band
        strength[first : first + len(band)] += band.sum(axis=1)
        strength[first + len(band) :] += band[:, len(band) :].sum(axis=0)
    return strength


def _view(values: Array, step: Array, floor: Array, pooled: bool, n_factors: int) -> View:
    variance = np.einsum("ij,ij->j", values, values) / len(values)
    return View(values, variance, step.astype(np.float32), floor.astype(np.float32), pooled, n_factors)
