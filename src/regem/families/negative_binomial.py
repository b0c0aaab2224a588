"""Overdispersed counts."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from regem.arrays import Array
from regem.data.block import Block
from regem.families.base import LEAST_CURVATURE, Terms, bounded
from regem.families.counts import SIZES, CountFamily, negative_binomial, size_of


@dataclass(frozen=True)
class NegativeBinomial(CountFamily):
    """Poisson counts whose rate has a gamma distribution with the mean μ = exp(predictor).

    The noise level σ is the rate's coefficient of variation, so the variance of y is μ + σ²μ². R calls 1/σ² theta.
    """

    name = "negative_binomial"

    def terms(self, predictor: Array, dispersion: Array | float, rows: Block) -> Terms:
        y, size, mean = rows.y, size_of(dispersion), np.exp(bounded(predictor))
        odds = mean / size
        kept = 1 / (1 + odds)
        score = (y - mean) * kept
        size_score = special.digamma(y + size) - special.digamma(size) + np.log(kept)
        # The rate's variation is the share 1 - kept of the variance of y, and a normal y would have this information.
        noise_information = 2 * (odds * kept) ** 2
        return Terms(
            negative_binomial(y, odds, size),
            score,
            (y + size) * odds * kept**2 + LEAST_CURVATURE,
            2 * (score - size * size_score),
            noise_information + LEAST_CURVATURE**2,
        )

    def deviance(self, predictor: Array, dispersion: Array | float, rows: Block) -> Array:
        y, size, mean = rows.y, size_of(dispersion), np.exp(bounded(predictor))
        return 2 * np.abs(special.xlogy(y, y / mean) - (y + size) * np.log((y + size) / (mean + size)))

    def variance(self, mean: Array, dispersion: Array | float) -> Array:
        return mean + dispersion * mean**2

    def cdf(self, y: Array, predictor: Array, dispersion: Array | float, rows: Block) -> Array:
        size = size_of(dispersion)
        below = special.betainc(size, np.maximum(np.floor(y), 0) + 1, size / (size + np.exp(bounded(predictor))))
        return np.where(y < 0, 0, below)

    def marginalized(
        self, predictor: Array, variance: Array, dispersion: Array | float, rows: Block
    ) -> tuple[Array, float]:
        return predictor + variance / 2, 1.0

    def least_noise(self, spread: float) -> float:
        return SIZES[1] ** -0.5
