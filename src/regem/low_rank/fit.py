"""The whole fit of a low-rank mixture: standardise, start, run EM and tune the penalty."""

import logging
import math
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.data.matrices import standardize_matrices
from regem.data.moments import column_moments
from regem.data.storage import Storage
from regem.engine.components import Rung, choose
from regem.engine.loop import Stop
from regem.engine.noise import NoiseRule
from regem.engine.one_population import are_distinct
from regem.engine.response import Bulk, mean_and_variance
from regem.engine.row_terms import EMPTY, row_posterior, row_terms
from regem.engine.suspects import wild_in_x
from regem.engine.tails import HEAVY_TAIL_FAINTNESS, is_crowded, shoulder_counts, too_many_wild
from regem.low_rank.model import GAUSSIAN, LowRankMixture, Parameters, tie_matrix, tied
from regem.low_rank.start import blank_start, cold_start
from regem.low_rank.strength import (
    CONCAVITY,
    Fit,
    choose_by_held_out,
    draw_noise,
    fit,
    fit_memberships,
    leaves_only_noise,
    noise_bound,
)

logger = logging.getLogger(__name__)

# A component with this many degrees of freedom a row interpolates its rows, and its likelihood means nothing.
SATURATION = 0.9
# A fit that only ranks the numbers of components ends at this change of the log-likelihood a row, or these steps.
RUNG_TOL = 1e-3
RUNG_STEPS = 30
# An intercept, a noise level and a weight.
PARAMETERS_PER_COMPONENT = 3
# Wild rows are tried as a subgroup if they are this many, and this share of all. Fewer would not be told from chance.
LEAST_SUBGROUP = 8
LEAST_SUBGROUP_SHARE = 0.01
# Their mean y must lie this many of their standard deviations from the centre. Gross errors are more scattered.
LEAST_SEPARATION = 3.0


class Options(NamedTuple):
    """The estimator's options. None stands for "auto" in `alpha` and `n_starts`."""

    penalty: str | None
    alpha: float | None
    symmetric: bool
    equal_noise: bool
    robust: bool
    n_starts: int | None
    max_iter: int
    tol: float


