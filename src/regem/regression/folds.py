"""Cross-validation of the sparse fit with its choice of columns, which leaving one row out cannot see."""

import math
from dataclasses import replace

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.schedule import Schedule
from regem.regression.held_out import likelihood_of
from regem.regression.task import Fit, Task

FOLDS = 10
# Each fold starts with no slopes. It explores under a lasso at this share of the strength, and then takes up the
# task's own penalty, each for this many steps.
INITIAL_SHARE = 0.3
STEPS = 8


def cross_validated(task: Task, fit: Fit, strength: float) -> float:
    """The held-out log-likelihood when every fold selects its columns afresh. The task has fixed memberships."""
    none, folds = fit.columns[:0], _folds(task.rows)
    light = INITIAL_SHARE * strength
    schedule = Schedule.toward(strength, light)
    start = task.run(none, fit.on(none), schedule, 2, None).parameters
    predictors = np.zeros((len(start.coef), folds.size))
    for fold in np.unique(folds):
        left_out = folds == fold
        training = replace(task, rows=task.rows._replace(weights=task.rows.row_weights * ~left_out))
        lasso = training.with_model(concavity=math.inf).grow(none, start, Schedule.toward(light), STEPS, 0.0, 1)
        refit = training.grow(*lasso[:2], schedule, STEPS, 0.0, 2)
        predictors[:, left_out] = training.predictors(refit)[:, left_out]
    return likelihood_of(task, fit, predictors)


def _folds(rows: Block) -> Array:
    """Whole groups, dealt out in the order of their mean y: balanced, and the same for the rows in any order."""
    groups = rows.units
    means = np.bincount(groups, rows.y) / np.maximum(np.bincount(groups), 1)
    return np.argsort(np.argsort(means, kind="stable"))[groups] % FOLDS
