"""Each problem here gets the right one of the sparse and the dense fit only with the rule that its test names."""

import numpy as np
from sklearn.metrics import r2_score

from regem import MissingCovariateRegression, SparseRegressionMixture
from regem.datasets import make_regression_mixture


def fit_and_r2(n_rows, n_columns, penalty="auto", **design):
    """One regression, and its R² on 500 new rows."""
    data = make_regression_mixture(n_rows + 500, n_columns, weights=(1,), **design)
    fit = SparseRegressionMixture(1, penalty=penalty).fit(data.X[:n_rows], data.y[:n_rows])
    return fit, r2_score(data.y[n_rows:], fit.predict(data.X[n_rows:]))


def test_a_narrow_win_of_the_dense_fit_leaves_the_sparse_one():
    assert not fit_and_r2(100, 12, n_informative=4, signal=1, random_state=0)[0].shrunk_


def test_cross_validation_shows_that_the_sparse_fit_chose_its_columns_by_luck():
    design = {"n_informative": 20, "signal": 2, "correlation": 0.8, "random_state": 2}
    assert fit_and_r2(80, 200, **design)[1] > fit_and_r2(80, 200, "mcp", **design)[1] + 0.04


def test_insecure_slopes_call_for_the_dense_fit_where_the_probe_finds_nothing():
    design = {"n_informative": 15, "signal": 2, "correlation": 0.9, "random_state": 0}
    assert fit_and_r2(80, 100, **design)[1] > fit_and_r2(80, 100, "mcp", **design)[1] + 0.03


def test_a_dense_fit_that_is_short_of_rows_gains_by_the_ridge_regression():
    design = {"n_informative": 150, "signal": 3, "correlation": 0.7, "random_state": 0}
    assert fit_and_r2(80, 150, **design)[1] > fit_and_r2(80, 150, "elasticnet", **design)[1] + 0.02


def test_slopes_that_only_correct_the_filling_are_no_dense_signal():
    rng = np.random.default_rng(0)
    X = make_regression_mixture(600, 45, correlation=0.8, random_state=0).X
    y = X[:, [3, 12, 21, 31]] @ [2, -2, 2, 2] + rng.normal(size=600)
    X[60:, ::3] = np.nan
    assert MissingCovariateRegression().fit(X, y).support_.sum() <= 6


def test_the_probe_finds_a_dense_signal_that_left_the_sparse_fit_empty():
    # Under the group penalty no ridge regression is tried, so only the lasso's probe can call for the dense fit.
    assert fit_and_r2(150, 100, "group", n_informative=60, signal=2, random_state=1)[1] > 0.3


def test_noise_that_fools_the_probe_does_not_get_a_dense_fit():
    rng = np.random.default_rng(18)
    assert not SparseRegressionMixture(1).fit(rng.normal(size=(200, 30)), rng.normal(size=200)).support_.any()
