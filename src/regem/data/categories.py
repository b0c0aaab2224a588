"""Categories as 0/1 columns."""

import numpy as np

from regem.arrays import Array


def indicators(codes: Array, n_levels: int, reference: bool = True) -> Array:
    """A 0/1 column for each level of `codes` (n,), which count from 0. A missing code, NaN, stays missing in all.

    With a `reference`, the first level has no column.
    """
    return np.where(np.isnan(codes)[:, None], np.nan, codes[:, None] == np.arange(reference, n_levels))
