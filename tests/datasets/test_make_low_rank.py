import numpy as np
import pytest

from regem.datasets import make_low_rank_mixture


def test_the_draw_has_the_stated_structure():
    X, y, coef, labels = make_low_rank_mixture(
        4000, (4, 5), noise_std=(0.5, 2), weights=(3, 1), intercepts=(1, -1), symmetric=True, correlation=0.6
    )
    np.testing.assert_allclose(np.linalg.svdvals(coef[0]), [5 / 2**0.5] * 2 + [0] * 2, atol=1e-12)
    np.testing.assert_array_equal(coef[1], -coef[0])
    noise = y - np.einsum("ijk,ijk->i", X, coef[labels])
    moments = [(noise[labels == k].mean(), noise[labels == k].std()) for k in range(2)]
    np.testing.assert_allclose(moments, [(1, 0.5), (-1, 2)], atol=0.15)
    assert labels.mean() == pytest.approx(0.25, abs=0.03)
    np.testing.assert_allclose(np.mean(X[:, 1:3, 1:3] * X[:, 1:2, 1:2], axis=0), [[1, 0.6], [0.6, 0.36]], atol=0.06)


@pytest.mark.parametrize(
    "options", [{"rank": 11}, {"weights": (1,)}, {"correlation": 1}, {"symmetric": True, "n_components": 3}]
)
def test_impossible_requests_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make_low_rank_mixture(**options)
