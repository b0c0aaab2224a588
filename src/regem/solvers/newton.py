"""Newton steps on the nonzero coefficients, for the collinear columns on which coordinate descent crawls."""

import numpy as np
from scipy.linalg.lapack import dposv

from regem.arrays import Array

# Added to the system's diagonal, relatively, so that duplicated columns leave it solvable.
JITTER = 1e-10
# Each coefficient that reaches zero costs a new factorisation. After this many, sweeps are given another turn.
MOST_DROPS = 20
# The norm of a group is not quadratic, so its step is halved until the objective falls, at most this often.
MOST_HALVINGS = 20


def newton_steps(gram: Array, linear: Array, ridges: Array, slopes: Array, edges: Array, coef: Array) -> None:
    """Lower ½·βᵀ(G + diag(ridges))β - ⟨c, β⟩ + Σ_g ‖slopes_g ⊙ β_g‖ in place, keeping the zeros.

    A step ends where a group first passes zero. A lone coefficient is left there, and the others go on without it.
    """
    for _ in range(MOST_DROPS):
        moving = np.flatnonzero(coef)
        if not moving.size:
            return
        groups = np.searchsorted(edges, moving, side="right")
        system = gram[np.ix_(moving, moving)]
        system.flat[:: moving.size + 1] += ridges[moving]
        coef[moving] = _step(system, linear[moving], slopes[moving], groups, coef[moving])
        if coef[moving].all():
            return


def group_curvature(slopes: Array, groups: Array, coef: Array) -> Array:
    """The Hessian of Σ_g ‖s_g ⊙ β_g‖: (diag(s²) - ddᵀ)/n for a group of norm n and gradient d, or 0 if it is one."""
    norms = np.sqrt(np.bincount(groups, (slopes * coef) ** 2))[groups]
    inverse = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    curved, gradient = inverse * (np.bincount(groups, slopes > 0)[groups] > 1), slopes**2 * coef * inverse
    return np.diag(curved * slopes**2) - (groups[:, None] == groups) * np.outer(curved * gradient, gradient)


def _step(gram: Array, linear: Array, slopes: Array, groups: Array, coef: Array) -> Array:
    """One step. A group's norm n = ‖s ⊙ β‖ has the gradient s²β/n."""

    def norms(values: Array) -> Array:
        return np.sqrt(np.bincount(groups, (slopes * values) ** 2))

    sizes = norms(coef)[groups]
    inverse = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)
    gradient, descent = slopes**2 * coef * inverse, linear - gram @ coef
    curved = inverse * (np.bincount(groups, slopes > 0)[groups] > 1)
    system = gram + group_curvature(slopes, groups, coef) if curved.any() else gram.copy()
    system.flat[:: coef.size + 1] += JITTER * gram.diagonal()
    _, step, failed = dposv(system, descent - gradient)
    if failed:
        return coef
    approach = -np.bincount(groups, gradient * step)[groups] * inverse
    first = np.argmax(approach)
    step /= max(approach[first], 1)
    if approach[first] > 1 and not curved[first] and slopes[first] > 0:
        step[first] = -coef[first]
    if not curved.any():
        return coef + step
    for _ in range(MOST_HALVINGS):
        if step @ (gram @ step / 2 - descent) + np.sum(norms(coef + step) - norms(coef)) <= 0:
            return coef + step
        step /= 2
    return coef
