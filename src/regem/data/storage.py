"""The two operations of a storage, and the storages of arrays in one process."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from regem.arrays import Array
from regem.data.arithmetic import LEAST_ROWS, PIECE_ENTRIES, cut, dense, is_on_device, row_slices, to_numpy
from regem.data.block import Block, total
from regem.data.lines import is_readable

T = TypeVar("T")

# A block is a view, so it is large enough (32 MB of float64) for the call on it to cost nothing beside the reading.
BLOCK_ENTRIES = 2**22
# In Fortran order a block has at least this many rows, so that each of its columns is a long run of memory.
LEAST_RUN = 4096
# A selection of columns with at most this many entries (16 MB) is copied to a NumPy array, because the search for a
# start reads it thousands of times.
NEARBY_ENTRIES = 2**21


class Storage(ABC):
    """A matrix X, read by a map over blocks of rows and by selecting rows and columns.

    A block is whatever array the storage holds. The functions of `regem.data.arithmetic` read every kind.
    """

    kind: str
    shape: tuple[int, int]
    # Each column's number of NaN, once a pass has counted them and found every other entry finite.
    n_missing: Array | None = None

    @abstractmethod
    def map(self, function: Callable[..., T], *per_row: Array | Block) -> Iterable[T]:
        """``function(block, *parts)`` for each block of rows, in order, with those rows of each of `per_row`.

        The function may run in another thread or process, and must not write to its arguments.
        """

    @abstractmethod
    def select(self, rows: Array | None, columns: Array | None) -> "Storage":
        """The storage of the given rows and columns; None means all."""

    @abstractmethod
    def take(self, rows: Array | None, columns: Array | None) -> Array:
        """The same selection as a new float64 NumPy array."""

    def sum(self, function: Callable[..., T], *per_row: Array | Block) -> T:
        """The sum of the map's values."""
        return total(self.map(function, *per_row))


def selected_shape(storage: Storage, rows: Array | None, columns: Array | None) -> tuple[int, int]:
    return storage.shape[0] if rows is None else rows.size, storage.shape[1] if columns is None else columns.size


def parts(per_row: Sequence[Array | Block], rows: slice) -> list[Array | Block]:
    """The given rows of each array or block."""
    return [whole.rows(rows) if isinstance(whole, Block) else whole[rows] for whole in per_row]


class LocalStorage(Storage):
    """An array that this process can slice. The blocks do not depend on `threads`, so neither does any result."""

    def __init__(self, array: Any, threads: int = 1) -> None:
        self.array, self.threads = array, threads
        self.shape = (array.shape[0], array.shape[1])

    def map(self, function: Callable[..., T], *per_row: Array | Block) -> Iterable[T]:
        slices = self._slices()

        def apply(rows: slice) -> T:
            return function(self.array if len(slices) == 1 else self.array[rows, :], *parts(per_row, rows))

        if min(self.threads, len(slices)) == 1:
            yield from map(apply, slices)
            return
        with ThreadPoolExecutor(self.threads) as pool:
            yield from pool.map(apply, slices)

    def select(self, rows: Array | None, columns: Array | None) -> Storage:
        n_rows, n_columns = selected_shape(self, rows, columns)
        if n_rows * n_columns <= NEARBY_ENTRIES and n_columns < self.shape[1]:
            return DenseStorage(self.take(rows, columns))
        return type(self)(cut(self.array, rows, columns), self.threads)

    def take(self, rows: Array | None, columns: Array | None) -> Array:
        return dense(self.array, rows, columns)

    def _slices(self) -> list[slice]:
        return row_slices(self.shape[0], BLOCK_ENTRIES, self.shape[1])


class DenseStorage(LocalStorage):
    """A NumPy array of any layout and numeric type, in memory or mapped from a file."""

    kind = "a NumPy array"

    def _slices(self) -> list[slice]:
        if not is_readable(self.array):  # Each block is then copied.
            return row_slices(self.shape[0], PIECE_ENTRIES, self.shape[1])
        by_row = self.array.strides[1] == self.array.itemsize
        return row_slices(self.shape[0], BLOCK_ENTRIES, self.shape[1], LEAST_ROWS if by_row else LEAST_RUN)


class SparseStorage(LocalStorage):
    """A SciPy sparse matrix. It is one block, since a slice of it would be a copy."""

    kind = "a sparse matrix"

    def __init__(self, array: Any, threads: int = 1) -> None:
        if array.format not in ("csr", "csc"):
            array = array.tocsc()
        elif not array.has_canonical_format:
            array = array.copy()
        array.sum_duplicates()
        super().__init__(array if array.dtype.char in "fd" else array.astype(np.float64), threads)

    def _slices(self) -> list[slice]:
        return [slice(0, self.shape[0])]


class DeviceStorage(LocalStorage):
    """An array of a library that follows the array API, on whichever device holds it."""

    kind = "an array on a device"


def as_storage(X: Any, threads: int = 1) -> Storage:
    """The storage of a validated matrix that lies in this process."""
    if isinstance(X, Storage):
        return X
    if sparse.issparse(X):
        return SparseStorage(X)
    return DeviceStorage(X) if is_on_device(X) else DenseStorage(to_numpy(X), threads)
