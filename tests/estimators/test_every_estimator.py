"""What all four estimators promise alike."""

import pickle
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from regression_problems import two_lines
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import regem

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

N_ROWS = 160
NAMES = list("abcdef")


class Case(NamedTuple):
    """An estimator, a table on which its answer is plain, and the fit."""

    kind: type
    X: np.ndarray
    y: np.ndarray | None
    truth: np.ndarray
    fitted: object

    @property
    def frame(self):
        return pd.DataFrame(self.X, index=[f"s{row}" for row in range(N_ROWS)], columns=NAMES)


def make_case(kind):
    X, y, truth = two_lines(N_ROWS, len(NAMES), seed=1)
    if kind is regem.SparseGaussianMixture:
        X[:, :4] += 4 * truth[:, None]
        y = None
    elif kind is regem.MissingCovariateRegression:
        y = y * (2 * truth - 1)
    return Case(kind, X, y, truth, kind().fit(X, y))


MIXTURES = [regem.SparseRegressionMixture, regem.LowRankRegressionMixture, regem.SparseGaussianMixture]


@pytest.fixture(scope="module", params=[*MIXTURES, regem.MissingCovariateRegression])
def case(request):
    return make_case(request.param)


@pytest.fixture(scope="module", params=MIXTURES)
def mixture(request):
    return make_case(request.param)


def effects(fitted):
    """What the fit says of each column, one row a component."""
    return np.reshape(fitted.means_ if hasattr(fitted, "means_") else fitted.coef_, (-1, len(NAMES)))


def test_the_common_options_and_attributes(case):
    fitted, options = case.fitted, case.kind().get_params()
    assert {"penalty", "alpha", "init", "n_init", "max_iter", "tol", "robust", "verbose"} <= set(options)
    assert options["random_state"] == 0
    assert fitted.support_.dtype == bool
    assert fitted.support_.shape == (len(NAMES),)
    assert fitted.converged_ is True
    assert {len(values) for values in fitted.history_.values()} == {fitted.n_iter_}
    neutral = case.kind().fit(case.X, case.y, np.ones(N_ROWS))
    assert neutral.log_likelihood_ == pytest.approx(fitted.log_likelihood_)


def test_the_attributes_of_a_mixture(mixture):
    fitted = mixture.fitted
    assert fitted.n_components_ == 2
    assert fitted.weights_.sum() == pytest.approx(1)
    assert fitted.weights_[0] >= fitted.weights_[1]
    assert N_ROWS * fitted.score(mixture.X, mixture.y) == pytest.approx(fitted.log_likelihood_)
    chosen = mixture.kind("auto").fit(mixture.X, mixture.y)
    assert chosen.n_components_ == 2
    assert {1, 2, 3} <= set(chosen.selection_["n_components"])
    assert not hasattr(chosen.set_params(n_components=2).fit(mixture.X, mixture.y), "selection_")


@settings(max_examples=4, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32 - 1), exponent=st.integers(-8, 8))
def test_the_answer_does_not_depend_on_order_or_units(case, seed, exponent):
    rng, unit = np.random.default_rng(seed), 10.0**exponent
    rows, columns = rng.permutation(N_ROWS), rng.permutation(len(NAMES))
    # Clusters keep to a common unit. A regression takes one for each column, and one for y.
    units = unit if case.y is None else 10.0 ** rng.integers(-4, 5, len(NAMES))
    other = case.kind().fit((case.X * units)[np.ix_(rows, columns)], None if case.y is None else case.y[rows] * unit)
    restored = effects(other)[:, np.argsort(columns)] * (1 if case.y is None else units) / unit
    np.testing.assert_allclose(restored, effects(case.fitted), atol=0.02)
    np.testing.assert_array_equal(other.support_, case.fitted.support_[columns])


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


