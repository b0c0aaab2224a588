"""SparseGaussianMixture beside scikit-learn, sparcl, Scanpy and StepMix."""

from functools import cache, partial
from importlib import import_module

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline

from benchmarks.harness import Case, Measure, UnavailableError, timed
from benchmarks.rscript import rscript
from regem import SparseGaussianMixture
from regem.datasets import make_count_clusters, make_latent_classes, make_sparse_clusters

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


def cells(seed, n_cells):
    """Sparse counts of 10,000 genes in eight types of cell, drawn 2,000 cells at a time."""
    data = make_count_clusters(2000, 10_000, 8, n_markers=40, fold_change=6, mean_count=0.25, random_state=seed)
    rng, blocks, labels = np.random.default_rng([seed, 1]), [sparse.csr_matrix(data.X, dtype=np.float32)], [data.labels]
    for _ in range(n_cells // 2000 - 1):
        labels.append(rng.integers(8, size=2000))
        means = rng.lognormal(0, 0.5, (2000, 1)) * data.means[labels[-1]]
        blocks.append(sparse.csr_matrix(rng.poisson(rng.gamma(5, means / 5)), dtype=np.float32))
    return data._replace(X=sparse.vstack(blocks, format="csr"), labels=np.concatenate(labels))


def questionnaire(seed):
    data = make_latent_classes(2000, 50, n_informative=12, random_state=seed)
    return data._replace(X=pd.DataFrame(data.X, dtype="category"))


def automatic(problem):
    return SparseGaussianMixture("auto").fit_predict(problem.X)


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


def installed(name):
    try:
        return import_module(name)
    except ImportError:
        raise UnavailableError(f"needs pip install {name}") from None


def leiden(X):
    """The steps of Scanpy's clustering tutorial, with their defaults."""
    scanpy, _ = installed("scanpy"), installed("igraph")
    table = scanpy.AnnData(X.copy())
    scanpy.pp.normalize_total(table)
    scanpy.pp.log1p(table)
    scanpy.pp.highly_variable_genes(table, n_top_genes=2000)
    scanpy.tl.pca(table)
    scanpy.pp.neighbors(table)
    scanpy.tl.leiden(table, flavor="igraph", n_iterations=2)
    return table.obs["leiden"].cat.codes.to_numpy()


@cache
def compile_scanpy(n_cells):
    """Its first call compiles code, and that for many cells is not that for few."""
    leiden(cells(0, min(n_cells, 10_000)).X)


def scanpy_recipe(problem):
    compile_scanpy(problem.X.shape[0])
    return timed(leiden, problem.X)


def stepmix(problem):
    codes = problem.X.apply(lambda column: column.cat.codes).replace(-1, np.nan)
    model = installed("stepmix").StepMix(
        len(problem.means), measurement="categorical_nan", n_init=10, random_state=0, progress_bar=0
    )
    return model.fit(codes).predict(codes)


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
        automatic,
        ARI,
        baseline=("a fit told the number", ours),
    ),
    Case("counts of 2,000 cells", partial(cells, n_cells=2000), automatic, ARI, {"Scanpy, Leiden": scanpy_recipe}),
    Case(
        "counts of 50,000 cells",
        partial(cells, n_cells=50_000),
        automatic,
        ARI,
        {"Scanpy, Leiden": scanpy_recipe},
        seeds=1,
    ),
    Case("latent classes", questionnaire, ours, ARI, {"StepMix, 10 starts": stepmix}),
]
