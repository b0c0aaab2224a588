"""Rows that are repeated measurements of one sample: nearly equal in X, and with the same y.

They carry one y between them, so they are one observation. A row's replicates are much nearer to it than any other
row. In few dimensions that also happens by chance, but a chance neighbour shares the row's y no more often than the
next nearest row does.
"""

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.data.storage import NEARBY_ENTRIES, Storage

# Distances are measured on at most this many columns, and this many rows are tried before all of them are.
MOST_COLUMNS = 64
PROBES = 128
# A sample has at most this many rows. Their squared distances are under this share of that to any other row.
MOST_REPLICATES = 20
GAP = 0.4
# Among the rows tried, the next nearest row must have another y this many times as often as a replicate does.
EVIDENCE = 8


def replicate_groups(storage: Storage, rows: Block) -> Array | None:
    """A code from 0 for each sample, or None if the rows are no replicates."""
    used = np.flatnonzero(rows.row_weights)
    y = rows.y[used]
    width = min(storage.shape[1], MOST_COLUMNS, max(1, NEARBY_ENTRIES // used.size))
    if used.size - np.unique(y).size < EVIDENCE / 2 or used.size <= EVIDENCE:
        return None
    points = storage.take(used, np.linspace(0, storage.shape[1] - 1, width).astype(np.intp))
    observed = np.isfinite(points)
    points = np.where(observed, points, points[observed.argmax(axis=0), np.arange(width)])
    points = np.nan_to_num(points, posinf=0, neginf=0) / 2
    points -= points[0]
    points /= np.where(points.any(axis=0), np.abs(points).max(axis=0), 1)
    points = ((points - points.mean(axis=0)) / np.where(points.any(axis=0), points.std(axis=0), 1)).astype(np.float32)

    probes = np.unique(np.linspace(0, used.size - 1, PROBES).astype(np.intp))
    nearest, sizes = nearest_rows(points, probes)
    differs = (y[nearest] != y[probes, None])[sizes > 1]
    sizes = sizes[sizes > 1]
    if differs[np.arange(sizes.size), sizes].sum() < EVIDENCE * (1 + differs[np.arange(sizes.size), sizes - 1].sum()):
        return None
    codes = np.arange(rows.n_rows)
    nearest, sizes = nearest_rows(points, np.arange(used.size))
    replicates = (np.arange(nearest.shape[1]) < sizes[:, None]) & (y[nearest] == y[:, None])
    codes[used] = used[np.where(replicates, nearest, np.arange(used.size)[:, None]).min(axis=1)]
    return np.unique(codes, return_inverse=True)[1]


def nearest_rows(points: Array, rows: Array) -> tuple[Array, Array]:
    """The nearest points to each of some rows, itself first, and how many of them lie before the widest gap.

    That number is 1 if no gap is wide enough. Equal points, which are copies or equal by chance, make no gap.
    """
    count, squares = min(MOST_REPLICATES + 1, len(points) // 2), np.vecdot(points, points)
    found = []
    for part in np.array_split(rows, min(rows.size, 1 + rows.size * len(points) // NEARBY_ENTRIES)):
        nearest = np.argpartition(squares - 2 * points[part] @ points.T, count - 1, axis=1)[:, :count]
        distances = np.square(points[nearest] - points[part, None]).sum(axis=2)
        order = np.argsort(distances, axis=1)
        nearest, distances = np.take_along_axis(nearest, order, axis=1), np.take_along_axis(distances, order, axis=1)
        ratios = np.where(distances[:, :-1] > 0, distances[:, :-1] / (distances[:, 1:] + 1e-30), 1)
        found.append((nearest, np.where(ratios.min(axis=1) < GAP, ratios.argmin(axis=1) + 1, 1)))
    return np.concatenate([nearest for nearest, _ in found]), np.concatenate([sizes for _, sizes in found])
