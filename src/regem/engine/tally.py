"""What a summary says of the training rows' responses. The fitted value keeps these counts, and not the rows."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from regem.arrays import Array
from regem.data.block import Block


@dataclass(frozen=True)
class Tally:
    """Counts of the training rows.

    Attributes
    ----------
    constants : dict
        For each component whose rows all have the same y, that value.
    subjects : dict
        If the rows came in groups, the number of those in each component that has any.
    """

    constants: dict[int, float] = field(default_factory=dict)
    subjects: dict[int, int] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Block, labels: Array, outliers: Array) -> Self:
        counted = (rows.row_weights > 0) & ~outliers
        responses = {int(k): rows.y[counted & (labels == k)] for k in np.unique(labels[counted])}
        constants = {k: float(y[0]) for k, y in responses.items() if y.size > 1 and not np.ptp(y)}
        if rows.groups is None:
            return cls(constants)
        used = np.flatnonzero(rows.row_weights)
        first_rows = used[np.unique(rows.groups[used], return_index=True)[1]]
        return cls(constants, {k: int(count) for k, count in enumerate(np.bincount(labels[first_rows])) if count})
