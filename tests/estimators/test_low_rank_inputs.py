"""LowRankRegressionMixture on awkward and wrong input."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.utils.estimator_checks import parametrize_with_checks
from storages import STORAGES

from regem import LowRankRegressionMixture
from regem.datasets import make_low_rank_mixture

X, y, COEF, LABELS = make_low_rank_mixture(250, (4, 5), rank=1, weights=(3, 2), noise_std=0.5)
FLAT = X.reshape(250, -1)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module")
def fitted():
    return LowRankRegressionMixture().fit(X, y)


@parametrize_with_checks(
    [LowRankRegressionMixture(n_init=1, tol=1e-3)],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "container",
    [
        lambda: FLAT,
        lambda: np.asfortranarray(X),
        lambda: np.repeat(X, 2, axis=2)[:, :, ::2],
        lambda: np.broadcast_to(X, X.shape),
        lambda: list(X),
        X.tolist,
        lambda: pd.Series(list(X)),
        lambda: pd.DataFrame(FLAT).convert_dtypes(),
        lambda: pl.DataFrame(FLAT),
    ],
    ids=["flat", "fortran", "strided", "read-only", "list", "nested lists", "series", "pandas", "polars"],
)
def test_the_container_does_not_matter(fitted, container):
    fit = LowRankRegressionMixture(shape=(4, 5)).fit(container(), y)
    np.testing.assert_allclose(fit.coef_, fitted.coef_, atol=1e-8)
    np.testing.assert_allclose(fit.predict(container()), fitted.predict(FLAT), atol=1e-8)


@settings(max_examples=6, derandomize=True, deadline=None)
@given(seed=st.integers(0, 999), transposed=st.booleans())
def test_order_units_and_seed_do_not_matter(fitted, seed, transposed):
    rng = np.random.default_rng(seed)
    rows, order, unit = rng.permutation(250), rng.permutation(5), 10.0 ** rng.integers(-8, 9)
    units = np.outer(10.0 ** rng.integers(-4, 5, 4), 10.0 ** rng.integers(-4, 5, 5))
    changed = ((X + 50) * units)[rows][:, :, order]
    fit = LowRankRegressionMixture(random_state=seed).fit(changed.mT if transposed else changed, (y[rows] + 1e4) * unit)
    coef = fit.coef_.mT if transposed else fit.coef_
    np.testing.assert_allclose(coef * units[:, order] / unit, fitted.coef_[:, :, order], atol=1e-3)
    np.testing.assert_array_equal(fit.labels_, fitted.labels_[rows])
    np.testing.assert_array_equal(fit.ranks_, [1, 1])


@pytest.mark.parametrize("kind", ["memory-map", "csr", "dask"])
def test_the_storage_does_not_matter(fitted, kind, tmp_path):
    stored = STORAGES[kind](X if kind == "memory-map" else FLAT, tmp_path)
    fit = LowRankRegressionMixture(shape=(4, 5)).fit(stored, y)
    np.testing.assert_allclose(fit.predict(stored), fitted.predict(X), atol=1e-6)


def test_single_precision_with_a_large_mean(fitted):
    fit = LowRankRegressionMixture().fit((X + 10_000).astype(np.float32), y)
    np.testing.assert_allclose(fit.coef_, fitted.coef_, atol=2e-3)


def test_integers_are_numbers():
    whole = np.round(10 * X).astype(np.int16)
    np.testing.assert_allclose(10 * LowRankRegressionMixture().fit(whole, y).coef_, COEF, atol=0.2)


def test_a_table_without_a_shape_holds_column_vectors():
    fit = LowRankRegressionMixture().fit(FLAT, y)
    assert (fit.coef_.shape, fit.support_.shape) == ((2, 20, 1), (20,))
    np.testing.assert_allclose(fit.coef_.reshape(COEF.shape), COEF, atol=0.25)


@pytest.mark.parametrize("place", ["y", "matrix", "entry"])
def test_one_outlier_is_set_aside(fitted, place):
    outlying_X, outlying_y = X.copy(), y.copy()
    {"y": outlying_y[:1], "matrix": outlying_X[0], "entry": outlying_X[0, 1, 1:2]}[place][...] = 1e4
    fit = LowRankRegressionMixture().fit(outlying_X, outlying_y)
    assert np.flatnonzero(fit.outliers_).tolist() == [0]
    np.testing.assert_allclose(fit.coef_, fitted.coef_, atol=0.05)


def test_a_small_subgroup_is_kept():
    data = make_low_rank_mixture(1500, (4, 5), rank=1, weights=(97, 3), noise_std=0.3)
    fit = LowRankRegressionMixture().fit(data.X, data.y)
    np.testing.assert_allclose(fit.coef_, data.coef, atol=0.25)


def test_constant_rows_of_the_matrices_get_zero_and_copies_share():
    padded = np.concatenate([X, X[:, :1], np.full((250, 1, 5), 7.0)], axis=1)
    fit = LowRankRegressionMixture().fit(padded, y)
    assert not fit.coef_[:, 5].any()
    np.testing.assert_allclose(fit.coef_[:, 0] + fit.coef_[:, 4], COEF[:, 0], atol=0.2)


@pytest.mark.parametrize(
    ("matrices", "response"),
    [(X, np.full(250, 3.0)), (np.ones_like(X), y), (X, np.where(np.arange(250) % 3, y, 0)), (X[:3], y[:3])],
    ids=["constant y", "constant X", "a third zeros", "three rows"],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_degenerate_data_gives_finite_results(matrices, response):
    fit = LowRankRegressionMixture().fit(matrices, response)
    assert np.isfinite([fit.log_likelihood_, *fit.predict(matrices), *fit.noise_std_]).all()
    assert fit.predict(matrices).mean() == pytest.approx(response.mean(), abs=0.5)


@pytest.mark.parametrize(
    ("options", "matrices", "message"),
    [
        ({"shape": (4, 6)}, FLAT, r"20 columns.*\(4, 6\).*24"),
        ({"shape": (5, 4)}, X, r"\(4, 5\).*\(5, 4\)"),
        ({"shape": (-4, -5)}, FLAT, "two positive integers"),
        ({"shape": 20}, FLAT, "two positive integers"),
        ({}, [*X[:-1], X[0, :3]], r"ragged.*\(4, 5\).*249.*\(3, 5\)"),
        ({}, [[[1, 2], [3]]] * 250, "ragged"),
        ({}, X[..., None], r"\(250, 4, 5, 1\)"),
        ({}, np.where(X[7, 1, 2] == X, np.nan, X), r"NaN at row 7, column 7.*row by row"),
        ({}, np.where(X[7, 1, 2] == X, np.inf, X), r"infinity at row 7, column 7"),
        ({"penalty": None}, np.tile(X, (1, 4, 4)), "more rows than coefficients"),
        ({"penalty": "l1"}, X, "penalty must be"),
        ({"penalty": None, "alpha": 1}, X, "alpha"),
        ({"symmetric": True, "n_components": 3}, X, "symmetric"),
        ({"init": LowRankRegressionMixture()}, X, "not fitted"),
        ({"init": LABELS, "n_components": "auto"}, X, "init"),
    ],
)
def test_wrong_input_is_named(options, matrices, message):
    with pytest.raises(ValueError, match=message):
        LowRankRegressionMixture(**options).fit(matrices, y)


def test_more_components_than_distinct_rows_are_refused():
    with pytest.raises(ValueError, match="only 2 distinct row"):
        LowRankRegressionMixture(3).fit(X[[0, 1] * 20], y[[0, 1] * 20])


def test_another_shape_is_named_at_prediction_and_as_a_start(fitted):
    with pytest.raises(ValueError, match=r"\(5, 4\).*\(4, 5\)"):
        fitted.predict(X.mT)
    with pytest.raises(ValueError, match=r"19 columns.*\(4, 5\)"):
        fitted.predict(FLAT[:, 1:])
    with pytest.raises(ValueError, match=r"\(2, 4, 5\).*\(2, 5, 4\)"):
        LowRankRegressionMixture(init=fitted).fit(X.mT, y)


@pytest.mark.parametrize("shape", [(40, 40), (25_000, 1)])
def test_a_large_array_is_not_copied_whatever_its_layout(shape):
    data = make_low_rank_mixture(2_500_000 // np.prod(shape), shape, 1, rank=1)
    matrices = np.asfortranarray(data.X)
    tracemalloc.start()
    LowRankRegressionMixture(1, penalty="mcp", alpha=1, tol=1).fit(matrices, data.y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrices.nbytes


@pytest.mark.parametrize("n_components", [2, "auto"])
@pytest.mark.parametrize("shift", [15, 500])
def test_a_small_subgroup_far_from_the_others_is_not_taken_for_outliers(shift, n_components):
    rng, members = np.random.default_rng(0), np.arange(400) < 12
    matrices = rng.normal(size=(400, 4, 5))
    response = 3 * matrices[:, 0, 0] + shift * members + rng.normal(0, 0.3, 400)
    fit = LowRankRegressionMixture(n_components).fit(matrices, response)
    np.testing.assert_array_equal(fit.labels_, members)
    assert not fit.outliers_.any()
