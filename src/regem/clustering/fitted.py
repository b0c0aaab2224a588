"""A fitted sparse Gaussian mixture in the user's units: what it says of rows, and rows drawn from it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.clustering.density import CONSTANT_VARIANCE, Clusters, Evaluation, evaluate, evaluate_adjusted
from regem.data.block import Block
from regem.data.design import Design
from regem.data.storage import Storage
from regem.engine.fitted import Fitted
from regem.engine.responsibilities import posterior, responsibilities

# For each known covariate's name, its categories (the first is the reference), or None for an amount.
Levels = dict[str, list[str] | None]


class Assignment(NamedTuple):
    """What a model says of n rows."""

    probabilities: Array  # (n, K)
    outlying: Array  # (n,) the probability that the row is an outlier
    log_likelihood: float
    total_weight: float


class Mixture(NamedTuple):
    """The distribution x = μ_k + Bᵀ(c - c̄) + Λᵀf + ε of a row of cluster k with covariates c, in X's units."""

    weights: Array  # (K,)
    means: Array  # (K, p)
    variances: Array  # (p,) of ε, and 0 for a constant column
    loadings: Array  # (q, p)
    effects: Array  # (c, p)
    covariate_means: Array  # (c,)
    robust: bool  # whether a faint background takes the outliers

    def assign(self, storage: Storage, has_holes: bool, rows: Block) -> Assignment:
        """The last E-step. A column that was constant in the fit is ignored."""
        design = Design(storage, self.means[0], np.sqrt(self.variances))
        varies, inverse = self.variances > 0, design.inverse_scale
        means, variances = (self.means - design.center) * inverse, np.where(varies, 1, CONSTANT_VARIANCE)
        clusters = Clusters(self.weights, means, self.effects * inverse, self.loadings * inverse, variances, varies)
        log_scale = np.log(np.where(varies, design.scale, 1))

        def densities(terms: Evaluation) -> Array:
            jacobian = log_scale.sum() if terms.observed is None else terms.observed @ log_scale
            return np.vstack([terms.log_density, terms.background]) - jacobian

        assert rows.covariates is not None
        if has_holes or len(self.effects):
            blocks = design.stream(Block(covariates=rows.covariates - self.covariate_means))
            terms = np.hstack(list(blocks.map(lambda block: densities(evaluate(clusters, block)))))
        else:
            terms = densities(evaluate_adjusted(clusters, design, None))
        rows = rows._replace(background=terms[-1] if self.robust else None)
        log_density, log_prior = terms[:-1], np.log(self.weights)[:, None]
        probabilities, outlying = posterior(log_density, log_prior, rows)
        log_likelihood = responsibilities(log_density, log_prior, rows).log_likelihood
        return Assignment(probabilities.T, outlying, log_likelihood, rows.total_weight)

    def draw(self, n_rows: int, covariates: Array | None, rng: np.random.Generator) -> tuple[Array, Array]:
        """Rows from the distribution, and their clusters."""
        labels = rng.choice(len(self.weights), n_rows, p=self.weights)
        X = self.means[labels] + rng.standard_normal((n_rows, len(self.variances))) * np.sqrt(self.variances)
        X += rng.standard_normal((n_rows, len(self.loadings))) @ self.loadings
        if covariates is not None:
            X += (covariates - self.covariate_means) @ self.effects
        return X, labels


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedClusters(Fitted):
    """A finished clustering.

    Attributes
    ----------
    mixture : Mixture
        The distribution, which assigns and draws rows.
    importances : (p,)
        Each column's share of the likelihood that the clusters gain.
    missing : (p,)
        Each column's share of missing values in the training rows.
    strength, standardized, covariance_type
        What the options came to.
    covariate_levels : dict
        The known covariates whose effects were estimated.
    shrunk : bool
        Whether a convex penalty pulls the clusters' means together.
    """

    mixture: Mixture
    importances: Array
    missing: Array
    strength: float
    standardized: bool
    covariance_type: str
    covariate_levels: Levels
    shrunk: bool = False

    @property
    def means(self) -> Array:
        """The clusters' means, of shape (K, p)."""
        return self.mixture.means


def first_equal(means: Array) -> Array:
    """For each cluster, the first one that has the same means."""
    return np.array([(means == own).all(axis=1).argmax() for own in means])
