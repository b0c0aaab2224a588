"""Clusters that each have their own covariance in the selected columns: its diagonal, or all of it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.clustering.density import Clusters, Entries, Evaluation
from regem.clustering.model import RIDGE, ClusterSums, SparseClusters, assigned_sums
from regem.data.block import Block
from regem.solvers.quadratic import Surrogate

# Left to itself, the fit tries a full covariance for fewer selected columns than this.
MOST_CORRELATED = 50


def spreads_differ(values: Array, shares: Array, full: bool) -> bool:
    """Whether separate variances of standardised `values` (n, m), or covariances, gain Akaike's price over one.

    This is Box's test from the responsibilities `shares` (n, K). It is a quick check before the cost of a fit.
    """
    (n_rows, n_columns), sizes = values.shape, shares.sum(axis=0) + RIDGE
    # A full covariance is tried only where it has at most two parameters a row, and is cheap.
    if not n_columns or (full and not 1 < n_columns < min(2 * np.sqrt(n_rows), MOST_CORRELATED)):
        return False
    means = shares.T @ values / sizes[:, None]
    if full:
        covariances = np.array([(values.T * own) @ values for own in shares.T]) / sizes[:, None, None]
        covariances += 1e-3 * np.eye(n_columns) - means[:, None] * means[..., None]
        separate, pooled = (np.linalg.slogdet(c)[1] for c in (covariances, np.average(covariances, 0, sizes)))
    else:
        variances = shares.T @ values**2 / sizes[:, None] - means**2 + 1e-3
        separate, pooled = (np.log(v).sum(axis=-1) for v in (variances, np.average(variances, 0, sizes)))
    return bool(sizes @ (pooled - separate) > (len(sizes) - 1) * n_columns * (n_columns + 1 if full else 2))


class ScatterSums(NamedTuple):
    """The sums for the means, and for each cluster those of its rows' deviations d from its last mean."""

    log_likelihood: float
    for_means: ClusterSums
    first: Array  # (K, p) E[d]
    second: Array  # (K, p) E[d²], or (K, p, p) E[d·dᵀ]


@dataclass(frozen=True)
class OwnCovariances:
    """The model of `shared`, without covariates or factors, but with a covariance for each cluster."""

    shared: SparseClusters
    full: bool

    def n_parameters(self, n_clusters: int) -> int:
        """Of the covariances."""
        size = int(np.count_nonzero(self.shared.floor))
        return n_clusters * (size * (size + 1) // 2 if self.full else size)

    def statistics(self, parameters: Clusters, block: Block) -> ScatterSums:
        rows, entries, shares = self.shared.weigh(parameters, block)
        assigned = block._replace(responsibilities=shares.rows.T)
        for_means = assigned_sums(assigned)._replace(sizes=shares.units.sum(axis=1))
        sums = [self._deviations(parameters, rows, entries, k, own) for k, own in enumerate(shares.rows)]
        return ScatterSums(shares.log_likelihood, for_means, *map(np.array, zip(*sums, strict=True)))

    def surrogate(self, parameters: Clusters, statistics: ScatterSums) -> Surrogate:
        return self.shared.surrogate(parameters, statistics.for_means)

    def update(self, parameters: Clusters, statistics: ScatterSums, coef: Array) -> Clusters:
        """Each covariance borrows as many rows from the pooled one as it needs to be defined, so none can collapse."""
        clusters = self.shared.update(parameters, statistics.for_means, coef)
        numeric, sizes = self.shared.floor > 0, statistics.for_means.design.diagonal()[:, None]
        moved, first = clusters.means - parameters.means, statistics.first
        if not self.full:
            scatter = statistics.second - 2 * moved * first + sizes * moved**2
            variances = (scatter + 2 * scatter.sum(axis=0) / sizes.sum()) / (sizes + 2)
            return clusters._replace(
                loadings=np.empty((len(sizes), 0, len(numeric))),
                variances=np.maximum(variances, self.shared.floor) * numeric,
            )
        scatter = statistics.second - 2 * moved[..., None] * (first - sizes * moved / 2)[:, None]
        scatter = (scatter + scatter.mT)[:, numeric][:, :, numeric] / 2
        borrowed = np.count_nonzero(numeric) / 2
        covariances = (scatter + borrowed * scatter.sum(axis=0) / sizes.sum()) / (sizes[..., None] + borrowed)
        # Σ = ΛᵀΛ + Ψ, with as many factors as columns and the floor as Ψ, keeps Σ above the floor in every direction.
        root = np.sqrt(self.shared.floor[numeric])
        eigenvalues, vectors = np.linalg.eigh(covariances / np.outer(root, root))
        loadings = np.zeros((len(sizes), len(root), len(numeric)))
        loadings[..., numeric] = np.sqrt(np.maximum(eigenvalues - 1, RIDGE))[..., None] * vectors.mT * root
        return clusters._replace(loadings=loadings, variances=np.tile(self.shared.floor, (len(sizes), 1)))

    def _deviations(
        self, parameters: Clusters, rows: Evaluation, entries: Entries, k: int, shares: Array
    ) -> tuple[Array, Array]:
        """One cluster's sums, with each missing entry at its distribution given the row's others."""
        deviations, own = entries.values - parameters.means[k], min(k, len(parameters.variances) - 1)
        uncertainty = np.zeros(deviations.shape[1:] * (1 + self.full))
        if entries.observed is not None:
            missing, loadings = 1 - entries.observed, parameters.loadings[own]
            deviations = np.where(missing, rows.factors[k] @ loadings, deviations)
            left = (rows.factor_covariances[own] @ loadings) * (shares[:, None] * missing)[:, None]
            noise = shares @ missing * parameters.variances[own]
            if self.full:
                uncertainty = np.tensordot(left, loadings * missing[:, None], ((0, 1), (0, 1))) + np.diag(noise)
            else:
                uncertainty = (left * loadings).sum(axis=(0, 1)) + noise
        second = (deviations.T * shares) @ deviations if self.full else shares @ deviations**2
        return shares @ deviations, second + uncertainty
