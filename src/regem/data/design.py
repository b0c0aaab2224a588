"""X as the models see it: centred and scaled, without a copy unless it is small."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np

from regem.arrays import Array
from regem.data.arithmetic import column_products, dense_pieces, row_products
from regem.data.block import Block, Source, total
from regem.data.moments import Moments
from regem.data.storage import DenseStorage, Storage
from regem.errors import Argument, InputError

T = TypeVar("T")

# A dense X of at most this many entries (16 MB) is standardised once, with its columns contiguous.
SMALL_ENTRIES = 2**21
# A working set is kept in memory if it is small, or within both this many entries (256 MB) and this share of X.
# Any other is read again at each E-step.
WORKING_ENTRIES = 2**25
WORKING_SHARE = 0.125
# BLAS repacks a matrix to multiply it by another, which costs more than reading it once for each of this many vectors.
FEW_VECTORS = 4
# A pass over whole columns reads about this many entries (32 MB) at a time.
SLAB_ENTRIES = 2**22


class Design:
    """Z = (X - center)/scale. A column of scale 0 reads as zeros, and so does a missing entry in a product."""

    def __init__(self, storage: Storage, center: Array, scale: Array, has_missing: bool = False) -> None:
        self.storage, self.center, self.scale, self.has_missing = storage, center, scale, has_missing
        self.shape = storage.shape
        self.inverse_scale = np.divide(1, scale, out=np.zeros(scale.size), where=scale > 0)
        self._latest: dict[int, Array] = {}

    @staticmethod
    def standardized(storage: Storage, moments: Moments) -> "Design":
        """The columns with mean 0 and variance 1."""
        return Design(storage, moments.mean, moments.std, bool(moments.n_missing.any()))

    @staticmethod
    def unscaled(storage: Storage, has_missing: bool = False) -> "Design":
        """X as it is."""
        return Design(storage, np.zeros(storage.shape[1]), np.ones(storage.shape[1]), has_missing)

    def subset(self, rows: Array | None, columns: Array | None) -> "Design":
        """The design of the given rows and columns; None means all. A sparse one stays sparse."""
        which = slice(None) if columns is None else columns
        return Design(self.storage.select(rows, columns), self.center[which], self.scale[which], self.has_missing)

    def take(self, rows: Array | None, columns: Array | None) -> Array:
        """A new array of Z's given rows and columns, with NaN where X has it; None means all."""
        return self._scaling(columns).apply(self.storage.take(rows, columns))

    def correlate(self, vectors: Array, squared: bool = False) -> Array:
        """vectors·Z, or vectors·Z² entry by entry: shape (k, n) gives (k, p), in one pass."""
        if self._small is not None:
            return _product(vectors, self._small_squares if squared else self._small)
        center = self.center
        products = self.storage.sum(lambda block, own: column_products(block, own.T, center, squared), vectors.T)
        return products * (self.inverse_scale**2 if squared else self.inverse_scale)

    def multiply(self, coef: Array, squared: bool = False) -> Array:
        """coef·Zᵀ, or coef·(Z²)ᵀ: shape (k, p) gives (k, n), in one pass."""
        if self._small is not None:
            return _product(coef, (self._small_squares if squared else self._small).T)
        scaled = coef * (self.inverse_scale**2 if squared else self.inverse_scale)
        products = partial(row_products, coef=scaled, center=self.center, squared=squared)
        return np.hstack(list(self.storage.map(products)))

    def slabs(self) -> Iterator[Array]:
        """All of Z, some whole columns at a time, as arrays of shape (m, n). A missing entry reads as 0."""
        if self._small is not None:
            yield self._small.T
            return
        for columns in self.in_slabs(np.arange(self.shape[1])):
            slab = np.ascontiguousarray(self.take(None, columns).T)
            yield np.nan_to_num(slab, copy=False) if self.has_missing else slab

    def in_slabs(self, columns: Array) -> list[Array]:
        """The given columns, in runs that are small enough to read whole."""
        return np.array_split(columns, min(columns.size, 1 + self.shape[0] * columns.size // SLAB_ENTRIES))

    def keeps(self, rows: Block, width: int) -> bool:
        """Whether a working set of so many columns is kept in memory. It must be if the rows have groups."""
        entries = self.shape[0] * width
        if rows.groups is None:
            return entries <= min(
                WORKING_ENTRIES, max(2 * SMALL_ENTRIES, WORKING_SHARE * self.shape[0] * self.shape[1])
            )
        if entries > WORKING_ENTRIES and self.storage.kind != DenseStorage.kind:
            raise InputError(
                Argument("groups"),
                f" needs the selected columns in memory, and {self.shape[0]:,} rows of {width:,} columns are "
                f"past the limit of {WORKING_ENTRIES:,} entries for {self.storage.kind}. Fit fewer rows, or give the "
                "data as a NumPy array or a .npy file.",
            )
        return True

    def restrict(self, rows: Block, columns: Array, intercept: bool = False) -> Source:
        """`rows` with the given columns of Z as their X, after a column of ones if `intercept`. Never write to it."""
        if self._small is not None and not self.has_missing:
            return rows._replace(X=_working_matrix(self._small.T[columns].T, intercept))
        if not self.keeps(rows, columns.size):
            return _Streamed(self.storage, rows, _Cutter(columns, self._scaling(columns), intercept))
        return rows._replace(X=self._fetch(columns.tolist(), intercept))

    def stream(self, rows: Block, columns: Array | None = None) -> Source:
        """`rows` with the given columns of Z as their X, a few rows at a time. A group may fall in several blocks."""
        return _Streamed(self.storage, rows, _Cutter(columns, self._scaling(columns), None))

    def _fetch(self, columns: list[int], intercept: bool) -> Array:
        """A working set. Successive ones share most of their columns, so only the new ones are read."""
        new = [column for column in columns if column not in self._latest]
        known = self._latest | dict(zip(new, self.take(None, np.array(new)).T, strict=True)) if new else self._latest
        X = np.empty((self.shape[0], len(columns) + intercept), order="F")
        X[:, :intercept] = 1
        self._latest = dict(zip(columns, X.T[intercept:], strict=True))
        for column, values in self._latest.items():
            values[:] = known[column]
        return X

    def _scaling(self, columns: Array | None) -> "_Scaling":
        which = slice(None) if columns is None else columns
        return _Scaling(self.center[which], self.inverse_scale[which])

    @cached_property
    def _small(self) -> Array | None:
        if not isinstance(self.storage, DenseStorage) or self.storage.array.size > SMALL_ENTRIES:
            return None
        Z = self._scaling(None).apply(np.array(self.storage.array, dtype=np.float64, order="F"))
        if self.has_missing:
            np.copyto(Z, 0.0, where=np.isnan(Z))
        return Z

    @cached_property
    def _small_squares(self) -> Array:
        assert self._small is not None
        return self._small**2


def _product(vectors: Array, matrix: Array) -> Array:
    if len(vectors) > FEW_VECTORS:
        return vectors @ matrix
    return (np.ascontiguousarray(vectors)[:, None] @ matrix)[:, 0]


def _working_matrix(Z: Array, intercept: bool) -> Array:
    """Z with each column contiguous, after a column of ones if `intercept`."""
    X = np.empty((Z.shape[0], Z.shape[1] + intercept), order="F")
    X[:, :intercept], X[:, intercept:] = 1, Z
    return X


class _Scaling(NamedTuple):
    center: Array
    inverse_scale: Array

    def apply(self, part: Array) -> Array:
        """Turn a float64 copy of some columns of X into those of Z, in place."""
        part -= self.center
        part *= self.inverse_scale
        return part


@dataclass(frozen=True)
class _Cutter:
    """Makes the E-step's blocks from a stored one. It travels to the workers, so it holds nothing that has rows.

    `intercept` is None where the blocks need not be laid out as a working set.
    """

    columns: Array | None
    scaling: _Scaling
    intercept: bool | None

    def blocks(self, stored: Any, rows: Block) -> Iterator[Block]:
        for piece, own in dense_pieces(stored, self.columns):
            Z = self.scaling.apply(piece)
            yield rows.rows(own)._replace(X=Z if self.intercept is None else _working_matrix(Z, self.intercept))


@dataclass(frozen=True)
class _Streamed:
    """Columns that are cut from each block of the storage as the block is read."""

    storage: Storage
    rows: Block
    cutter: _Cutter

    def map(self, function: Callable[[Block], T]) -> Iterable[T]:
        blocks = self.cutter.blocks
        return chain.from_iterable(self.storage.map(lambda *read: list(map(function, blocks(*read))), self.rows))

    def sum(self, function: Callable[[Block], T]) -> T:
        blocks = self.cutter.blocks
        return self.storage.sum(lambda *read: total(map(function, blocks(*read))), self.rows)
