"""The covariate model: a few factors, plus a few neighbours for each column.

A missing entry is predicted in two stages. The row's observed entries give its factor scores f. What the factors
leave over in the column's observed neighbours N then predicts what they leave over in the column itself:

    E[x_j] = μ_j + λ_jᵀf + wᵀ(x_N - μ_N - Λ_N·f)        w = Ψ_NN⁻¹·Ψ_Nj
    Var[x_j] = Ψ_jj - wᵀΨ_Nj + gᵀSg                     g = λ_j - Λ_Nᵀw

with Ψ the group's covariance, S that of the scores, and the group's mean counted in μ. All columns are standardised,
and the model holds a fixed number of values for each.
"""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array, compiled
from regem.imputation.factors import Factors, factor_posterior, no_factors, split_missing
from regem.imputation.groups import sweep_patterns
from regem.imputation.neighbours import Neighbours, no_neighbours, renumbered


class CovariateModel(NamedTuple):
    """A distribution of the standardised columns. `inflation` scales Ψ to the errors on held-out entries."""

    factors: Factors
    neighbours: Neighbours
    inflation: float = 1.0


class _Evidence(NamedTuple):
    """What some rows say about w target columns. `members` indexes the u columns that their groups use."""

    residuals: Array  # (u, n), NaN where an entry is missing
    members: Array  # (w, m + 1)
    groups: Array  # (w, m + 1, m + 1)
    loadings: Array  # (u, r)
    score_covariance: Array  # (n, r, r)


def independent_columns(n_columns: int) -> CovariateModel:
    """The paper's x ~ N(0, I)."""
    factors = no_factors(n_columns)
    return CovariateModel(factors, no_neighbours(factors.uniqueness))


def stretched(model: CovariateModel, stretches: Array) -> CovariateModel:
    """The model of the columns multiplied by `stretches`."""
    (offset, loadings, uniqueness), (members, mean, covariance) = model.factors, model.neighbours
    own = stretches[members]
    return model._replace(
        factors=Factors(offset * stretches, loadings * stretches[:, None], uniqueness * stretches**2),
        neighbours=Neighbours(members, mean * own, covariance * own[:, :, None] * own[:, None, :]),
    )


def filled_variances(model: CovariateModel, missing: Array) -> Array:
    """About the variance of each column once filled, counting the factors and the nearest neighbour."""
    members, _, covariance = model.neighbours
    unexplained = covariance[:, 0, 0].copy()
    if members.shape[1] > 1:
        unexplained -= (1 - missing[members[:, 1]]) * covariance[:, 0, 1] ** 2 / covariance[:, 1, 1]
    return 1 - missing * np.minimum(unexplained, 1)


def columns_needed(model: CovariateModel, columns: Array) -> Array:
    """The sorted columns that `condition` reads in order to fill the given ones."""
    if model.factors.loadings.size:
        return np.arange(len(model.factors.offset))
    members = model.neighbours.members[columns]
    return np.unique(members[members >= 0])


def condition(model: CovariateModel, block: Array, columns: Array) -> tuple[Array, Array]:
    """The means and variances (n, w) of the given columns, given each row's observed entries.

    `block` holds the rows' `columns_needed`, with NaN. An observed entry is its own mean, and has variance 0.
    """
    mean, fitted, evidence = _gather(model, block, columns)
    variance = _fill(mean, fitted, model.neighbours.mean[columns], *evidence)
    return mean.T, variance.T


def combination_moments(model: CovariateModel, block: Array, columns: Array, coef: Array) -> tuple[Array, Array]:
    """The means and variances (K, n) of ⟨x, β_k⟩ for `coef` (K, w), given each row's observed entries.

    The variances count the covariance between missing entries that share factors or are neighbours.
    """
    mean, fitted, evidence = _gather(model, block, columns)
    _fill(mean, fitted, model.neighbours.mean[columns], *evidence)
    spread = np.zeros((len(coef), len(evidence.residuals)))
    spread[:, evidence.members[:, 0]] = coef
    return coef @ mean, np.array([_combine(beta, *evidence) for beta in spread])


