"""The cold start of a sparse regression mixture: with the background, and where needed without it.

The few rows of a rare column with a large effect look like outliers. Once the background has taken them, they no longer
draw that column into the fit. So if the outliers share a column, the search runs again without the background.
"""

from dataclasses import replace

import numpy as np

from regem.arrays import Array
from regem.engine.schedule import Schedule
from regem.regression.criterion import Candidate
from regem.regression.problem import Problem
from regem.regression.search.growth import BRIEF, given_number, one_component
from regem.regression.search.number import best_number
from regem.regression.search.search import Search
from regem.regression.search.splits import FEWEST_OUTLIERS, OUTLIER_RANGE, Residuals
from regem.regression.search.ties import with_ties_of
from regem.regression.task import Fit

# Outliers share a column if its correlation with them passes the usual strength by this many standard errors.
SHARED_EXCESS = 1.0


def cold_start(
    problem: Problem, single: Candidate, n_components: int | None, generator: np.random.Generator
) -> tuple[Fit, dict[str, Array] | None]:
    """The best start for a number of components, or with None for the best number and the record of those tried."""

    def search(problem: Problem, single: Candidate) -> tuple[Fit, dict[str, Array] | None]:
        if n_components is None:
            return best_number(problem, single, generator)
        return given_number(problem, single, n_components, generator), None

    first, record = search(problem, single)
    plain = _without_background(problem, first)
    if plain is None:
        return first, record
    second, second_record = search(*one_component(plain))
    judge = Search.of(with_ties_of(problem, second), second.n_components)
    rival = judge.judge(judge.task.run(second, Schedule.toward(problem.strength), BRIEF))
    score = Search.of(with_ties_of(problem, first), first.n_components).judge(first).score
    wins = rival.sound and rival.score > score
    return (rival.fit, second_record) if wins else (first, record)


def _without_background(problem: Problem, fit: Fit) -> Problem | None:
    """If the fit's outliers share a column, the problem whose starts take all but the most extreme at face value."""
    task = problem.starting_task(fit.n_components)
    if task.rows.total_weight - fit.statistics.counts.sum() < FEWEST_OUTLIERS:
        return None
    residuals = Residuals.of(task, fit)
    nearest = np.take_along_axis(residuals.values, np.abs(residuals.values).argmin(axis=0)[None], axis=0)[0]
    signs = np.sign(nearest) * residuals.outliers
    if np.abs(task.design.correlate(signs[None])).max() <= (problem.strength + SHARED_EXCESS) * np.linalg.norm(signs):
        return None
    extreme = np.abs(nearest) > OUTLIER_RANGE * np.median(np.abs(nearest[residuals.outliers]))
    return replace(problem, left_out=problem.left_out | extreme, starts_have_background=False)
