import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from regem import MissingCovariateRegression, SparseRegressionMixture
from regem.datasets import make_missing_covariates, make_regression_mixture

seeded = settings(max_examples=6, deadline=None, derandomize=True)


def error(coef, truth):
    return np.linalg.norm(coef - truth) / np.linalg.norm(truth)


def hide(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def mean_filled(X):
    return np.where(np.isnan(X), np.nanmean(X, axis=0), X)


@pytest.fixture(scope="module")
def data():
    """The first 400 rows train the fit."""
    return make_missing_covariates(2400, 150, missing=0.3, correlation=0.8)


@pytest.fixture(scope="module")
def fit(data):
    return MissingCovariateRegression().fit(data.X[:400], data.y[:400])


@pytest.mark.parametrize(
    "problem",
    [{"correlation": 0}, {"correlation": 0.8}, {"correlation": 0, "n_factors": 5}, {"missing": 0.45}],
    ids=["independent", "chain", "factors", "45% missing"],
)
def test_finds_the_support_without_bias(problem):
    data = make_missing_covariates(500, 300, **{"missing": 0.3} | problem)
    fit = MissingCovariateRegression().fit(data.X, data.y)
    assert_array_equal(fit.support_, data.coef != 0)
    assert error(fit.coef_, data.coef) < 0.09
    assert fit.noise_std_ == pytest.approx(1, abs=0.25)
    assert fit.converged_


def test_beats_mean_filling_and_independent_columns(data, fit):
    X, y = data.X[:400], data.y[:400]
    filled = MissingCovariateRegression().fit(mean_filled(X), y)
    independent = MissingCovariateRegression(covariate_model="independent").fit(X, y)
    assert error(fit.coef_, data.coef) < error(filled.coef_, data.coef) / 2
    assert_allclose(independent.impute(X), mean_filled(X), atol=1e-12)
    assert fit.score(data.X[400:], data.y[400:]) > independent.score(data.X[400:], data.y[400:]) + 0.05


def test_missing_values_that_follow_observed_values_cause_no_bias():
    data = make_missing_covariates(1500, 40, n_informative=8, missing=0, correlation=0.8)
    X = data.X.copy()
    X[:, 1::2][X[:, ::2] > 0.3] = np.nan
    fit = MissingCovariateRegression().fit(X, data.y)
    assert error(fit.coef_, data.coef) < 0.06
    assert_allclose(fit.impute(X).mean(axis=0), data.X.mean(axis=0), atol=0.08)


def test_nearly_collinear_columns_are_predicted_down_to_the_noise():
    rng = np.random.default_rng(0)
    amounts = rng.standard_normal((400, 10))
    peaks = np.exp(-0.5 * ((np.linspace(0, 1, 120) - np.linspace(0, 1, 10)[:, None]) / 0.07) ** 2)
    X, y = hide(amounts @ peaks + rng.normal(0, 0.01, (400, 120)), 0.45), amounts[:, 4] + rng.normal(0, 0.1, 400)
    assert MissingCovariateRegression().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.98


def test_complete_rows_settle_a_small_noise_level():
    data = make_missing_covariates(400, 60, noise_std=0.01)
    fit = MissingCovariateRegression().fit(data.X, data.y)
    assert fit.noise_std_ == pytest.approx(0.01, rel=0.25)
    assert error(fit.coef_, data.coef) < 0.002


@pytest.mark.parametrize("options", [{}, {"penalty": "l1", "alpha": 0.2}, {"penalty": None}])
def test_on_complete_data_it_is_the_one_component_mixture(data, options):
    X, y = data.X_complete[:300], data.y[:300]
    ours, mixture = MissingCovariateRegression(**options).fit(X, y), SparseRegressionMixture(1, **options).fit(X, y)
    assert_array_equal(ours.coef_, mixture.coef_[0])
    assert (ours.intercept_, ours.noise_std_) == (mixture.intercept_[0], mixture.noise_std_[0])
    assert_allclose(ours.predict(X), mixture.predict(X))


def test_prediction_intervals_cover_whatever_a_row_hides(data, fit):
    X, y = data.X[400:], data.y[400:]
    mean, std = fit.predict(X, return_std=True)
    n_missing, covered = np.isnan(X[:, fit.support_]).sum(axis=1), np.abs(y - mean) < 1.96 * std
    for rows in (n_missing == 0, n_missing == 1, n_missing > 1):
        assert 0.9 < covered[rows].mean() < 0.985
    assert_allclose(std[n_missing == 0], fit.noise_std_)


def test_impute_keeps_what_was_observed_and_explains_the_predictions(data, fit):
    X = data.X[400:500]
    filled, observed = fit.impute(X), ~np.isnan(X)
    assert_array_equal(filled[observed], X[observed])
    assert_allclose(fit.predict(X), filled @ fit.coef_ + fit.intercept_)
    assert_allclose(fit.impute(X[7:8]), filled[7:8])


def test_imputation_never_sees_y(data, fit):
    other = MissingCovariateRegression().fit(data.X[:400], data.y[400:800])
    assert_array_equal(other.impute(data.X[:400]), fit.impute(data.X[:400]))


def test_missing_values_at_prediction_after_complete_training(data):
    X, y = data.X_complete[:400], data.y[:400]
    assert MissingCovariateRegression().fit(X, y).score(data.X[400:], data.y[400:]) > 0.82
    mixture = SparseRegressionMixture(1).fit(X, y)
    assert_allclose(mixture.predict(np.full((1, 150), np.nan)), y.mean(), atol=0.02)


def test_log_likelihood_is_that_of_the_predictions(data):
    X, y = data.X[:400], data.y[:400]
    fit = MissingCovariateRegression(robust=False).fit(X, y)
    assert fit.log_likelihood_ == pytest.approx(stats.norm(*fit.predict(X, return_std=True)).logpdf(y).sum())


@seeded
@given(seed=st.integers(0, 1000), n_factors=st.sampled_from([0, 3]))
def test_order_and_units_do_not_matter(seed, n_factors):
    X, y, *_ = make_missing_covariates(200, 40, n_factors=n_factors, random_state=seed)
    rng = np.random.default_rng(seed)
    rows, columns, units = rng.permutation(200), rng.permutation(40), 10.0 ** rng.uniform(-4, 4, 40)
    plain = MissingCovariateRegression().fit(X, y)
    changed = MissingCovariateRegression().fit(((X + 100) * units)[np.ix_(rows, columns)], 1e3 * y[rows] + 5)
    assert_allclose(changed.coef_ * units[columns] / 1e3, plain.coef_[columns], atol=2e-3)


def test_a_start_of_ones_own(data, fit):
    for init in (data.coef, fit):
        restarted = MissingCovariateRegression(init=init).fit(data.X[:400], data.y[:400])
        assert_allclose(restarted.coef_, fit.coef_, atol=1e-3)


def test_pipelines_searches_and_pickles(data):
    X, y = pd.DataFrame(data.X[:300]).add_prefix("x"), data.y[:300]
    pipeline = make_pipeline(StandardScaler(), MissingCovariateRegression())
    search = GridSearchCV(pipeline, {"missingcovariateregression__alpha": [0.05, 3.0]}, cv=2).fit(X, y)
    assert search.best_params_ == {"missingcovariateregression__alpha": 0.05}
    fit = clone(MissingCovariateRegression(penalty_factors={"x0": 0})).fit(X, y)
    assert fit.support_[0]
    assert list(fit.feature_names_in_) == list(X)
    assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(X), fit.predict(X))


