"""Survival times, overdispersed counts, ratings and floors: beside glmnet's Cox model, and beside the Poisson fit."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from benchmarks.harness import Case, Measure
from benchmarks.measures import error_at_most
from benchmarks.rscript import rscript
from regem import SparseRegressionMixture
from regem.datasets import make_regression_mixture

# What is drawn for each kind of response, and the family that fits it.
KINDS: dict[str, dict[str, Any]] = {
    "negative binomial": {"family": "negative_binomial", "signal": 1.5, "intercept": 3, "noise_std": 0.35},
    "Weibull": {"family": "weibull", "signal": 1.5, "noise_std": 0.35},
    "ordinal": {"family": "ordinal", "signal": 6, "trials": 6},
    "floor": {"family": "gaussian"},
    "detection limits": {"family": "gaussian"},
}


class Problem(NamedTuple):
    """`counts` are Poisson draws with the same columns and subgroups, for the cost of the Poisson fit."""

    X: np.ndarray
    y: np.ndarray
    censored: np.ndarray | None
    coef: np.ndarray
    family: str
    counts: np.ndarray


def draw(kind: str, n_rows: int, n_columns: int, seed: int, **options: Any) -> Problem:
    """About a third of the times, and of the measurements, are censored. The floor is left for the fit to find."""
    options = {"n_informative": 4, "correlation": 0.5, **KINDS[kind], **options}
    data, rng = (
        make_regression_mixture(n_rows, n_columns, random_state=seed, **options),
        np.random.default_rng([seed, 1]),
    )
    y, censored = data.y, None
    if kind == "Weibull":
        end = np.exp(rng.normal(0.7, 1.5, n_rows))
        y, censored = np.minimum(y, end), 1 * (y > end)
    elif kind == "floor":
        y = np.maximum(y, np.quantile(y, 1 / 3))
    elif kind == "detection limits":
        limit = rng.choice(np.quantile(y, [0.2, 0.3, 0.5]), n_rows)
        y, censored = np.maximum(y, limit), -1 * (y < limit)
    predictor = np.vecdot(data.X, data.coef[data.labels])
    return Problem(
        data.X, y, censored, data.coef, options["family"], rng.poisson(np.exp(2 + predictor / predictor.std()))
    )


def fit(problem: Problem, **options: Any) -> SparseRegressionMixture:
    options = {"n_components": len(problem.coef), "family": problem.family, **options}
    return SparseRegressionMixture(**options).fit(problem.X, problem.y, censored=problem.censored)


def ours(problem: Problem, **options: Any) -> np.ndarray:
    return fit(problem, **options).coef_


def poisson(problem: Problem) -> np.ndarray:
    return SparseRegressionMixture(len(problem.coef), family="poisson").fit(problem.X, problem.counts).coef_


def cox(problem: Problem):
    """The slopes are on the log hazard, so they have the opposite sign."""
    code = (
        'as.numeric(-coef(cv.glmnet(X, cbind(time = y, status = event), family = "cox", nfolds = 5), s = "lambda.min"))'
    )
    return rscript(code, ["glmnet"], X=problem.X, y=problem.y, event=1 - problem.censored)


def agreement(problem: Problem, coef: np.ndarray) -> float:
    """The correlation of the fitted with the true risk score, which does not depend on the slopes' scale."""
    return stats.pearsonr(problem.X @ np.ravel(coef), problem.X @ problem.coef[0]).statistic


CASES = [
    Case(
        "one survival regression",
        partial(draw, "Weibull", 400, 2000, weights=(1,), noise_std=0.7),
        ours,
        Measure("correlation with the true risk", agreement, at_least=0.95),
        {'cv.glmnet(family = "cox"), five folds': cox},
    ),
    *(
        Case(
            f"two regressions, {kind}",
            partial(draw, kind, 600, 1000),
            ours,
            error_at_most(0.3),
            seeds=5,
            baseline=("the Poisson fit", poisson),
        )
        for kind in KINDS
    ),
    Case(
        'two regressions, family="auto" on counts',
        partial(draw, "negative binomial", 600, 1000),
        partial(ours, family="auto"),
        error_at_most(0.3),
        baseline=("the named family", ours),
    ),
]
