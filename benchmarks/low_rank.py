"""Low-rank mixtures of matrix regressions.

No peer fits this model. `LassoCV` on the flattened matrices is what users run today: it is the yardstick for time, and
its error shows what the missing structure costs. The M-step is compared with CVXPY on the same objective.
"""

from functools import partial

import numpy as np
from sklearn.linear_model import LassoCV

from benchmarks.harness import Case, Measure, UnavailableError
from benchmarks.measures import relative_error
from regem import LowRankRegressionMixture
from regem.datasets import make_low_rank_mixture
from regem.penalties import Nuclear
from regem.solvers.dispatch import minimize
from regem.solvers.quadratic import RowQuadratic

M_STEP_STRENGTH = 0.45


def mixture(name, bound, symmetric_fit=False, lasso=True, seeds=3, **problem):
    return Case(
        name,
        data=lambda seed: make_low_rank_mixture(**problem, random_state=seed),
        ours=lambda data: LowRankRegressionMixture(symmetric=symmetric_fit).fit(data.X, data.y).coef_,
        measure=Measure("error", lambda data, coef: relative_error(data.coef, coef), at_most=bound),
        peers={"LassoCV": flattened_lasso} if lasso else {},
        seeds=seeds,
        peer_seeds=1,
    )


def flattened_lasso(data):
    """Its one regression stands for every component."""
    coef = LassoCV().fit(data.X.reshape(len(data.X), -1), data.y).coef_
    return np.tile(coef, (len(data.coef), 1))


def m_step_problem(seed):
    return make_low_rank_mixture(600, (30, 30), 1, rank=3, random_state=seed)


def m_step(data):
    n_rows, rows = len(data.X), data.X.reshape(len(data.X), -1)
    linear = (data.y @ rows / n_rows).reshape(data.X.shape[1:])
    quadratic = RowQuadratic(rows, np.full(n_rows, 1 / n_rows), linear)
    return minimize(quadratic, Nuclear(), M_STEP_STRENGTH, np.zeros(linear.shape)).coef


def cvxpy_m_step(data):
    try:
        import cvxpy as cp
    except ImportError:
        raise UnavailableError("needs cvxpy") from None
    coef = cp.Variable(data.X.shape[1:])
    residuals = data.y - data.X.reshape(len(data.X), -1) @ cp.vec(coef, order="C")
    cp.Problem(cp.Minimize(cp.sum_squares(residuals) / (2 * len(data.X)) + M_STEP_STRENGTH * cp.normNuc(coef))).solve()
    return coef.value


def duality_gap(data, coef):
    """A bound on the objective's excess over its minimum, relative to the objective."""
    n_rows, residuals = len(data.X), data.y - np.tensordot(data.X, coef, 2)
    primal = residuals @ residuals / (2 * n_rows) + M_STEP_STRENGTH * Nuclear().value(coef)
    dual_point = residuals * min(1, M_STEP_STRENGTH * n_rows / np.linalg.norm(np.tensordot(residuals, data.X, 1), 2))
    return 1 - dual_point @ (data.y - dual_point / 2) / n_rows / primal


opposite = partial(mixture, shape=(30, 30), rank=3, symmetric=True)

CASES = [
    opposite("opposite matrices, symmetric", 0.085, symmetric_fit=True, n_samples=1500),
    opposite("opposite matrices", 0.14, n_samples=1500),
    opposite("opposite matrices on few rows, symmetric", 0.2, symmetric_fit=True, n_samples=600, seeds=5),
    mixture("two matrices", 0.09, n_samples=2000, shape=(24, 36)),
    mixture("small matrices", 0.13, seeds=5, n_samples=600, shape=(12, 12)),
    mixture("large matrices", 0.1, lasso=False, seeds=1, n_samples=5000, shape=(64, 64)),
    Case(
        "the M-step alone",
        data=m_step_problem,
        ours=m_step,
        measure=Measure("duality gap", duality_gap, at_most=1e-3),
        peers={"CVXPY": cvxpy_m_step},
        peer_seeds=1,
    ),
]
