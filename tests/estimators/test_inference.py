import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from storages import STORAGES

import regem
from regem import MissingCovariateRegression, SparseRegressionMixture, infer
from regem.datasets import make_missing_covariates, make_regression_mixture
from regem.regression.inference import debiasing

DATA = make_regression_mixture(160, 120, n_informative=3, noise_std=0.5, correlation=0.6)
FIELDS = ("estimate", "std_error", "lower", "upper", "p_value", "q_value")


def fit_and_infer(X, y, n_components=2, rows=None, **options):
    fit = SparseRegressionMixture(n_components, **options).fit(X, y, **(rows or {}))
    return infer(fit, X, y, **(rows or {}))


@pytest.fixture(scope="module")
def fit():
    return SparseRegressionMixture(2).fit(DATA.X, DATA.y)


@pytest.fixture(scope="module")
def result(fit):
    return infer(fit, DATA.X, DATA.y)


def assert_same(found, expected, tolerance=1e-3):
    assert_allclose(found.std_error, expected.std_error, rtol=tolerance)
    assert_allclose(found.estimate, expected.estimate, atol=tolerance * np.median(expected.std_error))


def test_the_true_coefficients_are_the_discoveries(fit, result):
    assert all(getattr(result, name).shape == fit.coef_.shape for name in FIELDS)
    assert_array_equal(result.q_value < 1e-3, DATA.coef != 0)
    assert_array_equal(result.p_value < 0.05, (result.lower > 0) | (result.upper < 0))
    assert (result.q_value >= result.p_value).all()
    assert (infer(fit, DATA.X, DATA.y, level=0.5).upper < result.upper).all()


def test_frames_carry_names_and_components():
    X = pd.DataFrame(DATA.X).add_prefix("g")
    result = fit_and_infer(X, DATA.y)
    frame = result.to_frame()
    assert list(frame) == ["component", "feature", *FIELDS]
    assert frame.set_index(["component", "feature"]).p_value[1, "g7"] == result.p_value[1, 7]
    assert list(result.difference().to_frame()) == ["feature", *FIELDS]


def test_a_saved_model_with_missing_values_gives_the_same_result(tmp_path):
    data = make_missing_covariates(150, 60, n_informative=3)
    fit = MissingCovariateRegression().fit(data.X, data.y)
    regem.save(fit, tmp_path / "model.regem")
    result = infer(fit, data.X, data.y)
    assert_array_equal(infer(regem.load(tmp_path / "model.regem"), data.X, data.y).p_value, result.p_value)
    assert_array_equal(result.q_value < 1e-3, data.coef != 0)
    assert list(result.to_frame()) == ["feature", *FIELDS]
    with pytest.raises(ValueError, match="only one"):
        result.difference()


def test_differences_tell_common_effects_from_a_component_s_own():
    common = np.flatnonzero(~DATA.coef.any(axis=0))[0]
    y = DATA.y + 2 * DATA.X[:, common]
    result = fit_and_infer(DATA.X, y, init=DATA.labels)
    assert (result.q_value[:, common] < 1e-6).all()
    assert_array_equal(result.difference().q_value < 1e-3, DATA.coef[0] != DATA.coef[1])
    assert_array_equal(result.difference(1, 0).estimate, -result.difference(0, 1).estimate)

    shared = fit_and_infer(DATA.X, y, init=DATA.labels, shared_features=[common])
    assert shared.std_error[0, common] == pytest.approx(shared.std_error[1, common])
    assert shared.std_error[0, common] < result.std_error[:, common].min()
    assert (shared.difference().estimate[common], shared.difference().p_value[common]) == (0, 1)
    for pair in [(0, 0), (0, 2)]:
        with pytest.raises(ValueError, match=r"different components|second must be"):
            result.difference(*pair)


def test_symmetric_components_mirror_each_other():
    data = make_regression_mixture(200, 100, n_informative=3, symmetric=True)
    result = fit_and_infer(data.X, data.y, symmetric=True)
    assert_allclose(result.lower[0], -result.upper[1], atol=1e-4)
    assert_array_equal(result.q_value < 1e-3, data.coef != 0)


def test_results_follow_the_units(result):
    units = np.geomspace(1e-4, 1e4, DATA.X.shape[1])
    scaled = fit_and_infer(DATA.X * units + 50, 1e6 * DATA.y - 3)
    assert_allclose(scaled.std_error * units / 1e6, result.std_error, rtol=1e-2)
    assert_allclose(scaled.p_value, result.p_value, atol=1e-2)


@pytest.mark.parametrize("storage", ["float32", "memory-map", "csr", "dask", "array-api"])
def test_every_storage_gives_the_same_answer(storage, fit, result, tmp_path):
    assert_same(infer(fit, STORAGES[storage](DATA.X, tmp_path), DATA.y), result)


def test_slabs_do_not_change_the_answer(fit, result, monkeypatch):
    monkeypatch.setattr(debiasing, "SLAB_ENTRIES", 10_000)
    assert_same(infer(fit, DATA.X, DATA.y), result, 1e-8)


