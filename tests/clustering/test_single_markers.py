import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from regem import SparseGaussianMixture


@pytest.mark.parametrize("n_components", [3, "auto"])
@pytest.mark.parametrize("n_rows", [45, 72])
def test_clusters_with_one_strong_marker_each_are_found(n_rows, n_components):
    labels, X = np.arange(n_rows) % 3, np.random.default_rng(0).normal(size=(n_rows, 30))
    X[:, :3] += 8 * np.eye(3)[labels]
    assert adjusted_rand_score(labels, SparseGaussianMixture(n_components).fit(X).labels_) == 1
