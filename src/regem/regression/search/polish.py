"""Moves from an end point of a regression mixture to a better one nearby. The extended BIC accepts or refuses each."""

import numpy as np

from regem.engine.schedule import Schedule
from regem.engine.tuning import Convex
from regem.engine.working_set import Effort
from regem.regression.criterion import Candidate, count_slopes
from regem.regression.search.search import LEAST_SHARE, ROUGH_TOLERANCE, SETTLING_STEPS, Recipe, Search
from regem.regression.search.stepwise import missed_columns, without_weakest
from regem.regression.task import Fit, Solved

# The recipe by which an end point explores again. It is lightened if CROWDED slopes are under MARGINAL times the size
# at which they enter.
AGAIN = Recipe(0.3, Convex(), 12)
MARGINAL = 2.0
CROWDED = 2
# A slope over this multiple of that size is no stand-in for a column that a screen left out.
SECURE = 6.0
# A component whose residual variance is over this share of what its slopes explain may still lack some.
ROUGH = 0.1
# Missed columns are added at most this many times before the penalty returns.
ADDING_ROUNDS = 3
# EM steps after columns are added, and after a slope is dropped.
ADDING_STEPS = 2
DROPPING_STEPS = 6


def improve(search: Search, best: Candidate) -> Candidate:
    """Explore again from an end point, under a light lasso, for as long as that helps.

    Columns that a large noise level hid get in, and a column can take the place of a correlated stand-in.
    """
    if not search.strength:
        return best
    best = _with_dropped(search, best)
    while True:
        crowded = count_slopes(Solved(search.task, best.fit, search.strength), 0, MARGINAL) >= CROWDED
        recipe = search.lightened(AGAIN) if crowded else AGAIN
        again = _with_dropped(search, search.explore(best.fit, recipe))
        if not again.beats(best) and not (again := _with_added(search, best)).beats(best):
            return best
        best = again


def complete(search: Search, best: Candidate, saw_all_rows: bool) -> Candidate:
    """Improve an end point that was found on screened columns, with as much effort as its state calls for.

    Holes weaken the screen, so that it can leave out most of a small component's columns.
    """
    rough = _is_rough(best.fit)
    if saw_all_rows and (rough or best.fit.statistics.noise.missing is not None):
        return improve(search, best)
    return stepwise(search, best, even_if_secure=rough)


def stepwise(search: Search, best: Candidate, even_if_secure: bool = False) -> Candidate:
    """Drop and add columns for as long as that helps. It reads the table far less often than `improve`."""
    if search.strength and (even_if_secure or count_slopes(Solved(search.task, best.fit, search.strength), 0, SECURE)):
        best = _with_dropped(search, best)
        while (again := _with_added(search, best)).beats(best):
            best = again
    return best


def _is_rough(fit: Fit) -> bool:
    own = slice(fit.parameters.weights.size)
    slopes = fit.parameters.coef[own, 1:]
    explained = np.vecdot(slopes, np.vecdot(fit.statistics.grams[own, 1:, 1:], slopes[:, None]))
    return bool((fit.statistics.counts > ROUGH * explained).any())


def _with_added(search: Search, best: Candidate) -> Candidate:
    """Fit the missed columns beside the selected ones with next to no penalty, and let the penalty choose again."""
    task, fit, light = search.task, best.fit, LEAST_SHARE * search.strength
    for _ in range(ADDING_ROUNDS):
        if not (missed := missed_columns(task, fit, search.strength)).size:
            break
        columns = np.union1d(fit.support, missed)
        fit = task.run(fit.on(columns), Schedule.toward(light), Effort(ADDING_STEPS))
    if fit is best.fit:
        return best
    return _with_dropped(search, search.settle(fit, light, SETTLING_STEPS))


def _with_dropped(search: Search, best: Candidate) -> Candidate:
    task, schedule = search.task, Schedule.toward(search.strength)
    while (start := without_weakest(task, best.fit, search.strength)) is not None:
        again = search.judge(task.run(start, schedule, Effort(DROPPING_STEPS, ROUGH_TOLERANCE)))
        if not again.beats(best):
            break
        best = again
    return best
