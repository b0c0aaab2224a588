"""The ways that clustering tools break, each with its right answer."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from regem import SparseGaussianMixture
from regem.datasets import make_sparse_clusters
from regem.datasets.draws import chained_normals

seeds = st.integers(0, 1000)
few_examples = settings(max_examples=6, deadline=None, derandomize=True)


def blobs(n_columns=5, seed=0):
    rng = np.random.default_rng(seed)
    labels = (rng.random(200) < 0.4).astype(int)
    return rng.normal(size=(200, n_columns)) + 4 * labels[:, None] - 2, labels


@pytest.mark.parametrize("value", [1000, -1e12])
@pytest.mark.parametrize("cells", [slice(None), 1], ids=["row", "cell"])
def test_an_outlier_buys_no_cluster(value, cells):
    X, labels = blobs()
    X[0, cells] = value
    for init in (None, labels):
        model = SparseGaussianMixture(init=init).fit(X)
        np.testing.assert_array_equal(model.labels_[1:], labels[1:])
        np.testing.assert_array_equal(np.flatnonzero(model.outliers_), [0])
        np.testing.assert_allclose(model.means_.T, [[-2, 2]] * 5, atol=0.35)


def test_outlying_cells_in_a_wide_table_spoil_nothing():
    data = make_sparse_clusters()
    data.X[1, np.argmin(data.support)], data.X[2, np.argmax(data.support)] = 1e4, 1e4
    model = SparseGaussianMixture().fit(data.X)
    assert adjusted_rand_score(data.labels[3:], model.labels_[3:]) > 0.95
    assert model.outliers_[2]
    assert model.support_[data.support].all()


@pytest.mark.parametrize("n_components", [3, "auto"])
def test_a_subgroup_of_three_percent_is_kept(n_components):
    X, labels = blobs()
    X[:6], labels[:6] = np.random.default_rng(1).normal(8, 1, (6, 5)), 2
    np.testing.assert_array_equal(SparseGaussianMixture(n_components).fit_predict(X), labels)


@pytest.mark.parametrize("shape", [(100, 2000), (25, 1000), (200, 3)])
@pytest.mark.parametrize("n_components", [2, 3])
def test_pure_noise_gives_no_features_and_no_confidence(shape, n_components):
    X = np.random.default_rng(0).normal(size=shape)
    with pytest.warns(UserWarning, match="no feature tells clusters apart"):
        model = SparseGaussianMixture(n_components).fit(X)
    assert not model.support_.any()
    np.testing.assert_allclose(model.predict_proba(X), 1 / n_components)
    assert not model.labels_.any()


@pytest.mark.parametrize("noise", ["counts", "genotypes", "skewed"])
@pytest.mark.parametrize("n_components", [2, 3])
def test_the_shape_of_independent_columns_is_no_cluster(noise, n_components):
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(150, 1000))
    X = {"counts": rng.poisson(np.exp(0.7 * draws)), "genotypes": np.digitize(draws, [0, 1]), "skewed": np.exp(draws)}
    with pytest.warns(UserWarning, match="no feature tells clusters apart"):
        assert not SparseGaussianMixture(n_components).fit(X[noise]).support_.any()


@pytest.mark.parametrize(
    ("shape", "correlation", "n_markers", "shift"),
    [((160, 2000), 0.8, 10, 1.7), ((120, 3000), 0.5, 20, 1.3), ((80, 12_000), 0, 30, 1.5)],
)
def test_markers_in_unrelated_units_are_told_from_correlated_noise(shape, correlation, n_markers, shift):
    rng = np.random.default_rng(0)
    X, labels = chained_normals(rng, *shape, correlation), rng.integers(2, size=shape[0])
    X[:, rng.choice(shape[1], n_markers, replace=False)] += shift * labels[:, None]
    model = SparseGaussianMixture().fit(X * rng.lognormal(size=shape[1]))
    assert adjusted_rand_score(labels, model.labels_) > 0.9


@pytest.mark.parametrize("size", [1, 100])
def test_an_unrelated_binary_column_does_not_win(size):
    X, labels = blobs(2)
    model = SparseGaussianMixture().fit(np.c_[X, size * np.random.default_rng(5).integers(2, size=200)])
    assert adjusted_rand_score(labels, model.labels_) > 0.95
    np.testing.assert_array_equal(model.support_, [True, True, False])


@pytest.mark.parametrize("noise", ["t", "binary", "counts"])
def test_columns_that_are_not_gaussian(noise):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=300)
    raised = labels[:, None] * (np.arange(300) < 25)
    X = {
        "t": 1.5 * raised + rng.standard_t(4, raised.shape),
        "binary": rng.random(raised.shape) < 0.3 + 0.5 * raised,
        "counts": rng.poisson(0.4 + 1.2 * raised),
    }[noise]
    model = SparseGaussianMixture().fit(X)
    assert adjusted_rand_score(labels, model.labels_) > 0.9
    assert model.support_[:25].all()
    assert model.support_.sum() <= 27


def test_useless_columns_keep_their_place():
    X, labels = blobs()
    model = SparseGaussianMixture().fit(np.c_[np.full(200, 0.1), np.full(200, np.nan), X, X[:, 0]])
    np.testing.assert_array_equal(model.labels_, labels)
    np.testing.assert_array_equal(model.support_, np.arange(8) > 1)
    assert np.isfinite(model.means_).all()
    assert np.isfinite(model.log_likelihood_)


def test_more_clusters_than_distinct_rows():
    X = np.repeat([[0.1, 1, 3, 2], [2, 3, 0.7, 5]], 20, axis=0)
    with pytest.raises(ValueError, match="only 2 distinct rows"):
        SparseGaussianMixture(3).fit(X)
    assert adjusted_rand_score(X[:, 0] > 1, SparseGaussianMixture(2).fit_predict(X)) == 1
    assert SparseGaussianMixture("auto").fit(X[:20]).n_components_ == 1


def test_infinity_is_named():
    X, _ = blobs()
    model = SparseGaussianMixture().fit(X)
    X[3, 2] = np.inf
    for call in (model.predict, model.fit):
        with pytest.raises(ValueError, match="row 3, column 2"):
            call(X)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X * 1e-5,
        lambda X: X * 1e8,
        lambda X: X * [1, 1e8, 1, 1e-4, 1],
        lambda X: (X + 10_000).astype(np.float32),
        lambda X: np.round(X * 1000).astype(np.int32),
        lambda X: np.asfortranarray(X),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: pd.DataFrame(X).astype("Float64").mask(np.eye(200, 5, dtype=bool)),
        read_only,
    ],
)
def test_units_and_containers_do_not_matter(change):
    X, labels = blobs()
    changed = change(X)
    before = changed.copy()
    np.testing.assert_array_equal(SparseGaussianMixture().fit_predict(changed), labels)
    assert pd.DataFrame(changed).equals(pd.DataFrame(before))


@few_examples
@given(seeds)
def test_standardized_fits_follow_the_units_exactly(seed):
    X = make_sparse_clusters(120, 150, random_state=seed).X
    units = np.random.default_rng(seed).lognormal(0, 5, 150)
    plain, scaled = (SparseGaussianMixture(standardize=True).fit(table) for table in (X, X * units))
    np.testing.assert_array_equal(plain.labels_, scaled.labels_)
    np.testing.assert_allclose(plain.means_, scaled.means_ / units, atol=1e-8)


@few_examples
@given(seeds)
def test_the_order_of_rows_and_columns_and_the_seed_do_not_matter(seed):
    X, rng = (
        make_sparse_clusters(120, 150, 3, weights=(5, 3, 2), separation=8, random_state=seed).X,
        np.random.default_rng(seed),
    )
    rows, columns = rng.permutation(120), rng.permutation(150)
    plain = SparseGaussianMixture(3).fit(X)
    shuffled = SparseGaussianMixture(3, random_state=seed).fit(X[np.ix_(rows, columns)])
    np.testing.assert_array_equal(plain.labels_[rows], shuffled.labels_)
    np.testing.assert_allclose(plain.means_[:, columns], shuffled.means_, atol=1e-3)
