"""Where the bulk of a response lies: the reference for the background, the noise floor and the first start."""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.families.base import Family

# The spread is the root mean square of the distances from the median, each capped at CAP times this quantile of them.
BULK_QUANTILE = 0.9
CAP = 3.0
# A row this many spreads from the centre is kept out of the starts. EM may then take it back.
FAR = 8.0
# No noise level falls under this share of the spread, so that the likelihood of exact fits stays finite.
NOISE_FLOOR = 1e-6


class Bulk(NamedTuple):
    """The centre and spread of y on the linear predictor's scale. A few wild rows move neither.

    `faintness` is taken off the background's log-density.
    """

    center: float
    spread: float
    faintness: float = 0.0

    @classmethod
    def of(cls, family: Family, rows: Block) -> "Bulk":
        linked = family.linked(rows)
        center = _quantile(linked, 0.5, rows.weights)
        distances = np.abs(linked - center)
        cap = CAP * _quantile(distances, BULK_QUANTILE, rows.weights) or np.inf
        spread = np.sqrt(np.average(np.minimum(distances, cap) ** 2, weights=rows.weights))
        return cls(center, float(spread) or abs(center) or 1.0)

    def far(self, family: Family, rows: Block) -> Array:
        """A mask of the rows whose y alone makes them suspect."""
        linked = family.linked(rows)
        if family.has_noise:
            return np.abs(linked - self.center) > FAR * self.spread
        return np.exp(linked - linked.max()) > FAR * np.exp(_quantile(linked, 0.99, rows.weights) - linked.max())

    def with_background(self, family: Family, rows: Block) -> Block:
        return rows._replace(background=family.background(rows, self.center, self.spread) - self.faintness)

    def noise_floor(self, rows: Block, n_components: int) -> float:
        """The least noise level of a Gaussian component.

        If y repeats its values, a mixture could put a spike on one of them. The floor is then the level at which a
        component's density reaches one over the step between values, beyond which it would be no probability.
        """
        steps = np.diff(np.sort(rows.y if rows.weights is None else rows.y[rows.weights > 0]))
        steps = steps[steps > NOISE_FLOOR * self.spread]
        rounded = n_components > 1 and 0 < steps.size < (rows.y.size - 1) / 2
        return max(NOISE_FLOOR * self.spread, steps.min() / np.sqrt(2 * np.pi) if rounded else 0.0)


def mean_and_variance(values: Array, weights: Array | None) -> tuple[float, float]:
    """The weighted mean, and the weighted mean square about it."""
    mean = float(np.average(values, weights=weights))
    return mean, float(np.average((values - mean) ** 2, weights=weights))


def _quantile(values: Array, level: float, weights: Array | None) -> float:
    """The least value with `level` of the weight at or below it, so that weight 2 equals a repeated row."""
    order = np.argsort(values)
    cumulative = np.arange(1, values.size + 1) if weights is None else np.cumsum(weights[order])
    return float(values[order[np.searchsorted(cumulative, level * cumulative[-1])]])
