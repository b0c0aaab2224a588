"""From a start's memberships to what EM needs: the columns to work on, and scores for the shared factors."""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.clustering.model import entry_price, likelihood_gain
from regem.clustering.search.geometry import rough_scores
from regem.clustering.search.sample import MOST_WILD, Sample

# A column joins the working set when it gains this share of the price, since it may pass once the labels improve.
WORKING_PRICE = 0.6
FEWEST_WORKING_COLUMNS = 30
# This many columns, those that load most, measure the factors about as well as all columns do.
FACTOR_COLUMNS = 300
# Akaike's price of a variance for each column, and the chance that one column alone wrongly calls for them.
MEAN_DEVIANCE = 2.0
FALSE_ALARM = 0.01


class ClusterStart(NamedTuple):
    """Weights and factor scores for all n rows, which may be 0 outside the sample, and the working set."""

    memberships: Array  # (n, K)
    factor_scores: Array  # (n, q)
    columns: Array


def complete_start(
    sample: Sample, memberships: Array, n_factors: int, strength: float, rng: np.random.Generator
) -> ClusterStart:
    """Choose the working set, and start the factors at the principal components of what the clusters leave."""
    memberships = memberships.copy()
    memberships[sample.strays] = 0
    shares = memberships[sample.rows].astype(np.float32)
    means, between = _means_and_between(sample.values, shares)
    total = np.ones(len(sample.columns))
    working = np.zeros(len(sample.columns), dtype=bool)
    factor_scores = np.zeros((len(memberships), 0))
    if n_factors:
        residuals = sample.values - shares @ means
        residuals /= np.sqrt(np.maximum(total - between, sample.floor)).astype(np.float32)
        scores = rough_scores(residuals, n_factors, rng)
        scores /= np.maximum(scores.std(axis=0), 1e-6)
        shared = ((scores.T @ sample.values / len(scores)) ** 2).sum(axis=0)
        total -= shared
        working[np.argsort(-shared, kind="stable")[:FACTOR_COLUMNS]] = True
        factor_scores = np.zeros((len(memberships), scores.shape[1]))
        factor_scores[sample.rows] = scores
    gains = likelihood_gain(between, total, sample.floor)
    # Where the sample is a small part of X, a useless column gains more in it than the threshold on all of X.
    chance = entry_price(shares.shape[1], len(gains)) / len(shares) if len(memberships) > 2 * len(shares) else 0
    working |= gains > WORKING_PRICE * max(strength**2, chance)
    working[np.argsort(-gains, kind="stable")[:FEWEST_WORKING_COLUMNS]] = True
    wild_rows, wild_columns = sample.wild_cells
    spoiled = np.unique(wild_rows[working[wild_columns]])
    if len(spoiled) <= MOST_WILD * len(shares):
        memberships[sample.rows[spoiled]] = 0
    return ClusterStart(memberships, factor_scores, sample.columns[working])


def has_one_variance(sample: Sample, memberships: Array) -> bool:
    """Whether the columns' within-cluster variances, in their own units, differ no more than equal ones would."""
    varies = sample.spread > 0
    between = _means_and_between(sample.values, memberships[sample.rows].astype(np.float32))[1]
    within = np.maximum(1 - between, sample.floor)[varies] * (sample.spread[varies] / sample.spread.max()) ** 2
    ratios = within / within.mean()
    deviances = len(sample.rows) * (ratios - 1 - np.log(ratios))  # each about χ² with one degree of freedom
    return bool(deviances.mean() < MEAN_DEVIANCE and deviances.max() < 2 * np.log(len(ratios) / FALSE_ALARM))


def _means_and_between(values: Array, shares: Array) -> tuple[Array, Array]:
    sizes = np.maximum(shares.sum(axis=0), 1e-6)
    means = shares.T @ values / sizes[:, None]
    return means, sizes @ means**2 / len(shares)
