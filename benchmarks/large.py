"""Tables of 100 million entries, and the cost of ten times the rows or the columns."""

from functools import lru_cache
from types import SimpleNamespace

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import Case, Measure
from benchmarks.measures import error_at_most
from regem import MissingCovariateRegression, SparseGaussianMixture, SparseRegressionMixture
from regem.datasets import make_missing_covariates, make_regression_mixture, make_sparse_clusters

ARI = Measure("ARI", lambda problem, labels: adjusted_rand_score(problem.labels, labels), at_least=0.95)
# The table that is scaled up.
BASE_SHAPE = (2000, 1200)


@lru_cache(maxsize=1)
def large_regressions(seed):
    return make_regression_mixture(20_000, 5000, n_informative=20, weights=(0.5, 0.3, 0.2), random_state=seed)


def large_clusters(seed):
    return make_sparse_clusters(50_000, 2000, 8, n_markers=15, separation=5.7, random_state=seed)


def large_holes(seed):
    data = make_missing_covariates(20_000, 2000, n_informative=20, correlation=0.5, random_state=seed)
    return data._replace(X_complete=None)


def regress(problem, **options):
    return SparseRegressionMixture(len(problem.coef), **options).fit(problem.X, problem.y).coef_


def cluster(problem):
    return SparseGaussianMixture(len(problem.means)).fit_predict(problem.X)


def regress_with_holes(problem):
    return MissingCovariateRegression().fit(problem.X, problem.y).coef_


def k_means(problem):
    return KMeans(len(problem.means), n_init=1, random_state=0).fit_predict(problem.X)


def tenfold(name, make, call, measure, axis):
    """The case of a table with ten times the rows or the columns of its baseline's."""
    shape = np.multiply(BASE_SHAPE, np.where(np.arange(2) == axis, 10, 1)).tolist()

    def data(seed):
        return SimpleNamespace(**make(*shape, random_state=seed)._asdict(), base=make(*BASE_SHAPE, random_state=seed))

    baseline = ("{:,}×{:,}".format(*BASE_SHAPE), lambda problem: call(problem.base))
    return Case(f"{name}, ten times the {('rows', 'columns')[axis]}", data, call, measure, seeds=2, baseline=baseline)


CASES = [
    Case("large clusters", large_clusters, cluster, ARI, {"KMeans, 1 start": k_means}, seeds=1),
    Case("large regression with holes", large_holes, regress_with_holes, error_at_most(0.025), seeds=1),
    Case("large regressions", large_regressions, regress, error_at_most(0.025), seeds=1),
    *(
        tenfold(*job, axis)
        for job in [
            ("regressions", make_regression_mixture, regress, error_at_most(0.05)),
            ("clusters", make_sparse_clusters, cluster, ARI),
            ("regression with holes", make_missing_covariates, regress_with_holes, error_at_most(0.05)),
        ]
        for axis in (0, 1)
    ),
]
