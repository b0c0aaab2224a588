"""The sparse mixture, for clusters that share their covariance.

    x_i = μ_k + Bᵀc_i + Λᵀf_i + ε_i,    f_i ~ N(0, I),    ε_i ~ N(0, diag(ψ)),    for a row i of cluster k

with known covariates c_i and shared factors f_i. Given the E-step, each numeric column is a small regression on the
cluster indicators, c and f, and each categorical one a table of counts. A column's K means are penalised as one group,
so that the M-step only has to shrink one number a column: its effect size. Missing entries are left out of every sum.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from regem.arrays import Array
from regem.clustering.categories import Categories
from regem.clustering.density import Clusters, Entries, Evaluation, Products, evaluate_block
from regem.data.block import Block
from regem.engine.responsibilities import Responsibilities, responsibilities
from regem.penalties.base import Penalty
from regem.solvers.quadratic import DiagonalQuadratic, Surrogate

# A column pays this much for each free mean, on top of the 2·log(p) that the best of p useless columns reaches.
PRICE_PER_MEAN = 1.5
# Makes a column's regression solvable when a cluster is empty or covariates are collinear.
RIDGE = 1e-11
# Columns are scaled by a spread that ignores outlying entries. One that still varies this much has such an entry, and
# is kept out of a pooled variance.
OUTLYING_VARIANCE = 4.0


def entry_price(n_means: Array | int, n_columns: int) -> Array:
    """Twice the log-likelihood that a column with so many free means must gain to be selected: 1.5·m + 2·log p."""
    return PRICE_PER_MEAN * n_means + 2 * np.log(n_columns)


def likelihood_gain(between: Array, total: Array, floor: Array) -> Array:
    """Twice the log-likelihood a row gains from separate means: log(total/within), with variances at least `floor`."""
    within = np.maximum(total - between, 0)
    pooled, fitted = np.maximum(total, floor), np.maximum(within, floor)
    return np.maximum(np.log(pooled / fitted) + total / pooled - within / fitted, 0)


class ClusterSums(NamedTuple):
    """Sums over rows for the regressions of the columns on d = (cluster indicators, covariates, factors)."""

    log_likelihood: float
    sizes: Array  # (K,) for the mixing proportions
    design: Array  # (m, m) E[d·dᵀ] over all rows
    gram: Array  # (1, m, m) the same, or (p, m, m) where each column has its own observed rows
    cross: Array  # (m, p) E[d]·x
    squares: Array  # (p,) x²


class _Regressions(NamedTuple):
    """Each column's least squares with one mean for all clusters, and what separate means change."""

    pooled: Array  # (m, p) coefficients
    change: Array  # (m, p)
    counts: Array  # (p,) or (1,) the weight of the observed rows
    total: Array  # (p,) residual variance with one mean
    between: Array  # (p,) the part of it that separate means explain


class ClusterEstimates(NamedTuple):
    """All that the M-step needs besides the penalty."""

    sums: ClusterSums
    fits: _Regressions
    effect_sizes: Array


