"""The coordinate-descent kernel on a Gram matrix, and the working-set solver around it, on the same problems."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import ElasticNet, Lasso
from sparse_problems import DESIGNS, as_gram, as_rows, assert_optimal, assert_stationary, least_squares

from regem.penalties import L1, SparsePenalty
from regem.solvers.dispatch import minimize

pytestmark = [pytest.mark.parametrize("form", [as_gram, as_rows]), pytest.mark.filterwarnings("error::RuntimeWarning")]


def solve(form, X, y, penalty, strength, start=None):
    solution = minimize(form(X, y), penalty, strength, np.zeros(X.shape[1]) if start is None else start)
    assert solution.optimal
    return solution.coef


def uneven_groups(size):
    return np.r_[0, 1, 4, np.arange(6, size, 5), size]


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("strength", [0.3, 1e-3])
def test_lasso_matches_cvxpy(form, design, strength):
    X, y = least_squares(0, design)
    assert_optimal(solve(form, X, y, L1(), strength), X, y, L1(), strength)


@pytest.mark.parametrize("design", ["tall", "wide"])
def test_lasso_and_elastic_net_match_scikit_learn(form, design):
    X, y = least_squares(1, design)
    exact = {"fit_intercept": False, "tol": 1e-13, "max_iter": 100_000}
    np.testing.assert_allclose(solve(form, X, y, L1(), 0.05), Lasso(0.05, **exact).fit(X, y).coef_, atol=1e-6)
    net = ElasticNet(0.2, l1_ratio=0.25, **exact).fit(X, y)
    np.testing.assert_allclose(solve(form, X, y, SparsePenalty(ridge=3.0), 0.05), net.coef_, atol=1e-6)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("grouped", [False, True])
def test_unequal_free_and_excluded_coefficients_match_cvxpy(form, design, grouped):
    X, y = least_squares(2, design)
    rng, size = np.random.default_rng(2), X.shape[1]
    factors = rng.uniform(0.5, 2, size)
    factors[[0, 7, 12]], factors[[1, 9]] = 0, np.inf
    penalty = SparsePenalty(factors, uneven_groups(size) if grouped else None, ridge=0.1 * (design == "tall"))
    strength = rng.uniform(0.05, 0.1, size)
    assert_optimal(solve(form, X, y, penalty, strength, rng.normal(size=size)), X, y, penalty, strength)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10_000),
    design=st.sampled_from(DESIGNS),
    grouped=st.booleans(),
    concavity=st.sampled_from([np.inf, 3.0, 1.5]),
    ridge=st.sampled_from([0.0, 0.5]),
    strength=st.floats(0.01, 3),
    warm=st.floats(0, 1),
)
def test_the_answer_is_stationary(form, seed, design, grouped, concavity, ridge, strength, warm):
    X, y = least_squares(seed, design)
    rng, size = np.random.default_rng(seed), X.shape[1]
    penalty = SparsePenalty(rng.uniform(0.5, 2, size), uneven_groups(size) if grouped else None, concavity, ridge)
    start = rng.normal(size=size) * (rng.random(size) < warm)
    assert_stationary(solve(form, X, y, penalty, strength, start), X, y, penalty, strength)


def test_mcp_does_not_shrink_large_coefficients(form):
    X, y = least_squares(3)
    coef = solve(form, X, y, SparsePenalty(concavity=3.0), 0.25)
    np.testing.assert_allclose(coef, np.r_[np.linalg.lstsq(X[:, :3], y)[0], np.zeros(21)], atol=1e-7)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("strength", [0.0, 1e-200])
def test_no_penalty_gives_least_squares(form, design, strength):
    X, y = least_squares(4, design)
    residuals = y - X @ solve(form, X, y, L1(), strength)
    np.testing.assert_allclose(X.T @ residuals / len(X), 0, atol=1e-5)


def test_an_infinite_factor_excludes_even_at_strength_zero(form):
    X, y = least_squares(4)
    coef = solve(form, X, y, SparsePenalty(np.r_[np.inf, np.ones(23)], uneven_groups(24)[[0, 2, -1]]), 0.0)
    np.testing.assert_allclose(coef, np.r_[0, np.linalg.lstsq(X[:, 1:], y)[0]], atol=1e-6)


def test_the_largest_kkt_ratio_is_the_strength_at_which_all_is_zero(form):
    X, y = least_squares(5)
    penalty = SparsePenalty(np.linspace(1, 2, 24), uneven_groups(24))
    largest = penalty.kkt_ratios(X.T @ y / len(X), 1.0).max()
    assert not solve(form, X, y, penalty, 1.001 * largest, np.ones(24)).any()
    assert solve(form, X, y, penalty, 0.999 * largest).any()


@pytest.mark.parametrize("unit", [1e-14, 1e14])
def test_the_answer_follows_the_units_of_y(form, unit):
    X, y = least_squares(6, "wide")
    expected = solve(form, X, y, L1(), 0.05)
    np.testing.assert_allclose(solve(form, X, unit * y, L1(), unit * 0.05) / unit, expected, atol=1e-6)


def test_the_answer_follows_the_units_of_the_columns(form):
    X, y = least_squares(6, "wide")
    units = np.logspace(-6, 6, 60)
    expected = solve(form, X, y, L1(), 0.05)
    np.testing.assert_allclose(solve(form, X * units, y, L1(), 0.05 * units) * units, expected, atol=1e-6)


def test_inputs_are_untouched(form):
    X, y = least_squares(7)
    quadratic, start = form(X, y), np.r_[np.ones(4), np.zeros(20)]
    arrays = [start, *quadratic[:3]]
    copies = [array.copy() for array in arrays]
    minimize(quadratic, L1(), 0.1, start)
    np.testing.assert_equal(arrays, copies)


@pytest.mark.parametrize("column", [0.0, 1.0])
def test_an_unbounded_problem_is_not_called_optimal(form, column):
    quadratic = form(np.full((5, 2), column), np.ones(5))._replace(linear=np.array([1.0, -1.0]))
    assert not minimize(quadratic, L1(), 0.1, np.zeros(2)).optimal
