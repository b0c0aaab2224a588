"""Which of a mixture's selected columns should have one coefficient for all components.

Near a fit, the estimates of all components' coefficients in the selected columns are about normal. Backward elimination
on that distribution ties a column or drops one coefficient, whichever costs least likelihood, and needs no EM.
"""

import math

import numpy as np
from scipy.linalg import block_diag

from regem.arrays import Array
from regem.regression.held_out import missing_information
from regem.regression.task import Fit, Start, Task

# This share of its diagonal is added to a component's information, which may have fewer rows than columns behind it.
RIDGE = 1e-6
# A step costs the square of the number of coefficients, so the ties of more than this many are left as they are.
MOST_COEFFICIENTS = 400


def retied(task: Task, fit: Fit, groups: Array | None) -> Start:
    """The fit's support with equal coefficients wherever a difference gains less than the criterion charges.

    `task` has only the user's ties. The columns that share a code in `groups` are tied together or not at all.
    """
    start, n_components = fit.on(support := fit.support), fit.n_components
    if not 0 < n_components * support.size <= MOST_COEFFICIENTS:
        return start
    mean, covariance = _unrestricted(task, fit)
    places = np.arange(mean.size).reshape(n_components, -1)[:, 1:].T
    layout = task.model.layout
    index = layout.index[:n_components, support + 1].T
    codes = np.unique(support if groups is None else groups[support], return_inverse=True)[1]
    sizes = np.bincount(codes)
    # A coefficient is charged BIC's penalty, and also for the choice of the components that use its column.
    price = math.log(max(task.rows.total_weight, 2)) + 2 * math.log(3)
    tied, named = np.zeros(support.size, dtype=bool), index[:, 0] == index[:, -1]
    can_tie = np.ones(support.size, dtype=bool)
    can_drop = (layout.factors[index] > 0) & (sizes[codes] == 1)[:, None]
    identity, contrasts = np.eye(mean.size), np.diff(np.eye(n_components), axis=0)
    while can_tie.any():
        differences = mean[places[can_tie]] @ contrasts.T
        variances = contrasts @ covariance[places[can_tie, :, None], places[can_tie, None, :]] @ contrasts.T
        tying = np.full(support.size, -np.inf)
        tying[can_tie] = len(contrasts) * price - np.vecdot(
            differences, np.linalg.solve(variances, differences[..., None])[..., 0]
        )
        tying = np.where(named & can_tie, np.inf, np.bincount(codes, tying)[codes] / sizes[codes])
        dropping = np.full(places.shape, -np.inf)
        dropping[can_drop] = price - mean[places[can_drop]] ** 2 / covariance.diagonal()[places[can_drop]]
        if max(tying.max(), dropping.max()) <= 0:
            break
        if tying.max() >= dropping.max():
            columns = (codes == codes[tying.argmax()]) & can_tie
            constraints = (contrasts @ identity[places[columns]]).reshape(-1, mean.size)
            tied[columns], can_tie[columns], can_drop[columns] = True, False, False
        else:
            column, k = np.unravel_index(dropping.argmax(), dropping.shape)
            constraints = identity[places[column, k]][None]
            can_tie[column] = can_drop[column, k] = False
        crossed = constraints @ covariance
        gain = np.linalg.solve(crossed @ constraints.T, crossed).T
        mean, covariance = mean - gain @ (constraints @ mean), covariance - gain @ crossed
    coef = start.parameters.coef
    coef[:n_components] = mean.reshape(n_components, -1)
    coef[:n_components, 1:][:, tied] = coef[0, 1:][tied]
    return start


def _unrestricted(task: Task, fit: Fit) -> tuple[Array, Array]:
    """One Newton step with no ties in the intercept and the support, and its covariance, component by component."""
    own, kept = slice(fit.n_components), np.r_[0, np.searchsorted(fit.columns, fit.support) + 1]
    grams = fit.statistics.grams[own][:, kept][:, :, kept]
    floor = RIDGE * grams[:, 0, 0].sum()
    inverses = np.linalg.inv(grams + floor * np.eye(kept.size))
    mean = fit.parameters.coef[own, kept] + np.vecdot(inverses, fit.statistics.gradients[own, None, kept])
    known = 1 - missing_information(task, [part.terms for part in task.expectations(fit)])[own]
    return mean.ravel(), block_diag(*inverses / known[:, None, None])
