"""Rows that are exact copies of others, as after a bootstrap or a careless join. They are no new evidence."""

import numpy as np

from regem.arrays import Array
from regem.data.design import Design
from regem.data.storage import Storage

# Fewer copies than this share of the rows change too little to look for them.
LEAST_SHARE = 0.05


def row_codes(design: Design, y: Array) -> tuple[Array, Array]:
    """Codes from 0 that are equal for rows with the same x, and for rows with the same x and y.

    Rows that differ have different projections on a direction in general position.
    """
    projections = design.multiply(np.sin(np.arange(1.0, design.shape[1] + 1))[None])[0]
    places = np.unique((projections / (np.abs(projections).max() or 1)).round(12), return_inverse=True)[1]
    return places, np.unique(np.column_stack([places, y]), axis=0, return_inverse=True)[1]


def copies(storage: Storage, y: Array) -> Array | None:
    """A code for each set of identical rows, or None if copies are few.

    Where equal x also comes with different y, or y has few values, equal rows are replicates and not copies.
    """
    n_values = np.unique(y).size
    if n_values > (1 - LEAST_SHARE) * y.size:
        return None
    places, codes = row_codes(Design.unscaled(storage, has_holes=True), y)
    n_distinct = codes.max() + 1
    are_copies = places.max() + 1 == n_distinct <= min(2 * n_values, (1 - LEAST_SHARE) * y.size)
    return codes if are_copies else None
