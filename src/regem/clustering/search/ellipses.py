"""Clusters that share one tilted covariance, for samples with rows enough to estimate it in full.

Correlation within the clusters hides a valley from the views that weigh each column alone: two parallel cigars are cut
across instead. Here rows move to the nearest mean in the metric of the pooled within-cluster covariance W.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from regem.arrays import Array
from regem.clustering.search.geometry import k_means
from regem.clustering.search.partitions import label_cost
from regem.clustering.search.sample import Sample
from regem.clustering.search.valleys import dithered

ROWS_PER_COLUMN = 10
MOST_COLUMNS = 100
REASSIGNMENTS = 15
RUNS_PER_START = 8
# Added to the variances, so that a repeated column does not make W singular.
RIDGE = 1e-3


class Ellipses(NamedTuple):
    """A partition, and the rows in coordinates where the clusters are round."""

    labels: Array
    rounded: Array  # (n, p)
    gain: float  # twice the log-likelihood gain over one Gaussian with a full covariance
    n_factors: int  # enough to stand for W


def has_rows_for_ellipses(sample: Sample) -> bool:
    """Whether a full covariance can be estimated well, and cheaply."""
    n_rows, n_columns = sample.values.shape
    return 1 < n_columns <= min(MOST_COLUMNS, n_rows // ROWS_PER_COLUMN)


def find_ellipses(sample: Sample, labels: Array, n_starts: int, rng: np.random.Generator) -> list[Ellipses]:
    """The partitions reached from `labels`, and from k-means on the rows made spherical as a whole."""
    n_clusters = int(labels.max()) + 1
    values = dithered(sample.values, sample.step, rng).astype(float)
    values -= values.mean(axis=0)
    covariance = values.T @ values / len(values) + RIDGE * np.eye(values.shape[1])
    sphered = values @ _whitener(covariance)
    starts = [labels] + [k_means(sphered, n_clusters, RUNS_PER_START, rng) for _ in range(n_starts)]
    nearby, *fresh = (_reassign(values, covariance, start, n_clusters) for start in starts)
    best = max(filter(None, fresh), key=lambda found: found.gain, default=None)
    return list(filter(None, (nearby, best)))


def _whitener(covariance: Array) -> Array:
    return scipy.linalg.inv(np.linalg.cholesky(covariance), check_finite=False).T


def _reassign(values: Array, covariance: Array, labels: Array, n_clusters: int) -> Ellipses | None:
    for step in range(REASSIGNMENTS + 1):
        sizes = np.bincount(labels, minlength=n_clusters)
        if not sizes.all():
            return None
        means = np.eye(n_clusters)[labels].T @ values / sizes[:, None]
        within = covariance - (means.T * sizes) @ means / len(values)
        slopes = np.linalg.solve(within, means.T)
        moved = (values @ slopes - (means.T * slopes).sum(axis=0) / 2).argmax(axis=1)
        if step == REASSIGNMENTS or np.array_equal(moved, labels):
            break
        labels = moved
    gain = len(values) * (np.linalg.slogdet(covariance)[1] - np.linalg.slogdet(within)[1]) - label_cost(sizes)
    spreads = np.sqrt(within.diagonal())
    # A factor for each direction that varies more than uncorrelated columns can: the Marchenko–Pastur edge.
    edge = (1 + np.sqrt(values.shape[1] / len(values))) ** 2
    n_factors = np.count_nonzero(np.linalg.eigvalsh(within / np.outer(spreads, spreads)) > edge)
    return Ellipses(labels, values @ _whitener(within), float(gain), int(n_factors))
