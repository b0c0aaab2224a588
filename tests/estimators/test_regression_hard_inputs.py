import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from regression_problems import matched, relative_error, two_lines
from sklearn.exceptions import ConvergenceWarning

from regem import SparseRegressionMixture
from regem.datasets import make_regression_mixture


def assert_finds_the_lines(fit):
    np.testing.assert_allclose(np.sort(fit.coef_[:, 0]), [-3, 3], atol=0.1)
    np.testing.assert_allclose(fit.noise_std_, 0.3, rtol=0.25)


@pytest.mark.parametrize("where", ["y", "one cell", "all of x", "x and y"])
@pytest.mark.parametrize("size", [1e3, 1e9])
def test_an_outlier_is_marked_and_does_no_damage(where, size):
    X, y, _ = two_lines()
    if "y" in where.split():
        y[7] = size
    if where != "y":
        X[7, : 1 if where == "one cell" else None] = size
    fit = SparseRegressionMixture().fit(X, y)
    assert_finds_the_lines(fit)
    assert np.flatnonzero(fit.outliers_).tolist() == [7]
    assert fit.weights_.sum() == pytest.approx(1)
    assert SparseRegressionMixture("auto").fit(X, y).n_components_ == 2


def test_several_outliers_in_wide_data():
    data = make_regression_mixture(300, 500)
    data.y[:9] = [1e3, -500, 80, 60, -70, 200, 45, -50, 1e4]
    fit = SparseRegressionMixture().fit(data.X, data.y)
    assert relative_error(fit.coef_, data.coef) < 0.08
    assert fit.outliers_[:9].all()


@pytest.mark.parametrize("change", [lambda y: y * (np.arange(300) % 3 > 0), lambda y: np.minimum(y, 2)])
@pytest.mark.parametrize("penalty", ["auto", None])
def test_a_spike_in_y_leaves_a_finite_likelihood_in_any_units(change, penalty):
    X, y, _ = two_lines()
    fit, scaled = (SparseRegressionMixture(3, penalty=penalty).fit(X, change(y) * unit) for unit in (1, 1e-7))
    assert np.isfinite(fit.log_likelihood_)
    np.testing.assert_allclose(scaled.noise_std_, fit.noise_std_ * 1e-7, rtol=1e-2)
    assert fit.coef_[:, 0].min() == pytest.approx(-3, abs=0.15)


def test_a_rounded_response_gets_no_spike():
    X, _, _ = two_lines()
    y = np.round(X[:, 0] / 2 + np.random.default_rng(1).normal(size=300))
    assert SparseRegressionMixture("auto").fit(X, y).n_components_ == 1


def test_noise_free_lines_are_exact():
    X, _, labels = two_lines()
    fit = SparseRegressionMixture().fit(X, (6 * labels - 3) * X[:, 0])
    assert fit.converged_
    np.testing.assert_allclose(np.sort(fit.coef_[:, 0]), [-3, 3], atol=1e-6)


def test_a_precise_component_keeps_its_own_noise_level():
    data = make_regression_mixture(300, 50, noise_std=(1, 0.01))
    np.testing.assert_allclose(SparseRegressionMixture().fit(data.X, data.y).noise_std_, [1, 0.01], rtol=0.25)


@pytest.mark.parametrize("n_columns", [5, 400])
@pytest.mark.parametrize("n_components", [3, "auto"])
def test_a_separate_subgroup_of_three_percent_is_kept(n_columns, n_components):
    X, y, _ = two_lines(n_columns=n_columns)
    y[:9] = 40 + 0.3 * np.random.default_rng(1).normal(size=9)
    fit = SparseRegressionMixture(n_components).fit(X, y)
    assert np.flatnonzero(fit.labels_ == 2).tolist() == list(range(9))
    assert fit.intercept_[2] == pytest.approx(40, abs=0.5)


def test_pure_noise_has_no_subgroups_and_no_columns():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 2000)), rng.normal(size=100)
    with pytest.warns(UserWarning, match="support only 1 of the 2"):
        fit = SparseRegressionMixture().fit(X, y)
    assert not fit.support_.any()
    np.testing.assert_allclose(fit.posterior(X, y), 0.5)


