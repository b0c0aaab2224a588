"""A fitted sparse Gaussian mixture in the user's units: what it says of rows, and rows drawn from it."""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.clustering.density import CONSTANT_VARIANCE, Clusters, Evaluation, evaluate, evaluate_adjusted
from regem.data.block import Block
from regem.data.design import Design
from regem.data.storage import Storage
from regem.engine.responsibilities import posterior, responsibilities


class FittedClusters(NamedTuple):
    """The parameters in X's units, largest cluster first."""

    weights: Array  # (K,)
    means: Array  # (K, p)
    variances: Array  # (p,) 0 for a constant column
    loadings: Array  # (q, p)
    effects: Array  # (c, p)
    covariate_means: Array  # (c,)


class Assignment(NamedTuple):
    """What a model says of n rows."""

    probabilities: Array  # (n, K)
    wild: Array  # (n,) the probability of the background
    log_likelihood: float
    total_weight: float


def in_user_units(
    clusters: Clusters, design: Design, covariate_means: Array, covariate_scales: Array
) -> FittedClusters:
    """Undo the standardisation of the columns and of the covariates."""
    order, scale = np.argsort(-clusters.weights, kind="stable"), design.scale
    return FittedClusters(
        clusters.weights[order],
        design.center + clusters.means[order] * scale,
        clusters.variances * scale**2,
        clusters.loadings * scale,
        clusters.effects * scale / covariate_scales[:, None],
        covariate_means,
    )


def assign(fitted: FittedClusters, storage: Storage, has_holes: bool, rows: Block, robust: bool) -> Assignment:
    """The last E-step. A column that was constant in the fit is ignored."""
    design = Design(storage, fitted.means[0], np.sqrt(fitted.variances))
    varies, inverse = fitted.variances > 0, design.inverse_scale
    means, variances = (fitted.means - design.center) * inverse, np.where(varies, 1, CONSTANT_VARIANCE)
    clusters = Clusters(fitted.weights, means, fitted.effects * inverse, fitted.loadings * inverse, variances, varies)
    log_scale = np.log(np.where(varies, design.scale, 1))

    def densities(terms: Evaluation) -> Array:
        jacobian = log_scale.sum() if terms.observed is None else terms.observed @ log_scale
        return np.vstack([terms.log_density, terms.background]) - jacobian

    assert rows.covariates is not None
    if has_holes or len(fitted.effects):
        blocks = design.stream(Block(covariates=rows.covariates - fitted.covariate_means))
        terms = np.hstack(list(blocks.map(lambda block: densities(evaluate(clusters, block)))))
    else:
        terms = densities(evaluate_adjusted(clusters, design, None))
    rows = rows._replace(background=terms[-1] if robust else None)
    log_density, log_prior = terms[:-1], np.log(fitted.weights)[:, None]
    probabilities, wild = posterior(log_density, log_prior, rows)
    return Assignment(
        probabilities.T, wild, responsibilities(log_density, log_prior, rows).log_likelihood, rows.total_weight
    )


def draw(
    fitted: FittedClusters, n_rows: int, covariates: Array | None, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Rows x = μ_k + Bᵀ(c - c̄) + Λᵀf + ε, and their clusters k."""
    labels = rng.choice(len(fitted.weights), n_rows, p=fitted.weights)
    X = fitted.means[labels] + rng.standard_normal((n_rows, len(fitted.variances))) * np.sqrt(fitted.variances)
    X += rng.standard_normal((n_rows, len(fitted.loadings))) @ fitted.loadings
    if covariates is not None:
        X += (covariates - fitted.covariate_means) @ fitted.effects
    return X, labels
