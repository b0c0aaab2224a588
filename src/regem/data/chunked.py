"""The storage of Dask arrays. Each pass is one graph, whose tasks work where the chunks lie."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from itertools import chain, pairwise
from typing import Any, TypeVar
from uuid import uuid4

import dask
import numpy as np

from regem.arrays import Array
from regem.data.block import Block, total
from regem.data.storage import DenseStorage, Storage, as_storage, parts, selected_shape
from regem.threads import ignoring_warnings

T = TypeVar("T")

# A selection of at most this many entries (128 MB) comes to the client, where reading it costs no scheduling.
CLIENT_ENTRIES = 2**24
# The chunks' sums are added this many at a time, in a fixed order: by the workers, and the last ones by the client.
FAN_IN = 16


class DaskStorage(Storage):
    """A Dask array with known chunk sizes, on whichever scheduler is current.

    Nothing is left on the workers between passes, so Dask can always compute a lost worker's share again.
    """

    kind = "a Dask array"

    def __init__(self, array: Any) -> None:
        self.array = array if array.numblocks[1] == 1 else array.rechunk({0: "auto", 1: -1})
        self.shape = (array.shape[0], array.shape[1])
        edges = np.cumsum([0, *self.array.chunks[0]]).tolist()
        chunks = zip(self.array.to_delayed().ravel(), pairwise(edges), strict=True)
        self._chunks = [(chunk, slice(first, end)) for chunk, (first, end) in chunks if end > first]

    def map(self, function: Callable[..., T], *per_row: Array | Block) -> Iterable[T]:
        return chain.from_iterable(_compute(self._tasks("map", function, per_row)))

    def sum(self, function: Callable[..., T], *per_row: Array | Block) -> T:
        tasks = self._tasks("sum", function, per_row)
        while len(tasks) > FAN_IN:
            tasks = [dask.delayed(total)(tasks[first : first + FAN_IN]) for first in range(0, len(tasks), FAN_IN)]
        return total(_compute(tasks))

    def select(self, rows: Array | None, columns: Array | None) -> Storage:
        shape = selected_shape(self, rows, columns)
        if shape == self.shape or shape[0] * shape[1] > CLIENT_ENTRIES:
            array = self.array if columns is None else self.array[:, columns]
            return DaskStorage(array if rows is None else array[rows])
        return DenseStorage(self.take(rows, columns))

    def take(self, rows: Array | None, columns: Array | None) -> Array:
        taken = np.empty(selected_shape(self, rows, columns))
        if not taken.size:
            return taken
        places, calls = [], []
        for chunk, span in self._chunks:
            place = span if rows is None else np.flatnonzero((rows >= span.start) & (rows < span.stop))
            own = None if rows is None else rows[place] - span.start
            if own is None or own.size:
                places.append(place)
                calls.append((_Call("take", own, columns), chunk))
        for place, part in zip(places, _compute(_as_tasks(calls)), strict=True):
            taken[place] = part
        return taken

    def _tasks(self, method: str, function: Callable[..., Any], per_row: Sequence[Any]) -> list[Any]:
        """One task a chunk, which carries only its own rows of `per_row`."""
        return _as_tasks([(_Call(method, function, *parts(per_row, rows)), chunk) for chunk, rows in self._chunks])


class _Call:
    """A method of a chunk's own storage, with arguments that Dask passes on without searching them for tasks."""

    def __init__(self, method: str, *arguments: Any) -> None:
        self.method, self.arguments = method, arguments

    def read_chunk(self, chunk: Any) -> Any:
        result = getattr(as_storage(chunk), self.method)(*self.arguments)
        return list(result) if self.method == "map" else result


def _as_tasks(calls: list[tuple[_Call, Any]]) -> list[Any]:
    """Each call on its chunk, under a name that belongs to this pass alone.

    Where many tasks of one name share a few inputs, the scheduler takes those inputs for small and moves them about.
    """
    name, read = f"regem-{uuid4().hex}", dask.delayed(_Call.read_chunk)
    return [read(call, chunk, dask_key_name=(name, number)) for number, (call, chunk) in enumerate(calls)]


def _compute(tasks: list[Any]) -> tuple[Any, ...]:
    # A graph holds each row's response and weight once, so it is large by design when the rows are many.
    with ignoring_warnings("Sending large graph"):
        try:
            return dask.compute(*tasks, optimize_graph=False)
        except CancelledError as error:
            raise ConnectionError(f"Dask's scheduler was lost, or cancelled the work. {error}") from error
