"""Each column's few most correlated columns, and the covariance of that small group."""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.imputation.factors import MIN_UNIQUENESS, split_missing, unit_columns
from regem.imputation.groups import pairwise_correlations, refit_unless_mcar
from regem.imputation.partners import Partners, correlation_slabs

MAX_NEIGHBOURS = 6  # Three on each side in a chain: with 45% missing, all three are missing only 9% of the time.
SEARCH_WIDTH = 4096  # A wider table is searched among the columns this near, which keeps the time linear in its width.
SEARCH_ROWS = 1000  # Enough to tell a correlation of 0.15 from noise.
PRIOR_ROWS = 30.0  # The weights' ridge is worth this many rows, times the variance that the nearest neighbour leaves.
MARGIN = 0.5  # A neighbour's correlation exceeds the largest that noise would give by this many standard errors.


class Neighbours(NamedTuple):
    """Row j of `members` (p, m + 1) is j and then its neighbours, padded with -1.

    `mean` (p, m + 1) and `covariance` (p, m + 1, m + 1) are those columns', once the factors are taken out.
    """

    members: Array
    mean: Array
    covariance: Array


def no_neighbours(variance: Array) -> Neighbours:
    """Every column on its own."""
    return Neighbours(np.arange(len(variance))[:, None], np.zeros((len(variance), 1)), variance[:, None, None])


def renumbered(members: Array) -> tuple[Array, Array]:
    """The sorted columns that some groups use, and the groups as positions among those, still padded with -1."""
    used = np.unique(members[members >= 0])
    return used, np.where(members >= 0, np.searchsorted(used, members), -1)


def fit_neighbours(residuals: Array, variance: Array) -> Neighbours:
    """Learn the groups from a sample (n, p) of residuals with NaN, whose columns have the given variances.

    Correlations taken pair by pair need not fit together, so each group's eigenvalues are floored.
    """
    members = nearest_columns(residuals[:SEARCH_ROWS])
    if members.shape[1] == 1:
        return no_neighbours(variance)
    values, observed = split_missing(residuals.T, np.float32)
    correlation = pairwise_correlations(values, observed, members)
    eigenvalues, vectors = np.linalg.eigh(correlation)
    floor = np.maximum(-2 * eigenvalues[:, :1], MIN_UNIQUENESS)
    ridge = PRIOR_ROWS / len(residuals) * (1 - correlation[:, 0, 1:2] ** 2)
    eigenvalues = (np.maximum(eigenvalues, floor) + ridge) / (1 + ridge)
    correlation = vectors * eigenvalues[:, None, :] @ vectors.transpose(0, 2, 1)
    spread = np.sqrt(variance)[members]
    groups = Neighbours(members, np.zeros(members.shape), correlation * spread[:, :, None] * spread[:, None, :])
    refit_unless_mcar(values, observed, *groups)
    return groups


def nearest_columns(residuals: Array) -> Array:
    """The members of each group: the columns whose correlation with it passes (√(2 log p) + margin)/√n."""
    n_rows, n_columns = residuals.shape
    unit = unit_columns(residuals)
    threshold = (np.sqrt(2 * np.log(min(n_columns, 2 * SEARCH_WIDTH))) + MARGIN) / np.sqrt(n_rows)
    partners = Partners(n_columns, MAX_NEIGHBOURS, threshold)
    for first, slab in correlation_slabs(unit, SEARCH_WIDTH):
        partners.offer(first, slab)
    return np.ascontiguousarray(partners.members[:, (partners.members >= 0).any(axis=0)])