@dataclass(frozen=True)
class Problem:
    """Rows made ready, once for every number of components. `tame` is `block` without the rows of a far y."""

    block: Block
    tame: Block
    bulk: Bulk
    noise_draws: Array
    options: Options
    generator: np.random.Generator

    @classmethod
    def of(
        cls, storage: Storage, shape: tuple[int, int], rows: Block, options: Options, generator: np.random.Generator
    ) -> "Problem":
        bulk = Bulk.of(GAUSSIAN, rows)
        weights = rows.row_weights
        moments = column_moments(storage, weights)
        wild = wild_in_x(storage, moments) & options.robust
        design, weights = standardize_matrices(
            storage, shape, weights * ~wild, options.robust, None if wild.any() else moments
        )
        block = tame = rows._replace(X=design, weights=weights)
        if options.robust:
            block = bulk.with_background(GAUSSIAN, block)
            tame = block._replace(weights=weights * ~bulk.far(GAUSSIAN, rows))
        return cls(block, tame, bulk, draw_noise(block, generator), options, generator)

    def fit(self, n_components: int, init: Parameters | Array | None = None) -> Fit:
        """The fit from `init`, which is parameters in the user's units or responsibilities, or from a cold start."""
        model = self._model(n_components)
        return self._finish(model, self._start(model, init))

    def choose_components(self) -> tuple[Fit, dict[str, Array]]:
        """The fit with the best number of components, and the record of the numbers tried."""
        best, record = choose(map(self._rung, count(1)))
        return self._finish(best.model, best.run.parameters), record

    def _finish(self, model: LowRankMixture, start: Parameters) -> Fit:
        """Run to convergence, with less of a background if it would take rows that are only the tails of the noise."""
        options, block = self.options, self.block
        background = self.bulk if options.robust else None
        current = fit(model, block, start, options.max_iter, options.tol)
        if too_many_wild(current.run.statistics.counts, block):
            background, block = None, self.tame._replace(background=None)
        elif background and len(model.ties) == 1 and self._has_heavy_tails(current):
            background = background._replace(faintness=HEAVY_TAIL_FAINTNESS)
            block = background.with_background(GAUSSIAN, block)
        if block is not self.block:
            current = fit(model, block, start, options.max_iter, options.tol)
        if model.unit is not None:
            if (current.degrees_of_freedom > SATURATION * current.run.statistics.counts).any():
                current = replace(current, run=replace(current.run, stop=Stop.SATURATED))
        elif options.penalty != "mcp" and not leaves_only_noise(current, self.noise_draws):
            current = choose_by_held_out(current, block, options.max_iter, options.tol, self.generator)
        return replace(current, background=background)

    def _has_heavy_tails(self, single: Fit) -> bool:
        terms = single.model.row_terms(single.run.parameters, self.block)
        return is_crowded(shoulder_counts(terms.deviances[0] / single.run.parameters.noise_std**2, terms.rows[0]))

    def _rung(self, n_components: int) -> Rung[Fit]:
        model = self._model(n_components)
        return self._judge(model, self._start(model, None))

    def _judge(self, model: LowRankMixture, start: Parameters) -> Rung[Fit]:
        """A rough fit, scored by its held-out likelihood less BIC's charge for the parameters outside the matrices."""
        block, n_components = self.block, len(model.ties)
        rough = fit(model, block, start, min(RUNG_STEPS, self.options.max_iter), RUNG_TOL)
        parameters = rough.run.parameters
        arguments = (GAUSSIAN, *model.held_out(parameters, rough.run.statistics), parameters.weights)
        charge = PARAMETERS_PER_COMPONENT * n_components * math.log(max(block.total_weight, 2)) / 2
        score = row_terms(*arguments, block).log_likelihood - charge
        logger.info("n_components=%d: score %.1f", n_components, score)
        return Rung(rough, score, lambda: are_distinct(*arguments, block._replace(X=None)))

    def _model(self, n_components: int) -> LowRankMixture:
        options, ties = self.options, tie_matrix(n_components, self.options.symmetric)
        floor = self.bulk.noise_floor(self.block, n_components)
        noise = NoiseRule(floor, options.equal_noise, corrected=options.penalty is not None)
        model = LowRankMixture(
            ties, noise, noise_bound(self.noise_draws, 2), math.inf if options.penalty == "nuclear" else CONCAVITY
        )
        alpha = 0.0 if options.penalty is None else options.alpha
        return model if alpha is None else replace(model, level=alpha, unit=np.ones(ties.shape[1]))

    def _start(self, model: LowRankMixture, init: Parameters | Array | None) -> Parameters:
        if isinstance(init, Parameters):
            coef, intercept = self.block.X.standardized(tied(model.ties, model.free(init)), init.intercept)
            return init._replace(coef=coef, intercept=intercept)
        blank = blank_start(self.tame, len(model.ties), model.noise.floor)
        if init is not None:
            return fit_memberships(model, self.tame, blank, init)
        start = self._cold_start(model)
        if len(model.ties) == 1 or self.options.symmetric or not self._may_hide_subgroup(model, start):
            return start
        rival = self._judge(model, self._wild_rows_as_subgroup(model, blank))
        wins = self._last_is_subgroup(rival.fit) and rival.score > self._judge(model, start).score
        return rival.fit.run.parameters if wins else start

    def _cold_start(self, model: LowRankMixture) -> Parameters:
        return cold_start(self.tame, model.ties, model.noise.floor, self.options.n_starts, self.generator)

    def _shares(self, model: LowRankMixture, parameters: Parameters) -> Array:
        """Each row's probabilities of the components and, last, of being wild: shape (K + 1, n)."""
        predictors, variances = model.predictors(parameters, self.block.X), parameters.noise_std[:, None] ** 2
        probabilities, wild = row_posterior(GAUSSIAN, predictors, variances, parameters.weights, self.block)
        return np.vstack([probabilities * (1 - wild), wild])

    def _may_hide_subgroup(self, model: LowRankMixture, start: Parameters) -> bool:
        """Whether enough rows are wild for a subgroup, which the cold start would not have seen. Ties do not count."""
        wild = np.unique(self.block.y[self._shares(model, start)[-1] > 0.5])
        return wild.size >= max(LEAST_SUBGROUP, LEAST_SUBGROUP_SHARE * self.block.y.size)

    def _last_is_subgroup(self, current: Fit) -> bool:
        """Whether the last component's y lie together and apart. Its noise level is no guide: few rows overfit."""
        deviations, rows = self.block.y - self.bulk.center, current.run.statistics.rows[-1] + EMPTY
        level, variance = mean_and_variance(deviations, rows)
        return level**2 > LEAST_SEPARATION**2 * variance

    def _wild_rows_as_subgroup(self, model: LowRankMixture, blank: Parameters) -> Parameters:
        """The start in which the last component has the rows that one component fewer leaves wild."""
        smaller = self._model(len(model.ties) - 1)
        rough = fit(smaller, self.block, self._cold_start(smaller), RUNG_STEPS, RUNG_TOL)
        memberships = self._shares(smaller, rough.run.parameters).T
        return fit_memberships(model, self.block._replace(background=None), blank, memberships)
