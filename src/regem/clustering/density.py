"""The parameters of the mixture, and the density that they give to rows with or without missing values."""

from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import gammaln

from regem.arrays import Array
from regem.clustering.categories import Categories
from regem.data.block import Block
from regem.engine.linear_algebra import factor_information

# The background is this many times wider than the noise. With many columns it takes a row whose mean squared
# standardised residual passes 2·log(10), about 4.6.
BACKGROUND_WIDTH = 10.0


class Clusters(NamedTuple):
    """K clusters in p standardised columns, with c covariates and q factors.

    G is 1 where the clusters share their covariance, and K where each has its own.
    """

    weights: Array  # (K,)
    means: Array  # (K, p) of a categorical column, the probabilities of its level
    effects: Array  # (c, p) of the covariates
    loadings: Array  # (G, q, p)
    variances: Array  # (G, p) of the independent noise; 0 for a constant or categorical column
    effect_sizes: Array  # (p,) 0 for a column that is not selected

    def on(self, columns: Array) -> "Clusters":
        """The marginal distribution of some of the columns."""
        return Clusters(self.weights, *(field[..., columns] for field in self[1:]))


class Products(Protocol):
    """A matrix Z (n, p), known by its products and those of its squares. A `Design` of complete rows is one."""

    def multiply(self, coef: Array, squared: bool = False) -> Array:
        """coef·Zᵀ, of shape (k, n)."""

    def correlate(self, vectors: Array, squared: bool = False) -> Array:
        """vectors·Z, of shape (k, p)."""


class Entries:
    """A block's values with 0 where they are missing. `observed` is the 0/1 mask of the others, or None if all are."""

    def __init__(self, X: Array) -> None:
        self.values, self.observed = X, None
        if np.isnan(np.ones(len(X)) @ X).any():
            present = ~np.isnan(X)
            self.values, self.observed = np.where(present, X, 0.0), present.astype(float)

    def multiply(self, coef: Array, squared: bool = False) -> Array:
        return coef @ (self._squares if squared else self.values).T

    def correlate(self, vectors: Array, squared: bool = False) -> Array:
        return vectors @ (self._squares if squared else self.values)

    @cached_property
    def _squares(self) -> Array:
        return self.values * self.values


class Evaluation(NamedTuple):
    """What the parameters say about n rows."""

    log_density: Array  # (K, n)
    background: Array  # (n,) the log-density as an outlier
    factors: Array  # (K, n, q) E[f | x, k]
    factor_covariances: list[Array]  # G arrays of shape (1, q, q) or (n, q, q): Cov[f | x, k]


def evaluate(
    clusters: Clusters, categories: Categories, values: Products, observed: Array | None, covariates: Array | None
) -> Evaluation:
    """The normal density of each row's observed numeric entries, times the probabilities of its categorical ones."""
    if len(clusters.variances) == 1:
        parts = [_normal(clusters, values, observed, covariates)]
    else:
        own = zip(clusters.means, clusters.loadings, clusters.variances, strict=True)
        alone = (clusters._replace(means=m[None], loadings=f[None], variances=v[None]) for m, f, v in own)
        parts = [_normal(cluster, values, observed, covariates) for cluster in alone]
    log_density = np.vstack([part.log_density for part in parts])
    background = np.max([part.background for part in parts], axis=0)
    if categories.columns.size:
        slopes, constants = np.zeros((2, *clusters.means.shape))
        terms = categories.log_terms(clusters.means[:, categories.columns])
        slopes[:, categories.columns], constants[:, categories.columns] = terms
        log_probability = values.multiply(slopes) + observed_totals(constants, observed)
        log_density, background = log_density + log_probability, background + log_probability.max(axis=0)
    factors = np.concatenate([part.factors for part in parts])
    return Evaluation(log_density, background, factors, [part.factor_covariances[0] for part in parts])


def evaluate_block(clusters: Clusters, categories: Categories, block: Block) -> tuple[Evaluation, Entries]:
    entries = Entries(block.X)
    return evaluate(clusters, categories, entries, entries.observed, block.covariates), entries


def observed_totals(terms: Array, observed: Array | None) -> Array:
    """Σ_j terms_aj over each row's observed columns, of shape (a, 1 or n)."""
    return terms.sum(axis=1, keepdims=True) if observed is None else terms @ observed.T


def _normal(clusters: Clusters, values: Products, observed: Array | None, covariates: Array | None) -> Evaluation:
    """log N(x; μ_k + Bᵀc, Ψ + ΛᵀΛ) for clusters that share their covariance, with no p×p array and no copy of X.

    By Woodbury's identity, for r = x - μ_k - Bᵀc, b = ΛΨ⁻¹r and M = (I + ΛΨ⁻¹Λᵀ)⁻¹, the squared distance is
    rᵀΨ⁻¹r - bᵀMb, the determinant is |Ψ|/|M|, and f given x is N(Mb, M).
    """
    means, effects, loadings, variances = clusters.means, clusters.effects, clusters.loadings[0], clusters.variances[0]
    is_normal, n_clusters, n_factors = variances > 0, len(means), len(loadings)
    precision = is_normal / np.where(is_normal, variances, 1)

    def inner(left: Array, right: Array) -> Array:
        """Σ_j left_aj·right_bj/ψ_j over each row's observed columns, of shape (1 or n, a, b)."""
        if observed is None:
            return (left * precision @ right.T)[None]
        products = (left[:, None] * (right * precision)).reshape(-1, len(precision))
        return (observed @ products.T).reshape(len(observed), len(left), len(right))

    directions = np.r_[means, loadings, effects]
    projections = values.multiply(directions * precision)
    squares = values.multiply(precision[None], squared=True)
    if len(effects):
        assert covariates is not None
        shifts = (covariates[:, None] @ inner(effects, directions))[:, 0].T
        squares = squares + ((shifts - 2 * projections)[-len(effects) :] * covariates.T).sum(axis=0)
        projections = projections - shifts
    distances = squares - 2 * projections[:n_clusters] + observed_totals(means**2 * precision, observed)
    counted = np.array([is_normal, np.log(np.where(is_normal, variances, 1))])
    n_observed, log_determinant = observed_totals(counted, observed)
    factors: Array = np.empty((n_clusters, projections.shape[1], 0))
    covariance: Array = np.empty((1, 0, 0))
    if n_factors:
        information = factor_information(loadings.T, precision, observed)
        covariance = np.linalg.inv(information)
        evidence = projections[n_clusters : n_clusters + n_factors].T[:, None] - inner(means, loadings)
        factors = evidence @ covariance
        distances -= np.einsum("nkq,nkq->kn", evidence, factors)
        factors = factors.transpose(1, 0, 2)
        log_determinant = log_determinant + np.linalg.slogdet(information)[1]
    log_density = -(distances + log_determinant + n_observed * np.log(2 * np.pi)) / 2
    background = _wide_log_density(np.maximum(distances.min(axis=0), 0), n_observed) - log_determinant / 2
    return Evaluation(log_density, background, factors, [covariance])


def _wide_log_density(distance: Array, dimension: Array) -> Array:
    """Student's t in d dimensions with d degrees of freedom, around the nearest cluster: it reaches any row."""
    freedom = np.maximum(dimension, 1)
    spread = freedom * BACKGROUND_WIDTH**2
    power = (freedom + dimension) / 2
    constant = gammaln(power) - gammaln(freedom / 2) - dimension / 2 * np.log(np.pi * spread)
    return constant - power * np.log1p(distance / spread)
