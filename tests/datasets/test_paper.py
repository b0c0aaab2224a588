import numpy as np
import pytest

from regem import datasets

SPARSE = (datasets.make_symmetric_clusters, datasets.make_symmetric_regression, datasets.make_isotropic_missing)


@pytest.mark.parametrize("simulate", SPARSE)
def test_the_truth_has_the_stated_sparsity_and_norm_and_follows_the_seed(simulate):
    data = simulate(30, 20, n_informative=3, signal=2.0, random_state=4)
    assert data.X.shape == (30, 20)
    assert np.count_nonzero(data.coef) == 3
    assert np.linalg.norm(data.coef) == pytest.approx(2)
    np.testing.assert_equal(data, simulate(30, 20, n_informative=3, signal=2.0, random_state=4))
    with pytest.raises(ValueError, match="informative"):
        simulate(30, 20, n_informative=21)


def test_the_low_rank_truth_has_the_stated_rank_and_norm():
    X, _, coef = datasets.make_symmetric_low_rank(30, (5, 7), rank=2, signal=3.0)
    assert X.shape == (30, 5, 7)
    assert np.linalg.matrix_rank(coef) == 2
    assert np.linalg.norm(coef) == pytest.approx(3)


def test_both_signs_are_equally_likely():
    X, _, coef = datasets.make_symmetric_clusters(4000, 5)
    assert np.mean(X @ coef > 0) == pytest.approx(0.5, abs=0.03)
    X, y, coef = datasets.make_symmetric_regression(4000, 5)
    assert np.mean(y * (X @ coef) > 0) == pytest.approx(0.5, abs=0.03)


def test_the_stated_share_is_missing():
    assert np.isnan(datasets.make_isotropic_missing(200, 50, missing=0.3).X).mean() == pytest.approx(0.3, abs=0.02)
    with pytest.raises(ValueError, match="missing"):
        datasets.make_isotropic_missing(missing=20)
