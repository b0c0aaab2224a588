"""Partitions of whitened points, many at a time, and how far each makes the points depart from one normal population.

With the points' covariance at I, a partition leaves the covariance W within its clusters, and its labels have the
entropy H. Its gain in log-likelihood a row over a single Gaussian is -½·log|W| - H. No linear map of the points changes
that, so a shared factor earns nothing by being large.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from regem.arrays import Array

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
        members = (labels[:, None, :] == np.arange(n_clusters)[:, None]).astype(np.float32)
        sizes = members.sum(axis=2, dtype=float)
        sums = (members.reshape(-1, len(points)) @ points.astype(np.float32)).reshape(*sizes.shape, -1)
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
    labels, moving = labels.copy(), np.arange(len(labels))
    for _ in range(CLIMBING_STEPS):
        summary = Summary.of(points, labels[moving], n_clusters)
        slopes = np.linalg.solve(summary.within, summary.means.mT)
        offsets = np.log(np.maximum(summary.shares, 1e-300)) - (slopes.mT * summary.means).sum(axis=2) / 2
        moved = (points @ slopes + offsets[:, None]).argmax(axis=2)
        changed = (smallest_sizes(moved, n_clusters) > 0) & (moved != labels[moving]).any(axis=1)
        moving = moving[changed]
        if not moving.size:
            break
        labels[moving] = moved[changed]
    return labels


def smallest_sizes(labels: Array, n_clusters: int) -> Array:
    return np.array([np.bincount(row, minlength=n_clusters).min() for row in labels])


def different(labels: Array) -> Array:
    """The partitions without those that only rename an earlier one's clusters. Each must use all its labels."""
    return np.array(list({np.unique(row, return_index=True)[1][row].tobytes(): row for row in labels}.values()))
