from dataclasses import replace

import numpy as np
import pytest

from regem.data.block import Block
from regem.data.storage import as_storage
from regem.engine.schedule import Schedule
from regem.families.base import FAMILIES
from regem.regression.held_out import held_out, likelihood_of
from regem.regression.layout import Structure
from regem.regression.problem import Options, Setup


@pytest.mark.parametrize("group_size", [None, 2, 10])
def test_one_newton_step_is_the_refit_of_least_squares(group_size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4))
    groups = rng.permutation(60) // (group_size or 1)
    rows = Block(y=X.sum(axis=1) + rng.normal(size=60), groups=groups if group_size else None)
    setup = Setup.of(as_storage(X), rows, Options(FAMILIES["gaussian"], Structure(4), penalty=None))
    task, start = setup.task(1), setup.empty_start()
    fit, predictors = task.run(*start, Schedule.toward(0), 2, None), np.zeros((1, 60))
    for group in np.unique(groups):
        others = replace(task, rows=task.rows._replace(weights=1.0 * (groups != group)))
        predictors[:, groups == group] = task.predictors(others.run(*start, Schedule.toward(0), 1, None))[
            :, groups == group
        ]
    assert held_out(task, fit, 0).log_likelihood == pytest.approx(likelihood_of(task, fit, predictors), abs=0.02)
