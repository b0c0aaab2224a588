"""Quantiles of a mixture of regressions."""

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.families.base import Family

# Halvings of a bracket: enough to reach the precision of a float64.
BISECTIONS = 60


def mixture_quantiles(
    family: Family, predictors: Array, noise_std: Array, prior: Array, block: Block, levels: Array
) -> Array:
    """The least y with Σ_k π_k·F_k(y) ≥ level, of shape (levels, n). The other arrays broadcast to (K, n)."""
    means = family.mean(predictors, block)
    spreads = noise_std if family.has_noise else np.sqrt(means + 1)
    quantiles = []
    for level in levels:
        # Chebyshev's inequality brackets every component's quantile, and so the mixture's.
        low = (means - spreads / np.sqrt(level)).min(axis=0)
        high = (means + spreads / np.sqrt(1 - level)).max(axis=0)
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            reached = (prior * family.cdf(middle, predictors, noise_std, block)).sum(axis=0) >= level
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        quantiles.append(high if family.has_noise else np.abs(np.round(high)))
    return np.array(quantiles)
