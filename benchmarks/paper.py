"""Algorithm 1 for the sparse mixed regression, against the same steps written around scikit-learn's Lasso."""

from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import Lasso

from benchmarks.harness import Case, Measure
from regem import Schedule, regularized_em
from regem.paper.problems import KAPPA, N_ITER, PROBLEMS, START_RADIUS, Trial

REGRESSION = next(problem for problem in PROBLEMS if problem.name == "Sparse regression")


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    start: np.ndarray
    schedule: Schedule


def draw(n_rows: int, n_columns: int, seed: int) -> Problem:
    trial = Trial.draw(REGRESSION, n_rows, n_columns, [seed])
    schedule = trial.constants(n_rows).schedule(START_RADIUS * trial.signal, KAPPA)
    return Problem(trial.data.X, trial.data.y, trial.start, schedule)


def ours(problem: Problem) -> np.ndarray:
    X, y, start, schedule = problem
    return regularized_em(
        REGRESSION.model, X, y, penalty=REGRESSION.penalty, start=start, schedule=schedule, n_iter=N_ITER
    ).path


def around_lasso(problem: Problem, tuned: bool = False, tol: float = 1e-4) -> np.ndarray:
    """The M-step is the warm-started lasso of tanh(y⟨x,β⟩)·y on X. `tuned` lays X out once and skips checks."""
    X, y, start, schedule = problem
    X = np.asfortranarray(X) if tuned else X
    lasso = Lasso(fit_intercept=False, warm_start=True, copy_X=False, tol=tol)
    path, strength = [start], schedule.initial
    for _ in range(N_ITER):
        strength = lasso.alpha = schedule.step(strength)
        path.append(lasso.fit(X, np.tanh(y * (X @ path[-1])) * y, check_input=not tuned).coef_.copy())
    return np.array(path)


def distance_from_exact(problem: Problem, path: np.ndarray) -> float:
    return np.abs(path - around_lasso(problem, tuned=True, tol=1e-12)).max()


CASES = [
    Case(
        name,
        data=partial(draw, *shape),
        ours=ours,
        measure=Measure("deviation", distance_from_exact, at_most=1e-3),
        peers={"Lasso": around_lasso, "Lasso, tuned": partial(around_lasso, tuned=True)},
        seeds=7,
        peer_seeds=7,
    )
    for name, shape in {"Algorithm 1": (500, 800), "Algorithm 1, wide": (1000, 5000)}.items()
]
