"""The two operations of a storage, and the storage of NumPy arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from regem.arrays import Array
from regem.data.block import total

T = TypeVar("T")

# A block and the temporaries made from it stay in the processor's cache.
BLOCK_ENTRIES = 2**17
# Fewer rows than this make matrix products inefficient.
LEAST_BLOCK_ROWS = 16


class Storage(ABC):
    """A matrix X, read by a map over blocks of rows and by `take`."""

    shape: tuple[int, int]
    dtype: np.dtype

    @abstractmethod
    def map(self, function: Callable[[Any, slice], T]) -> Iterable[T]:
        """``function(block, rows)`` for each block of rows, in order. The function must not write to the block."""

    @abstractmethod
    def take(self, rows: Array | None, columns: Array | None) -> Array:
        """A new float64 NumPy array of the given rows and columns; None means all."""

    def sum(self, function: Callable[[Any, slice], T]) -> T:
        """The sum of the map's values."""
        return total(self.map(function))


class DenseStorage(Storage):
    """A NumPy array of any layout and numeric type, in memory or mapped from a file."""

    def __init__(self, array: Array) -> None:
        self.array, self.dtype = array, array.dtype
        self.shape = (array.shape[0], array.shape[1])

    def map(self, function: Callable[[Any, slice], T]) -> Iterable[T]:
        n_rows, n_columns = self.shape
        step = max(LEAST_BLOCK_ROWS, BLOCK_ENTRIES // max(n_columns, 1))
        for first in range(0, n_rows, step):
            rows = slice(first, min(first + step, n_rows))
            yield function(self.array[rows], rows)

    def take(self, rows: Array | None, columns: Array | None) -> Array:
        if columns is None:
            return self.array.astype(np.float64) if rows is None else self.array[rows].astype(np.float64, copy=False)
        part = self.array[:, columns] if rows is None else self.array[np.ix_(rows, columns)]
        return part.astype(np.float64, copy=False)


def as_storage(X: Any) -> Storage:
    """The storage of a validated matrix."""
    return X if isinstance(X, Storage) else DenseStorage(np.asarray(X))
