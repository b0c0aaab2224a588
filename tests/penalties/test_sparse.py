import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regem.penalties import L1, Penalty, SparsePenalty
from regem.solvers.coordinate_descent import descend
from regem.solvers.quadratic import GramQuadratic

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
BOUNDARIES = np.array([0, 2, 3, 6])


def test_l1_is_the_sum_of_sizes_and_its_prox_is_soft_thresholding():
    coef = np.array([[3.0, -0.5], [-2.0, 0.0]])
    assert isinstance(L1(), Penalty)
    assert L1().value(coef) == 5.5
    np.testing.assert_allclose(L1().prox(coef, 1.0), [[2, 0], [-1, 0]])


def test_the_value_of_groups_factors_and_ridge():
    penalty = SparsePenalty(np.array([1, 2, 0, np.inf, 1, 1]), BOUNDARIES, ridge=2.0)
    assert penalty.value(np.array([3.0, 2, 7, 0, 0, -1])) == pytest.approx(5 + 0 + 1 + (9 + 8 + 1))


def test_an_excluded_coefficient_costs_infinity_and_stays_at_zero_at_any_strength():
    penalty = SparsePenalty(np.array([np.inf, 1]))
    assert penalty.value(np.ones(2)) == np.inf
    np.testing.assert_array_equal(penalty.prox(np.ones(2), 0.0), [0, 1])
    assert penalty.kkt_ratios(np.ones(2), 0.0)[0] == 0


def test_firm_thresholding_leaves_large_coefficients_alone():
    found = SparsePenalty(concavity=3.0).prox(np.array([0.9, -2.0, 3.0, 10.0]), 1.0)
    np.testing.assert_allclose(found, [0, -1.5, 3, 10])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10_000),
    grouped=st.booleans(),
    concavity=st.sampled_from([np.inf, 2.5]),
    ridge=st.sampled_from([0.0, 0.7]),
    strength=st.floats(0, 2),
    shape=st.sampled_from([(6,), (2, 3)]),
)
def test_the_prox_is_coordinate_descent_on_the_identity(seed, grouped, concavity, ridge, strength, shape):
    rng = np.random.default_rng(seed)
    factors = np.repeat(rng.choice([0, 0.5, 1, np.inf], 3), np.diff(BOUNDARIES))
    penalty = SparsePenalty(factors, BOUNDARIES if grouped else None, concavity, ridge)
    point = 2 * rng.normal(size=shape)
    expected = descend(GramQuadratic(np.eye(6), point), penalty, strength, np.zeros(shape)).coef
    np.testing.assert_allclose(penalty.prox(point, strength), expected, atol=1e-6)


def test_the_prox_of_a_group_with_unequal_thresholds_is_refused():
    with pytest.raises(ValueError, match="equal within each group"):
        SparsePenalty(np.arange(1.0, 7), BOUNDARIES).prox(np.ones(6), 1.0)


def test_the_kkt_ratio_is_the_group_norm_of_the_gradient_over_its_thresholds():
    penalty = SparsePenalty(np.array([1, 2, 1, np.inf, 1, 1]), BOUNDARIES)
    np.testing.assert_allclose(penalty.kkt_ratios(np.array([6.0, 16, -1, 9, 0, 4]), 2.0), [5, 5, 0.5, 2, 2, 2])
