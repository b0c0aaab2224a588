import numpy as np
import pytest
from scipy import sparse

from regem import SparseRegressionMixture
from regem.data.moments import column_moments
from regem.data.storage import DenseStorage
from regem.datasets import make_regression_mixture
from regem.regression.rare import carriers


@pytest.mark.parametrize("seed", range(3))
def test_noise_columns_with_a_few_carriers_stay_out_of_a_mixture(seed):
    data = make_regression_mixture(1000, 10, random_state=seed)
    rare = sparse.random_array((1000, 20_000), density=0.003, rng=np.random.default_rng(seed))
    fit = SparseRegressionMixture().fit(sparse.hstack([data.X, rare]), data.y)
    np.testing.assert_array_equal(np.flatnonzero(fit.support_), np.flatnonzero(data.coef.any(axis=0)))


def test_carriers_are_counted_only_in_rare_columns():
    X = np.random.default_rng(0).normal(size=(1000, 3))
    assert carriers(column_moments(DenseStorage(X))) is None
    X[:, 1] = np.arange(1000) < 5
    np.testing.assert_allclose(carriers(column_moments(DenseStorage(X))), [np.inf, 5, np.inf], rtol=0.01)
