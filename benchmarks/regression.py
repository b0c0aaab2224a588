"""SparseRegressionMixture beside flexmix: each family, wide and narrow, and what each option costs."""

from functools import partial

import numpy as np

from benchmarks.harness import Case
from benchmarks.measures import error_at_most
from benchmarks.rscript import rscript
from regem import SparseRegressionMixture
from regem.datasets import make_regression_mixture

TRIALS = 10
# The starts that both tools make on a narrow table.
NARROW_STARTS = 5
# A lasso's shrinkage leaves an error near 0.1. An error of 1 is no better than zeros.
SOLVED = error_at_most(0.3)


def symmetric(seed, n_rows=500):
    return make_regression_mixture(n_rows, 800, weights=(0.5, 0.5), symmetric=True, random_state=seed)


def small(seed):
    """Two components on the same five columns, with slopes of 3 and -1."""
    data = make_regression_mixture(100, 125, weights=(0.5, 0.5), random_state=seed)
    coef = np.outer([3.0, -1.0], data.coef[0] != 0)
    noise = np.random.default_rng([seed, 1]).normal(0, 0.5, len(data.X))
    return data._replace(coef=coef, y=np.vecdot(data.X, coef[data.labels]) + noise)


def two(seed, n_rows=400, **options):
    options = {"noise_std": (0.5, 1), "intercept": (1, -1), "correlation": 0.5, **options}
    return make_regression_mixture(n_rows, 1000, random_state=seed, **options)


def three(seed):
    options = {"weights": (0.45, 0.35, 0.2), "signal": 6, "intercept": (0, 2, -2), "correlation": 0.3}
    return make_regression_mixture(900, 2000, n_informative=6, random_state=seed, **options)


def of_family(family, n_rows, n_features, seed):
    signal, intercept = {"gaussian": (5, 0), "poisson": (1, 2), "binomial": (2, 0)}[family]
    options = {"n_informative": 3, "signal": signal, "intercept": intercept, "family": family, "trials": TRIALS}
    return make_regression_mixture(n_rows, n_features, random_state=seed, **options)


def fit(problem, **options):
    trials = TRIALS if options.get("family") == "binomial" else None
    return SparseRegressionMixture(**{"n_components": len(problem.coef), **options}).fit(
        problem.X, problem.y, trials=trials
    )


def ours(problem, **options):
    return fit(problem, **options).coef_


def grouped(problem):
    """Each subject has four rows."""
    subjects = np.empty(len(problem.X), dtype=int)
    for k in range(len(problem.coef)):
        subjects[problem.labels == k] = k + len(problem.coef) * (np.arange(np.sum(problem.labels == k)) // 4)
    return SparseRegressionMixture(len(problem.coef)).fit(problem.X, problem.y, groups=subjects).coef_


def flexmix(problem, n_starts, family="gaussian", lasso=True):
    """The best of some starts of flexmix, with a cross-validated glmnet or a plain GLM in each M-step."""
    response = f"cbind(y, {TRIALS} - y)" if family == "binomial" else "y"
    model, control = f'FLXMRglm(family = "{family}")', "minprior = 0"
    if lasso:
        path = "adaptive = FALSE, foldid = rep_len(1:5, length(y)), nlambda = 30, lambda.min.ratio = 0.01"
        model, control = f'FLXMRglmnet(family = "{family}", {path})', "iter.max = 40, minprior = 0"
    code = f"""
        fits <- lapply(1:{n_starts}, function(start) try(silent = TRUE, flexmix(
            {response} ~ X, data = list(y = y, X = X), k = {len(problem.coef)},
            control = list({control}), model = {model}
        )))
        fits <- Filter(function(fit) is(fit, "flexmix"), fits)
        if (length(fits)) {{
            best <- fits[[which.max(sapply(fits, logLik))]]
            t(as.matrix(parameters(best))[1 + seq_len(ncol(X)), , drop = FALSE])
        }} else matrix(0, 1, ncol(X))
    """
    return rscript(code, ["flexmix", "glmnet"] if lasso else ["flexmix"], X=problem.X, y=problem.y)


def wide(name, data, n_starts, family="gaussian"):
    peer = {f"flexmix with glmnet, best of {n_starts}": partial(flexmix, n_starts=n_starts, family=family)}
    return Case(name, data, partial(ours, family=family), SOLVED, peer, seeds=5)


def narrow(family):
    return Case(
        f"{family} regressions, narrow",
        partial(of_family, family, 1000, 5),
        partial(ours, family=family, penalty=None, n_init=NARROW_STARTS),
        SOLVED,
        {f"flexmix, best of {NARROW_STARTS}": partial(flexmix, n_starts=NARROW_STARTS, family=family, lasso=False)},
        peer_seeds=2,
    )


def option(name, call, data=two):
    return Case(f"regressions, {name}", data, call, SOLVED, baseline=("the default fit", ours))


CASES = [
    wide("opposite regressions", symmetric, n_starts=1),
    wide("regressions on few rows", small, n_starts=3),
    Case("two regressions", two, ours, SOLVED, seeds=5),
    Case("three regressions", three, ours, SOLVED, seeds=5),
    *(
        wide(f"{family} regressions, wide", partial(of_family, family, 300, 400), 1, family)
        for family in ("poisson", "binomial")
    ),
    *map(narrow, ("gaussian", "poisson", "binomial")),
    option('n_components="auto"', partial(ours, n_components="auto")),
    *(option(f'penalty="{name}"', partial(ours, penalty=name)) for name in ("l1", "elasticnet", "mcp")),
    option('penalty="group"', partial(ours, penalty="group"), partial(two, same_support=True)),
    option("alpha=0.1", partial(ours, alpha=0.1)),
    option("symmetric", partial(ours, symmetric=True), symmetric),
    option("equal_noise", partial(ours, equal_noise=True), partial(two, noise_std=0.8)),
    option("groups", grouped),
    option("gating_features", partial(ours, gating_features=range(20)), partial(two, gating=2.0)),
    option("shared_features", partial(ours, shared_features=range(5))),
    option("feature_groups", partial(ours, feature_groups=np.arange(1000) // 2)),
]
