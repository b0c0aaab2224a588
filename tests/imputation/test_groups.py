import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from regem.imputation.factors import split_missing
from regem.imputation.groups import refit_unless_mcar


def refit(X):
    means, covariances = np.zeros((2, 2)), np.tile(np.eye(2), (2, 1, 1))
    refit_unless_mcar(*split_missing(X.T, np.float32), np.array([[0, 1], [1, 0]]), means, covariances)
    return means, covariances


@pytest.fixture
def pair():
    return np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 500)


def test_a_monotone_pattern_reaches_the_closed_form(pair):
    """With only the second column missing, the likelihood is the first one's times that of a regression on it."""
    seen = pair[:, 0] < 0.4
    slope, intercept = np.polyfit(*pair[seen].T, 1)
    residual, first = np.var(pair[seen] @ [-slope, 1]), pair[:, 0].var()
    pair[~seen, 1] = np.nan
    means, covariances = refit(pair)
    assert_allclose(means[0], [pair[:, 0].mean(), intercept + slope * pair[:, 0].mean()], atol=0.02)
    assert_allclose(covariances[0], [[first, slope * first], [slope * first, residual + slope**2 * first]], atol=0.02)
    assert_allclose(means[1], means[0][::-1])


def test_missing_values_that_fall_completely_at_random_change_nothing(pair):
    pair[::3, 1] = np.nan
    assert_array_equal(refit(pair - np.nanmean(pair, axis=0))[0], 0)
