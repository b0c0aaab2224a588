"""Approximate message passing, which turns a faint trace of the coefficient matrices into a start for EM.

With few rows, EM judges each row by coefficients that have already fitted it, and so freezes its first guess of the
responsibilities.

Here the E-step sees, to first order, what the other rows alone predict (Rangan's generalised approximate
message passing). Its log-likelihood is then a held-out one, and ranks starts without a count of their parameters.
One step, with ω these predictions, ν_i the mean square of Z_i and s_k² the variance of y - b_k - ω_k over ν:

    g_i = ∂ log p(y_i | ω_i)/∂ω_i        R = Σ_i g_i·Z_i + D·B,   D = -Σ_i ν_i·∂g_i/∂ω_i
    B ← η(R)                             ω_i ← ⟨Z_i, B⟩ - ν_i·g_i·div η

R is a multiple of the true matrix plus white noise, and η shrinks its singular values.
"""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.noise import NoiseRule
from regem.engine.predictive import EMPTY, Predictive, RowTerms
from regem.low_rank.model import GAUSSIAN, LowRankParameters, tied

# The rank that η expects. It sets only how softly η lets go at the edge of the noise, and matters little.
EXPECTED_RANK = 2.5
# The longest step, as a share of the update. Full steps oscillate.
DAMPING = 0.7
# The theory needs uncorrelated entries. Along a direction of larger variance, the step is this over that variance.
STEP_BY_VARIANCE = 1.2
# B = 0 is a fixed point for opposite components. The search keeps ‖B‖² at this share of the unexplained variance.
LEAST_SIGNAL = 0.2
# The steps end after this many, or when the log-likelihood of a row has moved less than SETTLED over the last few.
MOST_STEPS = 100
SETTLED = 0.002
SETTLING_STEPS = 3
# A gain of this much log-likelihood a row shows that subgroups have been found.
FOUND = 0.1
# A matrix at the centre of the data still has the noise: its ν is at least this share of the mean.
LEAST_SIZE = 0.5


class Belief(NamedTuple):
    """Parameters whose noise levels include their own error, and the held-out ω, of shape (K, n), that go with them."""

    parameters: LowRankParameters
    predictions: Array
    log_likelihood: float = -np.inf


def held_out_terms(belief: Belief, block: Block) -> RowTerms:
    """The shared E-step, on the held-out predictions."""
    parameters = belief.parameters
    predictors = belief.predictions + parameters.intercept[:, None]
    return Predictive(GAUSSIAN, predictors, _variances(parameters, block), parameters.weights).row_terms(block)


def pass_messages(belief: Belief, block: Block, ties: Array, floor: float) -> Belief:
    """The best belief that the steps meet. The block must have weights.

    Opposite components keep equal weights and noise levels, or they would settle for describing the shape of y. They
    grow from a random matrix, with no gain in likelihood at first, so their steps go on until something is found.
    """
    assert block.weights is not None
    opposite, total = ties.shape[0] > ties.shape[1], block.weights.sum()
    noise, best, scores = NoiseRule(floor, equal=opposite), belief._replace(log_likelihood=-np.inf), []
    for _ in range(MOST_STEPS):
        belief = _refit_noise(belief, block, noise)
        terms = held_out_terms(belief, block)
        belief = belief._replace(log_likelihood=terms.log_likelihood)
        if not np.isfinite(terms.log_likelihood):
            break
        scores.append(terms.log_likelihood / total)
        if belief.log_likelihood > best.log_likelihood or len(scores) <= SETTLING_STEPS + 1:
            best = belief
        recent = scores[1:][-SETTLING_STEPS - 1 :]
        settled = len(recent) > SETTLING_STEPS and max(recent) - min(recent) < SETTLED
        if settled and not (opposite and scores[-1] < min(scores) + FOUND):
            break
        belief = _step(belief, terms, block, ties)
    return best


