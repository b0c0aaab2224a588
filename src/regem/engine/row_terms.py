"""The E-step of every regression mixture, from linear predictors to the terms that each row contributes.

Predictors have one row a component, followed by one a gate if membership depends on covariates.
"""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.responsibilities import posterior, responsibilities
from regem.families.base import Family

# A component that loses all its rows keeps this many, so that its parameters stay finite.
EMPTY = 1e-10
# The gates take their steps at once, so each uses the bound diag(π) - ππᵀ ≼ 2·diag(π(1-π)) on their curvature.
GATE_BOUND = 2.0


class RowTerms(NamedTuple):
    """The E-step before it is summed, with rows along the last axis. Scores and curvatures are not yet over φ.

    `discounts` are the weights that rows with holes have in the scores and curvatures.
    """

    scores: Array
    curvatures: Array
    deviances: Array
    rows: Array
    units: Array
    log_likelihood: float
    discounts: Array | None = None


def log_prior(predictors: Array, weights: Array) -> Array:
    """log π_k: that of the mixing weights, of shape (K, 1), or the log-softmax of the gates, of shape (K, n)."""
    if predictors.shape[0] == weights.size:
        return np.log(weights)[:, None]
    gates = predictors[weights.size :]
    gates = gates - gates.max(axis=0)
    return gates - np.log(np.exp(gates).sum(axis=0))


def with_offset(predictors: Array, n_components: int, block: Block) -> Array:
    """The components' predictors, offset included."""
    own = predictors[:n_components]
    return own if block.offset is None else own + block.offset


def row_terms(family: Family, predictors: Array, dispersion: Array | float, weights: Array, block: Block) -> RowTerms:
    """Score r_ik·(y_i - μ_ik) and curvature r_ik·V(μ_ik) of a component; r_ik - π_ik and its bound of a gate.

    `dispersion` is the φ of the density, and broadcasts to (K, n).
    """
    residuals, variance, deviances = family.terms(with_offset(predictors, weights.size, block), block)
    log_priors = log_prior(predictors, weights)
    rows, units, log_likelihood = responsibilities(family.log_density(deviances, dispersion, block), log_priors, block)
    scores, curvatures = rows * residuals, rows if variance is None else rows * variance
    if predictors.shape[0] > weights.size:
        prior = np.exp(log_priors)
        expected = prior * units.sum(axis=0)
        scores = np.vstack([scores, units - expected])
        curvatures = np.vstack([curvatures, GATE_BOUND * expected * (1 - prior) + EMPTY])
    return RowTerms(scores, curvatures, deviances, rows, units, log_likelihood)


def row_posterior(
    family: Family, predictors: Array, dispersion: Array | float, weights: Array, block: Block
) -> tuple[Array, Array]:
    """Each row's probabilities of the components, of shape (K, n), and its probability of being wild."""
    deviances = family.terms(with_offset(predictors, weights.size, block), block)[2]
    return posterior(family.log_density(deviances, dispersion, block), log_prior(predictors, weights), block)
