"""The columns that explain membership, sought once the components have been found.

One pass over X gives every column's score for the gates. The best column then has to pass a likelihood ratio test,
which also holds for rare columns and for subjects, and the pass is repeated. Where no score stands out, the fit goes
on as if there were no such step.
"""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from regem.arrays import Array
from regem.engine.schedule import Schedule
from regem.engine.working_set import Effort
from regem.regression.criterion import is_sound
from regem.regression.problem import Problem
from regem.regression.task import Fit, Start

logger = logging.getLogger(__name__)

# About this share of the tables whose membership no column explains get a gate by chance.
FALSE_GATES = 0.01
# The score understates the likelihood ratio of a column that is related to those in the model. So a column is tested
# if its score reaches this share of the threshold, and this many are tested after each pass.
PROMISING = 0.7
MOST_TESTED = 3
REFIT = Effort(100, 0.02)


def with_gates_on(problem: Problem, columns: Array) -> Problem:
    """The problem whose gates use the masked columns, and have no penalty on them."""
    structure = problem.options.structure._replace(gating=columns if columns.any() else None, free_gates=True)
    return replace(problem, options=problem.options._replace(structure=structure))


def find_gates(problem: Problem, start: Start) -> tuple[Problem, Start]:
    """The problem and the start with gates on the columns that explain membership. With none, both as they were."""
    if start.n_components == 1 or not (problem.options.finds_gates and problem.options.self_tuned):
        return problem, start
    terms = _Terms.of(problem, start.n_components)
    if not (promising := terms.promising(problem, start, [])):
        return problem, start
    logger.info("seeking the columns that explain membership")

    def refitted(fit: Start, chosen: list[int]) -> Fit:
        return _refitted(with_gates_on(problem, terms.columns(chosen)), fit)

    def passes(term: int, wider: Fit, narrower: Fit) -> bool:
        gain = wider.statistics.log_likelihood - narrower.statistics.log_likelihood
        return bool(2 * gain > terms.thresholds[term])

    best, chosen = refitted(start, []), list[int]()
    while promising:
        term, *promising = promising
        wider, gated = refitted(best, [*chosen, term]), with_gates_on(problem, terms.columns([*chosen, term]))
        if passes(term, wider, best) and is_sound(gated.starting_task(start.n_components), wider):
            best, chosen = wider, [*chosen, term]
            promising = terms.promising(gated, best, chosen)
    # An early choice may only have stood in for later ones.
    for term in chosen[:-1]:
        others = [other for other in chosen if other != term]
        if not passes(term, best, narrower := refitted(best, others)):
            best, chosen = narrower, others
    return (with_gates_on(problem, terms.columns(chosen)), best) if chosen else (problem, start)


class _Terms(NamedTuple):
    """What may enter the gates. A term is one column, or a group of columns such as the levels of a category.

    `codes` has each column's term, or -1 for a column that is constant or that the user keeps out. `thresholds` has
    the chi-square quantile that each term's likelihood ratio statistic must pass.
    """

    codes: Array
    thresholds: Array

    @classmethod
    def of(cls, problem: Problem, n_components: int) -> "_Terms":
        structure, usable = problem.options.structure, problem.design.scale > 0
        if structure.factors is not None:
            usable &= np.isfinite(structure.factors)
        codes = np.where(usable, np.arange(usable.size) if structure.groups is None else structure.groups, -1)
        sizes = np.bincount(codes[usable], minlength=1)
        freedom = np.arange(1, sizes.max() + 1) * (n_components - 1)
        quantiles = special.chdtri(freedom, FALSE_GATES / max(int(np.count_nonzero(sizes)), 1))
        return cls(codes, np.r_[np.inf, quantiles][sizes])

    def columns(self, chosen: list[int]) -> Array:
        """A mask of the columns of the chosen terms."""
        return np.isin(self.codes, chosen)

    def promising(self, problem: Problem, fit: Start, chosen: list[int]) -> list[int]:
        """The other terms that are worth a test, the best first."""
        usable = self.codes >= 0
        statistics = np.bincount(self.codes[usable], _score_statistics(problem, fit)[usable], self.thresholds.size)
        ratios = statistics / self.thresholds
        ratios[chosen] = 0
        passed = np.flatnonzero(ratios > PROMISING)
        return passed[np.argsort(-ratios[passed], kind="stable")][:MOST_TESTED].tolist()


def _score_statistics(problem: Problem, fit: Start) -> Array:
    """UᵀC⁺U for each standardised column, with U = Σ_i x_i·(r_i - π_i) and C the summed covariance of r - π.

    A subject has one membership, and so is one term of C.
    """
    task = problem.starting_task(fit.n_components)
    parts = task.expectations(fit)
    units = np.hstack([part.terms.units for part in parts])
    masses = units.sum(axis=0)
    if task.model.gated:
        residuals = np.hstack([part.terms.scores[fit.n_components :] for part in parts])
    else:
        residuals = units - np.outer(units.sum(axis=1) / masses.sum(), masses)
    # The residuals sum to zero over the components, so the first says nothing more.
    scores = problem.design.correlate(residuals := residuals[1:])
    if task.rows.groups is not None:
        residuals = np.array([np.bincount(task.rows.groups, own) for own in residuals])
        masses = np.bincount(task.rows.groups, masses)
    covariance = residuals / np.where(masses > 0, masses, 1) @ residuals.T
    return np.vecdot(scores.T, scores.T @ np.linalg.pinv(covariance, hermitian=True))


def _refitted(problem: Problem, fit: Start) -> Fit:
    """The maximum of the likelihood in the problem's gates and the fit's nonzero slopes."""
    task, gating = problem.starting_task(fit.n_components), problem.options.structure.gating
    start = fit.on(np.union1d(fit.support, np.flatnonzero([] if gating is None else gating)))
    model, parameters = task.model.on(start.columns), start.parameters
    if len(parameters.coef) != len(model.layout.index):
        parameters = model.copies(parameters, np.arange(fit.n_components))
    elif gating is not None:
        parameters.coef[fit.n_components :, 1:] *= gating[start.columns]
    start = Start(start.columns, parameters)
    free = task.with_selection_unpenalised(start, np.where(task.model.layout.factors == 0, 0, np.inf))
    return free.run(start, Schedule.toward(problem.strength), REFIT)
