"""Compiled sums over the stored entries of a sparse block, in time that is in step with their number.

A column's unstored zeros all deviate from its centre by the same amount, its `base`. Each sum is that of a block of
zeros, corrected where an entry is stored. A column with no unstored zero has a base of 0, so that a large mean costs it
no precision.
"""

from typing import Any, NamedTuple

import numpy as np

from regem.arrays import Array, compiled
from regem.data.lines import deviation


class StoredEntries(NamedTuple):
    """A compressed matrix without duplicates, whose lines are rows if `by_row`."""

    starts: Array
    places: Array
    values: Array
    by_row: bool
    n_rows: int


def _as_entries(block: Any) -> StoredEntries:
    return StoredEntries(block.indptr, block.indices, block.data, block.format == "csr", block.shape[0])


def products(block: Any, vectors: Array, center: Array, squared: bool, of_columns: bool) -> Array:
    """The vectors' products with the deviations of each column, or of each row."""
    entries, center = _as_entries(block), np.array(center)
    base = _bases(entries, center, squared)
    sums = np.outer(base, vectors.sum(axis=1)) if of_columns else np.tile(vectors @ base, (block.shape[0], 1))
    _add_stored(sums, entries, np.array(vectors.T, dtype=np.float64, order="C"), center, base, squared, of_columns)
    return sums.T


def moments(block: Any, weights: Array, center: Array) -> Array:
    """For each column, with d = deviation(x, center): Σw·d, Σw·d², max d², and the weight and the number of its NaN."""
    return _moments(_as_entries(block), np.array(weights), np.array(center))


@compiled
def _bases(entries: StoredEntries, center: Array, squared: bool) -> Array:
    """What an unstored zero of each column contributes."""
    stored = np.zeros(center.size, np.int64)
    if entries.by_row:
        for column in entries.places:
            stored[column] += 1
    base = np.zeros(center.size)
    for j in range(center.size):
        if (stored[j] if entries.by_row else entries.starts[j + 1] - entries.starts[j]) < entries.n_rows:
            base[j] = deviation(0.0, center[j], squared)
    return base


@compiled
def _add_stored(
    sums: Array, entries: StoredEntries, factors: Array, center: Array, base: Array, squared: bool, of_columns: bool
) -> None:
    """Add (deviation - base)·factors of each entry: to its column's sums by its row's factors, or the other way."""
    for line in range(entries.starts.size - 1):
        for at in range(entries.starts[line], entries.starts[line + 1]):
            place = int(entries.places[at])
            i, j = (line, place) if entries.by_row else (place, line)
            excess = deviation(entries.values[at], center[j], squared) - base[j]
            target, source = (j, i) if of_columns else (i, j)
            for k in range(factors.shape[1]):
                sums[target, k] += excess * factors[source, k]


@compiled
def _moments(entries: StoredEntries, weights: Array, center: Array) -> Array:
    base, total = _bases(entries, center, False), weights.sum()
    sums = np.zeros((center.size, 5))
    for j in range(center.size):
        sums[j, 0], sums[j, 1], sums[j, 2] = total * base[j], total * base[j] ** 2, base[j] ** 2
    for line in range(entries.starts.size - 1):
        for at in range(entries.starts[line], entries.starts[line + 1]):
            place, value = int(entries.places[at]), entries.values[at]
            i, j = (line, place) if entries.by_row else (place, line)
            d = deviation(value, center[j], False)
            sums[j, 0] += weights[i] * (d - base[j])
            sums[j, 1] += weights[i] * (d * d - base[j] ** 2)
            sums[j, 2] = max(sums[j, 2], d * d * (weights[i] > 0))
            if value != value:
                sums[j, 3] += weights[i]
                sums[j, 4] += 1
    return sums.T