def _gather(model: CovariateModel, block: Array, columns: Array) -> tuple[Array, Array, _Evidence]:
    """The target columns (w, n), the factors' prediction of them, and the rest of what the kernels read."""
    factors, members = model.factors, model.neighbours.members[columns]
    if factors.loadings.size:
        scores, covariance = factor_posterior(factors, *split_missing(block))
    else:
        scores, covariance = np.zeros((len(block), 0)), np.zeros((len(block), 0, 0))
    used, members = renumbered(members)
    values = np.ascontiguousarray(block.T[np.searchsorted(columns_needed(model, columns), used)], dtype=np.float64)
    fitted = factors.loadings[used] @ scores.T + factors.offset[used, None]
    groups = model.inflation * model.neighbours.covariance[columns]
    evidence = _Evidence(values - fitted, members, groups, factors.loadings[used], np.ascontiguousarray(covariance))
    return values[members[:, 0]], fitted[members[:, 0]], evidence


@compiled
def _regressions(residuals: Array, group: Array, covariance: Array, loadings: Array) -> tuple[Array, ...]:
    """Regress a group's first column on its observed neighbours, in each row that lacks it.

    Returns those rows, their patterns (bit k - 1 is set if member k is observed) and two tables by pattern. The first
    holds w at the observed members, and the conditional covariances at the missing ones. The second is g = λ_j - Λ_Nᵀw.
    """
    rows, count = np.empty(residuals.shape[1], np.int64), 0
    for i in range(len(rows)):
        rows[count] = i
        count += np.isnan(residuals[group[0], i])
    rows, patterns, size = rows[:count], np.zeros(count, np.int64), (group >= 0).sum() if count else 1
    for k in range(1, size):
        for h in range(count):
            patterns[h] |= (not np.isnan(residuals[group[k], rows[h]])) << (k - 1)
    swept = sweep_patterns(covariance[:size, :size])[:, 0]
    net_loadings = np.empty((len(swept), loadings.shape[1]))
    for pattern in range(len(swept)):
        for a in range(loadings.shape[1]):
            net_loadings[pattern, a] = loadings[group[0], a]
            for k in range(1, size):
                net_loadings[pattern, a] -= (pattern >> (k - 1) & 1) * swept[pattern, k] * loadings[group[k], a]
    return rows, patterns, swept, net_loadings


@compiled
def _quadratic(covariances: Array, i: int, vectors: Array, h: int) -> float:
    """gᵀSg for S = covariances[i] and g = vectors[h]."""
    total = 0.0
    for a in range(vectors.shape[1]):
        for b in range(vectors.shape[1]):
            total += vectors[h, a] * covariances[i, a, b] * vectors[h, b]
    return total


@compiled
def _fill(
    mean: Array,
    fitted: Array,
    centers: Array,
    residuals: Array,
    members: Array,
    groups: Array,
    loadings: Array,
    score_covariance: Array,
) -> Array:
    """Write the conditional means into the missing entries of `mean` (w, n), and return the conditional variances."""
    variance = np.zeros(mean.shape)
    for t, group in enumerate(members):
        rows, patterns, swept, net_loadings = _regressions(residuals, group, groups[t], loadings)
        for h, i in enumerate(rows):
            mean[t, i] = fitted[t, i] + centers[t, 0]
            variance[t, i] = swept[patterns[h], 0] + _quadratic(score_covariance, i, net_loadings, patterns[h])
        for k in range(1, swept.shape[1]):
            for h in range(len(rows)):
                term = swept[patterns[h], k] * (residuals[group[k], rows[h]] - centers[t, k])
                mean[t, rows[h]] += 0.0 if np.isnan(term) else term
    return variance


@compiled
def _combine(
    beta: Array,
    residuals: Array,
    members: Array,
    groups: Array,
    loadings: Array,
    score_covariance: Array,
) -> Array:
    """Σ_jk β_j·β_k·Cov[e_j, e_k] + dᵀSd with d = Σ_j β_j·g_j, over the missing entries of each row."""
    n_rows = residuals.shape[1]
    variance, direction = np.zeros(n_rows), np.zeros((n_rows, loadings.shape[1]))
    for t, group in enumerate(members):
        rows, patterns, swept, net_loadings = _regressions(residuals, group, groups[t], loadings)
        for h, i in enumerate(rows):
            for k in range(swept.shape[1]):
                if not (patterns[h] << 1) >> k & 1:
                    variance[i] += beta[group[0]] * beta[group[k]] * swept[patterns[h], k]
            for a in range(loadings.shape[1]):
                direction[i, a] += beta[group[0]] * net_loadings[patterns[h], a]
    for i in range(n_rows):
        variance[i] = max(variance[i], 0.0) + _quadratic(score_covariance, i, direction, i)
    return variance
