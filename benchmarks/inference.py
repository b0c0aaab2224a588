"""What `infer` costs, in fits. ``python -m benchmarks.inference`` measures its coverage and false discoveries."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks import table
from benchmarks.harness import Case, Measure
from benchmarks.regression import two
from regem import MissingCovariateRegression, SparseRegressionMixture, infer
from regem.datasets import make_missing_covariates, make_regression_mixture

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


SETTINGS: dict[str, Callable[[int], Problem]] = {
    "two components": lambda seed: fitted_to(two(seed), SparseRegressionMixture(2)),
    "overlapping components": partial(mixture, 500, 300, signal=1.8),
    "Poisson mixture": partial(mixture, 500, 300, family="poisson", signal=1, intercept=(2, 1)),
    "logistic regression": partial(mixture, 400, 500, rows={"trials": 1}, weights=(1,), family="binomial", signal=2.5),
    "80 nonzero slopes": partial(mixture, 300, 400, weights=(1,), n_informative=80, signal=6),
    "correlation 0.95": partial(mixture, 300, 400, weights=(1,), n_informative=8, signal=3, correlation=0.95),
    "subjects": subjects,
    "holes, chain": partial(holes, correlation=0.8),
    "holes, factors": partial(holes, correlation=0, n_factors=10),
}


def run(problem: Problem):
    return infer(problem.fitted, problem.X, problem.y, **problem.rows)


def outcomes(problem: Problem, result) -> list[float]:
    """The coverage of nonzero and of zero coefficients, the share of false discoveries, and the power."""
    truth, real = problem.coef, problem.coef != 0
    order = linear_sum_assignment(((truth[:, None] - np.atleast_2d(problem.fitted.coef_)) ** 2).sum(axis=2))[1]
    lower, upper, q = (np.atleast_2d(values)[order] for values in (result.lower, result.upper, result.q_value))
    covered, found = (lower <= truth) & (truth <= upper), q <= FALSE_DISCOVERY_RATE
    return [covered[real].mean(), covered[~real].mean(), found[~real].sum() / max(found.sum(), 1), found[real].mean()]


CASES = [
    Case(
        name,
        SETTINGS[setting],
        run,
        Measure("coverage", lambda problem, result: outcomes(problem, result)[1], at_least=0.93, at_most=0.98),
        seeds=5,
        baseline=("a fit", lambda problem: problem.fitted.fit(problem.X, problem.y, **problem.rows)),
    )
    for name, setting in {"infer, two regressions": "two components", "infer, holes": "holes, chain"}.items()
]


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the coverage of 95% intervals and the q-values' errors.")
    parser.add_argument("--seeds", type=int, default=100, help="how many tables each setting draws")
    seeds = range(parser.parse_args().seeds)
    titles = ("setting", "X", "covers nonzeros", "covers zeros", "false discovery rate", "power")
    print(table.line(titles), table.line(("---",) * len(titles)), sep="\n")
    for name, draw in SETTINGS.items():
        results = np.array([outcomes(problem, run(problem)) for problem in map(draw, seeds)])
        cells = [f"{mean:.3f}" for mean in results.mean(axis=0)]
        cells[2] += f" ± {results[:, 2].std() / np.sqrt(len(seeds)):.3f}"
        print(table.line((name, "{}×{}".format(*draw(0).X.shape), *cells)), flush=True)


if __name__ == "__main__":
    main()
