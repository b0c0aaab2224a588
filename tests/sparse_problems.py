"""Random penalised least-squares problems, their optimum by CVXPY, and a check of stationarity."""

from itertools import pairwise

import cvxpy as cp
import numpy as np

from regem.solvers.quadratic import GramQuadratic, RowQuadratic

DESIGNS = ("tall", "wide", "correlated", "duplicated", "collinear", "zero column")


def least_squares(seed, design="tall"):
    """X and y, with three large coefficients."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(20, 60) if design == "wide" else (50, 24))
    if design == "correlated":
        X = 0.03 * X + rng.normal(size=(50, 1))
    if design == "duplicated":
        X[:, 12:] = X[:, :12]
    if design == "collinear":
        X[:, 3] = X[:, 0] + X[:, 1] - X[:, 2]
        X[:, 4] = X[:, 0] + 1e-5 * X[:, 4]
    if design == "zero column":
        X[:, 5] = 0
    return X, X[:, :3] @ [2.0, -1.5, 1.0] + 0.5 * rng.normal(size=len(X))


def as_rows(X, y):
    return RowQuadratic(X, np.full(len(X), 1 / len(X)), X.T @ y / len(X))


def as_gram(X, y):
    return GramQuadratic(X.T @ X / len(X), X.T @ y / len(X))


def groups(penalty, size):
    edges = range(size + 1) if penalty.boundaries is None else penalty.boundaries
    return [slice(first, last) for first, last in pairwise(edges)]


def assert_optimal(coef, X, y, penalty, strength):
    """The objective is as low as CVXPY's, and the fitted values, which are unique, agree."""
    thresholds = np.broadcast_to(strength * penalty.factors, coef.shape)
    excluded = np.isinf(thresholds)
    thresholds = np.where(excluded, 0, thresholds)
    variable = cp.Variable(coef.size)
    weighted = cp.multiply(thresholds, variable)
    if penalty.boundaries is None:
        norms = cp.norm1(weighted)
    else:
        norms = sum(cp.norm2(weighted[group]) for group in groups(penalty, coef.size))
    ridge = penalty.ridge / 2 * thresholds @ cp.square(variable)
    objective = cp.sum_squares(y - X @ variable) / (2 * len(X)) + norms + ridge
    least = cp.Problem(cp.Minimize(objective), [cp.multiply(excluded, variable) == 0]).solve(cp.CLARABEL)
    np.testing.assert_allclose(X @ coef, X @ variable.value, atol=2e-3)
    assert not coef[excluded].any()
    variable.value = coef
    assert objective.value <= least + 1e-7


def assert_stationary(coef, X, y, penalty, strength, atol=1e-6):
    """The optimality conditions, written out. MCP's slope is (1 - h·‖t⊙β‖/γ)₊, with h the mean of G_jj/t_j²."""
    thresholds = np.broadcast_to(strength * penalty.factors, coef.shape)
    descent = X.T @ (y - X @ coef) / len(X) - penalty.ridge * thresholds * coef
    for group in groups(penalty, coef.size):
        t, part = thresholds[group], coef[group]
        norm = np.linalg.norm(t * part)
        if norm == 0:
            assert np.linalg.norm(descent[group] / t) <= 1 + 1e-5
        else:
            slope = max(0, 1 - np.mean(X[:, group] ** 2 / t**2) * norm / penalty.concavity)
            np.testing.assert_allclose(descent[group], slope * t**2 * part / norm, atol=atol)
