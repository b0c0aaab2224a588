"""Simulated problems with known truth."""

from regem.datasets.clusters import make_sparse_clusters

__all__ = ["make_sparse_clusters"]