def test_a_large_sparse_table_is_never_dense():
    generator = np.random.default_rng(0)
    X = sparse.random_array((20_000, 1000), density=0.005, format="csc", rng=generator)
    y = 3 * X[:, [5]].toarray()[:, 0] + generator.normal(size=20_000)
    fit = SparseRegressionMixture(1, penalty="mcp").fit(X, y)
    tracemalloc.start()
    result = infer(fit, X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.25 * 8 * 20_000 * 1000
    assert_array_equal(np.flatnonzero(result.q_value < 0.01), [5])


@pytest.mark.parametrize(("n_columns", "penalty"), [(8, None), (8, "auto"), (8, "l1"), (300, "auto"), (300, "l1")])
def test_columns_that_cannot_be_told_apart_get_no_finding(n_columns, penalty):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(120, n_columns))
    y = 3 * X[:, 0] + 2 * X[:, 5] + generator.normal(size=120)
    X[:, -1], X[:, 2], X[:, 3], X[:, 4] = 2.54 * X[:, 0] + 1, X[:, 1], 7, np.nan
    result = fit_and_infer(X, y, 1, penalty=penalty)
    lost = [0, 1, 2, 3, 4, n_columns - 1]
    assert_array_equal(np.flatnonzero(np.isinf(result.std_error)), lost)
    assert (result.p_value[0, lost] == 1).all()
    assert result.q_value[0, 5] < 1e-6
    assert not any(np.isnan(getattr(result, name)).any() for name in FIELDS)


def test_the_twin_of_a_selected_column_is_found_at_any_distance():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(40, 5000))
    X[:, -1] = X[:, 0] + 0.01 * generator.normal(size=40)
    result = fit_and_infer(X, 5 * X[:, 0] + generator.normal(size=40), 1, penalty="mcp")
    assert result.std_error[0, [0, -1]].min() > 5


def test_a_column_that_is_kept_out_is_not_tested():
    result = fit_and_infer(DATA.X, DATA.y, penalty_factors={0: np.inf, 1: 0})
    assert_array_equal(np.isinf(result.std_error).any(axis=0), np.arange(120) == 0)


def test_an_outlier_changes_little(result):
    outlying = fit_and_infer(DATA.X, np.where(np.arange(160) == 3, 1000, DATA.y))
    assert np.median(outlying.std_error / result.std_error) == pytest.approx(1, abs=0.05)
    assert_array_equal(outlying.q_value < 1e-3, DATA.coef != 0)


@pytest.mark.parametrize("penalty", ["auto", None])
def test_the_scale_of_relative_weights_is_no_evidence(penalty):
    data, weights = make_regression_mixture(200, 6, n_informative=2), np.linspace(0.1, 1, 200)
    small, large = (
        fit_and_infer(data.X, data.y, rows={"sample_weight": w}, penalty=penalty, init=data.labels)
        for w in (weights / 2, 1000.3 * weights)
    )
    assert_same(small, large, 1e-2)


def test_a_frequency_table_equals_its_repeated_rows():
    data = make_regression_mixture(150, 4, n_informative=2, signal=1, family="poisson", intercept=(2, 0))
    counts = 1 + np.arange(150) % 3
    rows = np.repeat(np.arange(150), counts)
    options = {"family": "poisson", "penalty": "mcp"}
    table = fit_and_infer(data.X, data.y, rows={"sample_weight": counts}, init=data.labels, **options)
    assert_same(table, fit_and_infer(data.X[rows], data.y[rows], init=data.labels[rows], **options), 1e-2)


def test_copies_of_one_component_share_its_result():
    data = make_regression_mixture(100, 150, weights=(1,))
    single = infer(SparseRegressionMixture(1).fit(data.X, data.y), data.X, data.y)
    with pytest.warns(UserWarning, match="identical copies"):
        fit = SparseRegressionMixture(2).fit(data.X, data.y)
    result = infer(fit, data.X, data.y)
    assert_allclose(result.std_error, np.tile(single.std_error, (2, 1)))
    assert (result.difference().p_value == 1).all()


def test_other_data_than_the_fit_s_are_refused(fit):
    with pytest.raises(ValueError, match="160 rows, and X has 100"):
        infer(fit, DATA.X[:100], DATA.y[:100])
    with pytest.raises(ValueError, match="any sample_weight, groups, trials, offset or censored"):
        infer(fit, DATA.X, DATA.y, offset=1.0)


@pytest.mark.parametrize("level", [95, 1.0, 0, "0.9", np.nan])
def test_bad_levels_are_refused(fit, level):
    with pytest.raises(ValueError, match="level must be"):
        infer(fit, DATA.X, DATA.y, level)


def test_what_is_not_covered_is_refused_by_name():
    for estimator in (regem.LowRankRegressionMixture(), regem.SparseGaussianMixture()):
        with pytest.raises(TypeError, match=f"not {type(estimator).__name__}"):
            infer(estimator, DATA.X, DATA.y)
    with pytest.raises(NotFittedError):
        infer(SparseRegressionMixture(), DATA.X, DATA.y)


@pytest.mark.parametrize("limit", ["MOST_ENTRIES", "MOST_CORE_ENTRIES"])
def test_a_table_past_a_limit_is_refused(fit, limit, monkeypatch):
    monkeypatch.setattr(debiasing, limit, 100)
    with pytest.raises(ValueError, match="past the limit of 100"):
        infer(fit, DATA.X, DATA.y)


@pytest.mark.filterwarnings("ignore")
def test_unpenalised_components_with_too_few_rows_get_no_finding():
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(32, 8)), generator.normal(size=32)
    assert (fit_and_infer(X, y, 2, penalty=None).p_value == 1).all()
    assert (fit_and_infer(X[:10], y[:10], 1, penalty=None).p_value < 1).all()
