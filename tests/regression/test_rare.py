import numpy as np
import pytest
from scipy import sparse

from regem import SparseRegressionMixture
from regem.data.block import Block
from regem.data.design import Design
from regem.data.moments import column_moments
from regem.data.storage import DenseStorage
from regem.datasets import make_regression_mixture
from regem.regression.rare import count_carriers


@pytest.mark.parametrize("seed", range(3))
def test_noise_columns_with_a_few_carriers_stay_out_of_a_mixture(seed):
    data = make_regression_mixture(1000, 10, random_state=seed)
    rare = sparse.random_array((1000, 20_000), density=0.003, rng=np.random.default_rng(seed))
    fit = SparseRegressionMixture().fit(sparse.hstack([data.X, rare]), data.y)
    np.testing.assert_array_equal(np.flatnonzero(fit.support_), np.flatnonzero(data.coef.any(axis=0)))


def test_a_rare_column_has_about_as_many_carriers_as_ones():
    X = np.random.default_rng(0).uniform(size=(1000, 3))

    def carriers():
        moments = column_moments(DenseStorage(X))
        return count_carriers(Design.standardized(DenseStorage(X), moments), moments, Block(y=X[:, 0]))

    assert carriers() is None
    X[:, 1], X[:, 2] = np.arange(1000) % 200 == 1, np.arange(1000) % 30 == 1
    np.testing.assert_allclose(carriers(), [np.inf, 5, 34], rtol=0.25)
