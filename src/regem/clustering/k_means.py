"""k-means for small local arrays. The search calls it so often that scikit-learn's overhead would dominate."""

import math

import numpy as np

from regem.arrays import Array, compiled

LLOYD_STEPS = 25
LLOYD_TOLERANCE = 1e-3
# Each k-means++ seed is the best of this many draws, which avoids most poor optima with many clusters.
SEED_DRAWS = 3


def k_means(points: Array, n_clusters: int, n_starts: int, rng: np.random.Generator) -> Array:
    """The labels of the best of `n_starts` runs of Lloyd's algorithm from greedy k-means++ seeds."""
    labels, inertias = k_means_runs(points, n_clusters, n_starts, rng)
    return labels[inertias.argmin()]


def k_means_runs(points: Array, n_clusters: int, n_starts: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """The labels (`n_starts`, n) and the sum of squares of every run."""
    draws = rng.random((n_starts, n_clusters, SEED_DRAWS))
    labels, inertias = np.zeros((n_starts, len(points)), dtype=np.int64), np.empty(n_starts)
    _lloyd(np.array(points.T, dtype=np.float32, order="C"), draws, labels, inertias)
    return labels, inertias


# These are plain loops over arrays of few types, since every NumPy function in them would add to the first compilation.


@compiled
def _measure(coordinates: Array, centres: Array, cluster: int, distances: Array) -> None:
    """Write each row's squared distance from the cluster's centre."""
    for row in range(len(distances)):
        distances[row] = 0
    for axis in range(len(coordinates)):
        position = centres[cluster, axis]
        for row in range(len(distances)):
            difference = coordinates[axis, row] - position
            distances[row] += difference * difference


@compiled
def _seed(coordinates: Array, draws: Array, centres: Array, nearest: Array, distances: Array) -> None:
    """Write the centres: rows drawn in proportion to their squared distance from the earlier ones."""
    n_axes, n_rows = coordinates.shape
    far = 1e30  # the squared distance of every row before there is a centre
    for row in range(n_rows):
        nearest[row] = far
    total = n_rows * far
    for cluster in range(len(centres)):
        n_draws, best, least = SEED_DRAWS if cluster else 0, 0, math.inf
        for trial in range(n_draws + 1):
            chosen = best  # The last turn takes the best draw again.
            if trial < n_draws or not cluster:
                chosen, left = 0, draws[cluster, trial] * total - nearest[0]
                while left > 0 and chosen < n_rows - 1:
                    chosen += 1
                    left -= nearest[chosen]
            for axis in range(n_axes):
                centres[cluster, axis] = coordinates[axis, chosen]
            _measure(coordinates, centres, cluster, distances)
            inertia = 0.0
            for row in range(n_rows):
                distances[row] = distances[row] if distances[row] < nearest[row] else nearest[row]
                inertia += distances[row]
            if inertia < least:
                best, least = chosen, inertia
        nearest, distances, total = distances, nearest, least


@compiled
def _lloyd(coordinates: Array, draws: Array, labels: Array, inertias: Array) -> None:
    """Write the labels and the inertia of each run."""
    (n_axes, n_rows), n_clusters = coordinates.shape, draws.shape[1]
    centres, sums = np.empty((n_clusters, n_axes), np.float32), np.empty((n_clusters, n_axes + 1), np.float32)
    work = np.empty((2, n_rows), np.float32)
    nearest, distances = work[0], work[1]
    for start in range(len(draws)):
        _seed(coordinates, draws[start], centres, nearest, distances)
        own, inertia = labels[start], math.inf
        for _ in range(LLOYD_STEPS):
            for cluster in range(n_clusters):
                _measure(coordinates, centres, cluster, distances)
                for row in range(n_rows):
                    closer = (cluster == 0) | (distances[row] < nearest[row])
                    own[row], nearest[row] = (cluster, distances[row]) if closer else (own[row], nearest[row])
                for axis in range(n_axes + 1):
                    sums[cluster, axis] = 0
            previous, inertia = inertia, 0.0
            for row in range(n_rows):
                inertia += nearest[row]
            if inertia >= (1 - LLOYD_TOLERANCE) * previous:
                break
            for row in range(n_rows):
                sums[own[row], n_axes] += 1
                for axis in range(n_axes):
                    sums[own[row], axis] += coordinates[axis, row]
            for cluster in range(n_clusters):
                for axis in range(n_axes if sums[cluster, n_axes] else 0):
                    centres[cluster, axis] = sums[cluster, axis] / sums[cluster, n_axes]
        inertias[start] = inertia