@pytest.mark.parametrize("kind", ["t noise", "binary", "counts", "mostly zeros"])
def test_the_support_is_found_off_the_normal_model(kind):
    data, rng = make_regression_mixture(400, 300), np.random.default_rng(1)
    X = {
        "binary": 2.0 * (data.X > 0.5),
        "counts": rng.poisson(1, data.X.shape),
        "mostly zeros": 2 * np.maximum(data.X - 0.44, 0),
    }
    X = X.get(kind, data.X)
    y = (X @ data.coef.T)[np.arange(400), data.labels] + (
        rng.standard_t(4, 400) if "t " in kind else rng.normal(size=400)
    )
    fit = SparseRegressionMixture().fit(X, y)
    assert matched(fit.coef_, data.coef)[data.coef != 0].all()
    assert relative_error(fit.coef_, data.coef) < 0.12


def test_useless_columns_and_rows_get_zeros():
    X, y, _ = two_lines()
    X[:, 1], X[:, 2], X[:, 3], X[5] = 0.1, np.nan, X[:, 0], np.nan
    fit = SparseRegressionMixture().fit(X, y)
    assert not fit.coef_[:, 1:3].any()
    np.testing.assert_allclose(np.sort(fit.coef_[:, 0] + fit.coef_[:, 3]), [-3, 3], atol=0.1)
    assert np.isfinite(fit.predict(X)).all()


@pytest.mark.filterwarnings("ignore:The data support only")
@pytest.mark.parametrize("n_components", [1, 2, "auto"])
@pytest.mark.parametrize("value", [0, 4.2])
def test_a_constant_response(n_components, value):
    X, _, _ = two_lines()
    fit = SparseRegressionMixture(n_components).fit(X, np.full(300, value))
    assert not fit.coef_.any()
    np.testing.assert_allclose(fit.predict(X), value)
    assert np.isfinite(fit.log_likelihood_)


def test_only_constant_columns_leave_a_mixture_of_means():
    y = np.random.default_rng(0).normal(np.repeat([0, 8], [120, 80]))
    np.testing.assert_allclose(SparseRegressionMixture().fit(np.ones((200, 3)), y).intercept_, [0, 8], atol=0.3)


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 1e-6},
        {"alpha": 0},
        {"alpha": 1e-6, "penalty": "elasticnet"},
        {"alpha": 1e-6, "n_components": 1},
        {"max_iter": 1},
    ],
)
def test_a_fit_that_cannot_converge_warns_once(options):
    data = make_regression_mixture(100, 150, n_informative=3)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = SparseRegressionMixture(**options).fit(data.X, data.y)
    assert [warning.category for warning in caught] == [ConvergenceWarning]
    assert not fit.converged_
    assert np.isfinite(fit.coef_).all()


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "container",
    [
        read_only,
        np.asfortranarray,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: X.astype(np.int16),
        lambda X: (X + 10_000).astype(np.float32),
        lambda X: X.tolist(),
        lambda X: pd.DataFrame(X).astype("Int64"),
        lambda X: pd.DataFrame(X).astype(object),
        lambda X: pl.DataFrame(X),
    ],
)
def test_every_container_gives_the_same_answer_and_stays_untouched(container):
    X, y, _ = two_lines()
    X = np.round(20 * X)
    held, before = container(X), y.copy()
    np.testing.assert_allclose(
        SparseRegressionMixture().fit(held, y).coef_, SparseRegressionMixture().fit(X, y).coef_, atol=1e-8
    )
    np.testing.assert_array_equal(np.asarray(held, dtype=float), np.asarray(container(X), dtype=float))
    np.testing.assert_array_equal(y, before)


def spoiled(values, place, value):
    values = np.array(values, dtype=float)
    values[place] = value
    return values


