"""Repeated measures: the number of classes, the random effects, the selected columns, and the coverage of intervals."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

import regem
from benchmarks.scoreboard.cases import Case, Request, Scores, Trial

CASES = 1
# The first half of the columns are constant within subjects, and the others vary. These many of each have an effect.
EFFECTS = 2


class Panel(NamedTuple):
    """The standard deviations of the subjects' levels and slopes, and the `gap` between two classes' slopes."""

    level: float = 1.5
    slope: float = 0.0
    gap: float = 0.0
    subjects: tuple[int, int] = (80, 250)
    columns: tuple[int, int] = (10, 300)
    skewed: bool = False
    holes: float = 0.0
    outliers: float = 0.0
    family: str = "gaussian"


KINDS = {
    "no effects": Panel(level=0),
    "levels": Panel(),
    "levels, few subjects": Panel(subjects=(20, 40), columns=(6, 30)),
    "levels and slopes": Panel(slope=0.5),
    "skewed levels and slopes": Panel(slope=0.5, skewed=True),
    "holes": Panel(slope=0.5, holes=0.2),
    "outliers": Panel(slope=0.5, outliers=0.01),
    "counts": Panel(family="poisson"),
    "yes or no": Panel(family="binomial", subjects=(200, 300)),
    "two classes": Panel(slope=0.25, gap=2, subjects=(150, 300)),
    "two classes, no effects": Panel(level=0, gap=1),
}


def score(design: Panel, trial: Trial) -> Scores:
    rng = trial.rng
    n_subjects, half = int(rng.integers(*design.subjects)), int(rng.integers(*design.columns)) // 2
    groups = rng.permutation(np.repeat(np.arange(n_subjects), rng.integers(1, 11, n_subjects)))
    X = np.hstack([rng.normal(size=(n_subjects, half))[groups], rng.normal(size=(groups.size, half))])
    time, unit = rng.uniform(0, 5, groups.size), 10 ** rng.uniform(-2, 3)
    X[:, -1], between = time * unit, np.arange(2 * half) < half
    classes = (rng.random(n_subjects) < 0.4)[groups] * bool(design.gap) * 1
    coef = np.zeros((classes.max() + 1, 2 * half))
    coef[:, :EFFECTS], coef[:, half : half + EFFECTS] = 1.2, 0.4
    coef[:, -1] = (0.5 - design.gap * np.arange(len(coef))) / unit
    level, slope = rng.exponential(size=(2, n_subjects)) - 1 if design.skewed else rng.normal(size=(2, n_subjects))
    y = np.vecdot(X, coef[classes]) + design.level * level[groups] + design.slope * slope[groups] * time
    if design.family == "poisson":
        y, coef = rng.poisson(np.exp(y / 2)), coef / 2
    elif design.family == "binomial":
        y = (y + rng.logistic(size=y.size) > 1) * 1
    else:
        y += rng.normal(0, 0.6, y.size) + (rng.random(y.size) < design.outliers) * rng.normal(0, 100, y.size)
    X[:, :-1][rng.random((y.size, 2 * half - 1)) < design.holes] = np.nan
    trial.note = f"{n_subjects} subjects, {y.size:,} × {2 * half}"

    fit = trial.timed(regem.SparseRegressionMixture("auto", family=design.family).fit, X, y, groups=groups)
    slopes = getattr(fit, "random_features_", None)
    wanted = None if not design.level else [2 * half - 1] * bool(design.slope)
    scores = {
        "right number": fit.n_components_ == len(coef),
        "right effects": (None if slopes is None else list(slopes)) == wanted,
        "wrong columns": np.sum(fit.support_ != coef.any(axis=0)),
    }
    if fit.n_components_ != len(coef):
        return scores
    result = trial.timed(regem.infer, fit, X, y, groups=groups)
    order = linear_sum_assignment(np.abs(coef[:, -1:] - fit.coef_[:, -1]))[1]
    covered, real = (result.lower[order] <= coef) & (coef <= result.upper[order]), coef[0] != 0
    return scores | {
        f"covers {size} {where}": covered[:, sizes & places].mean()
        for where, places in (("between", between), ("within", ~between))
        for size, sizes in (("nonzeros", real), ("zeros", ~real))
        if (sizes & places).any()
    }


def cases(request: Request) -> Iterator[Case]:
    return request.each(KINDS, score)
