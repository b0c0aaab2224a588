"""Cross-validation of the sparse fit with its choice of columns, which leaving one row out cannot see."""

from dataclasses import replace

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.schedule import Schedule
from regem.selection.columns import Fit, Task
from regem.selection.held_out import likelihood_of

FOLDS = 10
# Each fold starts with only the secure slopes, at this share of the strength, and takes this many steps.
INITIAL_SHARE = 0.5
STEPS = 8


def cross_validated(task: Task, fit: Fit, strength: float, secure: Array) -> float:
    """The held-out log-likelihood when every fold selects its columns afresh, starting from the `secure` ones.

    The task has fixed memberships.
    """
    folds = _folds(task.rows)
    weights = np.ones(folds.size) if task.rows.weights is None else task.rows.weights
    schedule = Schedule.toward(strength, INITIAL_SHARE * strength)
    start = task.run(secure, fit.on(secure), schedule, 2, None).parameters
    predictors = np.zeros((len(start.coef), folds.size))
    for fold in np.unique(folds):
        left_out = folds == fold
        training = replace(task, rows=task.rows._replace(weights=weights * ~left_out))
        refit = training.grow(secure, start, schedule, STEPS, 0.0, 2)
        predictors[:, left_out] = training.predictors(refit)[:, left_out]
    return likelihood_of(task, fit, predictors)


def _folds(rows: Block) -> Array:
    """Whole groups, dealt out in the order of their mean y: balanced, and the same for the rows in any order."""
    groups = np.arange(rows.y.size) if rows.groups is None else rows.groups
    means = np.bincount(groups, rows.y) / np.maximum(np.bincount(groups), 1)
    return np.argsort(np.argsort(means, kind="stable"))[groups] % FOLDS
