import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from regem.datasets import make_missing_covariates


def test_the_sample_follows_its_options():
    data = make_missing_covariates(5000, 20, n_informative=3, missing=0.3, signal=2, noise_std=0.5, n_factors=2)
    missing = np.isnan(data.X)
    assert missing.mean() == pytest.approx(0.3, abs=0.01)
    assert_array_equal(data.X[~missing], data.X_complete[~missing])
    assert_allclose(data.X_complete.std(axis=0), 1, atol=0.05)
    assert (np.count_nonzero(data.coef), np.linalg.norm(data.coef)) == pytest.approx((3, 2))
    assert np.std(data.y - data.X_complete @ data.coef) == pytest.approx(0.5, abs=0.02)


def test_a_percentage_is_refused():
    with pytest.raises(ValueError, match="missing must be a probability"):
        make_missing_covariates(missing=20)
