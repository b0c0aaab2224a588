import numpy as np
import pytest
from scipy.spatial.distance import pdist

from regem.datasets import make_sparse_clusters


def test_the_data_follows_the_settings():
    data = make_sparse_clusters(8000, 20, 3, separation=4, weights=(2, 1, 1), n_factors=2)
    np.testing.assert_allclose(pdist(data.means), 4)
    np.testing.assert_allclose(np.bincount(data.labels) / 8000, [0.5, 0.25, 0.25], atol=0.02)
    np.testing.assert_allclose((data.X - data.means[data.labels]).var(axis=0), 1, atol=0.06)
    assert data.support.sum() == 15


def test_markers_must_fit():
    with pytest.raises(ValueError, match="do not fit in 8 features"):
        make_sparse_clusters(n_features=8)
