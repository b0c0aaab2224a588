"""Tables with no signal: the shares with a false subgroup, cluster or q under 0.05. The target is 0.05 at most."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

import regem
from benchmarks.scoreboard import draws
from benchmarks.scoreboard.cases import Case, Request, Scores, Trial
from benchmarks.scoreboard.draws import Generator, Whole

CASES = 12
# X, y and the rows' weights.
Table = tuple[np.ndarray, np.ndarray, np.ndarray | None]


@dataclass(frozen=True)
class Size:
    rows: Whole = (20, 1000)
    columns: Whole = (2, 10_000)


def tied(rng: Generator, values: np.ndarray) -> np.ndarray:
    """Normal values made two-valued, piled up at a floor, or rounded to a few levels."""
    floor = rng.uniform(-0.5, 0.6)
    return [1.0 * (values > floor), np.maximum(values - floor, 0), np.round(values)][rng.integers(3)]


def ties(rng: Generator, X: np.ndarray, y: np.ndarray) -> Table:
    return tied(rng, X) if rng.random() < 0.5 else X, tied(rng, y), None


def piles(rng: Generator, X: np.ndarray, y: np.ndarray) -> Table:
    """Many exact zeros, in the middle of y or at the end of a skewed one."""
    return X, (y if rng.random() < 0.5 else np.exp(y)) * (rng.random(len(y)) < rng.uniform(0.3, 0.9)), None


def rare_columns(rng: Generator, X: np.ndarray, y: np.ndarray) -> Table:
    rare = 1.0 * (rng.random(X.shape) < rng.uniform(0.005, 0.05, X.shape[1]))
    rare[rng.integers(len(X), size=X.shape[1]), np.arange(X.shape[1])] = 1
    return rare, tied(rng, y) if rng.random() < 0.5 else y, None


def skew(rng: Generator, X: np.ndarray, y: np.ndarray) -> Table:
    return np.exp(rng.uniform(0.3, 1.2) * X), np.exp(rng.uniform(0.3, 1.2) * y), None


def copies(rng: Generator, X: np.ndarray, y: np.ndarray) -> Table:
    """A bootstrap sample, or each row entered two or three times."""
    times = rng.integers(1, 4)
    rows = rng.integers(len(X), size=len(X)) if times == 1 else np.arange(len(X)) // times
    return X[rows], y[rows], None


def holes(rng: Generator, X: np.ndarray, y: np.ndarray) -> Table:
    return draws.with_holes(rng, X, rng.uniform(0.02, 0.5), rng.choice(["random", "block", "by a column"])), y, None


def weights(rng: Generator, X: np.ndarray, y: np.ndarray) -> Table:
    """Survey weights on any scale, half of the time as whole numbers."""
    values = rng.lognormal(0, rng.uniform(0.2, 1), len(X)) * 10 ** rng.uniform(-2, 3)
    return X, tied(rng, y) if rng.random() < 0.3 else y, np.ceil(values) if rng.random() < 0.5 else values


KINDS = {
    "ties": ties,
    "a pile of zeros": piles,
    "rare 0/1 columns": rare_columns,
    "skew": skew,
    "copies": copies,
    "holes": holes,
    "weights": weights,
}


def score(spoil: Callable[..., Table], trial: Trial) -> Scores:
    rng = trial.rng
    size = draws.settled(Size(), rng)
    trial.note = f"{size.rows} × {size.columns}"
    X, y, sample_weight = spoil(rng, rng.normal(size=(size.rows, size.columns)), rng.normal(size=size.rows))
    regression = trial.timed(regem.SparseRegressionMixture("auto").fit, X, y, sample_weight=sample_weight)
    clusters = trial.timed(regem.SparseGaussianMixture("auto").fit, X, sample_weight=sample_weight)
    tests = trial.timed(regem.infer, regression, X, y, sample_weight=sample_weight)
    return {
        "subgroup": regression.n_components_ > 1,
        "cluster": clusters.n_components_ > 1,
        "q under 0.05": np.any(tests.q_value < 0.05),
    }


def cases(request: Request) -> Iterator[Case]:
    return request.each(KINDS, score)
