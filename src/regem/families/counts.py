"""What the Poisson and the negative binomial family share."""

from abc import abstractmethod

import numpy as np
from scipy import special

from regem.arrays import Array
from regem.data.block import Block
from regem.families.base import Family, FlexibleDensity, bounded, require_counts

# The negative binomial's size, 1/dispersion, is kept in this range. At the upper end it is Poisson's distribution.
SIZES = (1e-4, 1e6)


class CountFamily(Family):
    """Counts with no upper limit, whose mean is exp(predictor)."""

    link = "log"

    @abstractmethod
    def variance(self, mean: Array, dispersion: Array | float) -> Array:
        """The variance of a count of the given mean."""

    def check(self, rows: Block) -> None:
        require_counts(rows.y)

    def linked(self, rows: Block) -> Array:
        return np.log(rows.y + 0.5)

    def moments(self, predictor: Array, dispersion: Array | float, rows: Block) -> tuple[Array, Array]:
        mean = np.exp(bounded(predictor))
        return mean, self.variance(mean, dispersion)

    def nearest_value(self, y: Array) -> Array:
        return np.abs(np.round(y))

    def background(self, rows: Block, center: Array | float, spread: float) -> Array:
        """P(y) = s/((y + s)(y + s + 1)), whose median s is the typical count."""
        typical = 1 + np.exp(bounded(center))
        return np.log(typical) - np.log(rows.y + typical) - np.log(rows.y + typical + 1)

    def flexible_density(self, rows: Block, noise_std: float) -> FlexibleDensity:
        """The negative binomial."""

        def density(location: Array, log_scale: Array, *_: Array) -> Array:
            size = size_of(np.exp(2 * log_scale))
            return negative_binomial(rows.y, np.exp(bounded(location)) / size, size)

        return density


def size_of(dispersion: Array | float) -> Array:
    return np.minimum(np.maximum(1 / dispersion, SIZES[0]), SIZES[1])


def negative_binomial(y: Array, odds: Array, size: Array) -> Array:
    """The log-probability of y, where the mean is odds·size."""
    total = y + size
    ways = special.gammaln(total) - (special.gammaln(size) + special.gammaln(y + 1))
    return ways + y * np.log(odds) - total * np.log1p(odds)
