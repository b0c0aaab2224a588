"""Whether all components but one only collect the rows at a cap or a detection limit of y."""

import numpy as np
from scipy import optimize, special

from regem.arrays import Array

# A component lies at a limit if this share of its rows have the least, or the largest, value of y.
AT_LIMIT = 0.8


def gain_over_censoring(y: Array, predictors: Array, memberships: Array) -> float:
    """How much more likely y is if rows are at a limit by chance, than if one regression took them beyond it.

    The second is Tobin's model, on the one component that lies at no limit. With none or several the gain is infinite.
    `memberships` (K, n) are weighted responsibilities.
    """
    sides = np.array([y == y.min(), y == y.max()])
    at_limit = memberships @ sides.T > AT_LIMIT * memberships.sum(axis=1, keepdims=True)
    free, sides = np.flatnonzero(~at_limit.any(axis=1)), sides & at_limit.any(axis=0)[:, None]
    if free.size != 1:
        return np.inf
    beyond, weights = np.array([-1, 1]) @ sides, memberships.sum(axis=0)
    inside, fitted = weights * (beyond == 0), predictors[free[0]]
    spread = np.sqrt(np.average((y - fitted) ** 2, weights=inside))
    residuals, centred = (y - fitted) / spread, (fitted - fitted.mean()) / spread

    def loss(parameters: Array) -> float:
        z = (residuals - parameters[0] - parameters[1] * centred) * np.exp(-parameters[2])
        return float(-weights @ np.where(beyond, special.log_ndtr(-beyond * z), -(z**2) / 2 - parameters[2]))

    counts = np.bincount(beyond + 1, weights)
    by_chance = special.xlogy(counts, counts / counts.sum()).sum() - inside.sum() / 2
    return float(by_chance + optimize.minimize(loss, np.zeros(3)).fun)
