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
    # Unsigned positions spare the loops a test of each for counting from the end.
    starts, places = (index.view(f"u{index.itemsize}") for index in (block.indptr, block.indices))
    return StoredEntries(starts, places, block.data, block.format == "csr", block.shape[0])


def products(block: Any, vectors: Array, center: Array, squared: bool, of_columns: bool) -> Array:
    """The vectors' products with the deviations of each column, or of each row."""
    entries, center = _as_entries(block), np.array(center)
    base = _bases(entries, center, squared)
    sums = np.outer(base, vectors.sum(axis=1)) if of_columns else np.tile(vectors @ base, (block.shape[0], 1))
    _add_stored(sums, entries, np.array(vectors.T, dtype=np.float64, order="C"), center, base, squared, of_columns)
    return sums.T


def moments(block: Any, weights: Array, center: Array) -> Array:
    """For each column, with d = deviation(x, center): Σw·d, Σw·d², max d², and the weight and the number of its NaN."""
    entries, center = _as_entries(block), np.array(center)
    return _moments(entries, np.array(weights), float(weights.sum()), center, _bases(entries, center, False))


def columns_of_rows(block: Any, columns: Array) -> Array:
    """The given columns of a CSR block as a dense array."""
    return _columns_of_rows(_as_entries(block), np.arange(block.shape[1], dtype=np.uintp)[columns], block.shape[1])


@compiled
def _columns_of_rows(entries: StoredEntries, columns: Array, n_columns: int) -> Array:
    part, whole = np.empty((entries.n_rows, columns.size)), np.zeros(n_columns)
    for row in range(entries.n_rows):
        for at in range(entries.starts[row], entries.starts[row + 1]):
            whole[entries.places[at]] += entries.values[at]
        for k in range(columns.size):
            part[row, k] = whole[columns[k]]
        for at in range(entries.starts[row], entries.starts[row + 1]):
            whole[entries.places[at]] = 0
    return part


@compiled
def _bases(entries: StoredEntries, center: Array, squared: bool) -> Array:
    """What an unstored zero of each column contributes."""
    stored = np.zeros(center.size, np.int64)
    if entries.by_row:
        for row in range(entries.n_rows):
            is_any_full = False
            for column in entries.places[entries.starts[row] : entries.starts[row + 1]]:
                stored[column] += 1
                is_any_full |= stored[column] > row
            if not is_any_full:
                break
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
    excess = np.empty(center.size if entries.by_row else entries.n_rows)
    is_plain = not squared  # Where the base is -center, an entry that is not NaN is its own excess.
    for j in range(center.size):
        is_plain &= base[j] == -center[j]
    for line in range(entries.starts.size - 1):
        first, end = entries.starts[line], entries.starts[line + 1]
        places, values, total = entries.places[first:end], entries.values[first:end], 0.0
        for at in range(places.size):
            excess[at] = values[at]
            total += values[at]
        if not is_plain or total != total:
            for at in range(places.size):
                column = np.uintp(places[at]) if entries.by_row else np.uintp(line)
                excess[at] = deviation(values[at], center[column], squared) - base[column]
        if entries.by_row == of_columns:
            _scatter(sums, places, excess, factors[line])
        else:
            _gather(sums[line], places, excess, factors)


@compiled
def _scatter(sums: Array, places: Array, excess: Array, factors: Array) -> None:
    """Add excess·factors to the sums of each place. Four factors of 0, as of a row's other clusters, are skipped."""
    for k in range(0, factors.size - 3, 4):
        a, b, c, d = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
        if a != 0 or b != 0 or c != 0 or d != 0:
            four = sums[:, k:]
            for at in range(places.size):
                place, value = places[at], excess[at]
                four[place, 0] += a * value
                four[place, 1] += b * value
                four[place, 2] += c * value
                four[place, 3] += d * value
    for k in range(factors.size // 4 * 4, factors.size):
        one, a = sums[:, k], factors[k]
        for at in range(places.size):
            one[places[at]] += a * excess[at]


@compiled
def _gather(sums: Array, places: Array, excess: Array, factors: Array) -> None:
    """Add Σ excess·factors over the places. Four sums at a time stay in the processor's registers."""
    for k in range(0, sums.size - 3, 4):
        four, a, b, c, d = factors[:, k:], sums[k], sums[k + 1], sums[k + 2], sums[k + 3]
        for at in range(places.size):
            place, value = places[at], excess[at]
            a += four[place, 0] * value
            b += four[place, 1] * value
            c += four[place, 2] * value
            d += four[place, 3] * value
        sums[k], sums[k + 1], sums[k + 2], sums[k + 3] = a, b, c, d
    for k in range(sums.size // 4 * 4, sums.size):
        one, a = factors[:, k], sums[k]
        for at in range(places.size):
            a += one[places[at]] * excess[at]
        sums[k] = a


@compiled
def _moments(entries: StoredEntries, weights: Array, total: float, center: Array, base: Array) -> Array:
    sums = np.zeros((center.size, 5))
    for k, zero in enumerate(base):
        sums[k, 0], sums[k, 1], sums[k, 2] = total * zero, total * zero * zero, zero * zero
    for line in range(entries.starts.size - 1):
        for at in range(entries.starts[line], entries.starts[line + 1]):
            place, value = np.uintp(entries.places[at]), entries.values[at]
            i, j = (np.uintp(line), place) if entries.by_row else (place, np.uintp(line))
            d, weight, zero = deviation(value, center[j], False), weights[i], base[j]
            sums[j, 0] += weight * (d - zero)
            sums[j, 1] += weight * (d * d - zero * zero)
            sums[j, 2] = max(sums[j, 2], d * d * (weight > 0))
            if value != value:
                sums[j, 3] += weight
                sums[j, 4] += 1
    return sums.T
