import numpy as np
import pytest

from regem.data.block import Block
from regem.data.storage import as_storage
from regem.engine.schedule import Schedule
from regem.families.base import FAMILIES
from regem.regression.layout import Structure
from regem.regression.problem import Options, Setup
from regem.regression.search.stepwise import missed_columns, without_weakest
from regem.regression.task import move


@pytest.fixture(scope="module")
def setup():
    """y is the difference of two nearly equal columns, among noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 30))
    X[:, 1] = X[:, 0] + 0.05 * X[:, 1]
    rows = Block(y=10 * X[:, 0] - 8 * X[:, 1] + 0.3 * rng.normal(size=200))
    return Setup.of(as_storage(X), rows, Options(FAMILIES["gaussian"], Structure(30), robust=False))


def least_squares(setup, columns):
    (empty, start), columns = setup.empty_start(), np.array(columns)
    return setup.task(1).run(columns, move(start, empty, columns), Schedule.toward(1e-9), 20, None)


def test_a_column_with_no_gradient_is_proposed_if_it_explains_the_rest(setup):
    fit = least_squares(setup, [0])
    assert setup.task(1).pull(fit, setup.level)[1] < 1
    assert 1 in missed_columns(setup.task(1), fit, setup.level)


def test_dropping_a_slope_gives_the_fit_without_it(setup):
    dropped = without_weakest(setup.task(1), least_squares(setup, [0, 1, 7]), setup.level)
    refit = least_squares(setup, [0, 1])
    np.testing.assert_allclose(dropped.coef, refit.on(np.array([0, 1, 7])).coef, atol=1e-4)
    assert without_weakest(setup.task(1), refit, setup.level) is None
