"""The columns that each column correlates with most, found a slab at a time so that no p×p array is built."""

from collections.abc import Iterator

import numpy as np

from regem.arrays import Array, compiled

COLUMNS_AT_ONCE = 256


def correlation_slabs(unit: Array, width: int) -> Iterator[tuple[int, Array]]:
    """The correlations of some columns from `first` on with themselves and the next `width`, each after its `first`.

    `unit` (p, n) holds the centred columns at length 1.
    """
    for first in range(0, len(unit), COLUMNS_AT_ONCE):
        last = first + COLUMNS_AT_ONCE
        yield first, unit[first:last] @ unit[first : last + width].T


class Partners:
    """Row j of `members` is j and then up to `count` columns that pass `threshold`, strongest first, padded with -1."""

    def __init__(self, n_columns: int, count: int, threshold: float) -> None:
        self.members = np.full((n_columns, count + 1), -1)
        self.members[:, 0] = np.arange(n_columns)
        self._strengths = np.full(self.members.shape, threshold, dtype=np.float32)

    def offer(self, first: int, slab: Array) -> None:
        _keep_strongest(slab, first, self.members, self._strengths)


@compiled
def _keep_strongest(slab: Array, first: int, members: Array, strengths: Array) -> None:
    """Offer each pair of the slab, whose corner is (first, first), to both columns' sorted lists."""
    weakest = strengths[:, -1].copy()
    for a in range(slab.shape[0]):
        for b in range(a + 1, slab.shape[1]):
            strength = abs(slab[a, b])
            if strength > weakest[first + a] or strength > weakest[first + b]:
                for column, other in ((first + a, first + b), (first + b, first + a)):
                    slot = members.shape[1] - 1
                    if strength > weakest[column]:
                        while slot > 1 and strengths[column, slot - 1] < strength:
                            members[column, slot] = members[column, slot - 1]
                            strengths[column, slot] = strengths[column, slot - 1]
                            slot -= 1
                        members[column, slot], strengths[column, slot] = other, strength
                        weakest[column] = strengths[column, -1]
