"""X as the models see it: centred and scaled, without a copy unless it is small."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from regem.arrays import Array
from regem.data.block import Block, Source
from regem.data.storage import DenseStorage, Storage

T = TypeVar("T")

# A dense X of at most this many entries (16 MB) is standardised once, with its columns contiguous.
SMALL_ENTRIES = 2**21
# A working set of at most this many entries (256 MB) is kept in memory. A larger one is read again at each E-step.
WORKING_ENTRIES = 2**25
# The mean is subtracted after a product, which saves a copy of each block, if that costs at most this relative error.
PRODUCT_ERROR = 1e-6


class Design:
    """Z = (X - center)/scale. A column of scale 0 reads as zeros, and so does a missing entry in a product."""

    def __init__(self, storage: Storage, center: Array, scale: Array, has_holes: bool = False) -> None:
        self.storage, self.center, self.scale, self.has_holes = storage, center, scale, has_holes
        self.shape = storage.shape
        self.inverse_scale = np.divide(1, scale, out=np.zeros(scale.size), where=scale > 0)

    def subset(self, rows: Array | None, columns: Array | None) -> "Design":
        """The design of a local copy of the given rows and columns; None means all."""
        Z = self.take(rows, columns)
        return Design(DenseStorage(Z), np.zeros(Z.shape[1]), np.ones(Z.shape[1]), self.has_holes)

    def take(self, rows: Array | None, columns: Array | None) -> Array:
        """A new array of Z's given rows and columns, with NaN where X has it; None means all."""
        return self.standardize(self.storage.take(rows, columns), columns)

    def standardize(self, part: Array, columns: Array | None) -> Array:
        """Turn a float64 copy of the given columns of X into those of Z, in place."""
        which = slice(None) if columns is None else columns
        part -= self.center[which]
        part *= self.inverse_scale[which]
        return part

    def correlate(self, vectors: Array, squared: bool = False) -> Array:
        """vectors·Z, or vectors·Z² entry by entry: shape (k, n) gives (k, p), in one pass."""
        if self._small is not None:
            return vectors @ (self._small_squares if squared else self._small)
        if self._centres_late and not squared:
            dtype = self.storage.dtype
            products = self.storage.sum(lambda X, rows: (vectors[:, rows].astype(dtype) @ X).astype(float, copy=False))
            return (products - np.outer(vectors.sum(axis=1), self.center)) * self.inverse_scale
        power = 2 if squared else 1
        products = self.storage.sum(lambda X, rows: vectors[:, rows] @ self._centred(X, squared))
        return products * self.inverse_scale**power

    def multiply(self, coef: Array) -> Array:
        """coef·Zᵀ: shape (k, p) gives (k, n), in one pass."""
        if self._small is not None:
            return coef @ self._small.T
        scaled = coef * self.inverse_scale
        if self._centres_late and self.storage.dtype == np.float64:
            return np.hstack(list(self.storage.map(lambda X, _: scaled @ X.T))) - (scaled @ self.center)[:, None]
        return np.hstack(list(self.storage.map(lambda X, _: scaled @ self._centred(X).T)))

    def restrict(self, rows: Block, columns: Array, intercept: bool = False) -> Source:
        """`rows` with the given columns of Z as their X, after a column of ones if `intercept`."""
        if self.shape[0] * columns.size > WORKING_ENTRIES and rows.groups is None:
            return _Streamed(self, rows, columns, intercept)
        small = None if self.has_holes else self._small
        return self.block(rows, self.take(None, columns) if small is None else small.T[columns].T, intercept)

    def stream(self, rows: Block) -> Source:
        """`rows` with all of Z as their X, made block by block. A group's rows may fall in several blocks."""
        return _Streamed(self, rows, None, False)

    def block(self, rows: Block, Z: Array, intercept: bool) -> Block:
        """`rows` with Z as their X, each column contiguous."""
        X = np.empty((Z.shape[0], Z.shape[1] + intercept), order="F")
        X[:, :intercept], X[:, intercept:] = 1, Z
        return rows._replace(X=X)

    def _centred(self, X: Array, squared: bool = False) -> Array:
        centred = X - self.center
        if self.has_holes:
            np.copyto(centred, 0.0, where=np.isnan(centred))
        return np.square(centred, out=centred) if squared else centred

    @cached_property
    def _centres_late(self) -> bool:
        if self.has_holes or self.storage.dtype not in (np.float32, np.float64):
            return False
        offset = np.abs(self.center * self.inverse_scale).max(initial=0)
        return bool(offset * np.finfo(self.storage.dtype).eps < PRODUCT_ERROR)

    @cached_property
    def _small(self) -> Array | None:
        if not isinstance(self.storage, DenseStorage) or self.storage.array.size > SMALL_ENTRIES:
            return None
        Z = self.standardize(np.array(self.storage.array, dtype=np.float64, order="F"), None)
        if self.has_holes:
            np.copyto(Z, 0.0, where=np.isnan(Z))
        return Z

    @cached_property
    def _small_squares(self) -> Array:
        assert self._small is not None
        return self._small**2


@dataclass(frozen=True)
class _Streamed:
    """A working set that is cut from each block of the storage as the block is read."""

    design: Design
    rows: Block
    columns: Array | None
    intercept: bool

    def map(self, function: Callable[[Block], T]) -> Iterable[T]:
        return self.design.storage.map(self._on_storage(function))

    def sum(self, function: Callable[[Block], T]) -> T:
        return self.design.storage.sum(self._on_storage(function))

    def _on_storage(self, function: Callable[[Block], T]) -> Callable[[Any, slice], T]:
        def apply(X: Any, rows: slice) -> T:
            if self.columns is None:
                return function(self.rows.rows(rows)._replace(X=self.design.standardize(X.astype(np.float64), None)))
            Z = self.design.standardize(X[:, self.columns].astype(np.float64), self.columns)
            return function(self.design.block(self.rows.rows(rows), Z, self.intercept))

        return apply
