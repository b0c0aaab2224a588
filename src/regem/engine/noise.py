"""The update of the components' noise levels."""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array

# Each component's log-variance is shrunk toward the pooled one as if by this many rows. On the log scale a precise
# component with many rows keeps its own level, while one that interpolates a few rows cannot collapse.
PSEUDO_ROWS = 3.0
# The residual degrees of freedom never fall under this share of the rows.
LEAST_FREE_SHARE = 0.1


class NoiseRule(NamedTuple):
    """How residuals become noise levels: never under `floor`, and by plain maximum likelihood unless `corrected`."""

    floor: float
    equal: bool = False
    corrected: bool = True

    def estimate(self, deviances: Array, counts: Array, degrees_of_freedom: Array) -> Array:
        """σ_k² = RSS_k/(n_k - df_k), shrunk toward the pooled value. All arguments have shape (K,)."""
        free = np.maximum(counts - degrees_of_freedom, LEAST_FREE_SHARE * counts) if self.corrected else counts
        least = self.floor**2
        pooled = max(deviances.sum() / free.sum(), least)
        if self.equal:
            return np.full(counts.size, np.sqrt(pooled))
        variances = np.maximum(deviances / free, least)
        if self.corrected:
            variances *= (pooled / variances) ** (PSEUDO_ROWS / (free + PSEUDO_ROWS))
        return np.sqrt(variances)

    def step(self, noise_std: Array, deviances: Array, counts: Array, degrees_of_freedom: Array) -> Array:
        """Move from `noise_std` to the estimate, only part of the way where most rows are spent on coefficients.

        There a higher level lowers the degrees of freedom, which lowers the level again, and full steps would cycle.
        """
        estimate = self.estimate(deviances, counts, degrees_of_freedom)
        if not self.corrected or self.equal:
            return estimate
        spent = np.minimum(degrees_of_freedom / counts, 1 - LEAST_FREE_SHARE)
        return estimate * (noise_std / estimate) ** np.maximum(2 * spent - 1, 0)
