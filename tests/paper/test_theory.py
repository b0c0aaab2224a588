from math import log, sqrt

import numpy as np
import pytest

from regem import datasets, regularized_em
from regem.models import IsotropicMissingCovariates, SymmetricGaussianMixture, SymmetricMixedRegression
from regem.paper.problems import start_near
from regem.paper.theory import Constants, table_one
from regem.penalties import L1

VECTOR = np.r_[3.0, -4.0, np.zeros(98)]
MATRIX = np.pad(np.diag([3.0, 4.0]), ((0, 8), (0, 13)))
RATE = sqrt(log(100) / 400)


@pytest.mark.parametrize(
    ("model", "truth", "expected"),
    [
        (SymmetricGaussianMixture(2.0), VECTOR, (1, sqrt(2), 0.6 * RATE)),
        (SymmetricMixedRegression(2.0), VECTOR, (1 / 3, sqrt(2), 0.7 * RATE)),
        (SymmetricMixedRegression(2.0), MATRIX, (1 / 20, 2, 0.07 * 0.25)),
        (IsotropicMissingCovariates(2.0), VECTOR, (1 / 9, sqrt(2), 0.4 * RATE)),
    ],
)
def test_table_one(model, truth, expected):
    assert table_one(model, truth, 400) == pytest.approx(expected)


def test_the_first_strength_and_the_bound():
    constants, t = Constants(curvature=0.5, compatibility=2.0, delta=0.01), np.arange(6)
    assert constants.schedule(3.0, 0.7).initial == pytest.approx(0.5 * 3 / 10)
    np.testing.assert_allclose(constants.error_bound(3.0, 0.7, 5), 0.7**t * 3 + 20 * 0.01 * (1 - 0.7**t) / 0.3)


def test_the_bound_holds_where_delta_is_three_times_the_sampling_error():
    model, (X, _, truth) = SymmetricGaussianMixture(), datasets.make_symmetric_clusters(14_000, 50, signal=20.0)
    sampling_error = max(np.abs(model.quadratic(truth, batch).linear - truth).max() for batch in np.split(X, 7))
    constants = table_one(model, truth, 2000)._replace(delta=3 * sampling_error)
    start, schedule = start_near(truth, 5.0, np.random.default_rng(0)), constants.schedule(5.0, 0.5)
    result = regularized_em(model, X, penalty=L1(), start=start, schedule=schedule, n_iter=7, resample=True)
    assert np.all(result.distances(truth)[1:] <= constants.error_bound(5.0, 0.5, 7)[1:])


@pytest.mark.parametrize(
    ("model", "truth", "n_rows", "message"),
    [
        (SymmetricGaussianMixture(), MATRIX, 10, "no row"),
        (object(), VECTOR, 10, "no row"),
        (SymmetricGaussianMixture(), 0 * VECTOR, 10, "truth"),
        (SymmetricGaussianMixture(), VECTOR, 0, "n_rows"),
    ],
)
def test_what_the_table_does_not_cover_is_refused(model, truth, n_rows, message):
    with pytest.raises(ValueError, match=message):
        table_one(model, truth, n_rows)