CONTAINERS = {
    "read-only": read_only,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "big-endian": lambda X: X.astype(">f8"),
    "objects": lambda X: X.astype(object),
    "lists": np.ndarray.tolist,
    "matrix": lambda X: sparse.csr_matrix(X).todense(),
    "sparse": sparse.coo_array,
    "nullable": lambda X: pd.DataFrame(X, dtype="Float64"),
    "Polars": pl.DataFrame,
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_the_answer_does_not_depend_on_the_container(case, container):
    np.testing.assert_allclose(
        effects(case.kind().fit(CONTAINERS[container](case.X), case.y)), effects(case.fitted), atol=1e-4
    )


def test_every_kind_of_missing_value_is_a_nan(case):
    X = case.X.copy()
    X[::7, 0] = X[:, 5] = np.nan
    nullable = pd.DataFrame(X).astype("Float64")
    for form in [nullable, nullable.to_numpy(dtype=object), np.ma.masked_invalid(X), pl.DataFrame(X).fill_nan(None)]:
        if case.kind is regem.LowRankRegressionMixture:
            with pytest.raises(ValueError, match="NaN at row 0, column 0"):
                case.kind().fit(form, case.y)
        else:
            fitted = case.kind().fit(form, case.y)
            assert not fitted.support_[5]
            np.testing.assert_allclose(effects(fitted), effects(case.kind().fit(X, case.y)), atol=1e-4)


@pytest.mark.parametrize("n_components", [2, "auto"])
def test_an_outlier_changes_nothing_else(mixture, n_components):
    X = mixture.X.copy()
    X[0] = 1000
    fitted = mixture.kind(n_components).fit(X, mixture.y)
    assert np.flatnonzero(fitted.outliers_).tolist() == [0]
    assert adjusted_rand_score(fitted.labels_[1:], mixture.fitted.labels_[1:]) > 0.9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.assign(b=np.inf), "infinity at row 0, column 1"),
        (lambda X: pl.from_pandas(X.assign(day=pd.Timestamp("2020"))), "Column 'day' of X is not numeric"),
        (lambda X: X[:1], "1 sample.* required by regem"),
    ],
)
def test_a_bad_table_is_named(case, change, message):
    with pytest.raises(ValueError, match=message):
        case.kind().fit(change(case.frame), case.y)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_only_clustering_takes_text(case, container):
    X = container(case.frame.assign(site="north"))
    if case.kind is regem.SparseGaussianMixture:
        np.testing.assert_array_equal(case.kind().fit(X).labels_, case.fitted.labels_)
    else:
        with pytest.raises(ValueError, match="Column 'site' of X is not numeric"):
            case.kind().fit(X, case.y)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"sample_weight": np.ones(3)}, "sample_weight has shape"),
        ({}, {"sample_weight": 1.0 - np.arange(N_ROWS)}, "sample_weight has a negative value at row 2"),
        ({}, {"sample_weight": pd.to_timedelta(np.arange(N_ROWS), "D")}, "sample_weight holds dates or durations"),
        ({}, {"groups": [None] * N_ROWS}, "groups has a missing value at row 0"),
        ({"penalty": None, "alpha": 0.1}, {}, "alpha has no effect"),
        ({"penalty": "lasso"}, {}, "penalty must be one of"),
        ({"init": "kmeans"}, {}, "init must be a fitted"),
    ],
)
def test_a_refusal_names_its_cause_and_keeps_the_earlier_fit(case, options, arguments, message):
    fitted = pickle.loads(pickle.dumps(case.fitted))
    with pytest.raises(ValueError, match=message):
        fitted.set_params(**options).fit(case.frame[["a", "b"]], case.y, **arguments)
    assert vars(fitted).keys() == vars(case.fitted).keys()
    np.testing.assert_array_equal(fitted.predict(case.X), case.fitted.predict(case.X))


def test_rows_labelled_in_another_order_are_not_paired_by_position(case):
    frame = case.frame
    name, values = ("covariates", np.arange(N_ROWS) % 2) if case.y is None else ("y", case.y)
    shuffled = pd.Series(values, frame.index).sort_index()
    fitted = case.kind().fit(frame, **{name: shuffled.loc[frame.index]})
    for method in (fitted.fit, fitted.score):
        with pytest.raises(ValueError, match=f"{name} has the row labels of X in another order"):
            method(frame, **{name: shuffled})


def test_a_start_fitted_to_other_columns_is_refused(case):
    start = case.kind().fit(case.frame, case.y)
    assert clone(case.kind(init=start)).fit(case.frame, case.y).converged_
    with pytest.raises(ValueError, match="init was fitted to other columns"):
        case.kind(init=start).fit(case.frame[NAMES[::-1]], case.y)


def test_too_few_iterations_give_one_warning(case):
    with pytest.warns(ConvergenceWarning) as caught:
        assert not case.kind(max_iter=1, tol=0).fit(case.X, case.y).converged_
    assert len(caught) == 1


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_grid_search_over_a_pipeline(case):
    pipeline = Pipeline([("scale", StandardScaler()), ("fit", case.kind())]).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"fit__alpha": np.array([0.3, 100])}, cv=2, error_score="raise")
    search.fit(case.frame, case.y)
    assert search.best_params_ == {"fit__alpha": 0.3}
    assert search.best_estimator_[-1].feature_names_in_.tolist() == NAMES


def test_groups_reach_fit_and_score_through_metadata_routing(mixture):
    groups = 2 * (np.arange(N_ROWS) // 8) + mixture.truth
    with sklearn.config_context(enable_metadata_routing=True):
        estimator = mixture.kind().set_fit_request(groups=True).set_score_request(groups=True)
        folds = cross_validate(estimator, mixture.X, mixture.y, cv=GroupKFold(2), params={"groups": groups})
    train, test = next(GroupKFold(2).split(mixture.X, groups=groups))
    X, y = mixture.X, mixture.truth if mixture.y is None else mixture.y
    by_hand = mixture.kind().fit(X[train], y[train], groups=groups[train]).score(X[test], y[test], groups=groups[test])
    assert folds["test_score"][0] == pytest.approx(by_hand)


def test_a_forgotten_offset_is_not_scored_as_zero():
    X, y, _ = two_lines()
    fitted = regem.SparseRegressionMixture().fit(X, y + 5, offset=5)
    for method in (fitted.score, fitted.posterior):
        with pytest.raises(ValueError, match="fitted with an offset"):
            method(X, y + 5)


def test_covariates_in_the_place_of_y_are_not_ignored_in_silence():
    case = make_case(regem.SparseGaussianMixture)
    with pytest.warns(UserWarning, match="write covariates="):
        case.kind(standardize=np.True_).fit(case.X, pd.DataFrame({"batch": case.truth}))
