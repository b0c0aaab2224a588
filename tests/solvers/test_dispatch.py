import numpy as np
import pytest

from regem.penalties import L1, Nuclear, SparsePenalty
from regem.solvers.dispatch import minimize
from regem.solvers.quadratic import DiagonalQuadratic, GramQuadratic


@pytest.mark.parametrize("penalty", [L1(), SparsePenalty(boundaries=np.array([0, 5, 12])), Nuclear()])
@pytest.mark.parametrize("curvature", [2.0, np.linspace(0.5, 3, 12).reshape(3, 4)])
def test_a_diagonal_quadratic_has_the_answer_of_its_written_out_matrix(penalty, curvature):
    linear, start = np.random.default_rng(0).normal(size=(3, 4)), np.zeros((3, 4))
    gram = np.diag(np.broadcast_to(curvature, (3, 4)).ravel())
    expected = minimize(GramQuadratic(gram, linear), penalty, 0.5, start)
    found = minimize(DiagonalQuadratic(curvature, linear), penalty, 0.5, start)
    assert found.optimal
    np.testing.assert_allclose(found.coef, expected.coef, atol=1e-6)
