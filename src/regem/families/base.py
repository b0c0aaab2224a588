"""The E-step's first stage: the distribution of y given a component's linear predictor.

Every family writes its log-density as saturated - deviance/(2φ) - ½·log φ. For a Gaussian, φ is the noise variance.
For counts φ = 1 gives the exact density, and φ > 1 Efron's double exponential family, which lets a start that does
not yet explain y see every row. Predictors have shape (K, n).
"""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy import special

from regem.arrays import Array
from regem.data.block import Block

# A count's linear predictor is held within this bound, so that its mean and variance stay finite and positive.
LARGEST_PREDICTOR = 40.0
# A separated row keeps this much variance, so that the quadratic stays solvable.
LEAST_VARIANCE = 1e-10


class Family(ABC):
    """An exponential family with its canonical link."""

    # Whether φ is a parameter of the density. If so the quadratic is exact, and otherwise it is one step of IRLS.
    has_noise: ClassVar[bool] = False

    @abstractmethod
    def mean(self, predictor: Array, block: Block) -> Array:
        """E[y]."""

    @abstractmethod
    def terms(self, predictor: Array, block: Block) -> tuple[Array, Array | None, Array]:
        """The residual y - E[y], the variance function (None if it is 1) and the deviance."""

    @abstractmethod
    def saturated(self, block: Block) -> Array | float:
        """The log-density at deviance 0 and φ = 1."""

    @abstractmethod
    def linked(self, block: Block) -> Array:
        """y on the predictor's scale, without the offset."""

    @abstractmethod
    def background(self, block: Block, center: float, spread: float) -> Array:
        """A wide, heavy-tailed log-density of y. `center` and `spread` describe the bulk of `linked`."""

    @abstractmethod
    def cdf(self, y: Array, predictor: Array, noise_std: Array, block: Block) -> Array:
        """P(Y ≤ y)."""

    def can_disperse(self, block: Block) -> bool:
        """Whether y can vary more than its mean implies."""
        return True

    def averaged(self, predictor: Array, variance: Array) -> Array:
        """The predictor whose mean is the average of the means over N(predictor, variance)."""
        return predictor

    def log_density(self, deviance: Array, dispersion: Array | float, block: Block) -> Array:
        """saturated - deviance/(2φ) - ½·log φ."""
        return deviance * (-0.5 / dispersion) + (self.saturated(block) - 0.5 * np.log(dispersion))


class Gaussian(Family):
    has_noise = True

    def mean(self, predictor: Array, block: Block) -> Array:
        return predictor

    def terms(self, predictor: Array, block: Block) -> tuple[Array, None, Array]:
        residuals = block.y - predictor
        return residuals, None, residuals * residuals

    def saturated(self, block: Block) -> float:
        return -0.5 * math.log(2 * math.pi)

    def linked(self, block: Block) -> Array:
        return block.y - offset_of(block)

    def background(self, block: Block, center: float, spread: float) -> Array:
        """Cauchy's."""
        return -2 * np.log(np.hypot(1, (self.linked(block) - center) / spread)) - math.log(math.pi * spread)

    def cdf(self, y: Array, predictor: Array, noise_std: Array, block: Block) -> Array:
        return special.ndtr((y - predictor) / noise_std)


class Poisson(Family):
    def mean(self, predictor: Array, block: Block) -> Array:
        return np.exp(_bounded(predictor))

    def averaged(self, predictor: Array, variance: Array) -> Array:
        return predictor + variance / 2

    def terms(self, predictor: Array, block: Block) -> tuple[Array, Array, Array]:
        y, predictor = block.y, _bounded(predictor)
        mean = np.exp(predictor)
        residuals = y - mean
        return residuals, mean + LEAST_VARIANCE, 2 * (special.xlogy(y, y) - y * predictor - residuals)

    def saturated(self, block: Block) -> Array:
        return special.xlogy(block.y, block.y) - block.y - special.gammaln(block.y + 1)

    def linked(self, block: Block) -> Array:
        return np.log(block.y + 0.5) - offset_of(block)

    def background(self, block: Block, center: float, spread: float) -> Array:
        """P(y) = s/((y + s)(y + s + 1)), whose median s is the typical count."""
        typical = 1 + np.exp(_bounded(center + offset_of(block)))
        return np.log(typical) - np.log(block.y + typical) - np.log(block.y + typical + 1)

    def cdf(self, y: Array, predictor: Array, noise_std: Array, block: Block) -> Array:
        return np.where(y < 0, 0, special.pdtr(np.maximum(np.floor(y), 0), self.mean(predictor, block)))


class Binomial(Family):
    def mean(self, predictor: Array, block: Block) -> Array:
        return trials_of(block) * special.expit(predictor)

    def averaged(self, predictor: Array, variance: Array) -> Array:
        """η/√(1 + π·variance/8), which is exact for the probit curve of the same slope."""
        return predictor / np.sqrt(1 + math.pi / 8 * variance)

    def terms(self, predictor: Array, block: Block) -> tuple[Array, Array, Array]:
        y, trials, predictor = block.y, trials_of(block), _bounded(predictor)
        odds = np.exp(predictor)
        mean = trials * odds / (1 + odds)
        deviance = 2 * (self._peak(block) - y * predictor + trials * np.log1p(odds))
        return y - mean, mean / (1 + odds) + LEAST_VARIANCE, deviance

    def saturated(self, block: Block) -> Array:
        y, trials = block.y, trials_of(block)
        return self._peak(block) - np.log(trials + 1) - special.betaln(y + 1, trials - y + 1)

    def linked(self, block: Block) -> Array:
        return np.log((block.y + 0.5) / (trials_of(block) - block.y + 0.5)) - offset_of(block)

    def background(self, block: Block, center: float, spread: float) -> Array:
        """Uniform on 0..trials."""
        return np.zeros(block.y.size) - np.log(trials_of(block) + 1)

    def cdf(self, y: Array, predictor: Array, noise_std: Array, block: Block) -> Array:
        trials = trials_of(block)
        successes = np.clip(np.floor(y), 0, trials)
        below = special.betainc(np.maximum(trials - successes, 1), successes + 1, special.expit(-predictor))
        return np.where(y < 0, 0, np.where(successes == trials, 1, below))

    def can_disperse(self, block: Block) -> bool:
        return bool(np.max(trials_of(block)) > 1)

    def _peak(self, block: Block) -> Array:
        """y·log(y/m) + (m - y)·log(1 - y/m), for m trials."""
        y, trials = block.y, trials_of(block)
        return special.xlogy(y, y) + special.xlogy(trials - y, trials - y) - special.xlogy(trials, trials)


FAMILIES: dict[str, Family] = {"gaussian": Gaussian(), "poisson": Poisson(), "binomial": Binomial()}


def _bounded(predictor: Array | float) -> Array:
    return np.minimum(np.maximum(predictor, -LARGEST_PREDICTOR), LARGEST_PREDICTOR)


def offset_of(block: Block) -> Array | float:
    return 0.0 if block.offset is None else block.offset


def trials_of(block: Block) -> Array | float:
    return 1.0 if block.trials is None else block.trials
