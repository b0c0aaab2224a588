import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from storages import STORAGES

from regem import (
    LowRankRegressionMixture,
    MissingCovariateRegression,
    SparseGaussianMixture,
    SparseRegressionMixture,
    stability,
)
from regem.datasets import make_low_rank_mixture, make_missing_covariates, make_regression_mixture
from regem.estimators import stability as module

LINES = make_regression_mixture(200, 20, n_informative=2, noise_std=0.3)


def blobs(n_rows=90):
    labels = np.arange(n_rows) % 3
    X = np.random.default_rng(0).normal(size=(n_rows, 30))
    X[:, :3] += 8 * np.eye(3)[labels]
    return X, labels


def test_true_features_are_always_selected_and_the_estimator_is_untouched():
    estimator, X = SparseRegressionMixture(2), pd.DataFrame(LINES.X, np.arange(200)[::-1]).add_prefix("g")
    result = stability(estimator, X, pd.Series(LINES.y, X.index), n_subsamples=6)
    real = LINES.coef.any(axis=0)
    assert (result.frequency[real] == 1).all()
    assert result.frequency[~real].mean() < 0.1
    assert result.agreement.min() > 0.85
    assert set(result.to_frame().feature[: real.sum()]) == set(X.columns[real])
    assert not hasattr(estimator, "coef_")


def test_firm_clusters_stay_together_with_covariates_carried_along():
    X, labels = blobs()
    batch = np.where(np.arange(90) < 45, "a", "b")
    X[batch == "a"] += 6
    result = stability(SparseGaussianMixture(3), X, covariates=pd.DataFrame({"batch": batch}), n_subsamples=5)
    assert_array_equal(result.together, np.eye(3))
    assert_array_equal(result.row_stability, 1)
    assert_array_equal(result.n_components, 3)
    assert_array_equal(result.co_membership(), labels[:, None] == labels)
    assert result.co_membership([0, 1]).shape == (2, 2)


def test_a_cut_through_one_population_is_not_stable():
    X = np.random.default_rng(0).normal(size=(100, 6))
    result = stability(SparseGaussianMixture(3, penalty=None), X, n_subsamples=6, fraction=0.6)
    assert result.agreement.mean() < 0.6
    assert result.row_stability.mean() < 0.7


def test_matrices_and_missing_values():
    data = make_low_rank_mixture(300, shape=(4, 5), rank=1)
    result = stability(LowRankRegressionMixture(2), data.X, data.y, n_subsamples=2)
    assert result.frequency.shape == (4, 5)
    assert result.agreement.min() > 0.8
    data = make_missing_covariates(200, 20, n_informative=2)
    result = stability(MissingCovariateRegression(), data.X, data.y, n_subsamples=3)
    assert (result.frequency[data.coef != 0] == 1).all()
    assert_array_equal(result.together, [[1]])


def test_groups_stay_whole_and_row_arguments_follow_their_rows():
    seen = []

    class Recording(SparseRegressionMixture):
        def fit(self, X, y, **arguments):
            seen.append((X, self.init, arguments))
            return super().fit(X, y, **arguments)

    data = make_regression_mixture(120, 4, n_informative=1, family="binomial", trials=30, signal=2)
    groups = [f"{label}-{row // 10}" for row, label in enumerate(data.labels)]
    offset, model = 1e-3 * data.X[:, 0], Recording(2, family="binomial", init=data.labels)
    stability(model, data.X, data.y, groups=groups, trials=30, offset=offset, n_subsamples=2, fraction=0.5)
    assert len(seen) == 3
    for X, init, arguments in seen[1:]:
        assert len(set(arguments["groups"])) == len(set(groups)) // 2
        assert all(arguments["groups"].count(name) == groups.count(name) for name in arguments["groups"])
        assert_array_equal(arguments["offset"], 1e-3 * X[:, 0])
        assert_array_equal(init, [int(name[0]) for name in arguments["groups"]])


@pytest.mark.parametrize("storage", ["coo", "dask", "array-api"])
def test_other_storages_give_the_same_counts(storage, tmp_path):
    X = STORAGES[storage](LINES.X, tmp_path)
    model = SparseRegressionMixture(2, penalty="mcp", init=LINES.labels)
    expected, result = (stability(model, table, LINES.y, n_subsamples=2) for table in (LINES.X, X))
    assert_array_equal(result.frequency, expected.frequency)
    assert_allclose(result.together, expected.together, atol=0.02)


def test_a_large_table_is_weighted_and_not_copied(monkeypatch):
    X, _ = blobs()
    expected = stability(SparseGaussianMixture(3), X, n_subsamples=2)
    monkeypatch.setattr(module, "COPIED_ENTRIES", 0)
    monkeypatch.delattr(module, "_take")
    result = stability(SparseGaussianMixture(3), X, n_subsamples=2)
    assert_array_equal(result.frequency, expected.frequency)
    assert_array_equal(result.co_membership(), expected.co_membership())
    monkeypatch.setattr(module, "MOST_PAIRED_ROWS", 50)
    with pytest.raises(ValueError, match="past the limit of 50"):
        result.co_membership()


def test_subsamples_that_do_not_converge_are_counted():
    with pytest.warns(ConvergenceWarning) as caught:
        stability(SparseRegressionMixture(2, max_iter=1, tol=0), LINES.X, LINES.y, n_subsamples=3)
    assert len(caught) == 2
    assert "3 of the 3 subsamples" in str(caught[1].message)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fraction": 1}, "leave one out"),
        ({"fraction": 80}, "fraction must be"),
        ({"n_subsamples": 10**6}, "n_subsamples must be"),
        ({"groups": np.arange(200) % 2}, "1 of the 2 groups"),
        ({"sample_weight": np.ones(3)}, "sample_weight has shape"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        stability(SparseRegressionMixture(1), LINES.X, LINES.y, **options)


def test_foreign_estimators_are_refused():
    with pytest.raises(TypeError, match="not KMeans"):
        stability(KMeans(), LINES.X)
