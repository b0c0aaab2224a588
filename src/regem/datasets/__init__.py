"""Simulated problems with known truth."""

from regem.datasets.clusters import make_count_clusters, make_latent_classes, make_sparse_clusters
from regem.datasets.low_rank import make_low_rank_mixture
from regem.datasets.missing import make_missing_covariates
from regem.datasets.paper import (
    make_isotropic_missing,
    make_symmetric_clusters,
    make_symmetric_low_rank,
    make_symmetric_regression,
)
from regem.datasets.regression import make_regression_mixture

__all__ = [
    "make_count_clusters",
    "make_isotropic_missing",
    "make_latent_classes",
    "make_low_rank_mixture",
    "make_missing_covariates",
    "make_regression_mixture",
    "make_sparse_clusters",
    "make_symmetric_clusters",
    "make_symmetric_low_rank",
    "make_symmetric_regression",
]
