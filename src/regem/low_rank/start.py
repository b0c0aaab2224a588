"""Cold starts for the mixture of matrix regressions.

One regression is split into two, and so on. The two halves differ by ±D, which cancels in Σ e_i·Z_i but shows in the
leading eigenvector of Σ t(e_i²)·vec(Z_i)·vec(Z_i)ᵀ. Message passing refines each start, and its held-out likelihood
chooses among them.
"""

import logging
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.sampling import mean_and_variance, sample_rows
from regem.low_rank.message_passing import FOUND, LEAST_SIGNAL, Belief, held_out_terms, pass_messages
from regem.low_rank.model import Parameters, tie_matrix, tied

logger = logging.getLogger(__name__)

# The search ends when two starts agree on subgroups to this log-likelihood a row, or after so many starts.
AGREEMENT = 0.02
MOST_STARTS = 6
# One start is enough if each of its components leaves at most this share of the variance that one regression leaves. A
# component that had merged two subgroups, or found nothing, would leave about as much as that regression.
DECISIVE_SHARE = 0.2
# Each must also hold this share of an equal part of the rows, since a spare component is precise about a few.
FAIR_SHARE = 0.5
# The steps of message passing: in the search for opposite components, and from any other start.
SEARCH_STEPS = 100
REFINING_STEPS = 80
# t = (e² - 1)/(e² + c) for scaled residuals e. This c keeps the smallest residuals from dominating.
SPECTRAL_OFFSET = 0.3
# The leading eigenvector is sought in a Krylov space of this dimension. Message passing carries on from there.
KRYLOV_STEPS = 16
# With this many rows an entry that eigenvector shows what there is, and nothing will emerge from a flat course.
AMPLE_ROWS_PER_ENTRY = 3
# The starts see this many rows for each component and each row or column of a matrix: ample for ranks up to about 10.
ROWS_PER_SIDE = 60
LEAST_SAMPLE = 2000
# A sample is a copy, and is taken only if it is at most this share of the rows.
LARGEST_SAMPLE_SHARE = 0.25


def cold_start(
    block: Block, ties: Array, floor: float, n_starts: int | None, generator: np.random.Generator
) -> Parameters:
    """The best of `n_starts` starts, or with None of as many as it takes. The block must have weights."""
    search = _Search(_sample(block, len(ties), generator), ties, floor, generator)
    if len(ties) == 1:
        return search.single.parameters
    beliefs: list[Belief] = []
    for number in range(n_starts or MOST_STARTS):
        beliefs.append(search.by_splitting(spectral=number == 0))
        logger.info("Start %d: held-out log-likelihood %.1f", number + 1, beliefs[-1].log_likelihood)
        beliefs.sort(key=lambda belief: -belief.log_likelihood)
        if n_starts is None and (search.agree(*beliefs[:2]) if number else search.is_decisive(beliefs[0])):
            break
    return beliefs[0].parameters


def blank_start(block: Block, n_components: int, floor: float) -> Parameters:
    """Equal components that explain nothing."""
    mean, variance = mean_and_variance(block.y, block.weights)
    spread, ones = max(math.sqrt(variance), floor), np.ones(n_components)
    return Parameters(np.zeros((n_components, *block.X.shape)), mean * ones, spread * ones, ones / n_components)


