import numpy as np
import pytest

from regem.data.block import Block
from regem.data.storage import as_storage
from regem.engine.schedule import Schedule
from regem.engine.tuning import SelfTuned
from regem.engine.working_set import Effort
from regem.families import Gaussian
from regem.regression.layout import Structure
from regem.regression.problem import Columns, Options, Problem
from regem.regression.search.stepwise import missed_columns, without_weakest


@pytest.fixture(scope="module")
def problem():
    """y is the difference of two nearly equal columns, among noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 30))
    X[:, 1] = X[:, 0] + 0.05 * X[:, 1]
    rows = Block(y=10 * X[:, 0] - 8 * X[:, 1] + 0.3 * rng.normal(size=200))
    options = Options(Gaussian(), Structure(30), SelfTuned("auto"), robust=False)
    return Problem.of(Columns.of(as_storage(X), rows, options), rows, options, Gaussian())


def least_squares(problem, columns):
    return problem.task(1).run(problem.empty_start().on(np.array(columns)), Schedule.toward(1e-9), Effort(20))


def test_a_column_with_no_gradient_is_proposed_if_it_explains_the_rest(problem):
    fit = least_squares(problem, [0])
    assert problem.task(1).kkt_ratios(fit, problem.strength)[1] < 1
    assert 1 in missed_columns(problem.task(1), fit, problem.strength)


def test_dropping_a_slope_gives_the_fit_without_it(problem):
    dropped = without_weakest(problem.task(1), least_squares(problem, [0, 1, 7]), problem.strength)
    refit = least_squares(problem, [0, 1])
    np.testing.assert_allclose(dropped.parameters.coef, refit.on(np.array([0, 1, 7])).parameters.coef, atol=1e-4)
    assert without_weakest(problem.task(1), refit, problem.strength) is None
