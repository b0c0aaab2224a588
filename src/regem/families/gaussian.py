"""Measurements with normal noise, which may be rounded, censored, or held at a floor or a cap."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from regem.arrays import Array, compiled
from regem.data.block import Block
from regem.families.base import Terms
from regem.families.intervals import Intervals, LocationScaleFamily, open_ends, symmetric_probability

# Rounding to under this share of the noise level changes the estimated level by less than 0.3%. The density then
# stands in for the interval's probability, which takes several times as long.
FINE_STEP = 0.25
# Noise under this share of the step leaves next to no trace in the rounded values.
LEAST_NOISE_IN_STEPS = 0.25
LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@dataclass(frozen=True)
class Gaussian(LocationScaleFamily):
    """y is predictor + N(0, σ²), rounded to a multiple of `step`, and recorded as `floor` or `cap` if beyond them.

    The likelihood of a rounded value is stated per unit of y, so that it equals the density where rounding is fine.
    """

    name = "gaussian"
    takes_censored = True

    step: float = 0.0
    floor: float = -math.inf
    cap: float = math.inf

    def terms(self, predictor: Array, dispersion: Array | float, rows: Block) -> Terms:
        precision = 1 / np.array(dispersion, dtype=np.float64, ndmin=2)
        log_density, score, noise_score = _normal_terms(rows.y, predictor, precision, np.log(precision))
        exact = Terms(log_density, score, precision, noise_score)
        if self.is_quadratic(rows) and not self.step:
            return exact
        known = self.intervals(rows, math.sqrt(np.min(dispersion)))
        return self.with_intervals(exact, known, predictor, dispersion) if known.inexact.size else exact

    def is_quadratic(self, rows: Block) -> bool:
        """Rounding alone bends the log-density too little to matter to the M-step."""
        return rows.censored is None and not self.n_parameters

    def censoring(self, rows: Block) -> Array:
        """1 for each row whose true value is above its y, -1 for one below, and 0 for the others."""
        at_limits = (rows.y >= self.cap).astype(np.int8) - (rows.y <= self.floor)
        return at_limits if rows.censored is None else np.where(rows.censored, rows.censored, at_limits)

    def intervals(self, rows: Block, noise_std: float) -> Intervals:
        censored, values = self.censoring(rows), self.nearest_value(rows.y)
        if self.step <= FINE_STEP * noise_std:
            inexact = np.flatnonzero(censored)
            return Intervals(values, inexact, *open_ends(censored[inexact], self.step / 2), 0.0)
        log_jacobian = (censored == 0) * -math.log(self.step)
        return Intervals(values, np.arange(rows.y.size), *open_ends(censored, self.step / 2), log_jacobian)

    def standard_density(self, z: Array) -> tuple[Array, Array]:
        return z * z / -2 - LOG_ROOT_TWO_PI, z

    def standard_probability(self, a: Array, b: Array) -> Array:
        return symmetric_probability(special.log_ndtr, a, b)

    def linked(self, rows: Block) -> Array:
        return rows.y

    def moments(self, predictor: Array, dispersion: Array | float, rows: Block) -> tuple[Array, Array | float]:
        """Those of what would be observed, which is the normal value clipped to the floor and the cap."""
        if not self.n_parameters:
            return predictor, dispersion
        noise_std = np.sqrt(dispersion)
        center = np.clip(predictor, self.floor, self.cap)
        shift = (predictor - center) / noise_std
        a, b = (np.clip((limit - center) / noise_std, -1e8, 1e8) for limit in (self.floor, self.cap))
        at_floor, at_cap = special.ndtr(a - shift), special.ndtr(shift - b)
        density_a, density_b = (np.exp(self.standard_density(end - shift)[0]) for end in (a, b))
        inside = 1 - at_floor - at_cap
        first = a * at_floor + b * at_cap + shift * inside + density_a - density_b
        second = a**2 * at_floor + b**2 * at_cap + (1 + shift**2) * inside
        second += (a + shift) * density_a - (b + shift) * density_b
        mean = np.clip(center + noise_std * first, self.floor, self.cap)
        return mean, dispersion * np.maximum(second - first**2, 0)

    def cdf(self, y: Array, predictor: Array, dispersion: Array | float, rows: Block) -> Array:
        below = special.ndtr((y - predictor) / np.sqrt(dispersion))
        return np.where(y < self.floor, 0, np.where(y >= self.cap, 1, below))

    def nearest_value(self, y: Array) -> Array:
        return np.clip(y, self.floor, self.cap)

    def least_noise(self, spread: float) -> float:
        return max(super().least_noise(spread), LEAST_NOISE_IN_STEPS * self.step)

    @property
    def n_parameters(self) -> int:
        return math.isfinite(self.floor) + math.isfinite(self.cap)

    def log_steps(self, rows: Block) -> Array | float:
        return (self.censoring(rows) == 0) * math.log(self.step or 1)


@compiled
def _normal_terms(y: Array, predictor: Array, precision: Array, log_precision: Array) -> tuple[Array, Array, Array]:
    """The log-density, the score and the noise score of exact values, in one pass. An axis of length 1 broadcasts."""
    shape = (max(len(predictor), len(precision)), y.size)
    log_density, score, noise_score = np.empty(shape), np.empty(shape), np.empty(shape)
    each_predictor, each_precision = int(predictor.shape[1] > 1), int(precision.shape[1] > 1)
    for k in range(shape[0]):
        own, of_k = predictor[min(k, len(predictor) - 1)], min(k, len(precision) - 1)
        for i in range(y.size):
            residual = y[i] - own[i * each_predictor]
            score[k, i] = residual * precision[of_k, i * each_precision]
            square = residual * score[k, i]
            noise_score[k, i] = square - 1
            log_density[k, i] = (log_precision[of_k, i * each_precision] - square) / 2 - LOG_ROOT_TWO_PI
    return log_density, score, noise_score