@dataclass(frozen=True)
class SparseClusters:
    """The model on some columns.

    floor: the least noise variance of each column, and 0 for a column that is constant or categorical.
    units: if given, all columns share one noise variance after each is multiplied by its unit.
    n_columns: of all X, among which columns are selected.
    robust: whether a faint background takes the outliers.
    selects: False for the model in which no column has separate means.
    """

    floor: Array
    units: Array | None
    categories: Categories
    n_covariates: int
    n_columns: int
    robust: bool
    selects: bool = True

    def on(self, columns: Array) -> Self:
        """The model of some of the columns, which are sorted."""
        units = None if self.units is None else self.units[columns]
        return replace(self, floor=self.floor[columns], units=units, categories=self.categories.on(columns))

    def statistics(self, parameters: Clusters, block: Block) -> ClusterSums:
        """The E-step."""
        rows, entries, shares = self.weigh(parameters, block)
        known = np.empty((len(block.X), 0)) if block.covariates is None else block.covariates
        causes = np.concatenate([np.broadcast_to(known, (len(shares.rows), *known.shape)), rows.factors], axis=2)
        moments = _moments(shares.rows, causes, entries, entries.observed, rows.factor_covariances[0])
        return ClusterSums(shares.log_likelihood, shares.units.sum(axis=1), *moments)

    def surrogate(self, parameters: Clusters, statistics: ClusterSums) -> Surrogate:
        """½‖β - e‖², where e_j² is the likelihood gain of column j a row: about between-cluster over noise variance."""
        return Surrogate(DiagonalQuadratic(1.0, self.estimates(statistics).effect_sizes), parameters.effect_sizes)

    def update(self, parameters: Clusters, statistics: ClusterSums, coef: Array) -> Clusters:
        """Move each column's means from their common value toward their estimates, by the share β_j/e_j."""
        return self._parameters(self.estimates(statistics), coef)

    def maximize(self, sums: ClusterSums, penalty: Penalty, strength: float) -> Clusters:
        """The M-step on `assigned_sums`, which needs no earlier parameters."""
        estimates = self.estimates(sums)
        return self._parameters(estimates, penalty.prox(estimates.effect_sizes, strength))

    def expectations(self, parameters: Clusters, block: Block) -> tuple[Array, Array]:
        """The E-step row by row: the weights (n, K) in each cluster's fit, and the expected factors (n, q)."""
        rows, _, shares = self.weigh(parameters, block)
        probabilities = shares.rows / np.maximum(shares.rows.sum(axis=0), np.finfo(float).tiny)
        return shares.rows.T, np.einsum("kn,knq->nq", probabilities, rows.factors)

    def weigh(self, parameters: Clusters, block: Block) -> tuple[Evaluation, Entries, Responsibilities]:
        rows, entries = evaluate_block(parameters, self.categories, block)
        block = block._replace(background=rows.background if self.robust else None)
        return rows, entries, responsibilities(rows.log_density, np.log(parameters.weights)[:, None], block)

    def estimates(self, sums: ClusterSums) -> ClusterEstimates:
        """A column counts by the larger of its gains with the factors held fixed and with the factors ignored.

        The first alone would miss markers that differ just as a factor does, and the second those that a factor hides.
        """
        n_clusters, n_known = len(sums.sizes), len(sums.sizes) + self.n_covariates
        fits = _regress(sums.gram, sums.cross, sums.squares, n_clusters)
        gains = self._gains(fits)
        if len(sums.cross) > n_known:
            known = slice(n_known)
            plain = _regress(sums.gram[:, known, known], sums.cross[known], sums.squares, n_clusters)
            gains = np.maximum(gains, self._gains(plain))
        if (columns := self.categories.columns).size:
            gram = sums.gram if len(sums.gram) == 1 else sums.gram[columns]
            sizes = gram.diagonal(axis1=1, axis2=2)[:, :n_clusters].T
            separate, pooled, deviance = self.categories.estimate(sums.cross[:n_clusters, columns], sizes)
            fits.pooled[:, columns] = fits.change[:, columns] = 0
            fits.pooled[:n_clusters, columns], fits.change[:n_clusters, columns] = pooled, separate - pooled
            # One threshold serves all columns, so the gain of a variable with more parameters is scaled down.
            gains[columns] = deviance / self.price_ratios(n_clusters) / fits.counts.max() * (n_clusters > 1)
        return ClusterEstimates(sums, fits, np.sqrt(gains) * self.selects)

    def price_ratios(self, n_clusters: int) -> Array:
        """For each categorical column, the price of its variable over that of a numeric one."""
        one, own = (entry_price((n_clusters - 1) * m, self.n_columns + 1) for m in (1, self.categories.freedom))
        return own / one

    def _parameters(self, estimates: ClusterEstimates, coef: Array) -> Clusters:
        sums, fits, effect_sizes = estimates
        kept = np.divide(coef, effect_sizes, out=np.zeros_like(coef), where=coef > 0)
        n_clusters, n_known = len(sums.sizes), len(sums.sizes) + self.n_covariates
        known, loadings = np.split(fits.pooled + kept * fits.change, [n_known])
        if len(loadings) and coef.any():
            # What the factors average in each cluster belongs to its mean, which is then what its rows average.
            design = sums.design[:n_known]
            known = known + _solve(design[None, :, :n_known], design[:, n_known:], fits.counts.max()[None]) @ loadings
        variances = self._variances(fits.total - kept * (2 - kept) * fits.between, fits.counts) * (self.floor > 0)
        # Clusters that no column tells apart have no proportions to estimate.
        sizes = np.maximum(sums.sizes, RIDGE * sums.sizes.sum()) if coef.any() else np.ones(n_clusters)
        means, effects = np.split(known, [n_clusters])
        return Clusters(sizes / sizes.sum(), means, effects, loadings[None], variances[None], coef)

    def _variances(self, residual: Array, counts: Array) -> Array:
        if self.units is not None:
            squares = np.where(self.units > 0, self.units, 1) ** 2
            sharing = (self.units > 0) & (self.floor > 0) & (residual < OUTLYING_VARIANCE)
            pooled = (residual * squares) @ (counts * sharing) / max((counts * sharing).sum(), RIDGE)
            residual = np.where(sharing, pooled / squares, residual)
        return np.maximum(residual, np.maximum(self.floor, RIDGE))

    def _gains(self, fits: _Regressions) -> Array:
        if self.units is None:
            gains = likelihood_gain(fits.between, fits.total, np.maximum(self.floor, RIDGE))
        else:
            gains = fits.between / self._variances(fits.total - fits.between, fits.counts)
        return gains * (self.floor > 0) * fits.counts / fits.counts.max()


