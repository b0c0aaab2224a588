"""Accelerated proximal gradient, for any quadratic that offers products and any penalty that offers a prox."""

import math

import numpy as np

from regem.arrays import Array
from regem.penalties.base import Penalty
from regem.solvers.quadratic import Quadratic, Solution

# A point is optimal when the objective has a subgradient there whose norm is under this share of ‖c‖.
TOLERANCE = 1e-9
# Enough for that tolerance at a condition number of about 1e5.
MAX_STEPS = 10_000
# The bound on the curvature is lowered by this factor after each step, so that it follows the curvature along the
# path. Near a sparse or low-rank point that is far under G's largest eigenvalue.
RELAXATION = 0.95
# A step that meets more curvature than the bound is taken again, with a bound this far above what it met.
HEADROOM = 1.3


def proximal_gradient(
    quadratic: Quadratic,
    penalty: Penalty,
    strength: Array | float,
    start: Array,
    tolerance: float = TOLERANCE,
    max_steps: int = MAX_STEPS,
    reduction: float = 0.0,
    curvature: float | None = None,
) -> Solution:
    """Minimise ½·βᵀGβ - ⟨c, β⟩ + strength·R(β) from `start`, with one product and one prox a step.

    From the extrapolated point z, β = prox(z - (Gz - c)/L, strength/L). With d = β - z the step is valid if
    dᵀGd ≤ L·‖d‖², and then Gd - L·d is a subgradient at β. The momentum is FISTA's, and is dropped when it points
    uphill. A positive `reduction` ends the work once the subgradient has fallen to that share of the first one.
    `curvature` is a guess of L, which saves a product.
    """
    linear = quadratic.linear
    coef = point = start.astype(np.float64)
    product = point_product = quadratic.product(coef)
    enough = tolerance * (np.linalg.norm(linear) or np.linalg.norm(product))
    bound, momentum, first = curvature or _first_bound(quadratic, product - linear), 1.0, None
    for _ in range(max_steps):
        proposal = penalty.prox(point - (point_product - linear) / bound, strength / bound)
        step = proposal - point
        step_product = quadratic.product(step)
        curve, length = np.vdot(step, step_product), np.vdot(step, step)
        if not math.isfinite(curve):
            break
        if curve > bound * length:
            bound = HEADROOM * curve / length
            continue
        proposal_product = point_product + step_product
        violation = np.linalg.norm(step_product - bound * step)
        first = violation if first is None else first
        if violation <= max(enough, reduction * first):
            return Solution(proposal, bool(violation <= enough))
        if np.vdot(step, proposal - coef) < 0:
            momentum = 1.0
        following = (1 + math.sqrt(1 + 4 * momentum**2)) / 2
        inertia = (momentum - 1) / following
        point = proposal + inertia * (proposal - coef)
        point_product = proposal_product + inertia * (proposal_product - product)
        coef, product, momentum, bound = proposal, proposal_product, following, bound * RELAXATION
    return Solution(coef, False)


def _first_bound(quadratic: Quadratic, gradient: Array) -> float:
    """A little more than the curvature along the gradient, or 1 where there is none."""
    curve = np.vdot(gradient, quadratic.product(gradient))
    return float(HEADROOM * curve / np.vdot(gradient, gradient)) if curve > 0 else 1.0
