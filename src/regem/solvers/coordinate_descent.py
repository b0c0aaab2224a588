"""Block coordinate descent on a Gram matrix: the one kernel behind every sparse M-step."""

import math

import numpy as np
from scipy.linalg.lapack import dposv

from regem.arrays import Array, compiled
from regem.penalties.sparse import SparsePenalty
from regem.solvers.quadratic import GramQuadratic, Solution

# A sweep that moves no coefficient by more than this share of the largest, both measured by G, ends the descent.
TOLERANCE = 1e-8
# Descent crawls on collinear columns. After this many sweeps a Newton step on the nonzero coefficients is cheaper.
SWEEPS_PER_ROUND = 30
MAX_ROUNDS = 100
# Added to the Newton system's diagonal, relatively, so that duplicated columns leave it solvable.
JITTER = 1e-10


def descend(quadratic: GramQuadratic, penalty: SparsePenalty, strength: Array | float, start: Array) -> Solution:
    """Minimise ½·βᵀGβ - ⟨c, β⟩ + penalty, from `start`."""
    gram, linear = quadratic.gram, quadratic.linear.ravel()
    coef = start.astype(np.float64).ravel()
    thresholds = np.empty(coef.size)
    with np.errstate(invalid="ignore"):
        np.multiply(strength, penalty.factors, out=thresholds)
    edges, slopes = penalty.edges(coef.size), np.zeros(coef.size)
    for _ in range(MAX_ROUNDS):
        if _sweep(gram, linear, thresholds, edges, 1 / penalty.concavity, penalty.ridge, coef, slopes):
            return Solution(coef.reshape(start.shape), True)
        _newton_step(gram, linear, thresholds, edges, penalty.ridge, coef, slopes)
    return Solution(coef.reshape(start.shape), False)


def _newton_step(
    gram: Array, linear: Array, thresholds: Array, edges: Array, ridge: float, coef: Array, slopes: Array
) -> None:
    """Minimise over the nonzero coefficients outside penalised groups, up to the first that changes its sign."""
    alone = np.repeat(np.diff(edges) == 1, np.diff(edges))
    moving = np.flatnonzero((coef != 0) & (alone | (slopes == 0)))
    if not moving.size:
        return
    current, ridges = coef[moving], ridge * thresholds[moving]
    rows = gram[moving]
    descent = linear[moving] - rows @ coef - ridges * current - np.sign(current) * slopes[moving]
    system = rows[:, moving]
    system[np.diag_indices_from(system)] = system.diagonal() * (1 + JITTER) + ridges
    _, step, failed = dposv(system, descent)
    if failed:
        return
    crossing = (slopes[moving] > 0) & (current * (current + step) < 0)
    coef[moving] = current + step * np.min(-current[crossing] / step[crossing], initial=1.0)


@compiled
def _sweep(
    gram: Array,
    linear: Array,
    thresholds: Array,
    edges: Array,
    bend: float,
    ridge: float,
    coef: Array,
    slopes: Array,
) -> bool:
    """Update each group in turn, in place, and say whether the coefficients settled.

    A group takes a proximal step in the coordinates u = t ⊙ β, where its penalty is a plain norm. The step length is
    1/L, with L Gershgorin's bound on the group's curvature, which is exact for a group of one. The norm's weight is
    MCP's, (1 - bend·curvature·‖u‖)₊, and `slopes` receives weight·t. A threshold that is not finite means β = 0.
    """
    size = coef.size
    descent = linear.copy()
    for j in range(size):
        if coef[j] != 0:
            for i in range(size):
                descent[i] -= gram[j, i] * coef[j]
    target = np.empty(size)
    for _ in range(SWEEPS_PER_ROUND):
        moved = largest = 0.0
        for g in range(edges.size - 1):
            first, last = edges[g], edges[g + 1]
            bound = curvature = norm = 0.0
            for j in range(first, last):
                t = thresholds[j]
                if 0 < t < math.inf:
                    row = ridge / t
                    for i in range(first, last):
                        if 0 < thresholds[i] < math.inf:
                            row += abs(gram[j, i]) / (t * thresholds[i])
                    bound = max(bound, row)
                    curvature += gram[j, j] / (t * t * (last - first))
                    norm += (t * coef[j]) ** 2
            weight = max(0.0, 1 - bend * curvature * math.sqrt(norm))
            norm = 0.0
            for j in range(first, last):
                t = thresholds[j]
                target[j] = 0.0
                if 0 < t < math.inf and bound > 0:
                    target[j] = coef[j] + (descent[j] - ridge * t * coef[j]) / (t * t * bound)
                    norm += (t * target[j]) ** 2
            kept = max(0.0, 1 - weight / (bound * math.sqrt(norm))) if norm > 0 else 0.0
            for j in range(first, last):
                free = thresholds[j] == 0 and gram[j, j] > 0
                change = descent[j] / gram[j, j] if free else kept * target[j] - coef[j]
                slopes[j] = weight * thresholds[j]
                if change != 0:
                    coef[j] += change
                    for i in range(size):
                        descent[i] -= gram[j, i] * change
                    moved = max(moved, gram[j, j] * change * change)
                largest = max(largest, gram[j, j] * coef[j] * coef[j])
        if moved <= TOLERANCE**2 * max(largest, TOLERANCE):
            return True
    return False
