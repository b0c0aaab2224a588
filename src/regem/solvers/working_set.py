"""An exact sparse M-step over all columns that builds the Gram matrix of only a few."""

import numpy as np

from regem.arrays import Array
from regem.penalties.sparse import SparsePenalty
from regem.solvers.coordinate_descent import descend
from regem.solvers.quadratic import RowQuadratic, Solution

# The working set may double in a round, and may always grow by this many.
LEAST_GROWTH = 16
# A pull within this margin of its threshold is rounding, not a violation.
PULL_MARGIN = 1e-6


def worst_violators(pull: Array, working: Array, most: int) -> Array:
    """The positions outside `working` whose pull passes 1: the strongest `most` of them, with their ties."""
    violating = pull > 1 + PULL_MARGIN
    violating[working] = False
    positions = np.flatnonzero(violating)
    if positions.size > most:
        positions = positions[pull[positions] >= np.partition(pull[positions], -most)[-most]]
    return positions


def descend_on_working_set(
    quadratic: RowQuadratic, penalty: SparsePenalty, strength: Array | float, start: Array
) -> Solution:
    """Solve on the nonzero coefficients and the worst violators, until no other coefficient violates optimality."""
    coef = start.astype(np.float64).ravel()
    factors, strengths = np.broadcast_to(penalty.factors, coef.shape), np.broadcast_to(strength, coef.shape)
    edges = penalty.edges(coef.size)
    working, optimal = np.flatnonzero(penalty.group_norms(coef)), None
    while True:
        pull = penalty.pull(quadratic.linear.ravel() - quadratic.product(coef), strength)
        entering = worst_violators(pull, working, max(LEAST_GROWTH, working.size))
        if optimal is not None and not entering.size:
            return Solution(coef.reshape(start.shape), optimal)
        working = np.union1d(working, entering)
        boundaries = np.unique(np.searchsorted(working, edges))
        part = SparsePenalty(factors[working], boundaries, penalty.concavity, penalty.ridge)
        coef[working], optimal = descend(quadratic.restricted(working), part, strengths[working], coef[working])
