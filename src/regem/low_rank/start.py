"""Cold starts for the mixture of matrix regressions.

One regression B is split into the two components B + D and B - D, and so on until there are enough. Message passing
finds D from a random matrix, and then refines all components together. Its held-out likelihood chooses among the
starts.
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
from regem.low_rank.model import LowRankParameters, tie_matrix, tied

logger = logging.getLogger(__name__)

# The search ends after this many starts, or sooner if two of them agree to this much log-likelihood a row.
MOST_STARTS = 6
AGREEMENT = 0.02
# To save time, one start is enough if each of its components leaves at most this share of the variance that one
# regression leaves. A component that had merged two subgroups would leave about as much as that regression.
DECISIVE_SHARE = 0.2
# Each must also hold this share of an equal part of the rows, since a spare component can fit a few rows closely.
FAIR_SHARE = 0.5
# To save time, the starts see only this many rows for each component and each row or column of a matrix. That is ample
# for ranks up to about 10.
ROWS_PER_SIDE = 60
LEAST_SAMPLE = 2000
# A sample is a copy, so it is taken only if it is at most this share of the rows.
LARGEST_SAMPLE_SHARE = 0.25


def cold_start(
    block: Block, ties: Array, floor: float, n_starts: int | None, generator: np.random.Generator
) -> LowRankParameters:
    """The best of `n_starts` starts, or with None of as many as it takes. The block must have weights."""
    search = _Search(_sample(block, len(ties), generator), ties, floor, generator)
    if len(ties) == 1:
        return search.single.parameters
    beliefs: list[Belief] = []
    for number in range(n_starts or MOST_STARTS):
        beliefs.append(search.by_splitting())
        logger.info("Start %d: held-out log-likelihood %.1f", number + 1, beliefs[-1].log_likelihood)
        beliefs.sort(key=lambda belief: -belief.log_likelihood)
        if n_starts is None and (search.agree(*beliefs[:2]) if number else search.is_decisive(beliefs[0])):
            break
    return beliefs[0].parameters


def blank_start(block: Block, n_components: int, floor: float) -> LowRankParameters:
    """Equal components that explain nothing."""
    mean, variance = mean_and_variance(block.y, block.weights)
    spread, ones = max(math.sqrt(variance), floor), np.ones(n_components)
    return LowRankParameters(np.zeros((n_components, *block.X.shape)), mean * ones, spread * ones, ones / n_components)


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
        return pass_messages(blank, self.block._replace(groups=None), np.eye(1), self.floor)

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

    def by_splitting(self) -> Belief:
        """From one regression, split and refine until there are enough components."""
        if self.ties.shape[0] > self.ties.shape[1]:
            return self._opposite(self.block)
        belief = self.single
        for count in range(2, len(self.ties) + 1):
            belief = pass_messages(self._split(belief), self.block, np.eye(count), self.floor)
        return belief

    def _split(self, belief: Belief) -> Belief:
        """Replace the component B with the most unexplained variance by B ± D, for D found in its residuals."""
        whole, predictions, _ = belief
        k = int(np.argmax(whole.weights * whole.noise_std**2))
        rows = held_out_terms(belief, self.block).rows[k]
        residuals = self.block._replace(y=self.block.y - predictions[k], weights=rows)
        halves, shifts, _ = self._opposite(residuals if rows.any() else self.block)
        halves = halves._replace(coef=whole.coef[k] + halves.coef, weights=whole.weights[k] * halves.weights)
        parameters = LowRankParameters(
            *(_replaced(old, k, new) for old, new in zip(whole[:-1], halves[:-1], strict=True))
        )
        return Belief(parameters, _replaced(predictions, k, predictions[k] + shifts))

    def _opposite(self, block: Block) -> Belief:
        """Search for components ±D, from a random combination of the rows' matrices.

        Any part of D outside their span, such as an asymmetric part among symmetric matrices, would never be corrected.
        """
        blank, ties = blank_start(block, 2, self.floor), tie_matrix(2, symmetric=True)
        direction = block.X.correlate(block.row_weights * self.generator.standard_normal((1, block.y.size)))
        coef = tied(ties, direction * (math.sqrt(LEAST_SIGNAL) * blank.noise_std[0] / (np.linalg.norm(direction) or 1)))
        belief = Belief(blank._replace(coef=coef), block.X.multiply(coef))
        return pass_messages(belief, block, ties, self.floor)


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
