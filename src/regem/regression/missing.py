"""The E-step's stage for hidden entries of X.

The block's X holds the conditional mean of each hidden entry, and `hidden` its conditional variance. Given what is
observed, a row's linear predictor then has the variance u = Σ_j β_j²·var_j, so a Gaussian y has the variance σ² + u.

The paper's EM step loses speed in proportion to u/σ². The self-tuned models take a scoring step instead: weighted
least squares on the conditional means, with the weights w = σ²/(σ² + u). It is unbiased even where the variances are
wrong, since those only set the weights.
"""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.noise import LEAST_FREE_SHARE
from regem.engine.row_terms import EMPTY, RowTerms, with_offset
from regem.families.base import Family

# σ² is the difference of two noisy sums. It is kept above this share of what the holes add to the rows that decide it.
LEAST_NOISE_SHARE = 0.1


class HiddenSums(NamedTuple):
    """Sums over rows, one a component: of r·w, r·w², r·w²·deviance and, for each column, r·w²·V(μ)·var_j."""

    weight: Array
    squared_weight: Array
    deviance: Array
    variance: Array


def hidden_variance(hidden: Array, coef: Array) -> Array:
    """u_ik = Σ_j β_kj²·var_ij, of shape (K, n). With the paper's mask z for the variances, this is ‖z⊙β‖²."""
    return coef**2 @ hidden.T


def blur(family: Family, predictors: Array, variance: Array, block: Block) -> tuple[Array, Array]:
    """What the variance u of the components' predictors, of shape (K, n), does to y.

    Returns the predictors whose mean is y's average over the hidden entries, and the V(μ)·u that adds to φ.
    """
    if family.has_noise:
        return predictors, variance
    own = with_offset(predictors, len(variance), block)
    averaged = family.averaged(own, variance)
    blurred = predictors.copy()
    blurred[: len(own)] += averaged - own
    return blurred, variance * family.terms(averaged, block._replace(y=np.zeros(own.shape[1])))[1]


def distrust_ratio(variance: Array, coef: Array, block: Block) -> Array:
    """How much larger u would be with each variance multiplied by the block's `distrust`. It sets only the weights.

    An error of the covariate model is the same in every row that hides a column. More such rows do not average it out,
    and at their full weight it would pass for an effect of the other columns.
    """
    assert block.distrust is not None
    return hidden_variance(block.hidden, coef * np.sqrt(block.distrust[:1])) / np.where(variance > 0, variance, 1)


def discount(terms: RowTerms, noise_std: Array, added: Array) -> RowTerms:
    """The terms with the components' scores and curvatures multiplied by w = σ²/(σ² + added)."""
    factors, noise = np.ones(terms.scores.shape), noise_std[:, None] ** 2
    factors[: len(added)] = noise / (noise + added)
    return terms._replace(
        scores=terms.scores * factors, curvatures=terms.curvatures * factors, discounts=factors[: len(added)]
    )


def hidden_sums(terms: RowTerms, block: Block) -> HiddenSums | None:
    """The block's sums, or None if it has no holes."""
    w = terms.discounts
    if w is None:
        return None
    once = terms.rows * w
    twice = once * w
    variance = (terms.curvatures[: len(w)] * w) @ block.hidden
    return HiddenSums(once.sum(axis=1), twice.sum(axis=1), np.vecdot(twice, terms.deviances), variance)


def noise_evidence(sums: HiddenSums, coef: Array, change: Array | float, sizes: Array) -> tuple[Array, Array]:
    """The deviance and the count of the complete rows that would say as much about σ².

    The scoring step is σ² = Σ r·w²·(deviance - u)/Σ r·w², at the new coefficients, which moved Σ r·w·deviance by
    `change` and spend `sizes` degrees of freedom. Unequal weights leave (Σ r·w)²/Σ r·w² rows to spend them from.
    """
    weight, squared_weight = sums.weight + EMPTY, sums.squared_weight + EMPTY
    counts = weight**2 / squared_weight
    free = np.maximum(counts - sizes, LEAST_FREE_SHARE * counts)
    from_holes = np.vecdot(sums.variance, coef**2) / squared_weight
    deviances = counts * (sums.deviance / squared_weight + change / weight)
    return np.maximum(deviances - free * from_holes, np.maximum(LEAST_NOISE_SHARE * free, sizes) * from_holes), counts
