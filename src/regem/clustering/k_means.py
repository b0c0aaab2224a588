"""k-means for small local arrays. The search calls it so often that scikit-learn's overhead would dominate."""

import math

import numpy as np

from regem.arrays import Array, compiled

LLOYD_STEPS = 25
LLOYD_TOLERANCE = 1e-3
# Each k-means++ seed is the best of this many draws, which avoids most poor optima with many clusters.
SEED_DRAWS = 3
# A draw sums the weights of this many rows at a time.
RUN_ROWS = 32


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
    n_odd = len(coordinates) % 2
    for row in range(len(distances)):
        difference = coordinates[0, row] - centres[cluster, 0] if n_odd else np.float32(0)
        distances[row] = difference * difference
    for axis in range(n_odd, len(coordinates), 2):
        position, next_position = centres[cluster, axis], centres[cluster, axis + 1]
        line, next_line = coordinates[axis], coordinates[axis + 1]
        for row in range(len(distances)):
            difference, next_difference = line[row] - position, next_line[row] - next_position
            distances[row] += difference * difference + next_difference * next_difference


@compiled
def _draw(weights: Array, left: float) -> int:
    """The first row at which the running sum of the weights reaches `left`. Whole runs of rows are passed at once."""
    row = 0
    while row + RUN_ROWS < len(weights):
        run, total = weights[row : row + RUN_ROWS], 0.0
        for at in range(RUN_ROWS):
            total += run[at]
        if total >= left:
            break
        row, left = row + RUN_ROWS, left - total
    while left > weights[row] and row < len(weights) - 1:
        row, left = row + 1, left - weights[row]
    return row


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
            is_draw = trial < n_draws or not cluster  # The last turn takes the best draw again.
            chosen = _draw(nearest, draws[cluster, trial] * total) if is_draw else best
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
    """Write the labels and the inertia of each run. Only the rows that change cluster change the clusters' sums."""
    (n_axes, n_rows), n_clusters = coordinates.shape, draws.shape[1]
    centres = np.empty((n_clusters, n_axes), np.float32)
    work, clusters = np.empty((2, n_rows), np.float32), np.empty((2, n_rows), np.uint32)
    nearest, distances, own, before = work[0], work[1], clusters[0], clusters[1]
    for start in range(len(draws)):
        _seed(coordinates, draws[start], centres, nearest, distances)
        # The last of the sums is a cluster's size, and every row begins in a spare cluster.
        inertia, sums = math.inf, np.zeros((n_clusters + 1, n_axes + 1))
        for row in range(n_rows):
            before[row] = n_clusters
        for _ in range(LLOYD_STEPS):
            for row in range(n_rows):
                own[row], nearest[row] = 0, math.inf
            for cluster in range(n_clusters):
                _measure(coordinates, centres, cluster, distances)
                for row in range(n_rows):
                    closer = distances[row] < nearest[row]
                    own[row], nearest[row] = (cluster, distances[row]) if closer else (own[row], nearest[row])
            previous, inertia = inertia, 0.0
            for row in range(n_rows):
                inertia += nearest[row]
            if inertia >= (1 - LLOYD_TOLERANCE) * previous:
                break
            for row in range(n_rows):
                new, old = own[row], before[row]
                if new != old:
                    sums[new, n_axes], sums[old, n_axes] = sums[new, n_axes] + 1, sums[old, n_axes] - 1
                    for axis in range(n_axes):
                        value = coordinates[axis, row]
                        sums[new, axis], sums[old, axis] = sums[new, axis] + value, sums[old, axis] - value
                    before[row] = new
            for cluster in range(n_clusters):
                for axis in range(n_axes if sums[cluster, n_axes] else 0):
                    centres[cluster, axis] = sums[cluster, axis] / sums[cluster, n_axes]
        for row in range(n_rows):
            labels[start, row] = own[row]
        inertias[start] = inertia
