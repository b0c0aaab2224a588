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

# A component has no mean of a variable if the observed values are worth fewer observations of it than this, or if
# its share of observed values is within a standard error of 0.
FEWEST_OBSERVATIONS = 1.5
# Added to the diagonal of the normal equations, as a share of their trace, for a component that has no rows.
JITTER = 1e-12


class Units(NamedTuple):
    """Rows with their `probabilities` (n, K) and `weights`. Rows with the same `codes` are one observation.

    If the weights are `frequencies`, a row stands for that many independent observations.
    """

    probabilities: Array
    weights: Array
    codes: Array | None
    frequencies: bool

    def merged(self, values: Array, observed: Array) -> tuple[Array, Array, Array, Array]:
        """The units' probabilities, weights and values, as means over their rows, and a mask of those with a value."""
        kept = self.weights > 0
        probabilities, weights, values, observed = (
            a[kept] for a in (self.probabilities, self.weights, values, observed)
        )
        values = np.where(observed[:, None], values, 0)
        if self.codes is None:
            return probabilities, weights, values, observed
        codes = np.unique(self.codes[kept], return_inverse=True)[1]

        def means(columns: Array, weights: Array) -> Array:
            totals = np.maximum(np.bincount(codes, weights), np.finfo(float).tiny)
            return np.column_stack([np.bincount(codes, weights * column) / totals for column in columns.T])

        unit_weights, seen = np.bincount(codes, weights) / np.bincount(codes), np.bincount(codes, observed) > 0
        return means(probabilities, weights), unit_weights, means(values, weights * observed), seen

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

    One component may have more missing values than another. So with o = 1 where v is observed, a mean is the ratio of
    the corrected means of o·v and of o. Its standard error is the sandwich's, with residuals corrected for leverage.
    """
    probabilities, weights, values, seen = units.merged(values, observed)
    shape = (probabilities.shape[1], values.shape[1])
    if not seen.any():
        return Means(np.full(shape, np.nan), np.full(shape, np.inf), 1.0)
    # The variance of a sum Σ w·e is Σ w²·e² under relative weights, and Σ w·e² under frequencies.
    weights = weights if units.frequencies else weights / weights.max()
    squared = weights if units.frequencies else weights**2
    first = values[seen.argmax()]
    center = first + np.average(values - first, axis=0, weights=weights * seen)
    columns = np.column_stack([seen, (values - center) * seen[:, None]])
    gram = probabilities.T * weights @ probabilities
    inverse = np.linalg.inv(gram + JITTER * gram.trace() * np.eye(len(gram)))
    loadings = inverse @ probabilities.T
    corrected = loadings * weights @ columns
    leverages = np.vecdot(loadings.T, probabilities) * squared / weights
    residuals = (columns - probabilities @ corrected) / np.sqrt(np.maximum(1 - leverages, JITTER))[:, None]

    rates, variance_weights = corrected[:, 0], loadings**2 * squared
    sizes = weights.sum() / squared.sum() / inverse.diagonal()
    known = (rates * sizes >= FEWEST_OBSERVATIONS) & (rates**2 > variance_weights @ residuals[:, 0] ** 2)
    means, errors = np.full(shape, np.nan), np.full(shape, np.inf)
    for k in np.flatnonzero(known):
        means[k] = corrected[k, 1:] / rates[k]
        squares = variance_weights[k] @ (residuals[:, 1:] - residuals[:, :1] * means[k]) ** 2
        # The leverages allow for the mean of all the component's units, and this is the mean of fewer.
        errors[k] = np.sqrt(squares * (sizes[k] - 1) / (rates[k] * sizes[k] - 1) / rates[k])
    if known.sum() < 2:
        return Means(center + means, errors, 1.0)
    p_value = _p_value(probabilities[seen][:, known], columns[seen, 1:], weights[seen], squared[seen])
    return Means(center + means, errors, p_value)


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
