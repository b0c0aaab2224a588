"""Sparse regression on a table with holes.

The peers fill the holes and run a cross-validated lasso, as their manuals show. None of them refits afterwards, so
their errors include the lasso's shrinkage. No peer fits a mixture with holes: its baseline is our own fit on the
mean-filled table.
"""

from functools import partial

import numpy as np
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.linear_model import LassoCV

from benchmarks.harness import Case
from benchmarks.measures import error_at_most
from benchmarks.rscript import rscript
from regem import MissingCovariateRegression, SparseRegressionMixture
from regem.datasets import make_missing_covariates, make_regression_mixture

GLMNET = """
fit <- cv.glmnet(na.replace(X, colMeans(X, na.rm = TRUE)), y, nfolds = 5)
as.numeric(coef(fit, s = "lambda.min"))[-1]
"""


def glmnet(data):
    return rscript(GLMNET, ["glmnet"], X=data.X, y=data.y)


def lasso_after(imputer, data):
    return LassoCV(cv=5).fit(imputer.fit_transform(data.X), data.y).coef_


MEAN_FILLING = {"mean filling, cv.glmnet": glmnet}
KNN = {"KNNImputer, LassoCV": partial(lasso_after, KNNImputer())}
ITERATIVE = {
    "IterativeImputer, LassoCV": partial(
        lasso_after, IterativeImputer(max_iter=5, n_nearest_features=20, random_state=0)
    )
}


def regression(name, bound, peers, **problem):
    options = {"n_informative": 8, "missing": 0.3} | problem
    return Case(
        f"regression with holes, {name}",
        data=lambda seed: make_missing_covariates(500, 800, **options, random_state=seed),
        ours=lambda data: MissingCovariateRegression().fit(data.X, data.y).coef_,
        measure=error_at_most(bound),
        peers=peers,
        seeds=5,
        peer_seeds=1,
    )


def mixture_with_holes(seed):
    data = make_regression_mixture(400, 1000, noise_std=(0.5, 1), intercept=(1, -1), correlation=0.5, random_state=seed)
    return data._replace(X=np.where(np.random.default_rng([seed, 1]).random(data.X.shape) < 0.2, np.nan, data.X))


CASES = [
    regression("chained columns", 0.1, MEAN_FILLING | KNN | ITERATIVE, correlation=0.8),
    regression("10 factors", 0.12, MEAN_FILLING | KNN, correlation=0, n_factors=10),
    regression("independent columns", 0.1, MEAN_FILLING, correlation=0, n_informative=5, signal=5),
    regression("chained, 45% missing", 0.15, MEAN_FILLING, correlation=0.8, missing=0.45),
    Case(
        "regressions, 20% missing",
        data=mixture_with_holes,
        ours=lambda data: SparseRegressionMixture().fit(data.X, data.y).coef_,
        measure=error_at_most(0.2),
        peers={
            "mean filling, regem": lambda data: (
                SparseRegressionMixture().fit(SimpleImputer().fit_transform(data.X), data.y).coef_
            )
        },
        seeds=5,
        peer_seeds=5,
    ),
]
