"""Counts, such as reads of genes or microbes: how they are recognised, and how their depth is allowed for.

A row's depth s is its total over that of the median row. The model is fitted to log(1 + x/s), with log s and its
square as known covariates, since a shallow row has more zeros than dividing by s can undo.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from regem.arrays import Array
from regem.data.arithmetic import column_products, dense
from regem.data.block import Block
from regem.data.design import WORKING_ENTRIES
from regem.data.moments import Moments
from regem.data.storage import DenseStorage, SparseStorage, Storage
from regem.errors import Argument, InputError, Place, Setting

T = TypeVar("T")

# Counts have no ceiling: this many columns reach this many times the typical positive entry. Pixels, genotypes and
# ratings do not, and neither do the few whole-number columns of a narrow table.
LONG_TAILS = 10
# Counts vary at least as a Poisson does, and ratings and years less. At most this share of the columns may seem to.
MOST_UNDERDISPERSED = 0.25
# The covariates of the depth are this many powers of its logarithm.
DEPTH_TERMS = 2
# The rows that recognition reads.
INSPECTED_ROWS = 24


class Depth(NamedTuple):
    """How a table of counts is read."""

    logged: bool  # whether X holds log(1 + counts)
    typical: float  # the median total of the training rows

    def read(self, storage: Storage) -> tuple[Storage, Array]:
        """The storage of log(1 + x/s), and each row's depth s, which is 0 for a row with no counts."""
        return self.normalized(storage, totals(storage, self.logged))

    def normalized(self, storage: Storage, row_totals: Array) -> tuple[Storage, Array]:
        depths = row_totals / self.typical
        lazy = _Normalized(storage, self.logged, np.where(depths > 0, depths, 1))
        if isinstance(storage, SparseStorage):
            return SparseStorage(*lazy.map(lambda block: block)), depths
        if np.prod(storage.shape) > WORKING_ENTRIES:
            return lazy, depths
        return DenseStorage(np.concatenate(list(lazy.map(lambda block: block)))), depths


class CountSummary(NamedTuple):
    """What the rows of each cluster hold. All have shape (K, p)."""

    means: Array  # of X as it was given
    rates: Array  # the counts that a row of typical depth would have
    detected: Array  # the share of the rows with a count above 0


def depth_covariates(depths: Array) -> Array:
    return np.log(np.where(depths > 0, depths, 1))[:, None] ** np.arange(1, DEPTH_TERMS + 1)


def recognize_counts(storage: Storage, moments: Moments, choice: bool | None) -> bool | None:
    """None unless X is to be read as counts, and then whether it holds log(1 + counts). `choice` is the user's."""
    if choice is False:
        return None
    rows = np.unique(np.linspace(0, storage.shape[0] - 1, INSPECTED_ROWS).astype(np.intp))
    if not choice and (moments.mean < 0).any():
        return None
    values = storage.take(rows, None)
    positive = values[values > 0]
    logged = not _is_whole(positive) and positive.min() < 5 and positive.max() < 25 and _is_whole(np.expm1(positive))
    if choice:
        return logged
    if not positive.size or (values < 0).any() or not (logged or _is_whole(positive)):
        return None
    if logged:
        values, positive = np.expm1(values), np.expm1(positive)
    long_tails = np.count_nonzero((values >= LONG_TAILS * np.median(positive)).any(axis=0))
    values = np.nan_to_num(values)
    means = values.mean(axis=0)
    underdispersed = np.mean((values.var(axis=0, ddof=1) < 0.75 * means)[means > 0])
    return logged if long_tails >= LONG_TAILS and underdispersed <= MOST_UNDERDISPERSED else None


def totals(storage: Storage, logged: bool) -> Array:
    """Each row's total count. A negative entry is an error that names its place."""
    sums, lowest = np.hstack(list(storage.map(partial(_row_totals, logged))))
    if (lowest < 0).any():
        row = int(np.argmax(lowest < 0))
        place = Place(row, int(np.argmax(storage.take(np.array([row]), None) < 0)))
        raise InputError(
            Argument("X"),
            " is read as counts, but has a negative value at ",
            place,
            ". ",
            Setting("counts", False),
            " fits the values as they are.",
        )
    return sums


