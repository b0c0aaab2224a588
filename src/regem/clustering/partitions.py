"""Partitions of whitened points, many at a time, and how far each makes the points depart from one normal population.

With the points' covariance at I, a partition leaves the covariance W within its clusters, and its labels have the
entropy H. Its gain in log-likelihood a row over a single Gaussian is -½·log|W| - H. No linear map of the points changes
that, so a shared factor earns nothing by being large.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from regem.arrays import Array, compiled

# Cutting one Gaussian in halves regains this share of the labels' entropy: ½·log(1/(1 - 2/π)) over log 2. Charging only
# that share measures a partition from a mere cut, so that splitting off a few rows is not the cheapest way to lose.
CUT_SHARE = 0.73
CLIMBING_STEPS = 5


class PartitionScores(NamedTuple):
    """Of m partitions of whitened points into K clusters."""

    shares: Array  # (m, K)
    means: Array  # (m, K, d)

    @classmethod
    def of(cls, points: Array, labels: Array, n_clusters: int) -> "PartitionScores":
        sizes, sums = _totals(points, labels, n_clusters)
        return cls(sizes / len(points), sums / np.maximum(sizes, 1)[..., None])

    @property
    def within(self) -> Array:
        """W, of shape (m, d, d)."""
        return np.eye(self.means.shape[2]) - (self.means.mT * self.shares[:, None]) @ self.means

    @property
    def entropy(self) -> Array:
        return -xlogy(self.shares, self.shares).sum(axis=1)

    @property
    def gain(self) -> Array:
        """The log-likelihood a row that each partition gains beyond a cut through one Gaussian."""
        return -np.linalg.slogdet(self.within)[1] / 2 - CUT_SHARE * self.entropy


def gains(views: list[Array], labels: Array, n_clusters: int) -> Array:
    """The gain (number of views, m) of m partitions in each of several sets of whitened points."""
    shares, means = PartitionScores.of(np.hstack(views), labels, n_clusters)
    ends = np.cumsum([points.shape[1] for points in views])
    return np.array([PartitionScores(shares, part).gain for part in np.split(means, ends[:-1], axis=2)])


def climb(points: Array, labels: Array, n_clusters: int) -> Array:
    """Move each row to its likeliest cluster under the covariance W, a few times over. No cluster is emptied."""
    labels, points = np.array(labels, dtype=np.int64, order="C"), np.ascontiguousarray(points, dtype=float)
    sizes, sums = _totals(points, labels, n_clusters)
    _climb(points, np.ascontiguousarray(points.T, dtype=np.float32), labels, sizes, sums)
    return labels


def different(labels: Array, n_clusters: int) -> tuple[Array, Array]:
    """The partitions without those that only rename an earlier one's clusters, and the smallest cluster of each."""
    labels = np.array(list({row.tobytes(): row for row in _renamed(labels, n_clusters)}.values()))
    sizes = np.bincount((labels + n_clusters * np.arange(len(labels))[:, None]).ravel(), None, n_clusters * len(labels))
    return labels, sizes.reshape(-1, n_clusters).min(axis=1)


def _totals(points: Array, labels: Array, n_clusters: int) -> tuple[Array, Array]:
    """The clusters' sizes (m, K) and sums (m, K, d)."""
    sizes, sums = np.zeros((len(labels), n_clusters)), np.zeros((len(labels), n_clusters, points.shape[1]))
    _add_up(np.ascontiguousarray(points, dtype=float), np.ascontiguousarray(labels, dtype=np.int64), sizes, sums)
    return sizes, sums


@compiled
def _add_up(points: Array, labels: Array, sizes: Array, sums: Array) -> None:
    for m in range(len(labels)):
        for row in range(len(points)):
            cluster = np.uintp(labels[m, row])
            sizes[m, cluster] += 1
            for axis in range(points.shape[1]):
                sums[m, cluster, axis] += points[row, axis]


@compiled
def _climb(points: Array, lines: Array, labels: Array, sizes: Array, sums: Array) -> None:
    """Overwrite the labels and their totals. `lines` (d, n) holds the points again, in single precision."""
    (n_rows, n_axes), n_clusters = points.shape, sizes.shape[1]
    system, own = np.empty((n_axes, n_axes + n_clusters)), np.empty(n_rows, np.uint32)
    work = np.empty((2, n_rows), np.float32)
    best, scores = work[0], work[1]
    for m in range(len(labels)):
        for _ in range(CLIMBING_STEPS):
            _discriminants(sizes[m], sums[m], n_rows, system)
            for row in range(n_rows):
                own[row], best[row] = 0, -np.inf
            for cluster in range(n_clusters):
                offset = math.log(max(sizes[m, cluster] / n_rows, 1e-300))
                for axis in range(n_axes):
                    offset -= system[axis, n_axes + cluster] * sums[m, cluster, axis] / max(sizes[m, cluster], 1) / 2
                for row in range(n_rows):
                    scores[row] = offset
                for axis in range(n_axes):
                    slope = np.float32(system[axis, n_axes + cluster])
                    for row in range(n_rows):
                        scores[row] += slope * lines[axis, row]
                for row in range(n_rows):
                    higher = scores[row] > best[row]
                    own[row], best[row] = (cluster, scores[row]) if higher else (own[row], best[row])
            if not _move(points, own, labels[m], sizes[m], sums[m]):
                break


@compiled
def _discriminants(sizes: Array, sums: Array, n_rows: int, system: Array) -> None:
    """Write W⁻¹·μ_k in the last K columns of `system` (d, d + K). W is positive definite, so it needs no pivoting."""
    n_clusters, n_axes = sums.shape
    for axis in range(n_axes):
        for other in range(n_axes):
            system[axis, other] = axis == other
        for cluster in range(n_clusters):
            mean = system[axis, n_axes + cluster] = sums[cluster, axis] / max(sizes[cluster], 1)
            for other in range(n_axes):
                system[axis, other] -= mean / n_rows * sums[cluster, other]
    for pivot in range(n_axes):
        for axis in range(n_axes):
            ratio = (system[axis, pivot] - (axis == pivot)) / system[pivot, pivot]
            for other in range(pivot, n_axes + n_clusters):
                system[axis, other] -= ratio * system[pivot, other]


@compiled
def _move(points: Array, new: Array, labels: Array, sizes: Array, sums: Array) -> bool:
    """Take the `new` labels unless they leave a cluster empty, and say whether any row moved."""
    used, moved = np.zeros(len(sizes), np.bool_), False
    for cluster in new:
        used[cluster] = True
    for is_used in used:
        if not is_used:
            return False
    for row in range(len(labels)):
        source, target = labels[row], new[row]
        if source != target:
            sizes[source], sizes[target], labels[row], moved = sizes[source] - 1, sizes[target] + 1, target, True
            for axis in range(points.shape[1]):
                sums[source, axis] -= points[row, axis]
                sums[target, axis] += points[row, axis]
    return moved


@compiled
def _renamed(labels: Array, n_clusters: int) -> Array:
    """The clusters numbered in the order in which their first rows come."""
    renamed = np.empty_like(labels)
    for m in range(len(labels)):
        names, n_named = np.zeros(n_clusters, np.int64), 0
        for row in range(labels.shape[1]):
            if not names[labels[m, row]]:
                names[labels[m, row]] = n_named = n_named + 1
            renamed[m, row] = names[labels[m, row]] - 1
    return renamed
