"""What a clustering says must be what the rows hold: their spreads, their means, and how sure their labels are."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from regem import SparseGaussianMixture
from regem.datasets import make_count_clusters, make_latent_classes, make_sparse_clusters


def test_each_cluster_gets_its_own_variances():
    rng = np.random.default_rng(0)
    labels, X = rng.choice(3, 450, p=(0.5, 0.3, 0.2)), rng.normal(size=(450, 200))
    X[:, :4] = X[:, :4] * np.array([0.3, 1, 3])[labels, None] + np.array([0, 1.5, 5])[labels, None]
    model = SparseGaussianMixture(3).fit(X)
    assert model.covariance_type_ == "varying"
    assert adjusted_rand_score(labels, model.labels_) > 0.92
    np.testing.assert_allclose(np.sqrt(model.cluster_variances_[:, :4]).mean(axis=1), [0.3, 1, 3], rtol=0.2)
    assert np.ptp(model.cluster_variances_[:, 4:], axis=0).max() == 0


def test_each_cluster_of_a_narrow_table_gets_its_own_correlations():
    rng, labels = np.random.default_rng(0), np.arange(600) % 2
    X = np.c_[rng.normal(size=600), 0.4 * rng.normal(size=600)]
    X[:, 1] += X[:, 0] * (2 * labels - 1)
    X += 4 * labels[:, None]
    model = SparseGaussianMixture().fit(X)
    assert model.covariance_type_ == "full"
    assert model.score(X) == pytest.approx(GaussianMixture(2, random_state=0).fit(X).score(X), abs=0.01)
    drawn, own = model.sample(4000)
    assert sorted(round(np.corrcoef(drawn[own == k].T)[0, 1], 1) for k in (0, 1)) == [-0.9, 0.9]
    with pytest.raises(ValueError, match="cannot be combined with counts or with covariates"):
        SparseGaussianMixture(covariance_type="full").fit(X, covariates=labels)


def test_means_and_probabilities_are_honest_where_the_markers_share_a_factor():
    excess = []
    for rng in map(np.random.default_rng, range(5)):
        labels, X = rng.integers(2, size=300), rng.normal(size=(300, 600))
        X[:, :300] += np.outer(3 * labels + rng.normal(size=300), rng.choice([-0.5, 0.5], 300))
        model = SparseGaussianMixture().fit(X)
        probabilities, right = model.predict_proba(X), np.mean(model.labels_ == labels)
        excess.append(probabilities.max(axis=1).mean() - max(right, 1 - right))
        averages = probabilities.T @ X / probabilities.sum(axis=0)[:, None]
        assert model.loadings_[:, 300:].any(axis=0).mean() < 0.05
        assert np.abs(model.means_ - averages)[:, :300].max() < 0.15
    assert abs(np.median(excess)) < 0.03


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from(["numbers", "noise", "counts", "text"]), st.integers(2, 4))
def test_copies_and_the_scale_of_weights_change_nothing(seed, kind, n_copies):
    X = pd.DataFrame(
        {
            "numbers": make_sparse_clusters(80, 60, 3, separation=8, random_state=seed),
            "noise": make_sparse_clusters(80, 60, 1, random_state=seed),
            "counts": make_count_clusters(80, 200, 2, random_state=seed),
            "text": make_latent_classes(80, 30, 2, n_informative=20, random_state=seed),
        }[kind].X
    )
    weights = np.random.default_rng(seed).uniform(0.5, 2, 80)
    plain, repeated = (SparseGaussianMixture("auto").fit(table) for table in (X, pd.concat([X] * n_copies)))
    light, heavy = (SparseGaussianMixture("auto").fit(X, sample_weight=scale * weights) for scale in (0.01, 1000))
    for first, second in ((plain, repeated), (light, heavy)):
        assert first.n_components_ == second.n_components_
        np.testing.assert_array_equal(first.support_, second.support_)
    assert light.score(X, sample_weight=weights) == pytest.approx(heavy.score(X, sample_weight=1000 * weights))


def test_the_scale_of_weights_does_not_make_a_group_surer():
    data, groups = make_sparse_clusters(120, 10, separation=3), np.arange(120) // 2
    X, weights = data.X[np.argsort(data.labels)], np.random.default_rng(0).uniform(0.5, 2, 120)
    light, heavy = (
        SparseGaussianMixture().fit(X, sample_weight=scale * weights, groups=groups) for scale in (1e-3, 1e3)
    )
    np.testing.assert_array_equal(light.labels_, heavy.labels_)
    assert light.log_likelihood_ == pytest.approx(heavy.log_likelihood_)
