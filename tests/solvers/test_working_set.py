import numpy as np
import pytest
from sparse_problems import as_rows, assert_stationary

from regem.penalties import L1
from regem.solvers.coordinate_descent import descend
from regem.solvers.quadratic import GramQuadratic, RowQuadratic
from regem.solvers.working_set import descend_on_working_set, worst_violators


def test_worst_violators_are_the_strongest_outside_the_working_set_with_their_ties():
    ratios = np.array([9.0, 0.5, 3.0, 2.0, 2.0, 1.5, 1.0])
    assert worst_violators(ratios, np.array([0]), 2).tolist() == [2, 3, 4]
    assert worst_violators(ratios, np.array([0]), 10).tolist() == [2, 3, 4, 5]


@pytest.mark.parametrize("strength", [0.3, 1e-3, 1e-7, 0.0])
@pytest.mark.parametrize("dense_start", [False, True])
def test_the_gram_matrix_grows_with_the_rows_and_not_with_the_columns(strength, dense_start):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 3000))
    y = X[:, :3].sum(axis=1) + rng.normal(size=40)
    sizes = []

    class Watched(RowQuadratic):
        def restricted(self, positions):
            sizes.append(positions.size)
            return super().restricted(positions)

    start = rng.normal(size=3000) * dense_start
    coef, optimal = descend_on_working_set(Watched(*as_rows(X, y)), L1(), strength, start)
    assert optimal
    assert max(sizes) <= 200
    if strength >= 1e-3:
        assert_stationary(coef, X, y, L1(), strength)
    else:
        np.testing.assert_allclose(X @ coef, y, atol=1e-4)


def test_negative_weights_and_a_diagonal_agree_with_the_written_out_matrix():
    rng = np.random.default_rng(1)
    rows, linear, diagonal = rng.normal(size=(30, 50)), rng.normal(size=50), rng.uniform(1, 2, 50)
    weights = np.r_[np.full(25, 0.04), np.full(5, -0.005)]
    gram = rows.T @ np.diag(weights) @ rows + np.diag(diagonal)
    expected = descend(GramQuadratic(gram, linear), L1(), 0.2, np.zeros(50)).coef
    found = descend_on_working_set(RowQuadratic(rows, weights, linear, diagonal), L1(), 0.2, np.zeros(50)).coef
    np.testing.assert_allclose(found, expected, atol=1e-6)
