"""Simulated problems with known truth."""

from regem.datasets.clusters import make_sparse_clusters
from regem.datasets.low_rank import make_low_rank_mixture

__all__ = ["make_low_rank_mixture", "make_sparse_clusters"]
