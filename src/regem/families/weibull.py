"""Times to an event."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from regem.arrays import Array
from regem.checks import refuse_rows
from regem.data.block import Block
from regem.families.base import LEAST_CURVATURE, Terms, bounded
from regem.families.intervals import Intervals, LocationScaleFamily, open_ends

# The variance of the logarithm of a standard exponential variable.
GUMBEL_VARIANCE = math.pi**2 / 6


@dataclass(frozen=True)
class Weibull(LocationScaleFamily):
    """log y = predictor + σ·z, where exp(z) is standard exponential. The likelihood is that of the times themselves.

    This is a regression on log time, as R's ``survreg`` fits it. It also has proportional hazards: a slope β is the
    hazard ratio exp(-β/σ).
    """

    name = "weibull"
    link = "log"
    takes_censored = True

    def check(self, rows: Block) -> None:
        refuse_rows(rows.y <= 0, "y", "must hold times above 0, but has one that is not")

    def terms(self, predictor: Array, dispersion: Array | float, rows: Block) -> Terms:
        """With H = exp(z) the cumulative hazard, log f = event·(z - log σ - log y) - H."""
        log_time, noise_std = np.log(rows.y), np.sqrt(dispersion)
        z = (log_time - predictor) / noise_std
        hazard, event = np.exp(bounded(z)), 1.0 if rows.censored is None else rows.censored == 0
        excess = hazard - event
        noise_score = z * excess - event
        # The mean of the observed and the expected curvature. The first alone vanishes at an early event.
        curvature = (hazard + event) / 2 + LEAST_CURVATURE
        terms = Terms(
            event * (z - (np.log(noise_std) + log_time)) - hazard,
            excess / noise_std,
            curvature / dispersion,
            noise_score,
            curvature * np.minimum(z * z, 25) + event,
        )
        if rows.censored is None or rows.censored.min() >= 0:
            return terms
        early = np.flatnonzero(rows.censored < 0)
        return self.with_intervals(
            terms, Intervals(log_time, early, *open_ends(rows.censored[early]), 0.0), predictor, dispersion
        )

    def deviance(self, predictor: Array, dispersion: Array | float, rows: Block) -> Array:
        """Twice the log-likelihood that the row would gain from a predictor of its own."""
        event = 1.0 if rows.censored is None else rows.censored == 0
        best = -(1 + np.log(dispersion) / 2 + np.log(rows.y)) * event
        return 2 * np.abs(best - self.terms(predictor, dispersion, rows).log_density)

    def intervals(self, rows: Block, noise_std: float) -> Intervals:
        log_time = np.log(rows.y)
        censored = np.zeros(log_time.size) if rows.censored is None else rows.censored
        inexact = np.flatnonzero(censored)
        return Intervals(log_time, inexact, *open_ends(censored[inexact]), -log_time * (censored == 0))

    def standard_density(self, z: Array) -> tuple[Array, Array]:
        hazard = np.exp(bounded(z))
        return bounded(z) - hazard, hazard - 1

    def standard_probability(self, a: Array, b: Array) -> Array:
        start = np.exp(bounded(a)) * np.isfinite(a)
        return np.log(-np.expm1(start - np.where(np.isfinite(b), np.exp(bounded(b)), np.inf))) - start

    def linked(self, rows: Block) -> Array:
        return np.log(rows.y)

    def moments(self, predictor: Array, dispersion: Array | float, rows: Block) -> tuple[Array, Array]:
        first, second = (special.gammaln(1 + power * np.sqrt(dispersion)) for power in (1, 2))
        mean = np.exp(np.minimum(predictor + first, 300))
        return mean, mean**2 * np.expm1(bounded(second - 2 * first))

    def cdf(self, y: Array, predictor: Array, dispersion: Array | float, rows: Block) -> Array:
        z = (np.log(np.maximum(y, np.finfo(float).tiny)) - predictor) / np.sqrt(dispersion)
        return np.where(y > 0, -np.expm1(-np.exp(bounded(z))), 0)

    def nearest_value(self, y: Array) -> Array:
        return np.maximum(y, 0)

    def marginalized(
        self, predictor: Array, variance: Array, dispersion: Array | float, rows: Block
    ) -> tuple[Array, float]:
        """The wider distribution keeps the mean and the variance of log time."""
        widening = np.sqrt(dispersion + variance / GUMBEL_VARIANCE) - np.sqrt(dispersion)
        return predictor + np.euler_gamma * widening, 1 / GUMBEL_VARIANCE