X, y, labels = two_lines(30, 3)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"X": spoiled(X, (4, 2), np.inf)}, "infinity at row 4, column 2"),
        ({}, {"y": spoiled(y, 6, np.nan)}, "y has NaN at row 6"),
        ({}, {"y": y[1:]}, r"y has shape \(29,\), but X has 30 rows"),
        ({}, {"y": ["a"] * 30}, "y must be numeric"),
        ({}, {"X": X[:1], "y": y[:1]}, "1 sample"),
        ({}, {"X": pd.DataFrame(X).assign(sex="f").rename(columns=str)}, "Column 'sex' of X is not numeric"),
        ({}, {"sample_weight": np.ones(3)}, "sample_weight has shape"),
        ({}, {"sample_weight": spoiled(np.ones(30), 2, -1)}, "sample_weight has a negative value at row 2"),
        ({}, {"groups": [1, 2]}, "groups has shape"),
        ({}, {"groups": np.zeros(30)}, "only 1 group"),
        ({}, {"trials": 5}, "trials belongs to family='binomial'"),
        ({"n_components": 3}, {"X": X[[0, 1] * 15], "y": y[[0, 1] * 15]}, "only 2 distinct row"),
        ({"n_components": 0}, {}, "n_components must be 'auto' or an integer from 1 to 100"),
        ({"n_components": 10**6}, {}, "n_components must be"),
        ({"penalty": "lasso"}, {}, "penalty must be one of"),
        ({"alpha": -1}, {}, "alpha must be"),
        ({"alpha": 1, "penalty": None}, {}, "alpha has no effect"),
        ({"penalty": None}, {"X": np.tile(X, 10)}, "penalty=None needs more rows"),
        ({"symmetric": True, "n_components": 3}, {}, "symmetric=True needs n_components=2"),
        ({"shared_features": ["age"]}, {}, "shared_features names the column 'age'"),
        ({"gating_features": [7]}, {}, "gating_features names the column 7"),
        ({"penalty_factors": [1, -1, 1]}, {}, "penalty_factors is negative or NaN for column 1"),
        ({"feature_groups": [[0, 1], [1, 2]]}, {}, "in two groups"),
        ({"init": np.arange(30) % 3}, {}, "init has 3 distinct labels"),
        ({"init": "kmeans"}, {}, "init must be a fitted model"),
        ({"family": "poisson"}, {}, "y has a negative value at row"),
        ({"family": "poisson"}, {"y": np.abs(y)}, "y must hold whole counts"),
        ({"family": "binomial"}, {"y": np.arange(30), "trials": 20}, "more successes than trials at row 21"),
    ],
)
def test_bad_input_is_named(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        SparseRegressionMixture(**options).fit(**{"X": X, "y": y, **arguments})


def test_a_very_wide_table_is_not_copied():
    X, y, _ = two_lines(200, 50_000)
    SparseRegressionMixture().fit(X[:, :12_000], y)
    tracemalloc.start()
    fit = SparseRegressionMixture().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_finds_the_lines(fit)
    assert peak < X.nbytes / 2


@pytest.mark.parametrize(("n_components", "share"), [(1, 0.008), (2, 0.03)])
def test_the_carriers_of_rare_columns_are_not_outliers(n_components, share):
    rng = np.random.default_rng(0)
    X, coef = rng.random((2000, 400)) < share, np.zeros((n_components, 400))
    coef[np.arange(6) % n_components, np.arange(6)] = 5
    y = (X @ coef.T)[np.arange(2000), rng.integers(n_components, size=2000)] + 0.5 * rng.normal(size=2000)
    y[0] = 1000
    fit = SparseRegressionMixture(n_components).fit(X, y)
    assert relative_error(fit.coef_, coef) < 0.06
    assert np.flatnonzero(fit.outliers_).tolist() == [0]


def test_more_components_than_a_small_table_supports_gives_one_warning():
    X, y, _ = two_lines(14, 2)
    with pytest.warns(UserWarning, match="support only") as caught:
        fit = SparseRegressionMixture(9).fit(X, y)
    assert len(caught) == 1
    assert fit.weights_.sum() == pytest.approx(1)
    assert fit.weights_.min() > 0.03


@pytest.mark.parametrize("options", [{"penalty": None}, {"alpha": 0.05}])
def test_weights_that_sum_to_one_are_not_one_row(options):
    X, y, _ = two_lines()
    plain, weighted = (
        SparseRegressionMixture(**options).fit(X, y, weights) for weights in (None, np.full(300, 1 / 300))
    )
    np.testing.assert_allclose(weighted.coef_, plain.coef_, atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_a_shifted_three_percent_of_one_line_is_a_subgroup(seed):
    X, _, _ = two_lines(400, 20, seed)
    y = 3 * X[:, 0] + 15 * (np.arange(400) < 12) + 0.3 * np.random.default_rng([seed, 1]).normal(size=400)
    assert np.flatnonzero(SparseRegressionMixture("auto").fit(X, y).labels_).tolist() == list(range(12))
