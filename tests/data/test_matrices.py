import numpy as np
import pytest

from regem.data.matrices import StackStorage, standardize_matrices
from regem.data.storage import DenseStorage
from regem.datasets import make_low_rank_mixture


def design_of(X, robust=True):
    return standardize_matrices(DenseStorage(X.reshape(len(X), -1)), X.shape[1:], np.ones(len(X)), robust)


def written_out(design):
    size = np.prod(design.shape)
    return design.multiply(np.eye(size).reshape(size, *design.shape)).T


@pytest.fixture(scope="module")
def X():
    correlated = make_low_rank_mixture(2000, (4, 6), correlation=0.7).X
    return correlated * np.logspace(-3, 3, 4)[:, None] * np.logspace(2, -2, 6) + 5


def test_units_and_correlations_of_both_sides_are_undone(X):
    design, weights = design_of(X, robust=False)
    Z = written_out(design)
    np.testing.assert_allclose(Z.T @ Z / len(Z), np.eye(24), atol=0.1)
    np.testing.assert_allclose(design.mean_squares, (Z**2).mean(axis=1))
    np.testing.assert_allclose(design.correlate(Z.T[:2]).reshape(2, -1), Z.T[:2] @ Z, atol=1e-6)
    assert (weights == 1).all()


def test_coefficients_keep_their_rank_and_predictions_in_the_original_units(X):
    design, _ = design_of(X)
    coef, intercept = np.outer([1, 2, 0, -1], np.arange(6.0))[None], np.array([3.0])
    original = design.original(coef, intercept)
    assert np.linalg.matrix_rank(original[0][0]) == 1
    np.testing.assert_allclose(
        np.tensordot(X, original[0][0], 2) + original[1], design.multiply(coef)[0] + 3, atol=1e-7
    )
    for found, expected in zip(design.standardized(*original), (coef, intercept), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-7)


def test_an_oversized_matrix_sets_no_scale_and_loses_its_leverage(X):
    outlying = X.copy()
    outlying[0] *= 1e4
    design, weights = design_of(outlying)
    np.testing.assert_allclose(design.entries.scale, design_of(X[1:])[0].entries.scale, rtol=0.02)
    assert weights[0] < 1e-3


def test_a_long_side_gets_no_square_array():
    design, _ = design_of(np.random.default_rng(0).standard_normal((30, 700, 2)))
    assert design.left is None
    assert design.right.shape == (2, 2)


def test_a_stack_in_any_layout_reads_as_its_flattened_copy(X):
    storage, flat = StackStorage(np.asfortranarray(X)), X.reshape(len(X), -1)
    np.testing.assert_array_equal(np.vstack(list(storage.map(lambda block: block))), flat)
    np.testing.assert_array_equal(storage.take(np.array([5, 1]), np.array([7, 0])), flat[[5, 1]][:, [7, 0]])
    np.testing.assert_array_equal(storage.take(None, None), flat)
