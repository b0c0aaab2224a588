import numpy as np
import pytest

from regem.data.block import Block
from regem.data.storage import as_storage
from regem.engine.schedule import Schedule
from regem.engine.tuning import Unpenalised
from regem.engine.working_set import Effort
from regem.families import Gaussian
from regem.regression.held_out import held_out, likelihood_of
from regem.regression.layout import Structure
from regem.regression.problem import Columns, Options, Problem
from regem.regression.task import Solved


@pytest.mark.parametrize("group_size", [None, 2, 10])
def test_one_newton_step_is_the_refit_of_least_squares(group_size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4))
    groups = rng.permutation(60) // (group_size or 1)
    rows = Block(y=X.sum(axis=1) + rng.normal(size=60), groups=groups if group_size else None)
    options = Options(Gaussian(), Structure(4), Unpenalised())
    problem = Problem.of(Columns.of(as_storage(X), rows, options), rows, options, Gaussian())
    task, start = problem.task(1), problem.empty_start()
    fit, predictors = task.run(start, Schedule.toward(0), Effort(2)), np.zeros((1, 60))
    for group in np.unique(groups):
        others = task.without(groups == group)
        predictors[:, groups == group] = task.predictors(others.run(start, Schedule.toward(0), Effort(1)))[
            :, groups == group
        ]
    assert held_out(Solved(task, fit, 0)).log_likelihood == pytest.approx(
        likelihood_of(task, fit, predictors)[0], abs=0.02
    )
