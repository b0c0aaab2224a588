"""The sparse Gaussian mixture.

    x_i = μ_k + Bᵀc_i + Λᵀf_i + ε_i,    f_i ~ N(0, I),    ε_i ~ N(0, diag(ψ)),    for a row i of cluster k

with known covariates c_i and shared factors f_i. Given the E-step, each column is a small regression on the cluster
indicators, c and f. Its K means are penalised as one group, in the metric of that regression, so that the M-step only
has to shrink one number a column: its effect size. Hidden entries are left out of every sum.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.clustering.density import Clusters, Entries, Evaluation, Products, evaluate
from regem.data.block import Block
from regem.engine.responsibilities import Responsibilities, responsibilities
from regem.penalties.base import Penalty
from regem.solvers.quadratic import DiagonalQuadratic, Surrogate

# A column pays this much for each free mean, on top of the 2·log(p) that the best of p useless columns reaches.
PRICE_PER_MEAN = 1.5
# Makes a column's regression solvable when a cluster is empty or covariates are collinear.
RIDGE = 1e-11
# Columns are scaled by a spread that ignores wild cells. One that still varies this much has such a cell, and is kept
# out of a pooled variance.
SPOILED_VARIANCE = 4.0


def entry_price(n_clusters: int, n_columns: int) -> float:
    """Twice the log-likelihood that a column must gain to be selected: 1.5·(K - 1) + 2·log p."""
    return PRICE_PER_MEAN * (n_clusters - 1) + 2 * float(np.log(n_columns))


def mixture_price(n_clusters: int, n_rows: float, n_columns: int) -> float:
    """What the selected columns must gain together beyond their own prices: (K - 1)·log(n·p), as in BIC."""
    return (n_clusters - 1) * float(np.log(max(n_rows, 1) * n_columns))


def likelihood_gain(between: Array, total: Array, floor: Array) -> Array:
    """Twice the log-likelihood a row gains from separate means: log(total/within), with variances at least `floor`."""
    within = np.maximum(total - between, 0)
    pooled, fitted = np.maximum(total, floor), np.maximum(within, floor)
    return np.maximum(np.log(pooled / fitted) + total / pooled - within / fitted, 0)


class ClusterSums(NamedTuple):
    """Sums over rows for the regressions of the columns on d = (cluster indicators, covariates, factors)."""

    log_likelihood: float
    sizes: Array  # (K,) for the mixing proportions
    gram: Array  # (1, m, m) E[d·dᵀ], or (p, m, m) where each column has its own observed rows
    cross: Array  # (m, p) E[d]·x
    squares: Array  # (p,) x²


class _Regressions(NamedTuple):
    """Each column's least squares with one mean for all clusters, and what separate means change."""

    pooled: Array  # (m, p) coefficients
    change: Array  # (m, p)
    counts: Array  # (p,) or (1,) the weight of the observed rows
    total: Array  # (p,) residual variance with one mean
    between: Array  # (p,) the part of it that separate means explain


@dataclass(frozen=True)
class SparseClusters:
    """The model on p columns.

    floor: the least noise variance of each column.
    units: if given, all columns share one noise variance after each is multiplied by its unit.
    robust: whether a faint background takes the wild rows.
    selects: False for the model in which no column has separate means.
    """

    floor: Array
    units: Array | None
    robust: bool
    selects: bool = True

    def on(self, columns: Array) -> "SparseClusters":
        """The model of some of the columns."""
        return replace(self, floor=self.floor[columns], units=None if self.units is None else self.units[columns])

    def statistics(self, parameters: Clusters, block: Block) -> ClusterSums:
        """The E-step."""
        rows, shares = self._weigh(parameters, block)
        known = np.empty((len(block.X), 0)) if block.covariates is None else block.covariates
        causes = np.concatenate([np.broadcast_to(known, (len(shares.rows), *known.shape)), rows.factors], axis=2)
        moments = _moments(shares.rows, causes, rows.adjusted, rows.observed, rows.factor_covariance)
        return ClusterSums(shares.log_likelihood, shares.units.sum(axis=1), *moments)

    def surrogate(self, parameters: Clusters, statistics: ClusterSums) -> Surrogate:
        """½‖β - e‖², where e_j² is the likelihood gain of column j a row: about between-cluster over noise variance."""
        effect_sizes = self._effect_sizes(_regress(statistics))
        return Surrogate(DiagonalQuadratic(1.0, effect_sizes), parameters.effect_sizes)

    def update(self, parameters: Clusters, statistics: ClusterSums, coef: Array) -> Clusters:
        """Move each column's means from their common value toward least squares, by the share β_j/e_j."""
        return self._parameters(parameters.effects, statistics, coef)

    def expectations(self, parameters: Clusters, block: Block) -> tuple[Array, Array]:
        """The E-step row by row: the weights (n, K) in each cluster's fit, and the expected factors (n, q)."""
        rows, shares = self._weigh(parameters, block)
        probabilities = shares.rows / np.maximum(shares.rows.sum(axis=0), np.finfo(float).tiny)
        return shares.rows.T, np.einsum("kn,knq->nq", probabilities, rows.factors)

    def maximize(self, sums: ClusterSums, n_covariates: int, penalty: Penalty, strength: float) -> Clusters:
        """The M-step on `assigned_sums`, which needs no earlier parameters."""
        nothing = np.zeros((n_covariates, len(sums.squares)))
        return self._parameters(nothing, sums, penalty.prox(self._effect_sizes(_regress(sums)), strength))

    def _weigh(self, parameters: Clusters, block: Block) -> tuple[Evaluation, Responsibilities]:
        rows = evaluate(parameters, block)
        block = block._replace(background=rows.background if self.robust else None)
        return rows, responsibilities(rows.log_density, np.log(parameters.weights)[:, None], block)

    def _parameters(self, earlier_effects: Array, sums: ClusterSums, coef: Array) -> Clusters:
        fits = _regress(sums)
        kept = np.divide(coef, self._effect_sizes(fits), out=np.zeros_like(coef), where=coef > 0)
        n_clusters, n_covariates = len(sums.sizes), len(earlier_effects)
        means, effects, loadings = np.split(fits.pooled + kept * fits.change, [n_clusters, n_clusters + n_covariates])
        variances = self._variances(fits.total - kept * (2 - kept) * fits.between, fits.counts)
        # Clusters that no column tells apart have no proportions to estimate.
        sizes = np.maximum(sums.sizes, RIDGE * sums.sizes.sum()) if coef.any() else np.ones(n_clusters)
        return Clusters(sizes / sizes.sum(), means, earlier_effects + effects, loadings, variances, coef)

    def _variances(self, residual: Array, counts: Array) -> Array:
        if self.units is not None:
            squares = np.where(self.units > 0, self.units, 1) ** 2
            sharing = (self.units > 0) & (residual < SPOILED_VARIANCE)
            pooled = (residual * squares) @ (counts * sharing) / max((counts * sharing).sum(), RIDGE)
            residual = np.where(sharing, pooled / squares, residual)
        return np.maximum(residual, self.floor)

    def _effect_sizes(self, fits: _Regressions) -> Array:
        if self.units is None:
            gains = likelihood_gain(fits.between, fits.total, self.floor)
        else:
            gains = fits.between / self._variances(fits.total - fits.between, fits.counts)
        return np.sqrt(gains * fits.counts / fits.counts.max()) * self.selects


