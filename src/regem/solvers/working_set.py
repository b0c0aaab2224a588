"""An exact sparse M-step over all columns that builds the Gram matrix of only a few."""

import numpy as np

from regem.arrays import Array
from regem.penalties.sparse import SparsePenalty
from regem.solvers.coordinate_descent import descend
from regem.solvers.quadratic import RowQuadratic, Solution

# A round lets in as many coefficients as are nonzero, or this many if that is more.
LEAST_GROWTH = 32
# A KKT ratio is a gradient over its threshold. One that passes 1 by less than this is rounding, not a violation.
KKT_MARGIN = 1e-6
# Columns whose KKT ratio passes this join the working set early, which saves passes over X.
NEAR_VIOLATION = 0.8
# Each round lowers the objective, and a few are usual.
MAX_ROUNDS = 200


def worst_violators(ratios: Array, working: Array, most: int) -> Array:
    """The positions outside `working` whose KKT ratio passes 1: the strongest `most` of them, with their ties."""
    violating = ratios > 1 + KKT_MARGIN
    violating[working] = False
    positions = np.flatnonzero(violating)
    if positions.size > most:
        positions = positions[ratios[positions] >= np.partition(ratios[positions], -most)[-most]]
    return positions


def descend_on_working_set(
    quadratic: RowQuadratic, penalty: SparsePenalty, strength: Array | float, start: Array
) -> Solution:
    """Solve on the nonzero coefficients and the worst violators, until no other coefficient violates optimality.

    The Gram matrix grows with the answer's support, so a dense start is set aside.
    """
    coef, linear = start.astype(np.float64).ravel(), quadratic.linear.ravel()
    if np.count_nonzero(coef) > min(len(quadratic.rows), coef.size // 2):
        coef[:] = 0
    thresholds = (penalty.thresholds(strength, start.shape) + np.zeros(start.shape)).ravel()
    whole, rounding = SparsePenalty(thresholds, penalty.boundaries), KKT_MARGIN * np.abs(linear)
    working, descent = np.flatnonzero(penalty.group_norms(coef) > 0), linear
    for _ in range(MAX_ROUNDS):
        if working.size:
            edges = None if penalty.boundaries is None else np.unique(np.searchsorted(working, penalty.boundaries))
            part = SparsePenalty(thresholds[working], edges, penalty.concavity, penalty.ridge)
            coef[working], optimal = descend(quadratic.restricted(working), part, 1.0, coef[working])
            if not optimal:
                break
            descent = linear - quadratic.product(coef)
        ratios = whole.kkt_ratios(descent * (np.abs(descent) > rounding), 1.0)
        if not worst_violators(ratios, working, 1).size:
            return Solution(coef.reshape(start.shape), True)
        support = np.flatnonzero(penalty.group_norms(coef) > 0)
        entering = worst_violators(ratios / NEAR_VIOLATION, support, max(LEAST_GROWTH, support.size))
        working = np.sort(np.concatenate([support, entering]))
    return Solution(coef.reshape(start.shape), False)
