"""The likelihood of a value that is known only to lie in an interval.

A censored time, a value under a detection limit, a rounded measurement and a level of a rating are all of this kind.
On the predictor's scale the value is predictor + σ·z for noise z of a standard distribution, and its likelihood is the
probability of its interval. Unlike a density on tied values, a probability is bounded.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from regem.arrays import Array
from regem.data.block import Block
from regem.families.base import LEAST_CURVATURE, Family, FlexibleDensity, Terms

# A value further than this many noise levels from its predictor is taken to lie at this distance. The ratio of a
# density to a probability would otherwise be lost in rounding.
FURTHEST = 1e4


class Intervals(NamedTuple):
    """The rows' values on the predictor's scale, of which those at the positions `inexact` stand for intervals.

    Such a row lies between value + `below` and value + `above`, either of which may be infinite. `log_jacobian` is
    added to each row's log-likelihood, to state it per unit of y.
    """

    values: Array
    inexact: Array
    below: Array
    above: Array
    log_jacobian: Array | float


class Ends(NamedTuple):
    """The standardised ends a < b of some intervals.

    `at_a` and `at_b` are the densities there over the interval's probability, and `slope_a` and `slope_b` are minus
    the derivatives of the log-density.
    """

    a: Array
    b: Array
    at_a: Array
    at_b: Array
    slope_a: Array
    slope_b: Array
    log_probability: Array


class LocationScaleFamily(Family):
    """A family whose linked response is the predictor plus noise, and may be known only as an interval."""

    location_scale = True

    @abstractmethod
    def intervals(self, rows: Block, noise_std: float) -> Intervals:
        """What is known of each row. An interval that is narrow beside `noise_std` may be given as an exact value."""

    @abstractmethod
    def standard_density(self, z: Array) -> tuple[Array, Array]:
        """The log-density of the standard noise at z, and minus its derivative."""

    @abstractmethod
    def standard_probability(self, a: Array, b: Array) -> Array:
        """The log-probability that the standard noise lies between a and b."""

    def ends(self, known: Intervals, predictor: Array, noise_std: Array) -> Ends:
        """The ends of the inexact rows. `predictor` and `noise_std` are those of these rows alone."""
        z = np.minimum(np.maximum((known.values[known.inexact] - predictor) / noise_std, -FURTHEST), FURTHEST)
        a, b = z + known.below / noise_std, z + known.above / noise_std
        log_probability = self.standard_probability(a, b)
        # An infinite end has no density. It is moved to a finite place, so that products with it are 0.
        has_a, has_b = np.isfinite(known.below), np.isfinite(known.above)
        a, b = np.where(has_a, a, b), np.where(has_b, b, a)
        (log_a, slope_a), (log_b, slope_b) = self.standard_density(a), self.standard_density(b)
        at_a, at_b = np.exp(log_a - log_probability) * has_a, np.exp(log_b - log_probability) * has_b
        return Ends(a, b, at_a, at_b, slope_a, slope_b, log_probability)

    def interval_terms(self, ends: Ends, noise_std: Array) -> Terms:
        """The derivatives of log(F(b) - F(a)), where a and b are (bound - predictor)/σ."""
        a, b, at_a, at_b, slope_a, slope_b, log_probability = ends
        score, noise_score = at_a - at_b, a * at_a - b * at_b
        curvature = np.maximum(score**2 - at_a * slope_a + at_b * slope_b, LEAST_CURVATURE)
        information = np.maximum(noise_score**2, 2 * curvature)
        return Terms(log_probability, score / noise_std, curvature / noise_std**2, noise_score, information)

    def with_intervals(self, exact: Terms, known: Intervals, predictor: Array, dispersion: Array | float) -> Terms:
        """The terms of all rows, given those that they would have if their values were exact."""
        shape, rows = exact.score.shape, known.inexact
        noise_std = np.sqrt(dispersion)
        noise_std = noise_std[:, rows] if np.shape(noise_std)[1:] == shape[1:] else noise_std
        ends = self.ends(known, np.broadcast_to(predictor, shape)[:, rows], noise_std)
        merged = np.empty((5, *shape))
        for whole, of_exact, of_inexact in zip(merged, exact, self.interval_terms(ends, noise_std), strict=False):
            whole[:] = of_exact
            whole[:, rows] = of_inexact
        merged[0] += known.log_jacobian
        return Terms(*merged)

    def background(self, rows: Block, center: Array | float, spread: float) -> Array:
        """Cauchy's distribution."""
        known = self.intervals(rows, spread)
        z = (known.values - center) / spread
        log_density = -2 * np.log(np.hypot(1, z)) - math.log(math.pi * spread)
        z = np.clip(z[known.inexact], -FURTHEST, FURTHEST)
        log_density[known.inexact] = symmetric_probability(
            lambda end: np.log(np.arctan2(1, -end) / math.pi + 1e-300),
            z + known.below / spread,
            z + known.above / spread,
        )
        return log_density + known.log_jacobian

    def flexible_density(self, rows: Block, noise_std: float) -> FlexibleDensity:
        """A two-piece generalised t, ∝ (1 + |z|^q/(q·ν))^-(ν + 1/q): from near uniform to Cauchy, with any skew."""
        known = self.intervals(rows, noise_std)

        def density(location: Array, log_scale: Array, skew: Array, tail: Array, peak: Array) -> Array:
            nu, q, lean = 4 * np.exp(tail), 2 * np.exp(peak), np.tanh(skew)

            def power(residuals: Array, log_scale: Array) -> Array:
                log_z = np.log(np.abs(residuals) + 1e-300) - log_scale - np.log1p(np.sign(residuals) * lean)
                return np.exp(np.minimum(q * log_z, 700)) / (q * nu)

            def signed_tail(residuals: Array) -> Array:
                """P(below) on the left of the mode, and P(below) - 1 on its right."""
                side = np.where(residuals > 0, 1.0, -1.0)
                beyond = special.betainc(nu, 1 / q, 1 / (1 + power(residuals, log_scale[:, known.inexact])))
                return -side * (1 + side * lean) / 2 * beyond

            residuals = known.values - location
            constant = np.log(q / 2) - np.log(q * nu) / q - special.betaln(1 / q, nu)
            log_density = constant - log_scale - (nu + 1 / q) * np.log1p(power(residuals, log_scale))
            if known.inexact.size:
                a, b = residuals[:, known.inexact] + known.below, residuals[:, known.inexact] + known.above
                mass = signed_tail(b) - signed_tail(a) + ((a <= 0) & (b > 0))
                log_density[:, known.inexact] = np.log(np.maximum(mass, 1e-300))
            return log_density + known.log_jacobian

        return density


def symmetric_probability(log_cdf: Callable[[Array], Array], a: Array, b: Array) -> Array:
    """log(F(b) - F(a)) for a symmetric distribution, computed in the lower tail, where F is precise."""
    low, high = log_cdf(np.minimum(a, -b)), log_cdf(np.minimum(b, -a))
    return high + np.log(np.maximum(-np.expm1(low - high), 1e-300))


def open_ends(censored: Array, half_width: float = 0.0) -> tuple[Array, Array]:
    """`below` and `above` for rows with the given censoring: 1 opens an interval upward, and -1 downward."""
    return np.where(censored < 0, -np.inf, -half_width), np.where(censored > 0, np.inf, half_width)
