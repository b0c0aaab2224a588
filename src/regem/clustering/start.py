"""From a start's responsibilities to what EM needs: the columns to work on, and scores for the shared factors."""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.clustering.model import entry_price, likelihood_gain
from regem.clustering.sample import MOST_OUTLIERS, Sample
from regem.engine.linear_algebra import count_spikes, principal_components

# A working set has at least and at most this many columns. The most promising of them decide the clusters.
WORKING_COLUMNS = (30, 500)
# Left to themselves, the factors are at most this many, and one for every ten rows.
MOST_FACTORS = 10


class ClusterStart(NamedTuple):
    """Weights and factor scores for all n rows, which may be 0 outside the sample, and the working set."""

    responsibilities: Array  # (n, K)
    factor_scores: Array  # (n, q)
    columns: Array


def separation(sample: Sample, shares: Array) -> tuple[Array, Array]:
    """The means (K, p) that responsibilities (n, K) give the sample's columns, and the variance (p,) between them."""
    sizes = np.maximum(shares.sum(axis=0), 1e-6)
    means = shares.T.astype(np.float32) @ sample.values / sizes[:, None]
    return means, sizes @ means**2 / len(shares)


def column_gains(sample: Sample, shares: Array) -> Array:
    """Twice the log-likelihood that each of the sample's columns gains from separate means."""
    return len(shares) * likelihood_gain(separation(sample, shares)[1], np.ones(len(sample.columns)), sample.floor)


def complete_start(
    sample: Sample, responsibilities: Array, numeric: Array, n_factors: int | None, strength: float
) -> ClusterStart:
    """Choose the working set, and start the factors at the principal components of what the clusters leave.

    With `n_factors` None there is a factor for each component that independent columns could not make. `numeric` masks
    the columns of X that may load on them.
    """
    responsibilities = responsibilities.copy()
    responsibilities[sample.outliers] = 0
    shares, (fewest, most) = responsibilities[sample.rows], WORKING_COLUMNS
    means, between = separation(sample, shares)
    total, working = np.ones(len(between)), np.zeros(len(between), dtype=bool)
    loading = numeric[sample.columns] & (sample.spread > 0)
    basis = np.zeros((len(shares), 0))
    if n_factors != 0 and np.count_nonzero(loading) > 1:
        residuals = shares.astype(np.float32) @ -means.astype(np.float32)
        residuals += sample.values
        residuals *= (loading / np.sqrt(np.maximum(1 - between, sample.floor))).astype(np.float32)
        basis, squares = principal_components(residuals, n_factors or min(MOST_FACTORS, len(shares) // 10 + 1))
        n_rows = len(shares) - shares.shape[1] + 1
        basis = basis[
            :, : n_factors or count_spikes(squares, float(np.vdot(residuals, residuals)), n_rows, loading.sum())
        ]
    if basis.shape[1]:
        shared = ((basis.T @ sample.values) ** 2).sum(axis=0) / len(basis) * loading
        total -= shared
        working[np.argsort(-shared, kind="stable")[: most // 2]] = True
    factor_scores = np.zeros((len(responsibilities), basis.shape[1]))
    factor_scores[sample.rows] = basis * np.sqrt(len(basis))
    gains = likelihood_gain(between, total, sample.floor)
    # Where the sample is a small part of X, a useless column gains more in it than the threshold on all of X. A column
    # joins at half the threshold, since it may pass once the labels improve.
    chance = (
        entry_price(shares.shape[1] - 1, len(gains)) / len(shares) if len(responsibilities) > 2 * len(shares) else 0
    )
    n_promising = np.count_nonzero(gains > max(strength**2, chance) / 2)
    working[np.argsort(-gains, kind="stable")[: np.clip(n_promising, fewest, most)]] = True
    rows, columns = sample.outlying_cells
    spoiled = np.unique(rows[working[columns]])
    if len(spoiled) <= MOST_OUTLIERS * len(shares):
        responsibilities[sample.rows[spoiled]] = 0
    return ClusterStart(responsibilities, factor_scores, sample.columns[working])


def has_one_variance(sample: Sample, responsibilities: Array) -> bool:
    """Whether the columns' within-cluster variances, in their own units, differ no more than equal ones would.

    Each column's deviance is about χ² with one degree of freedom. Their mean is held against Akaike's price of 2, and
    their largest against what it passes once in a hundred tables.
    """
    varies, between = sample.spread > 0, separation(sample, responsibilities[sample.rows])[1]
    within = np.maximum(1 - between, sample.floor)[varies] * (sample.spread[varies] / sample.spread.max()) ** 2
    ratios = within / within.mean()
    deviances = len(sample.rows) * (ratios - 1 - np.log(ratios))
    return bool(deviances.mean() < 2 and deviances.max() < 2 * np.log(100 * len(ratios)))
