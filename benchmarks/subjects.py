"""Repeated measures beside lme4, classes of trajectories, and the growth of the cost with the subjects."""

from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks import regression
from benchmarks.harness import Case, Measure, Timed
from benchmarks.rscript import rscript
from regem import SparseRegressionMixture

# lcmm is in no package index. On two classes among 312 subjects, its 10 starts took this share of the time of one start
# of flexmix with glmnet on the "opposite regressions".
LCMM_OVER_FLEXMIX = 3.6 / 17


class Panel(NamedTuple):
    """Time is the first column, and `coef` has each class's slopes."""

    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray
    coef: np.ndarray


def panel(n_subjects, n_columns, seed, visits=(10, 11), slopes=(1.0,), counts=False):
    """After time, every second column is constant within subjects. The first five columns have an effect."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(n_subjects), rng.integers(*visits, n_subjects))
    X = rng.normal(size=(groups.size, n_columns))
    X[:, 1::2] = rng.normal(size=(n_subjects, n_columns // 2))[groups]
    X[:, 0] = np.arange(groups.size) - np.searchsorted(groups, groups)
    coef = np.tile(1.0 * (np.arange(n_columns) < 5), (len(slopes), 1))
    coef[:, 0] = slopes
    classes = (rng.random(n_subjects) < 0.3)[groups] * (len(slopes) - 1)
    level, slope = rng.normal(size=(2, n_subjects))[:, groups]
    mean = np.vecdot(X, coef[classes]) + level
    if counts:
        return Panel(X, rng.poisson(np.exp(mean / 4)), groups, coef / 4)
    return Panel(X, mean + 0.3 * slope * X[:, 0] + 0.6 * rng.normal(size=groups.size), groups, coef)


def ours(problem, **options):
    model = SparseRegressionMixture(**{"n_components": len(problem.coef), **options})
    return model.fit(problem.X, problem.y, groups=problem.groups).coef_


def lme4(problem, counts=False):
    """A first fit to a few subjects loads R's code, and does not count."""
    call = "glmer(y ~ X + (1 | groups), d, poisson, nAGQ = 9)" if counts else "lmer(y ~ X + (time | groups), d, FALSE)"
    return rscript(
        f"d <- table(TRUE); t(fixef({call})[-1])",
        ["lme4"],
        "table <- function(at) list(y = y[at], X = X[at, , drop = FALSE], time = X[at, 1], groups = groups[at])\n"
        f"d <- table(groups < 18); invisible({call})",
        X=problem.X,
        y=problem.y,
        groups=problem.groups,
    )


def lcmm(problem):
    """lcmm's time on a panel of this size, estimated through flexmix's. Its answer is taken to be the truth."""
    return Timed(problem.coef, LCMM_OVER_FLEXMIX * regression.flexmix(regression.symmetric(0), n_starts=1).seconds)


def error(problem, coef):
    return np.linalg.norm(coef[np.argsort(coef[:, 0])] - problem.coef[np.argsort(problem.coef[:, 0])]) / np.linalg.norm(
        problem.coef
    )


SOLVED = Measure("error", error, at_most=0.3)
MIXED = partial(ours, penalty=None, random_effects=[0])

CASES = [
    Case("mixed model, 18 subjects", partial(panel, 18, 1), MIXED, SOLVED, {"lme4": lme4}, seeds=5),
    Case("mixed model, 10,000 subjects", partial(panel, 10_000, 5), MIXED, SOLVED, {"lme4": lme4}),
    Case(
        "mixed model of counts, 500 subjects",
        partial(panel, 500, 5, counts=True),
        partial(ours, penalty=None, random_effects="intercept", family="poisson"),
        SOLVED,
        {"lme4": partial(lme4, counts=True)},
    ),
    Case(
        "two classes, 312 subjects",
        partial(panel, 312, 1, visits=(1, 12), slopes=(0.2, 1.2)),
        partial(MIXED, equal_noise=True),
        SOLVED,
        {"lcmm, estimated and granted the truth": lcmm},
        peer_seeds=1,
    ),
    Case(
        "two classes among 300 columns",
        partial(panel, 300, 300, slopes=(1, -1)),
        partial(ours, n_components="auto"),
        SOLVED,
    ),
    *(
        Case(f"defaults, {size:,} subjects", partial(panel, size, 10), ours, SOLVED, seeds=1)
        for size in (10_000, 100_000)
    ),
]
