"""Columns that the selected ones hide.

A penalty lets a column in by its gradient. If selected columns nearly reproduce it, that gradient is small even when
the column would explain far more than they do. Its score given them does not have that flaw.
"""

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.selection.columns import Fit, Task

# A column is hidden if its variance given the selected ones is under this share, and a copy of them under the second.
HIDDEN = 0.5
COPY = 1e-6
# Each component proposes at most this many, of those whose score passes this share of the strength. Two hidden columns
# also hide each other, so the bar is low.
PROPOSALS = 3
BAR_SHARE = 0.6
# The scores cost a product of the selected columns with all others, so a larger support is left as it is.
MOST_SELECTED = 40


def hidden_columns(task: Task, fit: Fit, level: float) -> Array:
    """The hidden columns of the largest score, given each component's selected columns.

    The score is (g_j - c_jᵀG⁻¹g_A)/√(φ·(d_j - c_jᵀG⁻¹c_j)), with c_j the column's products with the selected ones A.
    """
    model, found = task.model.on(fit.columns), []
    if not 0 < fit.support.size <= MOST_SELECTED:
        return fit.columns[:0]
    own = slice(model.n_components)
    selected = (fit.parameters.coef[own] != 0) | (np.arange(fit.columns.size + 1) == 0)

    def vectors(block: Block) -> Array:
        terms = model.row_terms(fit.parameters, block)
        weighted = [block.X.T[mask] * weights for mask, weights in zip(selected, terms.curvatures, strict=False)]
        return np.vstack([terms.curvatures[own], terms.scores[own], *weighted])

    curvatures, others = np.split(np.hstack(list(task.source(fit.columns).map(vectors))), [model.n_components])
    diagonals = task.design.correlate(curvatures, squared=True)
    gradients, *crossed = np.split(task.design.correlate(others), np.cumsum([own.stop, *selected.sum(axis=1)[:-1]]))
    for k, (mask, products) in enumerate(zip(selected, crossed, strict=True)):
        explained = np.linalg.pinv(fit.statistics.grams[k][np.ix_(mask, mask)], hermitian=True) @ products
        variances = diagonals[k] - (products * explained).sum(axis=0)
        hidden = np.flatnonzero((variances > COPY * diagonals[k]) & (variances < HIDDEN * diagonals[k]))
        scores = np.abs(gradients[k] - fit.statistics.gradients[k, mask] @ explained)[hidden] / np.sqrt(
            variances[hidden]
        )
        best = np.argsort(-scores)[:PROPOSALS]
        found.append(hidden[best[scores[best] > BAR_SHARE * level * fit.parameters.noise_std[k]]])
    return np.unique(np.concatenate(found))
