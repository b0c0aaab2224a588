import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from regression_problems import matched, relative_error, two_lines
from scipy import integrate, stats
from sklearn.base import clone
from sklearn.linear_model import ElasticNet, Lasso
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from regem import SparseRegressionMixture
from regem.datasets import make_regression_mixture

seeded = settings(max_examples=8, deadline=None, derandomize=True)


@pytest.fixture(scope="module")
def data():
    return make_regression_mixture(300, 400, noise_std=(0.5, 1), intercept=(1, -1), correlation=0.5)


@pytest.fixture(scope="module")
def fit(data):
    return SparseRegressionMixture().fit(data.X, data.y)


def told_the_truth(data):
    coef = np.zeros_like(data.coef)
    for k, beta in enumerate(data.coef):
        rows, support = data.labels == k, np.flatnonzero(beta)
        design = np.c_[data.X[np.ix_(rows, support)], np.ones(rows.sum())]
        coef[k, support] = np.linalg.lstsq(design, data.y[rows])[0][:-1]
    return coef


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((300, 600), {}),
        ((300, 600), {"symmetric": True, "weights": (0.5, 0.5)}),
        ((120, 125), {"same_support": True, "noise_std": 0.5}),
        ((600, 800), {"weights": (0.45, 0.35, 0.2), "intercept": (0, 2, -2)}),
        ((200, 500), {"weights": (1,)}),
        ((500, 50), {"n_informative": 30}),
        ((8000, 300), {}),
    ],
    ids=["two", "opposite", "same support", "three", "one", "dense", "tall"],
)
def test_a_cold_start_is_about_as_accurate_as_a_fit_told_the_truth(shape, options):
    errors, oracle = [], []
    for seed in range(3):
        data = make_regression_mixture(*shape, random_state=seed, **options)
        fit = SparseRegressionMixture(len(data.coef)).fit(data.X, data.y)
        assert fit.converged_
        errors.append(relative_error(fit.coef_, data.coef))
        oracle.append(relative_error(told_the_truth(data), data.coef))
    assert np.mean(errors) < 1.6 * np.mean(oracle)


def test_attributes_describe_the_truth(data, fit):
    np.testing.assert_allclose(fit.weights_, [0.6, 0.4], atol=0.06)
    np.testing.assert_allclose(fit.noise_std_, [0.5, 1], rtol=0.2)
    np.testing.assert_allclose(fit.intercept_, [1, -1], atol=0.25)
    assert np.mean(fit.labels_ == data.labels) > 0.85
    assert fit.support_[data.coef.any(axis=0)].all()
    assert fit.support_.sum() <= 12
    assert not fit.shrunk_
    assert fit.n_iter_ == len(fit.history_["log_likelihood"])
    assert fit.log_likelihood_ == pytest.approx(fit.history_["log_likelihood"][-1])


def test_methods_follow_from_the_attributes(data):
    fit = SparseRegressionMixture(robust=False).fit(data.X, data.y)
    means = data.X @ fit.coef_.T + fit.intercept_
    joint = fit.weights_ * stats.norm.pdf(data.y[:, None], means, fit.noise_std_)
    np.testing.assert_allclose(fit.predict_components(data.X), means)
    np.testing.assert_allclose(fit.predict(data.X), means @ fit.weights_)
    np.testing.assert_allclose(fit.posterior(data.X, data.y), joint / joint.sum(axis=1, keepdims=True), atol=1e-12)
    assert fit.score(data.X, data.y) == pytest.approx(np.log(joint.sum(axis=1)).mean())
    assert (fit.labels_ == joint.argmax(axis=1)).all()
    quantiles = fit.predict_quantiles(data.X, [0.01, 0.5, 0.9])
    levels = stats.norm.cdf(quantiles[:, :, None], means[:, None], fit.noise_std_) @ fit.weights_
    np.testing.assert_allclose(levels, np.tile([0.01, 0.5, 0.9], (300, 1)))


def test_the_density_with_its_background_integrates_to_one(data, fit):
    ys = np.sinh(np.linspace(-9, 9, 601))
    densities = [np.exp(fit.score(data.X[:1], [y])) for y in ys]
    assert integrate.simpson(densities, x=ys) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("penalty", ["l1", "mcp", "elasticnet", "group"])
def test_every_penalty_finds_the_columns(data, penalty):
    fit = SparseRegressionMixture(penalty=penalty).fit(data.X, data.y)
    assert fit.converged_
    assert relative_error(fit.coef_, data.coef) < 0.3
    assert fit.shrunk_ == (penalty in ("l1", "elasticnet"))
    if penalty == "group":
        assert ((fit.coef_[0] != 0) == (fit.coef_[1] != 0)).all()


def test_a_numeric_alpha_is_the_lasso_and_glmnets_elastic_net_on_standardised_columns(data):
    X, y = data.X * np.linspace(0.1, 10, 400), data.y
    Z = StandardScaler().fit_transform(X)
    ridge = 0.25 / y.std()
    peers = {
        "l1": Lasso(0.5, tol=1e-12),
        "elasticnet": ElasticNet(0.25 + ridge, l1_ratio=0.25 / (0.25 + ridge), tol=1e-12),
    }
    for penalty, peer in peers.items():
        fit = SparseRegressionMixture(1, penalty=penalty, alpha=0.5, robust=False).fit(X, y)
        np.testing.assert_allclose(fit.coef_[0] * X.std(axis=0), peer.fit(Z, y).coef_, atol=1e-6)


