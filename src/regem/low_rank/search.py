"""The start of a low-rank mixture for a given number of components, and the choice of that number."""

import logging
import math
from dataclasses import replace
from itertools import count

import numpy as np

from regem.arrays import Array
from regem.engine.components import Figures, ScoredFit, choose
from regem.engine.one_population import advantage
from regem.engine.predictive import EMPTY
from regem.engine.sampling import mean_and_variance
from regem.engine.subjects.covariance import FIRST_STD, first_root
from regem.engine.verdict import Verdict
from regem.low_rank.fitted import FittedLowRank
from regem.low_rank.model import LowRankMixture, LowRankParameters, tied
from regem.low_rank.problem import LowRankProblem
from regem.low_rank.start import blank_start, cold_start
from regem.low_rank.strength import LowRankFit, fit, fit_responsibilities

logger = logging.getLogger(__name__)

# A fit that only ranks the numbers of components ends at this change of the log-likelihood a row, or after these steps.
ROUGH_TOL = 1e-3
ROUGH_STEPS = 30
# Each component has an intercept, a noise level and a weight.
PARAMETERS_PER_COMPONENT = 3
# A small subgroup far from the others looks like outliers. So these are tried as a component if they are this many,
# and this share of all rows.
LEAST_SUBGROUP = 8
LEAST_SUBGROUP_SHARE = 0.01
# To be a subgroup, their mean y must lie this many of their standard deviations from the centre of y. Gross errors are
# more scattered than that.
LEAST_SEPARATION = 3.0


def given_start(problem: LowRankProblem, model: LowRankMixture, init: FittedLowRank | Array) -> LowRankParameters:
    """The start from a fitted model, or from responsibilities of shape (n, K)."""
    return _with_intercept(problem, model, _as_parameters(problem, model, init))


def _as_parameters(problem: LowRankProblem, model: LowRankMixture, init: FittedLowRank | Array) -> LowRankParameters:
    if not isinstance(init, FittedLowRank):
        return fit_responsibilities(
            model, problem.usual, blank_start(problem.usual, len(model.ties), model.noise.floor), init
        )
    matrices = tied(model.ties, init.matrices[: model.ties.shape[1]])
    coef, intercepts = problem.rows.X.standardized(matrices, init.intercepts)
    return LowRankParameters(coef, intercepts, init.noise_std, init.weights)


def find_start(problem: LowRankProblem, model: LowRankMixture, generator: np.random.Generator) -> LowRankParameters:
    """The cold start, with any random intercept.

    The start itself knows no such intercept, which is noise to it. So a mixture is also sought in y less the
    intercepts that one regression gives to the subjects.
    """
    start = _with_intercept(problem, model, _cold_start(problem, model, generator))
    if start.random_root is None or len(model.ties) == 1:
        return start
    single = _judge(problem, problem.model(1), find_start(problem, problem.model(1), generator)).fit.run.statistics
    if single.intercepts is None or (subjects := single.intercepts.terms.subjects) is None:
        return start
    y = problem.rows.y - subjects.effects[0, problem.rows.groups]
    centred = replace(problem, rows=problem.rows._replace(y=y), usual=problem.usual._replace(y=y))
    rival = _with_intercept(problem, model, _cold_start(centred, model, generator))
    return max(start, rival, key=lambda parameters: _judge(problem, model, parameters).score)


def _with_intercept(problem: LowRankProblem, model: LowRankMixture, start: LowRankParameters) -> LowRankParameters:
    """A rough fit with a random intercept if that is asked for or gains what BIC charges, and otherwise the start."""
    if problem.probes is None:
        return start
    spread = problem.bulk.spread
    wide = start._replace(noise_std=np.maximum(start.noise_std, FIRST_STD * spread), random_root=first_root(1, spread))
    run = fit(model, problem.rows, wide, ROUGH_STEPS, ROUGH_TOL).run
    sums = run.statistics.intercepts.covariance
    supported = sums.price(run.parameters.random_root) >= sums.per_parameter
    return run.parameters if supported or not problem.options.random_effects.automatic else start


def _cold_start(problem: LowRankProblem, model: LowRankMixture, generator: np.random.Generator) -> LowRankParameters:
    """The cold start does not see the outliers, so if they are many, they are tried as a subgroup too."""

    def cold(model: LowRankMixture) -> LowRankParameters:
        return cold_start(problem.usual, model.ties, model.noise.floor, problem.options.n_starts, generator)

    start, rows, n_components = cold(model), problem.rows, len(model.ties)
    if n_components == 1 or problem.options.symmetric:
        return start
    # Outliers with the same y count once, since a pile of ties is no subgroup.
    outlying = np.unique(rows.y[model.predictive(start, rows.X).posterior(rows)[1] > 0.5])
    if outlying.size < max(LEAST_SUBGROUP, LEAST_SUBGROUP_SHARE * rows.y.size):
        return start
    smaller = problem.model(n_components - 1)
    rough = fit(smaller, rows, cold(smaller), ROUGH_STEPS, ROUGH_TOL).run.parameters
    probabilities, outlier = smaller.predictive(rough, rows.X).posterior(rows)
    responsibilities = np.vstack([probabilities * (1 - outlier), outlier]).T
    blank = blank_start(problem.usual, n_components, model.noise.floor)
    rival = _judge(problem, model, fit_responsibilities(model, rows._replace(background=None), blank, responsibilities))
    # The new component's noise level is no guide to whether its rows lie together, because few rows overfit.
    mean, variance = mean_and_variance(rows.y - problem.bulk.center, rival.fit.run.statistics.rows[-1] + EMPTY)
    wins = mean**2 > LEAST_SEPARATION**2 * variance and rival.score > _judge(problem, model, start).score
    return rival.fit.run.parameters if wins else start


def best_number(problem: LowRankProblem, generator: np.random.Generator) -> tuple[LowRankFit, dict[str, Array]]:
    """A rough fit with the best number of components, and the record of the numbers tried."""
    models = map(problem.model, count(1))
    fits = (_judge(problem, model, find_start(problem, model, generator)) for model in models)
    return choose(fits, problem.rows.total_weight)


def _judge(problem: LowRankProblem, model: LowRankMixture, start: LowRankParameters) -> ScoredFit[LowRankFit]:
    """A rough fit, scored by its held-out likelihood less BIC's charge for the parameters outside the matrices."""
    rows, n_components = problem.rows, len(model.ties)
    rough = fit(model, rows, start, min(ROUGH_STEPS, problem.options.max_iter), ROUGH_TOL)
    held_out = model.held_out(rough.run.parameters, rough.run.statistics)
    charge = PARAMETERS_PER_COMPONENT * n_components * math.log(max(rows.total_weight, 2)) / 2
    score = held_out.log_likelihood(rows) - charge
    logger.info("n_components=%d: score %.1f", n_components, score)
    # A matrix of rank r has r·(rows + columns - r) free parameters.
    ranks, shape = rough.ranks[: model.ties.shape[1]], rough.run.parameters.coef.shape[1:]
    n_parameters = int(ranks @ (sum(shape) - ranks)) + PARAMETERS_PER_COMPONENT * n_components - 1
    figures = Figures.of(model.predictive(rough.run.parameters, rows.X), rows, n_parameters)

    def verdict(_: LowRankFit, gain: float) -> Verdict:
        return Verdict.of_held_out(min(gain, advantage(held_out, rows._replace(X=None))))

    return ScoredFit(rough, score, figures, verdict)
