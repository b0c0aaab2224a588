"""Block coordinate descent on a Gram matrix: the one kernel behind every sparse M-step."""

import math

import numpy as np

from regem.arrays import Array, compiled
from regem.penalties.sparse import NEGLIGIBLE, SparsePenalty
from regem.solvers.newton import newton_steps
from regem.solvers.quadratic import GramQuadratic, Solution

# A sweep that moves no coefficient by more than this share of the largest, both measured by G, ends the descent.
# The largest counts as no more than c alone would make it, or coefficients that run away would seem to settle.
TOLERANCE = 1e-8
# Descent crawls on collinear columns. After this many sweeps a Newton step on the nonzero coefficients is cheaper.
SWEEPS_PER_ROUND = 30
MAX_ROUNDS = 100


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
        newton_steps(gram, linear, penalty.ridge * np.where(coef != 0, thresholds, 0), slopes, edges, coef)
    return Solution(coef.reshape(start.shape), False)


@compiled
def _sweep(
    gram: Array,
    linear: Array,
    thresholds: Array,
    edges: Array,
    inverse_concavity: float,
    ridge: float,
    coef: Array,
    slopes: Array,
) -> bool:
    """Update each group in turn, in place, and say whether the coefficients settled.

    A lone coefficient moves to its exact minimiser, soft(G_jj·β_j + (c - Gβ)_j, w·t)/(G_jj + ridge·t). The weight is
    MCP's, w = (1 - G_jj·|β_j|/(γ·t))₊ for the concavity γ, and `slopes` receives w·t. A threshold that is not finite
    means β = 0.
    """
    size = coef.size
    descent, reach = linear.copy(), 0.0
    for j in range(size):
        if gram[j, j] > 0:
            reach = max(reach, linear[j] ** 2 / gram[j, j])
        if coef[j] != 0:
            for i in range(size):
                descent[i] -= gram[j, i] * coef[j]
    target = np.empty(size)
    for _ in range(SWEEPS_PER_ROUND):
        moved = largest = 0.0
        for g in range(edges.size - 1):
            first, last = edges[g], edges[g + 1]
            if last - first > 1:
                _group_step(gram, descent, thresholds, first, last, inverse_concavity, ridge, coef, slopes, target)
            else:
                t, curvature = thresholds[first], gram[first, first]
                correlation = descent[first] + curvature * coef[first]
                slopes[first] = max(0.0, t - inverse_concavity * curvature * abs(coef[first]))
                target[first] = 0.0
                if t < math.inf and abs(correlation) > slopes[first]:
                    if curvature + ridge * t <= 0:
                        return False
                    target[first] = (correlation - math.copysign(slopes[first], correlation)) / (curvature + ridge * t)
            for j in range(first, last):
                if last - first > 1 and thresholds[j] < NEGLIGIBLE and gram[j, j] > 0:
                    target[j] = coef[j] + descent[j] / gram[j, j]
                change = target[j] - coef[j]
                if change != 0:
                    coef[j] = target[j]
                    for i in range(size):
                        descent[i] -= gram[j, i] * change
                    moved = max(moved, gram[j, j] * change * change)
                largest = max(largest, gram[j, j] * coef[j] * coef[j])
        if moved <= TOLERANCE**2 * min(largest, reach):
            return True
    return False


@compiled
def _group_step(
    gram: Array,
    descent: Array,
    thresholds: Array,
    first: int,
    last: int,
    inverse_concavity: float,
    ridge: float,
    coef: Array,
    slopes: Array,
    target: Array,
) -> None:
    """Write to `target` a proximal step in the coordinates u = t ⊙ β, where the group's penalty is a plain norm.

    The step length is 1/L, with L Gershgorin's bound on the group's curvature. The norm's weight is MCP's,
    w = (1 - curvature·‖u‖/γ)₊. Members without a threshold are left to the caller.
    """
    bound = curvature = norm = 0.0
    for j in range(first, last):
        t = thresholds[j]
        if NEGLIGIBLE <= t < math.inf:
            row = ridge / t
            for i in range(first, last):
                if NEGLIGIBLE <= thresholds[i] < math.inf:
                    row += abs(gram[j, i]) / (t * thresholds[i])
            bound = max(bound, row)
            curvature += gram[j, j] / (t * t * (last - first))
            norm += (t * coef[j]) ** 2
    weight = max(0.0, 1 - inverse_concavity * curvature * math.sqrt(norm))
    norm = 0.0
    for j in range(first, last):
        t = thresholds[j]
        target[j], slopes[j] = 0.0, weight * t
        if NEGLIGIBLE <= t < math.inf and bound > 0:
            target[j] = coef[j] + (descent[j] - ridge * t * coef[j]) / (t * t * bound)
            norm += (t * target[j]) ** 2
    kept = max(0.0, 1 - weight / (bound * math.sqrt(norm))) if norm > 0 else 0.0
    for j in range(first, last):
        target[j] *= kept
