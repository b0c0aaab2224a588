"""The search for a partition. Each test names the rule that it fails without."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import adjusted_rand_score

from regem import SparseGaussianMixture
from regem.clustering.k_means import k_means
from regem.clustering.partitions import PartitionScores
from regem.clustering.valleys import valley_evidence, weakest_valley
from regem.datasets import make_sparse_clusters


def valley_of(x, rng):
    labels = k_means(x[:, None], 2, 3, rng)
    return valley_evidence(*sorted([x[labels == 0], x[labels == 1]], key=np.mean))


def agreement(labels, X, n_components="auto"):
    return adjusted_rand_score(labels, SparseGaussianMixture(n_components).fit_predict(X))


def two_groups(n_rows, n_columns, n_markers, shift, seed=0):
    rng = np.random.default_rng(seed)
    X, labels = rng.normal(size=(n_rows, n_columns)), rng.integers(2, size=n_rows)
    X[:, :n_markers] += shift * labels[:, None]
    return X, labels


@pytest.mark.parametrize("draw", ["standard_normal", "random", "standard_exponential"])
def test_a_cut_through_one_mode_shows_no_valley(draw):
    rng = np.random.default_rng(0)
    assert np.quantile([valley_of(getattr(rng, draw)(100), rng) for _ in range(60)], 0.95) < 1.5


def test_two_modes_show_one():
    rng = np.random.default_rng(0)
    assert valley_of(rng.normal(size=200) + 5 * (np.arange(200) < 70), rng) > 4


def test_a_valley_that_a_covariate_explains_is_none():
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    depth = 6 * labels + rng.normal(size=200)
    points = (depth + 0.3 * rng.normal(size=200))[:, None]
    points = (points - points.mean()) / points.std()
    assert weakest_valley([points], labels, depth[:, None]) < 1 < 20 < weakest_valley([points], labels, points[:, :0])


def test_halving_a_gaussian_gains_nothing():
    points = np.random.default_rng(0).normal(size=(100_000, 3))
    points = np.linalg.qr(points - points.mean(axis=0)).Q * np.sqrt(len(points))
    assert PartitionScores.of(points, (points[None, :, 0] > 0).astype(int), 2).gain[0] == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_the_raw_columns_show_clusters_that_lie_in_one_column(seed):
    X, labels = two_groups(300, 10, 1, 6, seed)
    assert agreement(labels, X) > 0.95


def test_normal_scores_show_clusters_that_overlap_too_much_for_a_valley():
    X, labels = two_groups(60, 40, 20, 0.9, seed=1)
    model = SparseGaussianMixture("auto").fit(X)
    assert np.nanmax(model.selection_["separation"]) < 7
    assert adjusted_rand_score(labels, model.labels_) > 0.7


def test_loadings_find_markers_that_vary_little_more_than_other_columns():
    data = make_sparse_clusters(300, 5000, 3, n_markers=10, separation=5, weights=(5, 3, 2))
    assert agreement(data.labels, data.X) > 0.95


@pytest.mark.parametrize("n_components", [2, "auto"])
@pytest.mark.parametrize("n_columns", [5, 200])
@pytest.mark.parametrize("kind", ["0/1", "dummies", "dummies less one", "zeros"])
def test_the_gaps_of_a_discrete_column_are_no_clusters(kind, n_columns, n_components):
    (X, labels), rng = two_groups(300, n_columns, 4, 2.5), np.random.default_rng(1)
    dummies = np.eye(4)[rng.integers(4, size=300)]
    zeros = rng.normal(8, 1, 300) * (rng.random(300) < 0.5)
    beside = {"0/1": dummies[:, :2].sum(axis=1), "dummies": dummies, "dummies less one": dummies[:, 1:], "zeros": zeros}
    assert agreement(labels, np.c_[X, beside[kind]], n_components) > 0.9
    assert SparseGaussianMixture("auto").fit(np.c_[X[:, 4:], beside[kind]]).n_components_ == 1


@pytest.mark.parametrize("n_columns", [3, 30, 99, 100])
def test_skewed_noise_has_no_markers_at_any_width(n_columns):
    with pytest.warns(UserWarning, match="no feature tells"):
        assert not SparseGaussianMixture().fit(np.random.default_rng(0).lognormal(size=(150, n_columns))).support_.any()


def test_a_few_far_rows_are_a_cluster_and_not_outliers():
    X, labels = two_groups(200, 400, 10, 2.5)
    X[:4, 100:300] += np.random.default_rng(1).normal(0, 5, 200)
    model = SparseGaussianMixture("auto").fit(X)
    assert np.bincount(model.labels_)[-1] == 4
    assert adjusted_rand_score(labels[4:], model.labels_[4:]) == 1
    assert not model.outliers_.any()


def test_the_seed_changes_nothing_and_skewed_real_data_is_split_by_its_classes():
    X, diagnosis = load_breast_cancer(return_X_y=True)
    first, second = (SparseGaussianMixture(random_state=seed).fit_predict(X) for seed in (1, 2))
    np.testing.assert_array_equal(first, second)
    assert adjusted_rand_score(diagnosis, first) > 0.7


def test_clusters_of_equal_size_have_one_order():
    X = np.random.default_rng(0).normal(size=(90, 6)) + 20 * np.repeat(np.eye(3, 6), 30, axis=0)
    orders = [np.random.default_rng(seed).permutation(90) for seed in range(4)]
    assert len({SparseGaussianMixture(3).fit(X[order]).predict(X).tobytes() for order in orders}) == 1


def test_a_second_grouping_is_shown_on_rows_beyond_the_sample(monkeypatch):
    monkeypatch.setattr("regem.clustering.sample.SAMPLE_ROWS", (200, 200))
    strong, weak = (make_sparse_clusters(400, 50, separation=apart, random_state=apart) for apart in (14, 8))
    model = SparseGaussianMixture().fit(np.c_[strong.X, weak.X])
    assert adjusted_rand_score(strong.labels, model.labels_) == 1
    assert adjusted_rand_score(weak.labels, model.other_labels_) > 0.97
    assert "A second grouping" in model.summary()
    assert SparseGaussianMixture().fit(strong.X).other_labels_ is None


def test_clusters_within_a_cluster_are_the_finer_level(monkeypatch):
    monkeypatch.setattr("regem.clustering.groupings.MOST_CLUSTERS", 2)
    (X, labels), halves = two_groups(300, 60, 10, 5), np.arange(300) % 2
    assert SparseGaussianMixture("auto").fit(X).finer_labels_ is None
    X[:, 10:15] += 3.5 * (labels * halves)[:, None]
    model = SparseGaussianMixture("auto").fit(X)
    assert adjusted_rand_score(labels + labels * halves, model.finer_labels_) == 1
    assert model.other_labels_ is None
    assert "A finer level" in model.summary()


def test_the_broader_level_is_named_when_the_finer_is_chosen():
    (X, labels), halves = two_groups(300, 60, 10, 5), np.arange(300) % 2
    X[:, 10:15] += 3.5 * (labels * halves)[:, None]
    assert "also fall into 2 broader clusters" in " ".join(SparseGaussianMixture("auto").fit(X).summary().split())


@pytest.mark.parametrize("shape", [(30, 500), (100, 30)])
def test_near_copies_of_noise_are_no_clusters(shape):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=shape), 3, axis=0) + rng.normal(0, 0.2, (3 * shape[0], shape[1]))
    assert SparseGaussianMixture("auto").fit(X).n_components_ == 1


def test_markers_too_weak_to_pass_alone_are_kept_together():
    X, labels = two_groups(62, 1200, 130, 0.7, seed=6)
    assert agreement(labels, X, 2) > 0.9


def test_the_count_goes_on_past_numbers_that_lump_clusters_together():
    data = make_sparse_clusters(320, 200, 10, separation=7.4, random_state=3)
    assert SparseGaussianMixture("auto").fit(data.X).n_components_ == 10


@pytest.mark.parametrize("seed", range(3))
def test_clusters_with_skewed_noise_are_found(seed):
    rng = np.random.default_rng(seed)
    labels, X = rng.integers(4, size=330), rng.lognormal(0, 1, (330, 100)) / 2.16
    X[:, :28] += 1.45 * (labels[:, None] == np.arange(28) // 7) * rng.choice([-1, 1], 28)
    assert agreement(labels, X, 4) > 0.85


def test_own_covariances_may_not_trade_the_valleys_for_a_cluster_of_long_tails():
    labels = np.arange(300) % 3
    X = np.random.default_rng(2).lognormal(0, 0.9, (300, 3)) + 3 * np.eye(3)[labels]
    assert agreement(labels, X, 3) > 0.6
