"""The E-step's second stage, shared by every mixture: from row log-densities to responsibilities."""

import math
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block

# The fixed weight of the background. A Gaussian row then counts as an outlier from about 4.5 standard deviations on.
BACKGROUND_WEIGHT = 1e-3
LOG_OUTLIER, LOG_INLIER = math.log(BACKGROUND_WEIGHT), math.log1p(-BACKGROUND_WEIGHT)


class Responsibilities(NamedTuple):
    """Who accounts for each row. Both arrays have shape (K, n), and both include the rows' weights.

    rows: the weight of row i in component k's fit. An outlier has almost none.
    units: its weight in the mixing proportions. A group counts once in all.
    """

    rows: Array
    units: Array
    log_likelihood: float


def responsibilities(log_density: Array, log_prior: Array, block: Block) -> Responsibilities:
    """r_ik = π_k·f_k(i) / Σ_l π_l·f_l(i), with each f_k replaced by (1-ε)·f_k + ε·background where there is one.

    `log_density` has shape (K, n), and `log_prior` (K, 1) or (K, n). The rows of a group multiply their densities.
    """
    if block.groups is not None:
        return _of_groups(log_density, log_prior, block)
    if block.background is None:
        posterior, log_total = _normalize(log_density + log_prior)
    else:
        posterior, log_total = _normalize(log_density + (log_prior + LOG_INLIER), block.background + LOG_OUTLIER)
    if block.responsibilities is not None:
        posterior = block.responsibilities.T
    if block.weights is None:
        return Responsibilities(posterior, posterior, float(log_total.sum()))
    weighted = posterior * block.weights
    return Responsibilities(weighted, weighted, float(log_total @ block.weights))


def of_subjects(log_density: Array, log_prior: Array, block: Block) -> tuple[Array, Array, float]:
    """From whole subjects' log-densities (K, G): their responsibilities, the rows' `units`, and the log-likelihood."""
    subjects, weights = block.units, block.row_weights
    sizes = np.bincount(subjects, weights)
    shares = weights / np.where(sizes > 0, sizes, 1)[subjects]
    if log_prior.shape[1] > 1:
        log_prior = np.array([np.bincount(subjects, prior) for prior in log_prior * shares])
    probabilities, log_total = _normalize(log_density + log_prior)
    if block.responsibilities is not None:
        probabilities = np.array([np.bincount(subjects, held) for held in block.responsibilities.T * shares])
        probabilities /= np.maximum(probabilities.sum(axis=0), np.finfo(float).tiny)
    return probabilities * (sizes > 0), probabilities.take(subjects, axis=1) * shares, float(log_total[sizes > 0].sum())


def posterior(log_density: Array, log_prior: Array, block: Block) -> tuple[Array, Array]:
    """Each row's probabilities of the real components, of shape (K, n), and its probability of being an outlier."""
    contaminated, inlier = _contaminate(log_density, block)
    if block.groups is None:
        probabilities = _normalize(log_density + log_prior)[0]
        return probabilities, 1 - (_normalize(contaminated + log_prior)[0] * inlier).sum(axis=0)
    probabilities = _group_posterior(contaminated, log_prior, block)[0]
    return probabilities, 1 - (probabilities * inlier).sum(axis=0)


def _normalize(joint: Array, extra: Array | None = None) -> tuple[Array, Array]:
    """exp(joint) over its column sums, which include exp(extra), and the logarithms of those sums. Overwrites joint."""
    top = joint.max(axis=0) if extra is None else np.maximum(joint.max(axis=0), extra)
    joint -= top
    np.exp(joint, out=joint)
    total = joint.sum(axis=0)
    if extra is not None:
        total += np.exp(extra - top)
    joint /= total
    return joint, np.log(total) + top


def _contaminate(log_density: Array, block: Block) -> tuple[Array, Array | float]:
    """log((1-ε)·f + ε·background), and the share of its first term."""
    if block.background is None:
        return log_density, 1.0
    inlier = log_density + LOG_INLIER
    contaminated = np.logaddexp(inlier, block.background + LOG_OUTLIER)
    return contaminated, np.exp(inlier - contaminated)


def _group_posterior(log_density: Array, log_prior: Array, block: Block) -> tuple[Array, Array, float]:
    """The posterior of each row's group, the row's share of that group, and the log-likelihood.

    A group's log-prior is the mean of its rows' log-priors.
    """
    groups = block.groups
    assert groups is not None
    weights = np.ones(groups.size) if block.weights is None else block.weights
    sizes = np.bincount(groups, weights)
    shares = weights / np.where(sizes > 0, sizes, 1)[groups]
    joint = np.array([np.bincount(groups, terms) for terms in log_density * weights + log_prior * shares])
    probabilities, log_total = _normalize(joint)
    return probabilities[:, groups], shares, float(log_total[sizes > 0].sum())


def _of_groups(log_density: Array, log_prior: Array, block: Block) -> Responsibilities:
    contaminated, inlier = _contaminate(log_density, block)
    probabilities, shares, log_likelihood = _group_posterior(contaminated, log_prior, block)
    if block.responsibilities is not None:
        probabilities, inlier = block.responsibilities.T, 1.0
    weights = 1.0 if block.weights is None else block.weights
    return Responsibilities(probabilities * inlier * weights, probabilities * shares, log_likelihood)
