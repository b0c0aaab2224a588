"""Partitions of whitened points, many at a time, and how far each makes the points depart from one normal population.

With the points' covariance at I, a partition leaves the covariance W within its clusters, and its labels have the
entropy H. Its gain in log-likelihood a row over a single Gaussian is -½·log|W| - H. No linear map of the points changes
that, so a shared factor earns nothing by being large.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from regem.arrays import Array, compiled

# Cutting one Gaussian in halves regains this share of the labels' entropy: ½·log(1/(1 - 2/π)) over log 2. Charging only
# that share measures a partition from a mere cut, so that splitting off a few rows is not the cheapest way to lose.
CUT_SHARE = 0.73
CLIMBING_STEPS = 5


class Summary(NamedTuple):
    """Of m partitions of whitened points into K clusters."""

    shares: Array  # (m, K)
    means: Array  # (m, K, d)

    @classmethod
    def of(cls, points: Array, labels: Array, n_clusters: int) -> "Summary":
        sizes, sums = np.zeros((len(labels), n_clusters)), np.zeros((len(labels), n_clusters, points.shape[1]))
        _add_up(np.ascontiguousarray(points, dtype=float), np.ascontiguousarray(labels, dtype=np.int64), sizes, sums)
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
    shares, means = Summary.of(np.hstack(views), labels, n_clusters)
    ends = np.cumsum([points.shape[1] for points in views])
    return np.array([Summary(shares, part).gain for part in np.split(means, ends[:-1], axis=2)])


def climb(points: Array, labels: Array, n_clusters: int) -> Array:
    """Move each row to its likeliest cluster under the covariance W, a few times over. No cluster is emptied."""
    labels, moving, lines = labels.copy(), np.arange(len(labels)), np.ascontiguousarray(points.T, dtype=np.float32)
    for _ in range(CLIMBING_STEPS):
        current = labels[moving]
        summary = Summary.of(points, current, n_clusters)
        slopes = np.linalg.solve(summary.within, summary.means.mT).mT
        offsets = np.log(np.maximum(summary.shares, 1e-300)) - (slopes * summary.means).sum(axis=2) / 2
        scores = slopes.reshape(-1, len(lines)).astype(np.float32) @ lines
        changed = _move(scores.reshape(*offsets.shape, -1), offsets.astype(np.float32), current)
        moving = moving[changed]
        if not moving.size:
            break
        labels[moving] = current[changed]
    return labels


def different(labels: Array, n_clusters: int) -> tuple[Array, Array]:
    """The partitions without those that only rename an earlier one's clusters, and the smallest cluster of each."""
    labels = np.array(list({row.tobytes(): row for row in _renamed(labels, n_clusters)}.values()))
    sizes = np.bincount((labels + n_clusters * np.arange(len(labels))[:, None]).ravel(), None, n_clusters * len(labels))
    return labels, sizes.reshape(-1, n_clusters).min(axis=1)


@compiled
def _add_up(points: Array, labels: Array, sizes: Array, sums: Array) -> None:
    for m in range(len(labels)):
        for row in range(len(points)):
            sizes[m, labels[m, row]] += 1
            own = sums[m, labels[m, row]]
            for axis in range(len(own)):
                own[axis] += points[row, axis]


@compiled
def _move(scores: Array, offsets: Array, labels: Array) -> Array:
    """Write each row's cluster of highest score. Says of each partition whether it changed and left none empty."""
    changed, best = np.zeros(len(labels), np.bool_), np.empty(labels.shape[1], np.float32)
    for m in range(len(labels)):
        own, used = np.zeros(len(best), np.int32), np.zeros(scores.shape[1], np.bool_)
        for cluster in range(len(used)):
            line, offset = scores[m, cluster], offsets[m, cluster]
            for row in range(len(best)):
                higher = (cluster == 0) | (line[row] + offset > best[row])
                own[row], best[row] = (cluster, line[row] + offset) if higher else (own[row], best[row])
        for row in range(len(best)):
            changed[m] |= labels[m, row] != own[row]
            labels[m, row], used[own[row]] = own[row], True
        for cluster in range(len(used)):
            changed[m] &= used[cluster]
    return changed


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
