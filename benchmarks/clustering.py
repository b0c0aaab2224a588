"""SparseGaussianMixture beside scikit-learn and sparcl."""

from functools import partial

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline

from benchmarks.harness import Case, Measure
from benchmarks.rscript import rscript
from regem import SparseGaussianMixture
from regem.datasets import make_sparse_clusters

ARI = Measure("ARI", lambda problem, labels: adjusted_rand_score(problem.labels, labels), at_least=0.9)
UNEQUAL = (0.5, 0.3, 0.2)


def plain(seed):
    return make_sparse_clusters(500, 800, n_markers=5, separation=10, random_state=seed)


def weak(seed):
    return make_sparse_clusters(300, 5000, 3, n_markers=10, separation=5, weights=UNEQUAL, random_state=seed)


def raw_units(seed, hidden=0.0):
    data = make_sparse_clusters(
        400, 2000, 3, n_markers=10, separation=5.7, weights=UNEQUAL, unit_spread=1, random_state=seed
    )
    data.X[np.random.default_rng([seed, 1]).random(data.X.shape) < hidden] = np.nan
    return data


def shared_factors(seed):
    return make_sparse_clusters(400, 1000, n_markers=10, separation=5.7, n_factors=5, random_state=seed)


def ours(problem):
    return SparseGaussianMixture(len(problem.means)).fit_predict(problem.X)


def diagonal_mixture(problem):
    return GaussianMixture(len(problem.means), covariance_type="diag", n_init=10, random_state=0).fit_predict(problem.X)


def k_means(problem):
    return KMeans(len(problem.means), n_init=10, random_state=0).fit_predict(problem.X)


def whitened_k_means(problem):
    steps = PCA(10, whiten=True, random_state=0), KMeans(len(problem.means), n_init=10, random_state=0)
    return make_pipeline(*steps).fit_predict(problem.X)


def sparcl(problem):
    code = f"""
        bound <- KMeansSparseCluster.permute(
            X, {len(problem.means)}, nperms = 3, wbounds = c(1.5, 2, 3, 4, 6, 10), silent = TRUE
        )$bestw
        KMeansSparseCluster(X, {len(problem.means)}, wbounds = bound, silent = TRUE)[[1]]$Cs
    """
    return rscript(code, ["sparcl"], X=problem.X)


def on_filled(call, problem):
    return call(problem._replace(X=np.where(np.isnan(problem.X), np.nanmean(problem.X, axis=0), problem.X)))


PEERS = {"GaussianMixture, diagonal, 10 starts": diagonal_mixture, "KMeans, 10 starts": k_means}

CASES = [
    Case("plain clusters", plain, ours, ARI, PEERS, seeds=5, peer_seeds=5),
    Case("weak clusters", weak, ours, ARI, {**PEERS, "sparcl": sparcl}, peer_seeds=1),
    Case("clusters in raw units", raw_units, ours, ARI, PEERS),
    Case(
        "clusters under shared factors", shared_factors, ours, ARI, {**PEERS, "whitened PCA, KMeans": whitened_k_means}
    ),
    Case(
        "clusters, 20% missing",
        partial(raw_units, hidden=0.2),
        ours,
        ARI,
        {"mean filling, GaussianMixture": partial(on_filled, diagonal_mixture)},
    ),
    Case(
        'clusters, n_components="auto"',
        raw_units,
        lambda problem: SparseGaussianMixture("auto").fit_predict(problem.X),
        ARI,
        baseline=("a fit told the number", ours),
    ),
]
