"""Mixtures of regressions on matrices. A case is solved if its error is under 0.5."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

import regem
from benchmarks.measures import relative_error
from benchmarks.scoreboard import draws
from benchmarks.scoreboard.cases import Case, Request, Scores, Trial
from benchmarks.scoreboard.draws import Real, Whole

CASES = 8
SOLVED = 0.5


@dataclass(frozen=True)
class Matrices:
    components: Whole = 2
    height: Whole = (8, 22)
    width: Whole = (8, 22)
    rank: Whole = (1, 3)
    rows: Real = (3.0, 6.0)  # For each free parameter.
    signal: Real = (3.0, 6.0)
    decay: Real = 1.0  # The ratio of each singular value to the one before.
    correlation: Real = (0.0, 0.3)
    opposite: bool = False
    mirrored: bool = False  # Each matrix equals its transpose.
    smallest: Real = 0.0
    shift: Real = 0.0
    noise: str = "normal"
    outliers_in_y: Real = 0.0
    outliers_in_x: Real = 0.0
    symmetric: bool = False  # This and the next are what the fit is told.
    auto: bool = False


KINDS = {
    "one": Matrices(components=1),
    "one, few rows": Matrices(components=1, rows=(1.3, 2.2)),
    "one, full rank": Matrices(components=1, rank=8, decay=(0.5, 0.9), rows=(0.7, 2.0)),
    "one, correlated": Matrices(components=1, correlation=(0.7, 0.95)),
    "two": Matrices(),
    "two, few rows": Matrices(rows=(2.0, 3.0)),
    "two, correlated": Matrices(correlation=(0.6, 0.9)),
    "two, mirrored matrices": Matrices(mirrored=True),
    "two, one small": Matrices(smallest=(0.12, 0.25), rows=(8.0, 12.0)),
    "two, long": Matrices(rank=2, rows=(150.0, 250.0), height=(6, 10), width=(6, 10)),
    "opposite": Matrices(opposite=True, rows=(2.0, 4.0)),
    "opposite, told so": Matrices(opposite=True, symmetric=True, rows=(1.5, 3.0)),
    "three": Matrices(components=3, rows=(4.0, 7.0)),
    "one, heavy tails": Matrices(components=1, noise="heavy", rows=(6.0, 15.0)),
    "two, heavy tails": Matrices(noise="heavy"),
    "many outliers in y": Matrices(components=(1, 2), outliers_in_y=(0.1, 0.2), rows=(5.0, 8.0)),
    "outliers in y": Matrices(outliers_in_y=(0.005, 0.06)),
    "outliers in X": Matrices(outliers_in_x=(0.003, 0.02)),
    "auto, two or three": Matrices(auto=True, components=(2, 3), rows=(4.0, 7.0)),
    "auto, one small and far": Matrices(auto=True, smallest=(0.04, 0.1), shift=(30.0, 80.0), rows=(6.0, 12.0)),
    "auto, one, skewed": Matrices(auto=True, components=1, noise="skewed"),
    "auto, one, outliers": Matrices(auto=True, components=1, outliers_in_y=(0.02, 0.06)),
}


def draw(rng: np.random.Generator, design: Matrices) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """X, y and the coefficients."""
    sides = (design.height, design.height if design.mirrored else design.width)
    n_rows = int(design.rows * design.components * design.rank * (sum(sides) - design.rank))
    X = draws.chained(draws.chained(rng.normal(size=(n_rows, *sides)), design.correlation), design.correlation, 2)
    left, right = (np.linalg.qr(rng.normal(size=(design.components, side, design.rank)))[0] for side in sides)
    if design.mirrored:
        X, right = (X + X.mT) / 2, left
    values = design.decay ** np.arange(design.rank)
    coef = left * (design.signal * values / np.linalg.norm(values)) @ right.mT
    if design.opposite:
        coef[1] = -coef[0]
    labels = rng.choice(design.components, n_rows, p=draws.shares(rng, design.components, design.smallest))
    y = (X * coef[labels]).sum(axis=(1, 2)) + design.shift * labels + draws.noise(rng, design.noise, n_rows)
    rows = draws.some(rng, n_rows, design.outliers_in_y)
    y[rows] += rng.normal(0, 50 * y.std(), len(rows))
    X[draws.some(rng, n_rows, design.outliers_in_x)] *= 30
    return X, y, coef


def score(design: Matrices, trial: Trial) -> Scores:
    design = draws.settled(design, trial.rng)
    X, y, coef = draw(trial.rng, design)
    trial.note = f"{' × '.join(map(str, X.shape))}, {len(coef)} of rank {design.rank}"
    model = regem.LowRankRegressionMixture("auto" if design.auto else len(coef), symmetric=design.symmetric)
    error = relative_error(coef, trial.timed(model.fit, X, y).coef_)
    scores = {"solved": error < SOLVED, "error": error, "right rank": np.mean(model.ranks_ == design.rank)}
    return scores | ({"right number": model.n_components_ == len(coef)} if design.auto else {})


def cases(request: Request) -> Iterator[Case]:
    return request.each(KINDS, score)
