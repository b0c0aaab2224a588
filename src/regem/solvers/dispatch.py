"""The choice of a solver for a quadratic and a penalty."""

import numpy as np

from regem.arrays import Array
from regem.penalties.base import Penalty
from regem.penalties.sparse import SparsePenalty
from regem.solvers.coordinate_descent import descend
from regem.solvers.proximal import proximal_gradient
from regem.solvers.quadratic import DiagonalQuadratic, GramQuadratic, Quadratic, RowQuadratic, Solution
from regem.solvers.working_set import descend_on_working_set


def minimize(quadratic: Quadratic, penalty: Penalty, strength: Array | float, start: Array) -> Solution:
    """Minimise ½·βᵀGβ - ⟨c, β⟩ + strength·R(β) from `start`, by the fastest exact method for the pair."""
    if isinstance(penalty, SparsePenalty):
        if isinstance(quadratic, GramQuadratic):
            return descend(quadratic, penalty, strength, start)
        if isinstance(quadratic, RowQuadratic):
            return descend_on_working_set(quadratic, penalty, strength, start)
    separable = isinstance(penalty, SparsePenalty) and penalty.boundaries is None
    if isinstance(quadratic, DiagonalQuadratic) and (separable or np.ndim(quadratic.curvature) == 0):
        curvature = np.asarray(quadratic.curvature)
        return Solution(penalty.prox(quadratic.linear / curvature, strength / curvature), True)
    return proximal_gradient(quadratic, penalty, strength, start)
