"""The number of clusters: the largest for which the rows thin out between every two of them.

Likelihood cannot settle this. Skew, heavy tails and shared factors all make more components fit better, so each pair of
clusters is held against the most flexible single population there is, any density with one mode.
"""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.clustering.search.search import Candidate, Search

MOST_CLUSTERS = 20
# Too few clusters can hide a valley by lumping several together, so the search goes on past this many failures.
PATIENCE = 3


class ClusterCount(NamedTuple):
    """The chosen start (None for one cluster), and for every number tried its gain and its weakest valley."""

    candidate: Candidate | None
    table: dict[str, Array]


def count_clusters(search: Search) -> ClusterCount:
    """Try 2, 3, ... clusters on the local sample, until several in a row are not distinct."""
    chosen, n_chosen, rows = None, 1, [(1, 0.0, np.nan, True)]
    for n_clusters in range(2, MOST_CLUSTERS + 1):
        candidate = search.best(n_clusters) if n_clusters <= n_chosen + PATIENCE else None
        if candidate is None:
            break
        rows.append((n_clusters, candidate.evidence / 2, candidate.valley, candidate.is_distinct))
        if candidate.is_distinct:
            chosen, n_chosen = candidate, n_clusters
    names = ("n_components", "score", "separation", "distinct")
    return ClusterCount(chosen, dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True)))
