"""Column means and spreads, in one pass."""

from typing import Any, NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.storage import Storage

# Sums are taken about the median of this many rows, so that a large mean costs no precision.
PILOT_ROWS = 9
# A variance under this share of the mean square about the pilot is rounding: the column is constant.
ROUNDING = 1e-12


class Moments(NamedTuple):
    """Of each column's observed entries: their weight, mean and standard deviation (0 if constant or unobserved).

    `reach` is the largest distance of an entry from the bulk of its column, and `holes` counts the NaN.
    """

    observed: Array
    mean: Array
    std: Array
    reach: Array
    holes: Array


class _Sums(NamedTuple):
    observed: Array
    first: Array
    second: Array
    peak: Array
    holes: Array

    def __add__(self, other: Any) -> "_Sums":
        sums = _Sums(*map(np.add, self, other))
        return sums._replace(peak=np.maximum(self.peak, other.peak))


def column_moments(storage: Storage, weights: Array | None = None) -> Moments:
    """The weighted moments of each column, leaving NaN out. Infinity is an error that names its place."""
    n_rows, n_columns = storage.shape
    row_weights = np.ones(n_rows) if weights is None else weights
    pilot = _pilot(storage, np.flatnonzero(row_weights))

    def sums(block: Array, rows: slice) -> _Sums:
        centred, w = block - pilot, row_weights[rows]
        observed, holes = np.full(n_columns, w.sum()), np.zeros(n_columns)
        first = w @ centred
        if not np.isfinite(first).all():
            _refuse(np.isinf(block), rows, "infinity")
            hidden = np.isnan(centred)
            np.copyto(centred, 0.0, where=hidden)
            observed, holes, first = w @ ~hidden, hidden.sum(axis=0), w @ centred
        np.square(centred, out=centred)
        return _Sums(observed, first, w @ centred, centred.max(axis=0), holes)

    with np.errstate(invalid="ignore", over="ignore"):
        total = storage.sum(sums)
    if not np.isfinite(total.second).all():
        raise ValueError(f"X has values too large to square in column {np.argmin(np.isfinite(total.second))}.")
    count = np.where(total.observed > 0, total.observed, 1)
    shift, square = total.first / count, total.second / count
    variance = square - shift**2
    std = np.sqrt(np.where(variance > ROUNDING * square, variance, 0))
    return Moments(total.observed, pilot + shift, std, np.sqrt(total.peak), total.holes)


def _pilot(storage: Storage, rows: Array) -> Array:
    """A typical value of each column: the median of the finite entries in a few rows."""
    sample = storage.take(rows[:: max(1, rows.size // PILOT_ROWS)][:PILOT_ROWS], None)
    finite = np.isfinite(sample)
    ordered = np.sort(np.where(finite, sample, np.inf), axis=0)
    middle = ordered[finite.sum(axis=0) // 2, np.arange(sample.shape[1])]
    return np.where(np.isfinite(middle), middle, 0)


def require_finite(storage: Storage, allow_nan: bool) -> None:
    """Refuse infinity, and NaN unless it is allowed, by its place."""

    def check(block: Array, rows: slice) -> int:
        if not np.isfinite(block).all():
            _refuse(np.isinf(block), rows, "infinity")
            if not allow_nan:
                _refuse(np.isnan(block), rows, "NaN")
        return 0

    storage.sum(check)


def _refuse(found: Array, rows: slice, what: str) -> None:
    if found.any():
        row, column = np.argwhere(found)[0]
        raise ValueError(f"X has {what} at row {rows.start + row}, column {column} (counting from 0).")
