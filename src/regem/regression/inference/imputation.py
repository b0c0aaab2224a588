"""Regressors that absorb the errors of the covariate model.

Where a column with a slope is missing, an error in its conditional mean is left in the residual. That error is a
function of the column's neighbours, so it looks like their effect. The covariate model is learned from a sample and is
only an approximation: its error stays as rows are added, while standard errors fall. So, in the rows that lack such a
column, its neighbours get coefficients of their own, and the evidence about them comes from the other rows.
"""

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.data.design import Design
from regem.imputation.neighbours import MAX_NEIGHBOURS
from regem.regression.inference.directions import closest, read_columns

# The smallest component has this many rows for each control. With fewer, sampling noise hides the model's error anyway.
ROWS_PER_CONTROL = 100
# The controls add at most this many entries (256 MB) to each of the core's arrays.
CONTROL_ENTRIES = 2**25
# A neighbour shares at least this much of a column's variance.
LEAST_SHARE = 0.01


def imputation_controls(design: Design, block: Block, core: Array, coef: Array, counts: Array, usable: Array) -> Array:
    """The controls (n, c) of the core's columns whose missing entries add the most variance to the predictors.

    Those of one column are a constant, its conditional mean and its neighbours, all set to 0 where it is observed.
    """
    n_rows = design.shape[0]
    if block.imputation_variance is None:
        return np.zeros((n_rows, 0))
    room = min(counts.min() / ROWS_PER_CONTROL, CONTROL_ENTRIES / (counts.size**2 * n_rows))
    variances = (counts @ coef**2 * block.imputation_variance.sum(axis=0))[1:]
    worst = np.argsort(-variances)[: min(int(room) // (MAX_NEIGHBOURS + 2), np.count_nonzero(variances))]
    neighbours = closest(
        design, block.row_weights / block.total_weight, usable, core[worst], MAX_NEIGHBOURS, LEAST_SHARE
    )
    needed = np.unique(np.r_[core[worst], neighbours[neighbours >= 0]])
    values = read_columns(design, needed) if needed.size else np.zeros((0, n_rows))
    controls = [np.zeros((0, n_rows))]
    for position, near in zip(worst, neighbours, strict=True):
        own = values[np.searchsorted(needed, np.r_[core[position], near[near >= 0]])]
        controls.append(np.vstack([np.ones(n_rows), own]) * (block.imputation_variance[:, position + 1] > 0))
    return np.vstack(controls).T
