"""What missing entries of X do to the E-step.

The block's X holds the conditional mean of each missing entry, and `imputation_variance` its variance. Given what is
observed, a row's linear predictor has the variance u = Σ_j β_j²·var_j, so a Gaussian y has the variance σ² + u.

The paper's EM step loses speed in proportion to u/σ². The self-tuned models take a scoring step instead: weighted
least squares on the conditional means, with the weights w = σ²/(σ² + u). It is unbiased even where the variances are
wrong, since those only set the weights.
"""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.noise import LEAST_FREE_SHARE
from regem.engine.predictive import EMPTY, Predictive

# σ² is the difference of two noisy sums. It is kept above this share of what the missing entries add to it.
LEAST_NOISE_SHARE = 0.1


class MissingSums(NamedTuple):
    """Sums over rows for each component: of r·w, of r·w², and for each column of its variances as they weigh on σ²."""

    weight: Array
    squared_weight: Array
    variance: Array


def predictor_variance(variances: Array, coef: Array) -> Array:
    """u_ik = Σ_j β_kj²·var_ij, of shape (K, n). With the paper's mask z for the variances, this is ‖z⊙β‖²."""
    return coef**2 @ variances.T


def marginalized(complete: Predictive, variance: Array, rows: Block) -> tuple[Predictive, Array | float]:
    """The distribution of y when the components' predictors have the variance u, and what a unit of u adds to φ."""
    own = complete.own(rows)
    averaged, rate = complete.family.marginalized(own, variance, complete.dispersion, rows)
    predictors = complete.predictors
    if averaged is not own:
        predictors = predictors.copy()
        predictors[: len(own)] += averaged - own
    return complete._replace(predictors=predictors, dispersion=complete.dispersion + rate * variance), rate


def inflated_variance(coef: Array, block: Block) -> Array:
    """u, with each column's variances inflated where the covariate model is unsure. It sets only the weights.

    An error of the covariate model is the same in every row that lacks a column. More such rows do not average it out,
    and at their full weight it would pass for an effect of the other columns.
    """
    inflation = block.variance_inflation
    return predictor_variance(block.imputation_variance, coef if inflation is None else coef * np.sqrt(inflation[:1]))


def as_complete_rows(
    sums: MissingSums, mean_square: Array, information: Array, coef: Array, sizes: Array
) -> tuple[Array, Array]:
    """The sum of squares and the count of the complete rows that would say as much about σ².

    The scoring step is σ² = Σ r·w²·(e² - u)/Σ r·w², of which `mean_square` is the part in e². Unequal weights leave
    (Σ r·w)²/Σ r·w² rows, and the coefficients spend `sizes` degrees of freedom of them.
    """
    counts = (sums.weight + EMPTY) ** 2 / (sums.squared_weight + EMPTY)
    free = np.maximum(counts - sizes, LEAST_FREE_SHARE * counts)
    added = np.vecdot(sums.variance, coef**2) / information
    least = np.maximum(LEAST_NOISE_SHARE * free, sizes) * added
    return np.maximum(counts * mean_square - free * added, least), counts
