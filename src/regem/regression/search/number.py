"""The number of components of a sparse regression mixture, and the evidence for it."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from regem.arrays import Array
from regem.engine.components import Figures, ScoredFit, choose
from regem.engine.one_population import advantage
from regem.engine.schedule import Schedule
from regem.engine.verdict import Verdict
from regem.regression.criterion import Candidate, count_parameters
from regem.regression.held_out import held_out
from regem.regression.problem import Problem
from regem.regression.search.growth import FIRST, next_number, polished
from regem.regression.search.search import Search
from regem.regression.search.ties import with_ties_of
from regem.regression.task import Fit, Solved, Task

logger = logging.getLogger(__name__)


def best_number(problem: Problem, single: Candidate, generator: np.random.Generator) -> tuple[Fit, dict[str, Array]]:
    """The best fit over the numbers of components, and the record of those tried."""

    def verdict(fit: Fit, smaller: Fit, gain: float) -> Verdict:
        return Verdict.of_search(_evidence(problem, fit, gain), _by_chance(problem, smaller, generator))

    def fits() -> Iterator[ScoredFit[Fit]]:
        best = polished(problem, single)
        while True:
            fit, task = best.fit, _task(problem, best.fit)
            figures = Figures.of(task.predictive(fit), task.rows, count_parameters(task, fit))
            yield ScoredFit(fit, best.score if best.sound else -math.inf, figures, partial(verdict, fit))
            if fit.n_components >= problem.family.most_components(problem.rows):
                return
            best = next_number(problem, best, generator)

    return choose(fits(), problem.rows.total_weight, problem.n_candidates if problem.options.penalised else 1)


def _task(problem: Problem, fit: Fit) -> Task:
    """The fit's task under the family's own density, which the overdispersion of a start does not widen."""
    task = with_ties_of(problem, fit).starting_task(fit.n_components)
    return task.with_model(replace(task.model, widened=False))


def _evidence(problem: Problem, fit: Fit, gain: float) -> float:
    """The lesser of the fit's gain in the extended BIC and its advantage over one flexible population.

    A pair has one component more than its rival, and is charged that component's share of the fit's optimism. As in
    AIC, that is 1 for each slope, but the common ones serve the rival as well.
    """
    task, differing = _task(problem, fit), fit.on(np.setdiff1d(fit.support, fit.common))
    own_slopes = differing.parameters.coef[: fit.n_components, 1:]
    optimism = float(np.count_nonzero(own_slopes))
    if task.rows.groups is not None:
        # A component of a few subjects also fits their own quirks, which no simulation from the model has.
        held = held_out(Solved(with_ties_of(problem, fit).starting_task(fit.n_components), fit, problem.strength))
        optimism = max(fit.statistics.log_likelihood - held.log_likelihood, 0)
    return min(gain, advantage(task.predictive(fit), task.rows) - optimism / fit.n_components)


def _by_chance(problem: Problem, fit: Fit, generator: np.random.Generator) -> Iterator[float]:
    """The evidence for one more component in one table after another whose y is drawn from the fit."""
    predictive = _task(problem, fit).predictive(fit)
    while True:
        logger.info("a close call: searching a simulated table")
        simulated = replace(problem, rows=predictive.simulated(problem.rows, generator))
        search = Search.of(with_ties_of(simulated, fit), fit.n_components)
        parent = polished(simulated, search.judge(search.task.grow(fit, Schedule.toward(problem.strength), FIRST)))
        found = next_number(simulated, parent, generator)
        gain = found.score - parent.score if found.sound else -math.inf
        yield _evidence(simulated, found.fit, gain) if gain > 0 else gain
