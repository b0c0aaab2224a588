"""The columns to try adding to a fit and the slope to try dropping, each judged given the other selected ones.

A penalty lets a column in by its gradient. That gradient is small if selected columns nearly reproduce the column, or
if the responsibilities have adapted to its absence. For the same reasons, a selected stand-in looks too large.
"""

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.predictive import RowTerms
from regem.regression.held_out import missing_information
from regem.regression.task import Fit, Start, Task

# A column is masked if the selected ones leave less than this share of its variance unexplained. If they leave less
# than COPY, it adds nothing to them.
MASKED = 0.5
COPY = 1e-6
# Each component proposes at most this many columns, from those whose score passes THRESHOLD_SHARE of the strength.
# Masked columns may matter only in pairs, so each has a lower threshold.
PROPOSALS = 3
THRESHOLD_SHARE = 0.95
MASKED_THRESHOLD_SHARE = 0.6
# A slope is tried for dropping if its Wald statistic is under this multiple of the strength.
DOUBTFUL = 1.2
# The scores cost a product of the selected columns with all others, so a larger support is left as it is.
MOST_SELECTED = 40


def missed_columns(task: Task, fit: Fit, strength: float) -> Array:
    """The columns of the largest score, given each component's selected columns.

    The score is (g_j - c_jᵀG⁻¹g_A)/√((1 - f)·(d_j - c_jᵀG⁻¹c_j)), with c_j the column's products with the selected
    ones A, and f the share of the information that is lost to the unknown memberships.
    """
    model, found = task.model.on(fit.columns), []
    if not 0 < fit.support.size <= MOST_SELECTED:
        return fit.columns[:0]
    own = slice(model.n_components)
    selected = (fit.parameters.coef[own] != 0) | (np.arange(fit.columns.size + 1) == 0)

    def read(block: Block) -> tuple[RowTerms, Array]:
        terms = model.expect(fit.parameters, block).terms
        weighted = [terms.information_times(k, block.X.T[mask]) for k, mask in enumerate(selected)]
        return terms, np.vstack([terms.curvatures[own], terms.scores[own], *weighted])

    terms, vectors = zip(*task.source(fit.columns).map(read), strict=True)
    curvatures, others = np.split(np.hstack(vectors), [model.n_components])
    independent = terms[0].subjects is None
    diagonals = task.design.correlate(curvatures, squared=True) if independent else task.column_information(terms[0])
    gradients, *crossed = np.split(task.design.correlate(others), np.cumsum([own.stop, *selected.sum(axis=1)[:-1]]))
    known = 1 - missing_information(task, list(terms))
    for k, (mask, products) in enumerate(zip(selected, crossed, strict=True)):
        explained = np.linalg.pinv(fit.statistics.grams[k][np.ix_(mask, mask)], hermitian=True) @ products
        variances = diagonals[k] - (products * explained).sum(axis=0)
        errors = np.sqrt(np.where(variances > COPY * diagonals[k], variances, np.inf) * known[k])
        scores = np.abs(gradients[k] - fit.statistics.gradients[k, mask] @ explained) / errors
        shares = np.where(variances < MASKED * diagonals[k], MASKED_THRESHOLD_SHARE, THRESHOLD_SHARE)
        passed = np.flatnonzero(scores > shares * strength)
        found.append(passed[np.argsort(-scores[passed])[:PROPOSALS]])
    return np.unique(np.concatenate(found))


def without_weakest(task: Task, fit: Fit, strength: float) -> Start | None:
    """The parameters without the slope of the least Wald statistic, the others making up for it. None if it is sure."""
    model = task.model.on(fit.columns)
    layout = model.layout
    if layout.groups is not None or not 0 < fit.support.size <= MOST_SELECTED:
        return None
    gram, free = model.quadratic(fit.parameters, fit.statistics).gram, layout.contract(fit.parameters.coef)
    active = np.flatnonzero(free)
    covariance = np.linalg.pinv(gram[np.ix_(active, active)], hermitian=True)
    missing = missing_information(task, [part.terms for part in task.expectations(fit)])
    known = layout.spread(1 - missing) / layout.spread(np.ones(len(layout.index)))
    variances = covariance.diagonal() / known[active]
    judged = np.flatnonzero((layout.factors[active] > 0) & (variances > 0))
    scores = np.abs(free[active[judged]]) / np.sqrt(variances[judged])
    if not (scores < DOUBTFUL * strength).any():
        return None
    weakest = judged[scores.argmin()]
    free[active] -= covariance[weakest] * (free[active[weakest]] / covariance[weakest, weakest])
    free[active[weakest]] = 0
    return Start(fit.columns, fit.parameters._replace(coef=layout.expand(free)))
