"""A fitted regression mixture in the user's units."""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.engine.loop import Stop
from regem.regression.problem import Setup
from regem.regression.strength import Choice, equivalent_alpha


class Result(NamedTuple):
    """A fit in the user's units, with components in order of falling weight and any gates after them."""

    slopes: Array
    intercepts: Array
    noise_std: Array
    weights: Array
    alphas: Array
    shrunk: bool
    background: Array | None
    stop: Stop
    strengths: list[float]
    log_likelihoods: list[float]

    def occupied(self, n_rows: int) -> "Result":
        """The result without the components that lost all their rows."""
        kept = np.flatnonzero(self.weights * n_rows >= 0.5)
        return self._components(kept, np.full(kept.size, 1 / self.weights[kept].sum()))

    def padded(self, n_components: int) -> "Result":
        """The same distribution with more components, by splitting the largest into equal copies."""
        order = np.concatenate([np.arange(self.weights.size), np.zeros(n_components - self.weights.size, dtype=int)])
        shares = 1 / np.bincount(order)[order]
        falling = np.argsort(-self.weights[order] * shares, kind="stable")
        return self._components(order[falling], shares[falling])

    def _components(self, order: Array, factors: Array) -> "Result":
        """The given components, with their weights multiplied by `factors`."""
        found = self.weights.size
        rows = np.concatenate([order, order + found]) if len(self.slopes) > found else order
        return self._replace(
            slopes=self.slopes[rows],
            intercepts=self.intercepts[rows] + np.concatenate([np.zeros(order.size), np.log(factors)])[: rows.size],
            noise_std=self.noise_std[order],
            weights=self.weights[order] * factors,
            alphas=self.alphas[order],
        )


def in_users_units(setup: Setup, choice: Choice, noise_std: Array, shrunk: bool) -> Result:
    design, fit = setup.design, choice.fit
    coef, _, weights = fit.on(np.arange(design.shape[1]))
    order = np.argsort(-weights, kind="stable")
    coef = coef[np.concatenate([order, order + order.size])[: len(coef)]]
    slopes = coef[:, 1:] * design.inverse_scale + 0.0
    intercepts = coef[:, 0] - slopes @ design.center
    intercepts[: order.size] += setup.shift
    background = np.array(setup.bulk._replace(center=setup.bulk.center + setup.shift))
    return Result(
        slopes,
        intercepts,
        noise_std[order],
        weights[order],
        equivalent_alpha(choice)[order],
        shrunk,
        None if choice.task.rows.background is None else background,
        fit.stop,
        fit.strengths,
        fit.log_likelihoods,
    )
