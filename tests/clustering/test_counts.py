"""Raw counts, whose depth must not become the clusters."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score
from storages import STORAGES

import regem
from regem import SparseGaussianMixture
from regem.clustering.search import ClusterSearch
from regem.datasets import make_count_clusters

DATA = make_count_clusters(150, 400, 2, n_markers=10)
MODEL = SparseGaussianMixture().fit(DATA.X)


def in_two_runs(data):
    """Every second row keeps a fifth of its reads."""
    return np.random.default_rng(0).binomial(data.X, np.where(np.arange(len(data.X)) % 2, 0.2, 1)[:, None])


@pytest.mark.parametrize("form", [np.asarray, np.log1p, sparse.csc_array, lambda X: sparse.csr_array(X).log1p()])
def test_a_shallow_run_is_no_cluster(form):
    data = make_count_clusters(200, 1000, 2, n_markers=15, fold_change=4, depth_spread=0.2)
    for n_components in (2, "auto"):
        model = SparseGaussianMixture(n_components).fit(form(in_two_runs(data)))
        assert model.counts_
        assert adjusted_rand_score(data.labels, model.labels_) > 0.95
    noise = make_count_clusters(200, 1000, 1, n_markers=0, depth_spread=0.2)
    assert SparseGaussianMixture("auto").fit(form(in_two_runs(noise))).n_components_ == 1


def test_without_the_depth_it_would_be():
    X = in_two_runs(make_count_clusters(200, 1000, 2, n_markers=15, fold_change=4, depth_spread=0.2))
    assert adjusted_rand_score(np.arange(200) % 2, SparseGaussianMixture(counts=False).fit_predict(np.log1p(X))) > 0.9


def test_other_whole_numbers_are_no_counts():
    rng = np.random.default_rng(0)
    ratings, sizes = rng.integers(1, 6, (100, 40)), rng.lognormal(5, 1, (100, 12)).round()
    for X in (load_digits().data[:100], rng.binomial(2, 0.1, (100, 300)), ratings, sizes[:, :5], np.c_[ratings, sizes]):
        assert not SparseGaussianMixture(1).fit(X).counts_


def test_means_and_markers_are_what_the_rows_hold():
    own, totals = MODEL.labels_ == 0, DATA.X.sum(axis=1)
    np.testing.assert_allclose(MODEL.means_[0], DATA.X[own].mean(axis=0))
    markers = MODEL.markers(5).query("cluster == 0")
    X = DATA.X[:, markers["feature"].str[1:].astype(int)]
    folds = (X[own].sum(axis=0) / totals[own].sum()) / (X[~own].sum(axis=0) / totals[~own].sum())
    assert (folds > 3).all()
    np.testing.assert_allclose(2 ** markers["log2_fold_change"], folds, rtol=0.02)
    np.testing.assert_allclose(markers["detected_outside"], (X[~own] > 0).mean(axis=0))


def test_a_row_with_no_counts_says_nothing():
    model = SparseGaussianMixture().fit(np.r_[np.zeros((1, 400)), DATA.X])
    np.testing.assert_array_equal(model.labels_[1:], MODEL.labels_)
    np.testing.assert_allclose(model.predict_proba(np.zeros((1, 400)))[0], model.weights_)
    assert np.flatnonzero(model.outliers_).tolist() == [0]


def test_fractions_and_missing_values_are_accepted_and_a_negative_count_is_named():
    X = DATA.X * 0.7
    X[::9, 3] = np.nan
    model = SparseGaussianMixture(counts=True).fit(X)
    np.testing.assert_array_equal(model.labels_, MODEL.labels_)
    assert model.means_[0, 3] == pytest.approx(np.nanmean(X[model.labels_ == 0, 3]))
    X[5, 7] = -1
    for call in (model.predict, model.fit):
        with pytest.raises(ValueError, match="negative value at row 5, column 7"):
            call(X)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("storage", ["fortran", "float32", "csr", "coo", "dask", "array-api"])
def test_every_storage_gives_the_same_answer(storage, large, tmp_path, monkeypatch):
    if large:
        monkeypatch.setattr("regem.clustering.counts.WORKING_ENTRIES", 0)
    model = SparseGaussianMixture().fit(STORAGES[storage](DATA.X.astype(float), tmp_path))
    np.testing.assert_array_equal(model.support_, MODEL.support_)
    np.testing.assert_allclose(model.means_, MODEL.means_)


def test_sparse_counts_are_never_made_dense(monkeypatch):
    X = sparse.csr_array(make_count_clusters(200, 8000, 2, mean_count=0.3, fold_change=20).X)
    sizes, toarray = [], sparse.csr_array.toarray
    monkeypatch.setattr(sparse.csr_array, "toarray", lambda X: sizes.append(np.prod(X.shape)) or toarray(X))
    monkeypatch.setattr("regem.clustering.sample.SAMPLE_ENTRIES", 2**17)
    assert SparseGaussianMixture("auto").fit(X).n_components_ == 2
    assert max(sizes) < np.prod(X.shape) / 4


def test_a_saved_model_predicts_and_draws_counts(tmp_path):
    regem.save(MODEL, tmp_path / "model")
    loaded = regem.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(DATA.X), MODEL.predict_proba(DATA.X))
    assert loaded.summary() == MODEL.summary()
    X, labels = loaded.sample(100)
    assert (X % 1 == 0).all()
    np.testing.assert_array_equal(loaded.predict(X), labels)


def test_the_more_zeros_of_a_shallow_run_are_taken_out_before_the_search(monkeypatch):
    samples = []
    monkeypatch.setattr(
        "regem.clustering.fit.ClusterSearch", lambda *given: samples.append(given[0]) or ClusterSearch(*given)
    )
    SparseGaussianMixture(1).fit(in_two_runs(make_count_clusters(200, 1500, 1, n_markers=0, depth_spread=0.1)))
    levels, is_shallow = samples[0].values.mean(axis=1), samples[0].rows % 2 == 1
    assert abs(levels[is_shallow].mean() - levels[~is_shallow].mean()) < 0.03