def shrink(matrices: Array) -> tuple[Array, Array]:
    """η of a stack of matrices whose noise has variance 1, and its divergences.

    η(t) = t·2w/(1 + w) on singular values, where w·(edge² - t²·(1 - w)) = rank and edge = √p1 + √p2. This is near the
    best shrinkage far above the noise, and at the edge it bends where a threshold would break. So a signal still
    that lies among the noise's largest singular values is favoured, and grows from step to step.
    """
    height, width = matrices.shape[1:]
    wide = matrices if height <= width else matrices.mT
    squares, vectors = np.linalg.eigh(wide @ wide.mT)
    squares = np.maximum(squares, 1e-6)
    gap = (np.sqrt(height) + np.sqrt(width)) ** 2 - squares
    root = np.sqrt(gap**2 + 4 * EXPECTED_RANK * squares)
    w = (root - gap) / (2 * squares)
    kept, slope = 2 * w / (1 + w), 2 * w * (1 - w) / (root * (1 + w) ** 2)  # η(t)/t, and its derivative in t².
    apart = squares[:, :, None] - squares[:, None, :]
    close = np.abs(apart) < 1e-6
    energy, growth = squares * kept, kept + squares * slope
    pairs = np.where(close, growth[:, None], (energy[:, :, None] - energy[:, None, :]) / np.where(close, 1, apart))
    divergences = pairs.sum(axis=(1, 2)) + np.sum(squares * slope + abs(height - width) * kept, axis=1)
    shrunk = (vectors * kept[:, None, :]) @ (vectors.mT @ wide)
    return shrunk if height <= width else shrunk.mT, divergences


def _sizes(block: Block) -> Array:
    return np.maximum(block.X.mean_squares, LEAST_SIZE)


def _variances(parameters: LowRankParameters, block: Block) -> Array:
    return parameters.noise_std[:, None] ** 2 * _sizes(block)


def _refit_noise(belief: Belief, block: Block, noise: NoiseRule) -> Belief:
    """One EM step for the intercepts, noise levels and weights, with the predictions held."""
    terms, parameters, sizes = held_out_terms(belief, block), belief.parameters, _sizes(block)
    precisions, counts = terms.rows / sizes, terms.rows.sum(axis=1) + EMPTY
    residuals = terms.own.score * _variances(parameters, block)
    intercept = parameters.intercept + np.vecdot(precisions, residuals) / (precisions.sum(axis=1) + EMPTY)
    noise_std = noise.estimate(np.vecdot(precisions, residuals**2), counts, np.ones(counts.size))
    units = terms.units.sum(axis=1) + 1
    weights = parameters.weights if noise.equal else units / units.sum()
    return belief._replace(parameters=LowRankParameters(parameters.coef, intercept, noise_std, weights))


def _step(belief: Belief, terms: RowTerms, block: Block, ties: Array) -> Belief:
    assert block.weights is not None
    parameters, sizes, n_free = belief.parameters, _sizes(block), ties.shape[1]
    free = parameters.coef[:n_free]
    scores = ties.T @ terms.scores
    noise = np.sqrt(scores**2 @ sizes) + EMPTY / parameters.noise_std[:n_free]
    information = scores**2 @ (sizes / np.maximum(block.weights, EMPTY)) + (EMPTY * noise) ** 2
    curvature = information + (terms.curvatures - terms.scores * terms.own.score) @ sizes @ ties**2
    shrunk, divergences = shrink((block.X.correlate(scores) + _each(curvature) * free) / _each(noise))
    unexplained = parameters.noise_std[:n_free] ** 2
    gain = np.minimum(noise / information, unexplained * noise / divergences)  # The error cannot pass s².
    if n_free < ties.shape[0]:
        gain = np.maximum(gain, np.sqrt(LEAST_SIGNAL * unexplained / (np.sum(shrunk**2) + EMPTY)))
    proposal = _each(gain) * shrunk
    predictions = block.X.multiply(proposal) - (gain * divergences / noise)[:, None] * sizes * scores
    move, shift = proposal - free, predictions - belief.predictions[:n_free]
    variance = shift**2 @ (block.weights / sizes) / block.weights.sum()
    share = np.minimum(DAMPING, STEP_BY_VARIANCE * np.sum(move**2, axis=(1, 2)) / np.where(variance > 0, variance, 1))
    coef = tied(ties, free + _each(share) * move)
    return Belief(parameters._replace(coef=coef), belief.predictions + ties @ (share[:, None] * shift))


def _each(values: Array) -> Array:
    """One number for each matrix of a stack."""
    return values[:, None, None]
