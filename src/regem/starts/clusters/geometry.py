"""Principal components and k-means for small local arrays, where the search calls them dozens of times."""

import numpy as np
import scipy.linalg

from regem.arrays import Array, compiled

# Up to this side a Gram matrix is cheap, and exact components show a spike that is barely above the noise.
LARGEST_GRAM = 600
POWER_STEPS = 4
OVERSAMPLING = 10
LLOYD_STEPS = 25
LLOYD_TOLERANCE = 1e-3
# Each k-means++ seed is the best of this many draws, which avoids most poor optima with many clusters.
SEED_DRAWS = 3


def principal_scores(values: Array, n_scores: int, rng: np.random.Generator) -> Array:
    """The rows' scores (n, at most `n_scores`) on the leading principal components of centred `values`."""
    tall = len(values) > values.shape[1]
    if min(values.shape) > LARGEST_GRAM:
        basis = rng.standard_normal((len(values), n_scores + OVERSAMPLING), dtype=np.float32)
        for _ in range(POWER_STEPS):
            basis = scipy.linalg.qr(values @ (values.T @ basis), mode="economic", check_finite=False)[0]
        return basis @ _exact_scores(basis.T @ values, n_scores, tall=False)
    return _exact_scores(values, n_scores, tall)


def _exact_scores(values: Array, n_scores: int, tall: bool) -> Array:
    gram = values.T @ values if tall else values @ values.T
    leading = (max(len(gram) - n_scores, 0), len(gram) - 1)
    squares, vectors = scipy.linalg.eigh(gram, subset_by_index=leading, check_finite=False)
    return (values @ vectors if tall else vectors * np.sqrt(np.abs(squares)))[:, ::-1]


def k_means(points: Array, n_clusters: int, n_starts: int, rng: np.random.Generator) -> Array:
    """The labels of the best of `n_starts` runs of Lloyd's algorithm from greedy k-means++ seeds."""
    draws = rng.random((n_starts, n_clusters, SEED_DRAWS))
    return _best_run(np.array(points.T, dtype=np.float32, order="C"), draws)


@compiled
def _squared_distances(coordinates: Array, centre: Array) -> Array:
    distances = np.zeros(coordinates.shape[1], dtype=np.float32)
    for axis in range(len(centre)):
        position = centre[axis]
        for row in range(len(distances)):
            distances[row] += (coordinates[axis, row] - position) ** 2
    return distances


@compiled
def _seeds(coordinates: Array, draws: Array) -> Array:
    n_axes, n_rows = coordinates.shape
    centres = np.empty((len(draws), n_axes), dtype=np.float32)
    nearest = np.full(n_rows, 1e30, dtype=np.float32)
    for cluster in range(len(draws)):
        chances, best = np.cumsum(nearest), nearest
        for trial in range(SEED_DRAWS if cluster else 1):
            row = min(np.searchsorted(chances, draws[cluster, trial] * chances[-1]), n_rows - 1)
            centre = coordinates[:, row].copy()
            distances = np.minimum(nearest, _squared_distances(coordinates, centre))
            if trial == 0 or distances.sum() < best.sum():
                best = distances
                for axis in range(n_axes):
                    centres[cluster, axis] = centre[axis]
        nearest = best
    return centres


@compiled
def _best_run(coordinates: Array, draws: Array) -> Array:
    n_axes, n_rows = coordinates.shape
    best_labels, best_inertia = np.zeros(n_rows, dtype=np.int64), 1e300
    for start in range(len(draws)):
        centres = _seeds(coordinates, draws[start])
        labels, inertia = np.zeros(n_rows, dtype=np.int64), 1e300
        for _ in range(LLOYD_STEPS):
            nearest = np.full(n_rows, 1e30, dtype=np.float32)
            for cluster in range(len(centres)):
                distances = _squared_distances(coordinates, centres[cluster])
                for row in range(n_rows):
                    labels[row] = cluster if distances[row] < nearest[row] else labels[row]
                    nearest[row] = min(nearest[row], distances[row])
            previous, inertia = inertia, float(nearest.sum())
            if inertia > (1 - LLOYD_TOLERANCE) * previous:
                break
            sums, sizes = np.zeros_like(centres), np.zeros(len(centres))
            for row in range(n_rows):
                sizes[labels[row]] += 1
                for axis in range(n_axes):
                    sums[labels[row], axis] += coordinates[axis, row]
            for cluster in range(len(centres)):
                for axis in range(n_axes if sizes[cluster] else 0):
                    centres[cluster, axis] = sums[cluster, axis] / sizes[cluster]
        if inertia < best_inertia:
            best_labels, best_inertia = labels, inertia
    return best_labels
