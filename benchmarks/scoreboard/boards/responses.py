"""Overdispersed counts, survival times, ratings and floors. A case is solved if its error is under 0.35."""

from collections.abc import Iterator

import numpy as np

from benchmarks import responses
from benchmarks.measures import relative_error
from benchmarks.scoreboard import draws
from benchmarks.scoreboard.cases import Case, Request, Scores, Trial

CASES = 6
SOLVED = 0.35
KINDS = {
    f"{kind}, {name}": (kind, weights, holes)
    for kind in responses.KINDS
    for name, weights, holes in [("one", (1,), 0), ("two", (0.6, 0.4), 0), ("two, holes", (0.6, 0.4), 0.1)]
}


def score(design: tuple[str, tuple[float, ...], float], trial: Trial) -> Scores:
    """Both the number of components and the family are left to the fit."""
    (kind, weights, holes), rng = design, trial.rng
    n_rows, n_columns = len(weights) * int(rng.integers(150, 400)), int(np.exp(rng.uniform(np.log(10), np.log(1000))))
    trial.note = f"{n_rows} × {n_columns}"
    problem = responses.draw(kind, n_rows, n_columns, trial.seed, weights=weights)
    if holes:
        problem = problem._replace(X=draws.with_holes(rng, problem.X, holes, "random"))
    fitted = trial.timed(responses.fit, problem, n_components="auto", family="auto")
    right = fitted.n_components_ == len(weights) and fitted.family_ == problem.family
    error = relative_error(problem.coef, fitted.coef_) if right else 1.0
    return {
        "right family": fitted.family_ == problem.family,
        "right number": fitted.n_components_ == len(weights),
        "solved": error < SOLVED,
        "error": error,
        "false columns": np.sum(fitted.support_ & ~problem.coef.any(axis=0)),
    }


def cases(request: Request) -> Iterator[Case]:
    return request.each(KINDS, score)
