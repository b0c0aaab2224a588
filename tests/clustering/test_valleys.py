import numpy as np
import pytest

from regem.clustering.search.geometry import k_means, principal_scores
from regem.clustering.search.valleys import CLEAR_VALLEY, FAINT_VALLEY, weakest_valley


def valley_of(x, rng):
    return weakest_valley(x[:, None], k_means(x[:, None], 2, 3, rng), np.ones(1))


@pytest.mark.parametrize("draw", ["standard_normal", "random", "standard_exponential"])
def test_a_cut_through_one_mode_shows_no_valley(draw):
    rng = np.random.default_rng(0)
    assert np.quantile([valley_of(getattr(rng, draw)(100), rng) for _ in range(60)], 0.95) < FAINT_VALLEY


def test_two_modes_show_one():
    rng = np.random.default_rng(0)
    assert valley_of(rng.normal(size=200) + 5 * (np.arange(200) < 70), rng) > CLEAR_VALLEY


def test_many_columns_do_not_open_a_valley_between_arbitrary_halves():
    X = np.random.default_rng(0).normal(size=(60, 3000))
    assert weakest_valley(X, np.arange(60) % 2, np.ones(3000)) < FAINT_VALLEY


@pytest.mark.parametrize("shape", [(30, 80), (80, 30), (700, 650)])
def test_principal_scores_agree_with_the_svd(shape):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=shape) + rng.normal(size=(shape[0], 2)) @ rng.normal(size=(2, shape[1]))).astype(np.float32)
    left, singular, _ = np.linalg.svd(X, full_matrices=False)
    np.testing.assert_allclose(np.abs(principal_scores(X, 2, rng)), np.abs(left[:, :2] * singular[:2]), atol=0.02)