@dataclass(frozen=True)
class _Search:
    block: Block
    ties: Array
    floor: float
    generator: np.random.Generator

    @cached_property
    def single(self) -> Belief:
        """One regression: Σ y_i·Z_i, denoised."""
        blank = Belief(blank_start(self.block, 1, self.floor), np.zeros((1, self.block.y.size)))
        return pass_messages(blank, self.block._replace(groups=None), np.eye(1), self.floor, REFINING_STEPS)

    def is_decisive(self, belief: Belief) -> bool:
        """Whether every component has a fair share of the rows, and explains them far better than one regression."""
        weights, variances = belief.parameters.weights, belief.parameters.noise_std**2
        precise = variances.max() < DECISIVE_SHARE * self.single.parameters.noise_std[0] ** 2
        return bool(precise and weights.min() > FAIR_SHARE / weights.size)

    def agree(self, best: Belief, second: Belief) -> bool:
        """Whether both starts explain the rows alike, and clearly better than one regression."""
        n_rows = self.block.total_weight
        found = second.log_likelihood - self.single.log_likelihood > FOUND * n_rows
        return bool(found and best.log_likelihood - second.log_likelihood < AGREEMENT * n_rows)

    def by_splitting(self, spectral: bool) -> Belief:
        """From one regression, split and refine until there are enough components."""
        if self.ties.shape[0] > self.ties.shape[1]:
            return self._opposite(self.block, spectral)
        belief = self.single
        for count in range(2, len(self.ties) + 1):
            belief = pass_messages(self._split(belief, spectral), self.block, np.eye(count), self.floor, REFINING_STEPS)
        return belief

    def _split(self, belief: Belief, spectral: bool) -> Belief:
        """Replace the component B with the most unexplained variance by B ± D, for D found in its residuals."""
        whole, predictions, _ = belief
        k = int(np.argmax(whole.weights * whole.noise_std**2))
        rows = held_out_terms(belief, self.block).rows[k]
        residuals = self.block._replace(y=self.block.y - predictions[k], weights=rows)
        halves, shifts, _ = self._opposite(residuals if rows.any() else self.block, spectral)
        halves = halves._replace(coef=whole.coef[k] + halves.coef, weights=whole.weights[k] * halves.weights)
        parameters = Parameters(*(_replaced(old, k, new) for old, new in zip(whole[:-1], halves[:-1], strict=True)))
        return Belief(parameters, _replaced(predictions, k, predictions[k] + shifts))

    def _opposite(self, block: Block, spectral: bool) -> Belief:
        """Search for components ±D, from the leading eigenvector or from a random matrix."""
        blank, ties = blank_start(block, 2, self.floor), tie_matrix(2, symmetric=True)
        direction = self.generator.standard_normal((1, *block.X.shape))
        if spectral:
            squares = ((block.y - blank.intercept[0]) / blank.noise_std[0]) ** 2
            direction = _leading_eigenvector(block, (squares - 1) / (squares + SPECTRAL_OFFSET), direction)
        coef = tied(ties, direction * (math.sqrt(LEAST_SIGNAL) * blank.noise_std[0] / np.linalg.norm(direction)))
        belief = Belief(blank._replace(coef=coef), block.X.multiply(coef))
        patient = not spectral or block.total_weight < AMPLE_ROWS_PER_ENTRY * direction.size
        return pass_messages(belief, block, ties, self.floor, SEARCH_STEPS, patient)


def _leading_eigenvector(block: Block, transformed: Array, start: Array) -> Array:
    """That of Σ_i w_i·t_i·vec(Z_i)·vec(Z_i)ᵀ, by Lanczos's method: the matrix itself is never built."""
    weights, basis, images = transformed * block.weights, [start.ravel() / np.linalg.norm(start)], []
    while True:
        images.append(block.X.correlate(weights * block.X.multiply(basis[-1].reshape(start.shape))).ravel())
        known = np.array(basis)
        fresh = images[-1] - (known @ images[-1]) @ known
        if len(basis) == KRYLOV_STEPS or np.linalg.norm(fresh) <= 1e-6 * np.linalg.norm(images[-1]):
            return (np.linalg.eigh(known @ np.array(images).T)[1][:, -1] @ known).reshape(start.shape)
        basis.append(fresh / np.linalg.norm(fresh))


def _replaced(values: Array, position: int, new: Array) -> Array:
    return np.concatenate([np.delete(values, position, axis=0), new])


def _sample(block: Block, n_components: int, generator: np.random.Generator) -> Block:
    """The block, or whole groups of its rows where it has far more than a start needs. The weights average 1."""
    assert block.weights is not None
    rows = np.flatnonzero(block.weights)
    wanted = max(LEAST_SAMPLE, ROWS_PER_SIDE * n_components * sum(block.X.shape))
    block = block._replace(weights=block.weights / block.weights[rows].mean())
    if wanted > LARGEST_SAMPLE_SHARE * rows.size:
        return block
    rows = sample_rows(block, wanted, generator)
    return block._replace(X=None).rows(rows)._replace(X=block.X.subset(rows))
