import numpy as np
import pytest
from scipy.stats import norm
from sklearn.decomposition import PCA

from regem.clustering.corroboration import shared_gain


@pytest.mark.parametrize("rank", [1, 3])
def test_the_gain_is_that_of_probabilistic_pca(rank):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 8)) + rng.normal(size=(2000, 2)) @ rng.normal(size=(2, 8))
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    gain = PCA(rank).fit(standard).score_samples(standard).sum() - norm.logpdf(standard).sum()
    assert shared_gain(standard / np.sqrt(2000), rank) == pytest.approx(2 * gain, rel=1e-4)