def assigned_sums(block: Block, complete: Products | None = None) -> ClusterSums:
    """The sums when `block.memberships` (n, K) gives the rows' weights, and factor scores are among the covariates.

    `complete` stands in for `block.X`, where that has no holes and is not to be copied.
    """
    assert block.memberships is not None
    assert block.covariates is not None
    shares, observed = block.memberships.T, None
    if complete is None:
        complete = entries = Entries(block.X)
        observed = entries.observed
    causes = np.broadcast_to(block.covariates, (len(shares), *block.covariates.shape))
    return ClusterSums(0.0, shares.sum(axis=1), *_moments(shares, causes, complete, observed, np.empty((1, 0, 0))))


def _moments(
    shares: Array, causes: Array, values: Products, observed: Array | None, factor_covariance: Array
) -> tuple[Array, Array, Array]:
    """Σ_i E[d_i·d_iᵀ], Σ_i E[d_i]·x_i and Σ_i x_i² over each column's observed rows. `causes` is E[(c, f) | k]."""
    n_clusters, n_rows, n_causes = causes.shape

    def total(terms: Array) -> Array:
        flat = terms.reshape(n_rows, -1)
        sums = flat.sum(axis=0, keepdims=True) if observed is None else observed.T @ flat
        return sums.reshape(len(sums), *terms.shape[1:])

    weighted = (shares[..., None] * causes).transpose(1, 0, 2)
    products = weighted.transpose(0, 2, 1) @ causes.transpose(1, 0, 2)
    first_factor = n_causes - factor_covariance.shape[1]
    products[:, first_factor:, first_factor:] += shares.sum(axis=0)[:, None, None] * factor_covariance
    mixed = total(weighted)
    gram = np.block([[total(shares.T)[..., None] * np.eye(n_clusters), mixed], [mixed.mT, total(products)]])
    cross = values.correlate(np.r_[shares, weighted.sum(axis=1).T])
    return gram, cross, values.correlate(shares.sum(axis=0)[None], squared=True)[0]


def _regress(sums: ClusterSums) -> _Regressions:
    n_clusters, size = len(sums.sizes), len(sums.cross)
    # `merge` maps (one mean, the other coefficients) to (K equal means, the other coefficients).
    merge = np.eye(size - n_clusters + 1)[np.maximum(np.arange(size) - n_clusters + 1, 0)]
    merged_gram = merge.T @ sums.gram @ merge
    counts = np.maximum(merged_gram[:, 0, 0], RIDGE)
    pooled = merge @ _solve(merged_gram, merge.T @ sums.cross, counts)
    change = _solve(sums.gram, sums.cross, counts) - pooled
    total = np.maximum(sums.squares - (pooled * sums.cross).sum(axis=0), 0) / counts
    between = np.clip((change * sums.cross).sum(axis=0) / counts, 0, total)
    return _Regressions(pooled, change, counts, total, between * (n_clusters > 1))


def _solve(gram: Array, cross: Array, counts: Array) -> Array:
    """G⁻¹c for every column of c (m, p), with one G for all or one for each."""
    gram = gram + RIDGE * counts[:, None, None] * np.eye(len(cross))
    if len(gram) == 1:
        return np.linalg.inv(gram[0]) @ cross
    return np.linalg.solve(gram, cross.T[..., None])[..., 0].T