def test_a_dense_signal_gets_the_shrunk_fit_which_predicts_better():
    data = make_regression_mixture(1300, 200, n_informative=80, weights=(1,), signal=2, correlation=0.5)
    auto, sparse = (
        SparseRegressionMixture(1, penalty=name).fit(data.X[:300], data.y[:300]) for name in ("auto", "mcp")
    )
    assert auto.shrunk_
    assert auto.score(data.X[300:], data.y[300:]) > sparse.score(data.X[300:], data.y[300:]) + 0.1
    assert auto.noise_std_[0] == pytest.approx(np.std(data.y[300:] - auto.predict(data.X[300:])), rel=0.15)


def test_symmetric_and_equal_noise_tie_the_components():
    data = make_regression_mixture(200, 300, symmetric=True)
    fit = SparseRegressionMixture(symmetric=True, equal_noise=True).fit(data.X, data.y)
    np.testing.assert_array_equal(fit.coef_[0], -fit.coef_[1])
    assert fit.noise_std_[0] == fit.noise_std_[1]
    assert relative_error(fit.coef_, data.coef) < 0.08


@seeded
@given(st.integers(0, 1000), st.integers(2, 3), st.booleans(), st.booleans())
def test_unpenalised_em_never_lowers_the_likelihood(seed, n_components, equal_noise, shared):
    data = make_regression_mixture(150, 4, n_informative=2, signal=2, random_state=seed)
    init = np.random.default_rng(seed).dirichlet(np.ones(n_components), 150)
    options = {"equal_noise": equal_noise, "shared_features": [0] if shared else None, "max_iter": 5000}
    fit = SparseRegressionMixture(n_components, penalty=None, init=init, **options).fit(data.X, data.y)
    assert fit.n_iter_ > 3
    assert np.diff(fit.history_["log_likelihood"]).min() > -1e-8


@seeded
@given(st.integers(0, 1000))
def test_the_answer_does_not_depend_on_order_or_units(seed):
    data, rng = make_regression_mixture(200, 100, random_state=seed), np.random.default_rng(seed)
    rows, columns, units = rng.permutation(200), rng.permutation(100), 10 ** rng.uniform(-4, 4, 100)
    factor = 10 ** rng.uniform(-6, 8)
    plain = SparseRegressionMixture().fit(data.X, data.y)
    other = SparseRegressionMixture().fit(((data.X + 50) * units)[rows][:, columns], (data.y[rows] + 100) * factor)
    np.testing.assert_allclose(other.coef_ * units[columns] / factor, plain.coef_[:, columns], atol=1e-4)
    np.testing.assert_array_equal(other.labels_, plain.labels_[rows])


def test_seeds_agree_and_leave_the_global_generator_alone(data, fit):
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    for options in ({"random_state": 5}, {"random_state": None}, {"n_init": 7}):
        np.testing.assert_allclose(SparseRegressionMixture(**options).fit(data.X, data.y).coef_, fit.coef_, atol=1e-2)
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def test_more_starts_solve_a_problem_that_one_start_does_not():
    data = make_regression_mixture(70, 50, random_state=5)
    with warnings.catch_warnings(action="ignore"):
        one, many = (SparseRegressionMixture(n_init=n_init).fit(data.X, data.y) for n_init in (1, 20))
    assert relative_error(one.coef_, data.coef) > 0.5
    assert relative_error(many.coef_, data.coef) < 0.2


def test_a_start_of_ones_own_in_every_form(data, fit):
    for init in (data.labels, np.array(["a", "b"])[data.labels], np.eye(2)[data.labels] + 0.1, fit):
        np.testing.assert_allclose(SparseRegressionMixture(init=init).fit(data.X, data.y).coef_, fit.coef_, atol=1e-2)


def test_it_works_inside_scikit_learns_tools():
    X, y, _ = two_lines()
    frame = pd.DataFrame(X, columns=list("abcde"))
    fit = SparseRegressionMixture().fit(frame, y)
    assert list(fit.feature_names_in_[fit.support_]) == ["a"]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(frame), fit.predict(frame))
    np.testing.assert_allclose(matched(fit.coef_[:, :1], [[3], [-3]]), [[3], [-3]], atol=0.1)
    assert cross_val_score(make_pipeline(StandardScaler(), clone(fit)), frame, y, cv=3).min() > -1.1
    search = GridSearchCV(SparseRegressionMixture(), {"n_components": [1, 2]}, cv=2).fit(frame, y)
    assert search.best_params_ == {"n_components": 2}


def test_a_fitted_start_survives_cloning(data, fit):
    again = clone(SparseRegressionMixture(init=fit)).fit(data.X, data.y)
    np.testing.assert_allclose(again.coef_, fit.coef_, atol=1e-2)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [SparseRegressionMixture()],
)
def test_scikit_learns_conventions(estimator, check):
    check(estimator)


def test_components_that_differ_in_two_of_ten_columns_are_told_apart():
    data = make_regression_mixture(400, 500, n_informative=1, signal=2)
    common = np.r_[np.zeros(492), np.full(8, 3.0)]
    fit = SparseRegressionMixture("auto").fit(data.X, data.y + data.X @ common)
    assert fit.n_components_ == 2
    assert relative_error(fit.coef_, data.coef + common) < 0.05


def test_a_column_takes_the_place_of_its_stand_ins():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1)) + 0.15 * rng.normal(size=(200, 150))
    fit = SparseRegressionMixture(1, penalty="mcp").fit(X, X[:, :3] @ [6, 5, -4] + 0.3 * rng.normal(size=200))
    assert np.flatnonzero(fit.support_).tolist() == [0, 1, 2]


@pytest.mark.parametrize("seed", range(3))
def test_columns_that_a_screen_misses_among_their_neighbours_are_found(seed):
    data = make_regression_mixture(
        900, 2000, n_informative=8, weights=(0.4, 0.35, 0.25), correlation=0.8, random_state=seed
    )
    assert relative_error(SparseRegressionMixture(3).fit(data.X, data.y).coef_, data.coef) < 0.1
