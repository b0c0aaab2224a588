"""`infer`: the coverage of 95% intervals, and the false share and the power of the q-values of at most 0.1."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks import responses
from benchmarks.scoreboard.cases import Case, Request, Scores, Trial
from regem import MissingCovariateRegression, SparseRegressionMixture, infer
from regem.datasets import make_missing_covariates, make_regression_mixture

CASES = 15
FALSE_DISCOVERY_RATE = 0.1


class Problem(NamedTuple):
    """A table, its true coefficients, and an estimator that has been fitted to it."""

    X: np.ndarray
    y: np.ndarray
    coef: np.ndarray
    rows: dict[str, Any]
    fitted: Any


def fitted_to(data, estimator, **rows) -> Problem:
    return Problem(data.X, data.y, np.atleast_2d(data.coef), rows, estimator.fit(data.X, data.y, **rows))


def mixture(n_rows, n_columns, seed, rows=None, weights=(0.6, 0.4), family="gaussian", **options):
    options = {"correlation": 0.5, "weights": weights, "family": family, **options, **(rows or {})}
    data = make_regression_mixture(n_rows, n_columns, random_state=seed, **options)
    return fitted_to(data, SparseRegressionMixture(len(weights), family=family), **(rows or {}))


def response(kind, seed, **options):
    problem = responses.draw(kind, 500, 600, seed, **options)
    return Problem(problem.X, problem.y, problem.coef, {"censored": problem.censored}, responses.fit(problem))


def holes(seed, **options):
    data = make_missing_covariates(500, 800, n_informative=8, missing=0.3, random_state=seed, **options)
    return fitted_to(data, MissingCovariateRegression())


def subjects(seed):
    """60 subjects of 8 rows. Half the variance of each column, and of the noise, is the subject's own."""
    data, generator = make_regression_mixture(60, 300, signal=3, random_state=seed), np.random.default_rng([seed, 1])
    groups = np.arange(480) // 8
    X = (data.X[groups] + generator.normal(size=(480, 300))) / np.sqrt(2)
    noise = (generator.normal(size=60)[groups] + generator.normal(size=480)) / np.sqrt(2)
    data = data._replace(X=X, y=np.vecdot(X, data.coef[data.labels[groups]]) + noise)
    return fitted_to(data, SparseRegressionMixture(2), groups=groups)


KINDS: dict[str, Callable[[int], Problem]] = {
    "two components": partial(mixture, 400, 1000, noise_std=(0.5, 1), intercept=(1, -1)),
    "overlapping components": partial(mixture, 500, 300, signal=1.8),
    "Poisson mixture": partial(mixture, 500, 300, family="poisson", signal=1, intercept=(2, 1)),
    "logistic regression": partial(mixture, 400, 500, rows={"trials": 1}, weights=(1,), family="binomial", signal=2.5),
    "negative binomial mixture": partial(response, "negative binomial"),
    "Weibull mixture": partial(response, "Weibull"),
    "mixture with a floor": partial(response, "floor"),
    "ordinal regression": partial(response, "ordinal", weights=(1,), signal=2.5),
    "80 nonzero slopes": partial(mixture, 300, 400, weights=(1,), n_informative=80, signal=6),
    "correlation 0.95": partial(mixture, 300, 400, weights=(1,), n_informative=8, signal=3, correlation=0.95),
    "subjects": subjects,
    "holes, chain": partial(holes, correlation=0.8),
    "holes, factors": partial(holes, correlation=0, n_factors=10),
}


def tests(problem: Problem) -> Any:
    return infer(problem.fitted, problem.X, problem.y, **problem.rows)


def judged(problem: Problem, result: Any) -> Scores:
    truth, real = problem.coef, problem.coef != 0
    order = linear_sum_assignment(((truth[:, None] - np.atleast_2d(problem.fitted.coef_)) ** 2).sum(axis=2))[1]
    lower, upper, q = (np.atleast_2d(values)[order] for values in (result.lower, result.upper, result.q_value))
    covered, found = (lower <= truth) & (truth <= upper), q <= FALSE_DISCOVERY_RATE
    return {
        "covers nonzeros": covered[real].mean(),
        "covers zeros": covered[~real].mean(),
        "false discovery rate": found[~real].sum() / max(found.sum(), 1),
        "power": found[real].mean(),
    }


def score(draw: Callable[[int], Problem], trial: Trial) -> Scores:
    problem = draw(trial.seed)
    trial.note = "{} × {:,}".format(*problem.X.shape)
    return judged(problem, trial.timed(tests, problem))


def cases(request: Request) -> Iterator[Case]:
    return request.each(KINDS, score)
