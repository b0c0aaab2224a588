import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from storages import STORAGES

from regem import MissingCovariateRegression, SparseRegressionMixture
from regem.datasets import make_missing_covariates
from regem.imputation import design, table

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module", params=[0, 3], ids=["neighbours", "factors"])
def data(request):
    return make_missing_covariates(300, 40, n_informative=4, n_factors=request.param)


def fitted(X, y, **options):
    return MissingCovariateRegression(**options).fit(X, y)


def assert_recovered(fit, data, bound=0.12):
    assert np.linalg.norm(fit.coef_[: data.coef.size] - data.coef) < bound * np.linalg.norm(data.coef)


def test_useless_columns_get_zero_and_empty_rows_the_mean(data):
    lone = np.r_[1.0, np.full(299, np.nan)]
    X = np.column_stack([data.X, np.full(300, np.nan), np.where(np.isnan(data.X[:, 0]), np.nan, 7), lone])
    X[10:13] = np.nan
    fit = fitted(X, data.y)
    assert_recovered(fit, data)
    assert_array_equal(fit.coef_[40:], 0)
    assert_array_equal(fit.impute(X)[:, 40:], np.tile([0, 7, 1], (300, 1)))
    mean, std = fit.predict(X[10:11], return_std=True)
    assert mean[0] == pytest.approx(data.y.mean(), abs=0.3)
    assert std[0] == pytest.approx(data.y.std(), rel=0.25)


def test_a_duplicated_column_shares_one_slope(data):
    column = np.argmax(np.abs(data.coef))
    fit = fitted(np.column_stack([data.X, data.X[:, column]]), data.y)
    assert fit.coef_[column] + fit.coef_[40] == pytest.approx(data.coef[column], rel=0.12)


@pytest.mark.parametrize("structure", [{}, {"correlation": 0, "n_factors": 3}], ids=["neighbours", "factors"])
def test_columns_that_are_missing_together_in_most_rows(structure):
    data = make_missing_covariates(2000, 40, n_informative=4, missing=0, **structure)
    X = data.X.copy()
    X[320:, np.union1d(np.flatnonzero(data.coef)[:2], np.arange(10))] = np.nan
    assert_recovered(fitted(X, data.y), data, 0.06)


def test_no_row_is_complete_even_on_the_support(data):
    X = data.X_complete.copy()
    X[np.arange(300), np.resize(np.flatnonzero(data.coef), 300)] = np.nan
    assert_recovered(fitted(X, data.y), data, 0.15)


def test_zero_one_columns_with_missing_values(data):
    X = (data.X_complete > 0.5).astype(float)
    y = X @ data.coef + np.random.default_rng(0).normal(0, 0.3, 300)
    assert_recovered(fitted(np.where(np.isnan(data.X), np.nan, X), y), data)


@pytest.mark.parametrize("where", ["y", "X"])
def test_one_outlying_value(data, where):
    X, y = data.X.copy(), data.y.copy()
    (y if where == "y" else X[:, np.argmax(np.abs(data.coef))])[5] = 1000
    fit = fitted(X, y)
    assert_recovered(fit, data)
    assert_array_equal(np.flatnonzero(fit.outliers_), [5])


def test_heavy_tails_are_not_trimmed_but_an_outlier_among_them_is():
    data = make_missing_covariates(2000, 20, noise_std=0)
    y = data.y + np.random.default_rng(0).lognormal(0, 0.6, 2000)
    y[5] = 1000
    fit = fitted(data.X, y)
    assert fit.outliers_[5]
    assert fit.outliers_.sum() <= 2
    assert fit.intercept_ == pytest.approx(np.exp(0.18), abs=0.05)


def test_constant_y_and_pure_noise(data):
    assert_array_equal(fitted(data.X, np.full(300, 3.0)).predict(data.X), 3)
    assert np.abs(fitted(data.X, np.random.default_rng(0).normal(size=300)).coef_).max() < 0.1


@pytest.mark.parametrize("shape", [(2, 1), (3, 50), (12, 50), (8, 3), (40, 1)])
def test_tiny_tables(shape):
    X, y, *_ = make_missing_covariates(*shape, n_informative=1, missing=0.4)
    fit = fitted(X, y)
    assert np.isfinite([*fit.predict(X, return_std=True)]).all()
    assert np.isfinite(fit.impute(X)).all()


def test_a_table_of_nothing_but_missing_values_predicts_the_mean(data):
    X = np.full((300, 4), np.nan)
    assert_allclose(fitted(X, data.y).predict(X), data.y.mean(), atol=0.01)


def read_only(X):
    X = np.asfortranarray(X).copy(order="F")
    X.flags.writeable = False
    return X


