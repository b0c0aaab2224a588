"""Counts whose variance is their mean."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from regem.arrays import Array
from regem.data.block import Block
from regem.families.base import Terms, bounded, double_exponential_terms
from regem.families.counts import CountFamily


@dataclass(frozen=True)
class Poisson(CountFamily):
    """y ~ Poisson(exp(predictor))."""

    name = "poisson"
    has_noise = False

    def terms(self, predictor: Array, dispersion: Array | float, rows: Block) -> Terms:
        y, predictor = rows.y, bounded(predictor)
        mean, peak = np.exp(predictor), special.xlogy(y, y) - y
        deviance = 2 * (peak - y * predictor + mean)
        return double_exponential_terms(y - mean, mean, deviance, peak - special.gammaln(y + 1), dispersion)

    def deviance(self, predictor: Array, dispersion: Array | float, rows: Block) -> Array:
        return np.abs(self.terms(predictor, dispersion, rows).noise_score + 1)

    def variance(self, mean: Array, dispersion: Array | float) -> Array:
        return mean

    def cdf(self, y: Array, predictor: Array, dispersion: Array | float, rows: Block) -> Array:
        return np.where(y < 0, 0, special.pdtr(np.maximum(np.floor(y), 0), np.exp(bounded(predictor))))

    def marginalized(
        self, predictor: Array, variance: Array, dispersion: Array | float, rows: Block
    ) -> tuple[Array, Array]:
        averaged = predictor + variance / 2
        return averaged, np.exp(bounded(averaged))
