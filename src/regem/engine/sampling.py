"""Samples and folds of the rows. The rows of a group stay together."""

import numpy as np

from regem.arrays import Array
from regem.data.block import Block


def sample_rows(rows: Block, size: int, generator: np.random.Generator) -> Array:
    """The sorted positions of about `size` of the rows that have weight."""
    used = np.flatnonzero(rows.row_weights)
    if used.size <= size:
        return used
    draws = generator.random(rows.units.max() + 1)[rows.units[used]]
    return used[draws <= np.partition(draws, size)[size]]


def fold_masks(rows: Block, n_folds: int) -> list[Array]:
    """A mask of each fold's rows.

    The groups are dealt out in the order of their mean y. The folds are then balanced, and do not depend on the order
    of the rows. A row with no weight is in no fold.
    """
    units, weights = rows.units, rows.row_weights
    sizes = np.bincount(units, weights)
    means = np.divide(np.bincount(units, weights * rows.y), sizes, out=np.full(sizes.size, np.inf), where=sizes > 0)
    folds = np.where(weights > 0, np.argsort(np.argsort(means, kind="stable"))[units] % n_folds, -1)
    return [folds == fold for fold in range(folds.max() + 1)]


def mean_and_variance(values: Array, weights: Array | None) -> tuple[float, float]:
    """The weighted mean, and the weighted mean square about it."""
    mean = float(np.average(values, weights=weights))
    return mean, float(np.average((values - mean) ** 2, weights=weights))
