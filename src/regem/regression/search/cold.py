"""The cold start of a sparse regression mixture, with and where needed without the guard against wild rows.

The few carriers of a rare column with a large effect look like wild rows, and once the background has them nothing
pulls that column in. What gives them away is that they share it.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from regem.engine.schedule import Schedule
from regem.regression.problem import Setup
from regem.regression.search.ladder import COARSE_TOLERANCE, Start, climb_to, climb_to_best, first_rung, search_for
from regem.regression.search.splits import LEAST_WILD, WILD_RANGE, Residuals
from regem.regression.task import Fit

# Wild rows share a column if its correlation with them passes the usual strength by this many standard errors.
SHARED_EXCESS = 1.0
# EM steps that give the background back to an end point that was found without it.
GUARDED_STEPS = 6


def cold_start(setup: Setup, n_components: int | None, generator: np.random.Generator) -> Start:
    """The best start for a number of components, or with None for the best number."""
    climb = climb_to_best if n_components is None else partial(climb_to, n_components)
    guarded = climb(setup, first_rung(setup), generator)
    unguarded = _unguarded(setup, guarded.fit)
    if unguarded is None:
        return guarded
    other = climb(unguarded, first_rung(unguarded), generator)
    search = search_for(setup, other.fit.parameters.weights.size)
    rival = search.judge(search.task.run(*other.fit[:2], Schedule.toward(setup.level), GUARDED_STEPS, COARSE_TOLERANCE))
    held = search_for(setup, guarded.fit.parameters.weights.size).judge(guarded.fit)
    return other._replace(fit=rival.fit) if rival.sound and rival.score > held.score else guarded


def _unguarded(setup: Setup, fit: Fit) -> Setup | None:
    """If the fit's wild rows share a column, the setup whose starts take all but the most extreme at face value."""
    task = setup.starting_task(fit.parameters.weights.size)
    if task.rows.total_weight - fit.statistics.counts.sum() < LEAST_WILD:
        return None
    residuals = Residuals.of(task, fit)
    nearest = np.take_along_axis(residuals.values, np.abs(residuals.values).argmin(axis=0)[None], axis=0)[0]
    signs = np.sign(nearest) * residuals.wild
    if np.abs(task.design.correlate(signs[None])).max() <= (setup.level + SHARED_EXCESS) * np.linalg.norm(signs):
        return None
    extreme = np.abs(nearest) > WILD_RANGE * np.median(np.abs(nearest[residuals.wild]))
    return replace(setup, levers=setup.levers | extreme, guarded=False)
