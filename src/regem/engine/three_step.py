"""The components' means of a variable that was not fitted, corrected for the error of assignment.

If a variable v is related to the fitted data only through the component, then E[v | data] = Σ_k p_k·μ_k, with p_k the
posterior probabilities. The regression of v on them is therefore unbiased for the means μ. It is the three-step
estimator of Bolck, Croon and Hagenaars (BCH) with proportional assignment: its normal equations undo the matrix of
classification errors.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from regem.arrays import Array

# A component has no mean of a variable if the observed values are worth fewer observations of it than this.
FEWEST_OBSERVATIONS = 1.5
# Added to the diagonal of the normal equations, as a share of their trace, for a component that has no values.
JITTER = 1e-12


class Units(NamedTuple):
    """Rows with their `probabilities` (n, K) and `weights`. Rows with the same `codes` are one observation.

    If the weights are `frequencies`, a row stands for that many independent observations.
    """

    probabilities: Array
    weights: Array
    codes: Array | None
    frequencies: bool

    def merged(self, values: Array, observed: Array) -> tuple[Array, Array, Array]:
        """The probabilities, values and weights of the units with an observed value. Each is the mean of its rows'."""
        kept = observed & (self.weights > 0)
        probabilities, values, weights = self.probabilities[kept], values[kept], self.weights[kept]
        if self.codes is None or not kept.any():
            return probabilities, values, weights
        codes = np.unique(self.codes[kept], return_inverse=True)[1]
        totals = np.bincount(codes, weights)

        def means(columns: Array) -> Array:
            return np.column_stack([np.bincount(codes, weights * column) / totals for column in columns.T])

        return means(probabilities), means(values), totals / np.bincount(codes)

    def reliability(self) -> float:
        """The share of the variance of membership that the probabilities explain, in the contrast where it is least.

        It is 1 if every row is assigned surely, and 0 if two components cannot be told apart at all.
        """
        weighted = self.probabilities.T * self.weights
        scale = 1 / np.sqrt(weighted.sum(axis=1) + np.finfo(float).tiny)
        return float(np.linalg.eigvalsh(weighted @ self.probabilities * scale * scale[:, None])[0])


class Means(NamedTuple):
    """Means and their standard errors, of shape (K, m), and the p-value of the hypothesis that all K rows are equal."""

    means: Array
    std_error: Array
    p_value: float


def corrected_means(units: Units, values: Array, observed: Array) -> Means:
    """Of one variable, whose `values` (n, m) are one column of numbers or the indicators of a category's levels.

    The standard errors are the sandwich's, with each residual corrected for its leverage.
    """
    probabilities, values, weights = units.merged(values, observed)
    shape = (probabilities.shape[1], values.shape[1])
    if not weights.size:
        return Means(np.full(shape, np.nan), np.full(shape, np.inf), 1.0)
    # The variance of a sum Σ w·e is Σ w²·e² under relative weights, and Σ w·e² under frequencies.
    weights = weights if units.frequencies else weights / weights.max()
    squared = weights if units.frequencies else weights**2
    center = values[0] + np.average(values - values[0], axis=0, weights=weights)
    values = values - center
    gram = probabilities.T * weights @ probabilities
    inverse = np.linalg.inv(gram + JITTER * gram.trace() * np.eye(len(gram)))
    loadings = inverse @ probabilities.T
    means = loadings * weights @ values
    leverages = np.vecdot(loadings.T, probabilities) * squared / weights
    squares = (values - probabilities @ means) ** 2 / np.maximum(1 - leverages, JITTER)[:, None]
    known = 1 / inverse.diagonal() * weights.sum() / squared.sum() >= FEWEST_OBSERVATIONS
    return Means(
        np.where(known[:, None], center + means, np.nan),
        np.where(known[:, None], np.sqrt(loadings**2 * squared @ squares), np.inf),
        _p_value(probabilities[:, known], values, weights, squared) if known.sum() > 1 else 1.0,
    )


def _p_value(probabilities: Array, deviations: Array, weights: Array, squared: Array) -> float:
    """The score test that the deviations from the overall mean are unrelated to the probabilities.

    With sure assignments it is Pearson's test for a category, and the analysis of variance for a number. Those assume
    one variance in all components, and the sandwich fails for a rare level, so the smaller statistic counts.
    """
    contrasts = _whitened(probabilities - np.average(probabilities, axis=0, weights=weights), squared)
    deviations = _whitened(deviations, weights / weights.sum())
    products = (contrasts[:, :, None] * deviations[:, None]).reshape(weights.size, -1)
    if not products.size:
        return 1.0
    score = weights @ products
    robust = score @ np.linalg.pinv(products.T * squared @ products, hermitian=True) @ score
    return float(special.chdtrc(score.size, min(score @ score, robust)))


def _whitened(columns: Array, weights: Array) -> Array:
    """A basis of the columns' span that is orthonormal under the weights."""
    values, vectors = np.linalg.eigh(columns.T * weights @ columns)
    kept = values > 1e-9 * values[-1]
    return columns @ (vectors[:, kept] / np.sqrt(values[kept]))
