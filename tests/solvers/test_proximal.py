import cvxpy as cp
import numpy as np
import pytest

from regem.penalties import L1, Nuclear
from regem.solvers.dispatch import minimize
from regem.solvers.proximal import proximal_gradient
from regem.solvers.quadratic import RowQuadratic

SHAPE = (5, 7)


def least_squares(n_rows, unit=1.0):
    rng = np.random.default_rng(0)
    rows = unit * rng.standard_normal((n_rows, 35))
    y = rows @ np.outer(rng.standard_normal(5), rng.standard_normal(7)).ravel() / unit + rng.standard_normal(n_rows)
    return RowQuadratic(rows, np.full(n_rows, 1 / n_rows), (y @ rows / n_rows).reshape(SHAPE)), y


@pytest.mark.parametrize("n_rows", [20, 100])
def test_nuclear_m_step_agrees_with_cvxpy(n_rows):
    quadratic, y = least_squares(n_rows)
    solution = minimize(quadratic, Nuclear(), 0.3, np.zeros(SHAPE))
    coef = cp.Variable(SHAPE)
    loss = cp.sum_squares(quadratic.rows @ cp.vec(coef, order="C") - y) / (2 * n_rows)
    cp.Problem(cp.Minimize(loss + 0.3 * cp.normNuc(coef))).solve(solver=cp.SCS, eps=1e-9)
    assert solution.optimal
    np.testing.assert_allclose(solution.coef, coef.value, atol=1e-5)


def test_any_penalty_with_a_prox_works():
    quadratic, _ = least_squares(30)
    quadratic, start = quadratic._replace(linear=quadratic.linear.ravel()), np.zeros(35)
    expected = minimize(quadratic, L1(), 0.2, start).coef
    np.testing.assert_allclose(proximal_gradient(quadratic, L1(), 0.2, start).coef, expected, atol=1e-4)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_units_do_not_matter(unit):
    expected = proximal_gradient(least_squares(50)[0], Nuclear(), 0.3, np.zeros(SHAPE)).coef
    solution = proximal_gradient(least_squares(50, unit)[0], Nuclear(), 0.3 * unit, np.zeros(SHAPE))
    assert solution.optimal
    np.testing.assert_allclose(solution.coef * unit, expected, atol=1e-7)


@pytest.mark.parametrize("limit", [{"max_steps": 3}, {"reduction": 0.1}])
def test_an_early_end_is_reported(limit):
    assert not proximal_gradient(least_squares(20)[0], Nuclear(), 0.01, np.zeros(SHAPE), **limit).optimal


def test_a_quadratic_without_a_linear_term_ends_at_zero():
    quadratic = least_squares(20)[0]._replace(linear=np.zeros(SHAPE))
    for start in (np.zeros(SHAPE), np.ones(SHAPE)):
        solution = proximal_gradient(quadratic, Nuclear(), 0.1, start)
        assert solution.optimal
        assert not solution.coef.any()
