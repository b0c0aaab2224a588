import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regem.penalties import Nuclear, Penalty
from regem.penalties.nuclear import singular_values


def test_value_adds_the_singular_values_of_a_stack():
    stack = np.array([np.diag([3.0, -1.0]), np.diag([0.0, 2.0])])
    assert isinstance(Nuclear(), Penalty)
    assert Nuclear().value(stack) == pytest.approx(6)
    assert Nuclear(np.array([0, 1])).value(stack) == pytest.approx(1)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(1, 6), st.integers(1, 6), st.floats(0, 3), st.booleans())
def test_no_nearby_point_beats_the_prox(seed, height, width, strength, weighted):
    rng = np.random.default_rng(seed)
    matrix = rng.standard_normal((height, width))
    penalty = Nuclear(np.sort(rng.random(min(height, width))) if weighted else 1.0)

    def objective(coef):
        return np.sum((coef - matrix) ** 2) / 2 + strength * penalty.value(coef)

    best = penalty.prox(matrix, strength)
    assert all(objective(best) <= objective(best + move) + 1e-12 for move in rng.normal(0, 0.02, (20, height, width)))


def test_each_matrix_of_a_stack_has_its_own_strength():
    stack = np.array([np.diag([3.0, 1.0])] * 2)
    np.testing.assert_allclose(singular_values(Nuclear().prox(stack, np.array([[0.5], [2]]))), [[2.5, 0.5], [1, 0]])


def test_reweighting_leaves_large_singular_values_unshrunk():
    penalty = Nuclear.reweighted(np.array([5.0, 1.5, 0.0]), knee=3)
    np.testing.assert_allclose(penalty.prox(np.diag([5.0, 1.5, 0.9]), 1), np.diag([5, 1, 0]))


def test_rounding_adds_no_rank():
    assert np.count_nonzero(singular_values(np.outer([1, 1 / 3, 0.7], [0.1, 0.2, 0.3]))) == 1
