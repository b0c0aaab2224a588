"""Moves from a fit of a regression mixture to a better one nearby. The extended BIC accepts or refuses each.

There are three: to drop the weakest slope, to add the columns that the penalty overlooked, and to explore again under
a light lasso. The last reads the whole table many times, and the first two only a few times.
"""

import numpy as np

from regem.engine.schedule import Schedule
from regem.engine.working_set import Effort
from regem.regression.criterion import Candidate, count_slopes
from regem.regression.search.search import LASSO, LEAST_SHARE, ROUGH_TOLERANCE, SETTLING_STEPS, Search
from regem.regression.search.stepwise import missed_columns, without_weakest
from regem.regression.task import Solved

# The penalty and the number of steps with which a fit explores again.
AGAIN = LASSO._replace(steps=12)
# To save time, `stepwise` passes over a fit whose slopes are all this many times the size at which they enter.
SECURE = 6.0
# One missed column can hide another, so columns are added up to this many times before the penalty returns.
ADDING_ROUNDS = 3
# EM steps after columns are added, and after a slope is dropped.
ADDING_STEPS = 2
DROPPING_STEPS = 6


def improve(search: Search, best: Candidate) -> Candidate:
    """Make all three moves for as long as they help.

    Exploring again lets in the columns that a large noise level hid, and lets a column take the place of a
    correlated stand-in.
    """
    if not search.strength:
        return best
    best = _with_dropped(search, best)
    while True:
        again = _with_dropped(search, search.explore(best.fit, AGAIN))
        if not again.beats(best) and not (again := _with_added(search, best)).beats(best):
            return best
        best = again


def stepwise(search: Search, best: Candidate, even_if_secure: bool = False) -> Candidate:
    """Drop and add columns for as long as that helps."""
    if search.strength and (even_if_secure or count_slopes(Solved(search.task, best.fit, search.strength), 0, SECURE)):
        best = _with_dropped(search, best)
        while (again := _with_added(search, best)).beats(best):
            best = again
    return best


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