CONTAINERS = {
    "pd.NA": lambda X: pd.DataFrame(X).astype("Float64"),
    "objects": lambda X: pd.DataFrame(X).astype("Float64").astype(object),
    "polars nulls": lambda X: pl.DataFrame(X).fill_nan(None),
    "read-only": read_only,
    "float32 far from 0": lambda X: (X + 10_000).astype(np.float32),
    "lists": np.ndarray.tolist,
    "sparse": sparse.csr_array,
}


@pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)
def test_containers_give_one_answer(data, wrap):
    X = (data.X * 64).round() / 64
    given, plain = wrap(X.copy()), fitted(X, data.y)
    fit = fitted(given, data.y)
    assert_allclose(fit.coef_, plain.coef_, atol=1e-3)
    assert_allclose(fit.predict(given), plain.predict(X), atol=1e-2)


def test_the_input_is_untouched(data):
    X = data.X.copy()
    fitted(X, data.y).impute(X)
    assert_array_equal(X, data.X)


def test_weight_two_is_a_repeated_row_and_weight_zero_no_row(data):
    options = {"alpha": 0.1, "init": data.coef, "covariate_model": "independent"}
    weights = np.arange(300) % 3
    weighted = MissingCovariateRegression(**options).fit(data.X, data.y, weights)
    repeated = fitted(data.X.repeat(weights, axis=0), data.y.repeat(weights), **options)
    assert_allclose(weighted.coef_, repeated.coef_, atol=1e-4)


def test_rows_of_weight_zero_teach_the_covariate_model_nothing(data):
    X = np.vstack([data.X, 50 * data.X[::-1, ::-1]])
    fit = MissingCovariateRegression().fit(X, np.tile(data.y, 2), np.repeat([1, 0], 300))
    assert_allclose(fit.impute(data.X), fitted(data.X, data.y).impute(data.X), atol=1e-3)


def test_errors_name_the_place(data):
    infinite, y = data.X.copy(), data.y.copy()
    infinite[7, 3], y[9] = -np.inf, np.nan
    fit = fitted(data.X, data.y)
    for call in (lambda X: fitted(X, data.y), fit.predict, fit.impute):
        with pytest.raises(ValueError, match="infinity at row 7, column 3"):
            call(infinite)
    with pytest.raises(ValueError, match="y has NaN at row 9"):
        fit.fit(data.X, y)
    with pytest.raises(NotFittedError):
        MissingCovariateRegression().impute(data.X)
    with pytest.raises(ValueError, match="covariate_model must be one of"):
        fitted(data.X, data.y, covariate_model="knn")
    with pytest.raises(ValueError, match="init must be a fitted regression or 40 finite slopes"):
        fitted(data.X, data.y, init=np.ones(3))
    with pytest.raises(ValueError, match="minimum of 2 is required"):
        fitted(data.X[:1], data.y[:1])


def test_too_few_iterations_warn_once(data):
    with pytest.warns(ConvergenceWarning) as caught:
        fit = fitted(data.X, data.y, max_iter=1)
    assert len(caught) == 1
    assert not fit.converged_


def test_a_large_sparse_matrix_is_never_made_dense(data, monkeypatch):
    monkeypatch.setattr(table, "SAMPLE_ENTRIES", 1000)
    X = sparse.csr_array(data.X)
    with pytest.raises(ValueError, match="covariate_model='independent'"):
        fitted(X, data.y)
    fit = fitted(X, data.y, covariate_model="independent")
    assert_allclose(SparseRegressionMixture(1).fit(X, data.y).coef_[0], fit.coef_)
    with pytest.raises(ValueError, match="a sparse matrix"):
        fit.impute(X)


def test_the_end_of_a_long_tailed_column_is_no_outlier():
    rng = np.random.default_rng(0)
    X = np.column_stack([1000 / np.arange(1, 1001), rng.normal(size=1000)])
    X[500::3, 0] = np.nan
    fit = fitted(X, X[:, 1] + rng.normal(size=1000))
    assert fit.covariates_.scale[0] == pytest.approx(np.nanstd(X[:, 0]))


@pytest.mark.parametrize("storage", ["fortran", "memory-map", "dask", "array-api"])
def test_a_large_table_gives_one_answer_in_every_storage(data, storage, tmp_path, monkeypatch):
    expected = fitted(data.X, data.y)
    monkeypatch.setattr(design, "SMALL_ENTRIES", 1000)
    X = STORAGES[storage](data.X, tmp_path)
    fit = fitted(X, data.y)
    assert_allclose(fit.coef_, expected.coef_, atol=1e-3)
    assert_allclose(fit.predict(X, return_std=True), expected.predict(data.X, return_std=True), atol=1e-2)
