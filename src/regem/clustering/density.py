"""The parameters of the sparse Gaussian mixture, and the density that they give to rows with or without holes."""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import gammaln

from regem.arrays import Array
from regem.data.block import Block

# The background is this many times wider than the noise. With many columns it takes a row whose mean squared
# standardised residual passes 2·log(10), about 4.6.
BACKGROUND_WIDTH = 10.0
# A constant column reads as zeros, and with this variance adds nothing to the log-likelihood.
CONSTANT_VARIANCE = 1 / (2 * np.pi)


class Clusters(NamedTuple):
    """K clusters in p standardised columns, with c covariates and q factors."""

    weights: Array  # (K,)
    means: Array  # (K, p)
    effects: Array  # (c, p) of the covariates
    loadings: Array  # (q, p)
    variances: Array  # (p,) of the noise
    effect_sizes: Array  # (p,) 0 for a column whose means are equal

    def on(self, columns: Array) -> "Clusters":
        """The marginal distribution of some of the columns."""
        return Clusters(self.weights, *(field[..., columns] for field in self[1:]))


class Products(Protocol):
    """A matrix Z (n, p), known by its products and those of its squares. A `Design` without holes is one."""

    def multiply(self, coef: Array, squared: bool = False) -> Array:
        """coef·Zᵀ, of shape (k, n)."""

    def correlate(self, vectors: Array, squared: bool = False) -> Array:
        """vectors·Z, of shape (k, p)."""


class Entries:
    """A block's values with 0 in the holes. `observed` is the 0/1 mask of the others, or None if there is no hole."""

    def __init__(self, X: Array) -> None:
        self.values, self.observed = X, None
        if np.isnan(np.ones(len(X)) @ X).any():
            present = ~np.isnan(X)
            self.values, self.observed = np.where(present, X, 0.0), present.astype(float)
        self.squares = self.values * self.values

    def multiply(self, coef: Array, squared: bool = False) -> Array:
        return coef @ (self.squares if squared else self.values).T

    def correlate(self, vectors: Array, squared: bool = False) -> Array:
        return vectors @ (self.squares if squared else self.values)


class Evaluation(NamedTuple):
    """What the parameters say about n rows."""

    log_density: Array  # (K, n)
    background: Array  # (n,) log-density as a wild row
    factors: Array  # (K, n, q) E[f | x, k]
    factor_covariance: Array  # (1, q, q) or (n, q, q) Cov[f | x]
    adjusted: Products  # the rows less the covariates' effects
    observed: Array | None


def evaluate(clusters: Clusters, block: Block) -> Evaluation:
    """Evaluate a block, which may have holes and covariates."""
    entries = Entries(block.X - block.covariates @ clusters.effects if len(clusters.effects) else block.X)
    return evaluate_adjusted(clusters, entries, entries.observed)


def evaluate_adjusted(clusters: Clusters, adjusted: Products, observed: Array | None) -> Evaluation:
    """log N(x; μ_k + Bᵀc, Ψ + ΛᵀΛ) on each row's observed entries, with no p×p array.

    By Woodbury's identity, for r = x - μ_k - Bᵀc, b = ΛΨ⁻¹r and M = (I + ΛΨ⁻¹Λᵀ)⁻¹, the squared distance is
    rᵀΨ⁻¹r - bᵀMb, the determinant is |Ψ|/|M|, and f given x is N(Mb, M).
    """
    precision = 1 / clusters.variances
    n_clusters, n_factors = len(clusters.means), len(clusters.loadings)

    def inner(left: Array, right: Array) -> Array:
        """Σ_j left_aj·right_bj over each row's observed columns, of shape (1 or n, a, b)."""
        if observed is None:
            return (left @ right.T)[None]
        products = (left[:, None] * right).reshape(-1, left.shape[1])
        return (observed @ products.T).reshape(len(observed), len(left), len(right))

    def total(terms: Array) -> Array:
        """Σ_j terms_aj over each row's observed columns, of shape (a, 1 or n)."""
        return terms.sum(axis=1, keepdims=True) if observed is None else terms @ observed.T

    slopes = np.r_[clusters.means, clusters.loadings] * precision
    projections = adjusted.multiply(slopes)
    distances = (
        adjusted.multiply(precision[None], squared=True)
        - 2 * projections[:n_clusters]
        + total(clusters.means * slopes[:n_clusters])
    )
    n_observed, log_determinant = total(np.array([np.ones_like(precision), np.log(clusters.variances)]))
    factors: Array = np.empty((n_clusters, projections.shape[1], 0))
    covariance: Array = np.empty((1, 0, 0))
    if n_factors:
        information = np.eye(n_factors) + inner(slopes[n_clusters:], clusters.loadings)
        covariance = np.linalg.inv(information)
        pulls = projections[n_clusters:].T[:, None] - inner(clusters.means, slopes[n_clusters:])
        factors = (pulls @ covariance).transpose(1, 0, 2)
        distances -= np.einsum("nkq,knq->kn", pulls, factors)
        log_determinant = log_determinant + np.linalg.slogdet(information)[1]
    log_density = -(distances + log_determinant + n_observed * np.log(2 * np.pi)) / 2
    background = _wide_log_density(np.maximum(distances.min(axis=0), 0), n_observed) - log_determinant / 2
    return Evaluation(log_density, background, factors, covariance, adjusted, observed)


def _wide_log_density(distance: Array, dimension: Array) -> Array:
    """Student's t in d dimensions with d degrees of freedom, around the nearest cluster: it reaches any row."""
    freedom = np.maximum(dimension, 1)
    spread = freedom * BACKGROUND_WIDTH**2
    power = (freedom + dimension) / 2
    constant = gammaln(power) - gammaln(freedom / 2) - dimension / 2 * np.log(np.pi * spread)
    return constant - power * np.log1p(distance / spread)