def test_the_mixture_with_missing_values_beats_itself_on_mean_filled_data():
    data = make_regression_mixture(400, 300, noise_std=(0.5, 1), intercept=(1, -1), correlation=0.5)
    X = hide(data.X, 0.2)
    fit, filled = (SparseRegressionMixture().fit(table, data.y) for table in (X, mean_filled(X)))
    assert error(fit.coef_, data.coef) < min(0.1, error(filled.coef_, data.coef))
    assert_allclose(fit.noise_std_, (0.5, 1), rtol=0.3)
    assert_array_equal(fit.posterior(X, data.y).argmax(axis=1), fit.labels_)
    low, high = fit.predict_quantiles(X, [0.05, 0.95]).T
    assert np.mean((low < data.y) & (data.y < high)) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_counts_with_missing_values(family):
    data = make_regression_mixture(1500, 40, weights=[1], family=family, signal=1.2, intercept=0.5, correlation=0.5)
    trials = {"trials": 10} if family == "binomial" else {}
    X = hide(data.X, 0.25)
    fit = SparseRegressionMixture(1, family=family).fit(X, data.y, **trials)
    assert error(fit.coef_, data.coef) < 0.08
    assert fit.intercept_[0] == pytest.approx(0.5, abs=0.06)
    assert fit.predict(X, **trials).mean() == pytest.approx(data.y.mean(), rel=0.05)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [MissingCovariateRegression()],
)
def test_scikit_learns_conventions(estimator, check):
    check(estimator)