def assigned_sums(block: Block, complete: Products | None = None) -> ClusterSums:
    """The sums when `block.responsibilities` (n, K) gives the rows' weights, and factor scores follow the covariates.

    `complete` stands in for `block.X`, where that has no missing value and is not to be copied.
    """
    assert block.responsibilities is not None
    assert block.covariates is not None
    shares, observed = block.responsibilities.T, None
    if complete is None:
        complete = entries = Entries(block.X)
        observed = entries.observed
    causes = np.broadcast_to(block.covariates, (len(shares), *block.covariates.shape))
    return ClusterSums(0.0, shares.sum(axis=1), *_moments(shares, causes, complete, observed, np.empty((1, 0, 0))))


def _moments(
    shares: Array, causes: Array, values: Products, observed: Array | None, factor_covariance: Array
) -> tuple[Array, Array, Array, Array]:
    """Σ_i E[d_i·d_iᵀ] over all rows, and that, Σ_i E[d_i]·x_i and Σ_i x_i² over each column's observed rows.

    `causes` (K, n, c + q) is E[(c, f) | k].
    """
    n_clusters, n_rows, n_causes = causes.shape
    weighted = (shares[..., None] * causes).transpose(1, 0, 2)
    products = weighted.mT @ causes.transpose(1, 0, 2)
    first_factor = n_causes - factor_covariance.shape[1]
    products[:, first_factor:, first_factor:] += shares.sum(axis=0)[:, None, None] * factor_covariance

    def gram(mask: Array) -> Array:
        sizes, mixed, inner = (
            (mask @ terms.reshape(n_rows, -1)).reshape(len(mask), *terms.shape[1:])
            for terms in (shares.T, weighted, products)
        )
        return np.block([[sizes[..., None] * np.eye(n_clusters), mixed], [mixed.mT, inner]])

    whole = gram(np.ones((1, n_rows)))
    cross = values.correlate(np.r_[shares, weighted.sum(axis=1).T])
    squares = values.correlate(shares.sum(axis=0)[None], squared=True)[0]
    return whole[0], whole if observed is None else gram(observed.T), cross, squares


def _regress(gram: Array, cross: Array, squares: Array, n_clusters: int) -> _Regressions:
    size = len(cross)
    # `merge` maps (one mean, the other coefficients) to (K equal means, the other coefficients).
    merge = np.eye(size - n_clusters + 1)[np.maximum(np.arange(size) - n_clusters + 1, 0)]
    merged_gram = merge.T @ gram @ merge
    counts = np.maximum(merged_gram[:, 0, 0], RIDGE)
    pooled = merge @ _solve(merged_gram, merge.T @ cross, counts)
    change = _solve(gram, cross, counts) - pooled
    total = np.maximum(squares - (pooled * cross).sum(axis=0), 0) / counts
    between = np.clip((change * cross).sum(axis=0) / counts, 0, total)
    return _Regressions(pooled, change, counts, total, between * (n_clusters > 1))


def _solve(gram: Array, cross: Array, counts: Array) -> Array:
    """G⁻¹c for every column of c (m, p), with one G for all or one for each."""
    gram = gram + RIDGE * counts[:, None, None] * np.eye(len(cross))
    if len(gram) == 1:
        return np.linalg.inv(gram[0]) @ cross
    return np.linalg.solve(gram, cross.T[..., None])[..., 0].T
