import numpy as np
import pytest

from regem.data.block import Block
from regem.data.matrices import standardize_matrices
from regem.data.storage import DenseStorage
from regem.datasets import make_low_rank_mixture
from regem.low_rank.message_passing import Belief, pass_messages, shrink
from regem.low_rank.start import blank_start


@pytest.mark.parametrize("shape", [(4, 4), (3, 6), (6, 3), (5, 1), (1, 1)])
def test_the_divergence_is_the_trace_of_the_jacobian(shape):
    matrix, size = 2 * np.random.default_rng(0).standard_normal(shape), np.prod(shape)
    moves = 1e-5 * np.eye(size).reshape(size, *shape)
    jacobian = (shrink(matrix + moves)[0] - shrink(matrix - moves)[0]).reshape(size, size) / 2e-5
    assert shrink(matrix[None])[1][0] == pytest.approx(np.trace(jacobian), rel=1e-5)


def test_predictions_for_the_training_rows_are_as_good_as_those_for_new_rows():
    data = make_low_rank_mixture(2300, (20, 20), 1, rank=3)
    X, y, weights = data.X[:300], data.y[:300], np.ones(300)
    design, _ = standardize_matrices(DenseStorage(X.reshape(300, -1)), (20, 20), weights, robust=False)
    block = Block(design, y, weights)
    belief = pass_messages(Belief(blank_start(block, 1, 0), np.zeros((1, 300))), block, np.eye(1), 1e-6)
    coef = design.original(*belief.parameters[:2])[0][0]
    new_error = np.std(data.y[300:] - np.tensordot(data.X[300:], coef, 2))
    assert np.std(y - belief.predictions[0]) == pytest.approx(new_error, rel=0.12)
    assert np.std(y - np.tensordot(X, coef, 2)) < 0.7 * new_error