def summarize_counts(storage: Storage, depth: Depth, depths: Array, members: Array) -> CountSummary:
    """`members` (n, K) holds each row's weight in its cluster."""
    given, counts, detected, observed, exposure = storage.sum(partial(_cluster_sums, depth.logged), members, depths)
    observed, exposure = np.maximum(observed, 1e-300), np.maximum(exposure, 1e-300)
    return CountSummary(given / observed, counts / exposure, detected / observed)


def _is_whole(values: Array) -> bool:
    return bool((np.abs(values - np.round(values)) <= np.minimum(1e-4 * values, 0.5)).all())


def _local(block: Any) -> Any:
    return block if sparse.issparse(block) or isinstance(block, np.ndarray) else dense(block)


def _mapped(block: Any, function: Callable[[Array], Array]) -> Any:
    """A block with a function that keeps 0 at 0 applied to its entries."""
    if sparse.issparse(block):
        return type(block)((function(block.data), block.indices, block.indptr), block.shape)
    return function(block)


def _row_totals(logged: bool, block: Any) -> Array:
    block = _mapped(_local(block), lambda x: np.expm1(x, dtype=float) if logged else x)
    entries = block.data if sparse.issparse(block) else block
    lowest = np.zeros(block.shape[0])
    if not entries.min(initial=0) >= 0:
        block = _mapped(block, np.nan_to_num)
        lowest = np.ravel(-(block < 0).sum(axis=1))
    return np.array([np.ravel(block.sum(axis=1, dtype=float)), lowest])


def _normalize(block: Any, logged: bool, depths: Array) -> Any:
    block, depths, out = _local(block), depths.astype(np.float32), None
    if sparse.issparse(block):
        depths = out = np.repeat(depths, np.diff(block.indptr)) if block.format == "csr" else depths[block.indices]
    else:
        depths = depths[:, None]

    def transform(entries: Array) -> Array:
        scaled = np.divide(np.expm1(entries) if logged else entries, depths, out=out, dtype=np.float32)
        return np.log1p(scaled, out=scaled)

    return _mapped(block, transform)


def _cluster_sums(logged: bool, block: Any, members: Array, depths: Array) -> Array:
    """Over each cluster's observed entries: the sums of x, of the counts and of x > 0, the weight and the depth."""
    block, origin = _local(block), np.zeros(block.shape[1])

    def sums(function: Callable[[Array], Array], weights: Array = members) -> Array:
        return column_products(_mapped(block, function), np.ascontiguousarray(weights.T), origin, False)

    exposures = [members, members * depths[:, None]]
    sizes = [weights.sum(axis=0)[:, None] + origin for weights in exposures]
    if np.isnan((block.data if sparse.issparse(block) else block).sum()):
        sizes = [size - sums(lambda x: np.isnan(x) * 1.0, own) for size, own in zip(sizes, exposures, strict=True)]
    given = sums(np.asarray)
    return np.array([given, sums(np.expm1) if logged else given, sums(lambda x: (x > 0).astype(np.float32)), *sizes])


class _Normalized(Storage):
    """log(1 + x/s) of a large table, computed for each block as it is read."""

    def __init__(self, counts: Storage, logged: bool, depths: Array) -> None:
        self.counts, self.logged, self.depths = counts, logged, depths
        self.kind, self.shape = counts.kind, counts.shape

    def map(self, function: Callable[..., T], *per_row: Array | Block) -> Iterable[T]:
        return self.counts.map(partial(_on_normalized, function, self.logged), self.depths, *per_row)

    def sum(self, function: Callable[..., T], *per_row: Array | Block) -> T:
        return self.counts.sum(partial(_on_normalized, function, self.logged), self.depths, *per_row)

    def select(self, rows: Array | None, columns: Array | None) -> Storage:
        return _Normalized(self.counts.select(rows, columns), self.logged, self._depths(rows))

    def take(self, rows: Array | None, columns: Array | None) -> Array:
        return _normalize(self.counts.take(rows, columns), self.logged, self._depths(rows)).astype(np.float64)

    def _depths(self, rows: Array | None) -> Array:
        return self.depths if rows is None else self.depths[rows]


def _on_normalized(function: Callable[..., T], logged: bool, block: Any, depths: Array, *parts: Any) -> T:
    return function(_normalize(block, logged, depths), *parts)
