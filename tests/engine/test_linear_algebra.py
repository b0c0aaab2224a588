import numpy as np
import pytest

from regem.engine.linear_algebra import count_spikes, principal_components


def with_factors(shape, n_factors):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) + rng.normal(size=(shape[0], n_factors)) @ rng.normal(size=(n_factors, shape[1]))
    return (X - X.mean(axis=0)).astype(np.float32)


@pytest.mark.parametrize("shape", [(30, 80), (80, 30), (300, 250)])
def test_principal_components_agree_with_the_svd(shape):
    X = with_factors(shape, 2)
    (left, singular, _), (basis, squares) = np.linalg.svd(X, full_matrices=False), principal_components(X, 2)
    np.testing.assert_allclose(np.abs(basis), np.abs(left[:, :2]), atol=1e-3)
    np.testing.assert_allclose(squares, singular[:2] ** 2, rtol=1e-3)


@pytest.mark.parametrize("n_factors", [0, 3])
def test_the_spikes_are_the_factors(n_factors):
    X = with_factors((100, 400), n_factors)
    assert count_spikes(principal_components(X, 10)[1], np.vdot(X, X), *X.shape) == n_factors
