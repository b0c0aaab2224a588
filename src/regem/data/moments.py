"""Column means and spreads, and the search for entries that are not finite, each in one pass."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.arithmetic import moment_sums
from regem.data.storage import Storage
from regem.errors import Argument, InputError, Place

# Sums are taken about a pilot value, the median of this many rows, so that a large mean costs no precision.
PILOT_ROWS = 9
# A variance under this share of the mean square about the pilot is rounding: the column is constant.
ROUNDING = 1e-12
# Under this share the pilot was far off, as it is for a column that is missing in all the pilot's rows, and the pass is
# repeated.
CANCELLATION = 1e-6


class Moments(NamedTuple):
    """Of each column's observed entries: their weight, mean and standard deviation (0 if constant or unobserved).

    `reach` is the largest distance of an entry with weight from the bulk of its column, and `n_missing` counts NaN.
    """

    observed: Array
    mean: Array
    std: Array
    reach: Array
    n_missing: Array


class _Sums(NamedTuple):
    first: Array
    second: Array
    peak: Array
    missing_weight: Array
    n_missing: Array

    def __add__(self, other: Any) -> "_Sums":
        with np.errstate(invalid="ignore", over="ignore"):
            sums = _Sums(*map(np.add, self, other))
        return sums._replace(peak=np.maximum(self.peak, other.peak))


def column_moments(storage: Storage, weights: Array | None = None) -> Moments:
    """The weighted moments of each column, leaving NaN out. Infinity is an error that names its place."""
    weights = np.ones(storage.shape[0]) if weights is None else np.asarray(weights, dtype=np.float64)
    moments, precise = _moments_about(_pilot(storage, np.flatnonzero(weights)), storage, weights)
    return moments if precise else _moments_about(moments.mean, storage, weights)[0]


def require_finite(storage: Storage, allow_nan: bool) -> bool:
    """Refuse infinity, and NaN unless it is allowed, with an error that names the place. Returns whether X has NaN."""
    n_missing = (
        _checked_sums(storage, np.zeros(storage.shape[1])).n_missing if storage.n_missing is None else storage.n_missing
    )
    if not allow_nan and n_missing.any():
        _refuse(storage, int(np.argmax(n_missing > 0)), np.isnan, "NaN")
    return bool(n_missing.any())


def _moments_about(pilot: Array, storage: Storage, weights: Array) -> tuple[Moments, bool]:
    """The moments, and whether the pilot was near enough to every mean for the variances to be precise."""
    sums = _checked_sums(storage, pilot, weights)
    observed = weights.sum() - sums.missing_weight
    observed[observed <= ROUNDING * weights.sum()] = 0
    count = np.where(observed > 0, observed, np.inf)
    shift, square = sums.first / count, sums.second / count
    variance = square - shift**2
    std = np.sqrt(np.where(variance > ROUNDING * square, variance, 0))
    precise = bool((variance >= CANCELLATION * square).all())
    return Moments(observed, pilot + shift, std, np.sqrt(sums.peak), sums.n_missing), precise


def _checked_sums(storage: Storage, center: Array, *weights: Array) -> _Sums:
    sums = storage.sum(partial(_block_sums, center), *weights)
    finite = np.isfinite(sums.second)
    if not finite.all():
        column = int(np.argmin(finite))
        _refuse(storage, column, np.isinf, "infinity")
        raise InputError(Argument("X"), " has values too large to square in ", Place(column=column), ".")
    storage.n_missing = sums.n_missing
    return sums


def _block_sums(center: Array, block: Any, weights: Array | None = None) -> _Sums:
    with np.errstate(invalid="ignore", over="ignore"):
        return _Sums(*moment_sums(block, np.ones(block.shape[0]) if weights is None else weights, center))


def _pilot(storage: Storage, rows: Array) -> Array:
    """A typical value of each column: the median of the finite entries in a few rows."""
    sample = storage.take(rows[:: max(1, rows.size // PILOT_ROWS)][:PILOT_ROWS], None)
    finite = np.isfinite(sample)
    ordered = np.sort(np.where(finite, sample, np.inf), axis=0)
    middle = ordered[finite.sum(axis=0) // 2, np.arange(sample.shape[1])]
    return np.where(np.isfinite(middle), middle, 0)


def _refuse(storage: Storage, column: int, test: Callable[[Array], Array], what: str) -> None:
    found = test(storage.take(None, np.array([column])))
    if found.any():
        raise InputError(Argument("X"), f" has {what} at ", Place(int(np.argmax(found)), column), ".")
