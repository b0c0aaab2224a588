"""The distribution that a mixture of regressions gives to the y of some rows, and the E-step that follows from it."""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.responsibilities import posterior, responsibilities
from regem.families import Family, Terms

# A component that loses all its rows keeps this many, so that its parameters stay finite.
EMPTY = 1e-10
# The gates take their steps at once, so each uses the bound diag(π) - ππᵀ ≼ 2·diag(π(1-π)) on their curvature.
GATE_BOUND = 2.0
# Two components are twins if their log-densities of the rows differ by less than this, in root mean square.
TWINS = 0.2
# This many halvings of a bracket reach the precision of a float64.
BISECTIONS = 64


class RowTerms(NamedTuple):
    """The E-step before it is summed. The rows lie along the last axis of each array.

    Attributes
    ----------
    scores, curvatures : one row for each linear predictor
        The first derivative of the expected complete log-likelihood in that predictor, and minus the second.
    rows, units : (K, n)
        As in `Responsibilities`.
    own : Terms
        The family's terms, before the responsibilities weigh them.
    """

    scores: Array
    curvatures: Array
    rows: Array
    units: Array
    log_likelihood: float
    own: Terms


class Predictive(NamedTuple):
    """What a mixture says of some rows before their y is seen.

    Attributes
    ----------
    predictors : (K, n) or (2K, n)
        The components' linear predictors without the offset, followed by the gates' if the model has gates.
    dispersion : broadcasts to (K, n)
        That of each row's density, including what missing covariates add.
    weights : (K,)
        The mixing proportions, which gates replace.
    """

    family: Family
    predictors: Array
    dispersion: Array | float
    weights: Array

    def own(self, rows: Block) -> Array:
        """The components' predictors, offset included."""
        own = self.predictors[: self.weights.size]
        return own if rows.offset is None else own + rows.offset

    @property
    def log_prior(self) -> Array:
        """log π_k: that of the mixing weights, of shape (K, 1), or the log-softmax of the gates, of shape (K, n)."""
        if len(self.predictors) == self.weights.size:
            return np.log(self.weights)[:, None]
        gates = self.predictors[self.weights.size :]
        gates = gates - gates.max(axis=0)
        return gates - np.log(np.exp(gates).sum(axis=0))

    def component(self, k: int) -> "Predictive":
        """The distribution of y in the rows of component k."""
        dispersion = np.broadcast_to(self.dispersion, (self.weights.size, self.predictors.shape[1]))
        return Predictive(self.family, self.predictors[k : k + 1], dispersion[k : k + 1], np.ones(1))

    def terms(self, rows: Block) -> Terms:
        return self.family.terms(self.own(rows), self.dispersion, rows)

    def row_terms(self, rows: Block, working_weights: Array | None = None) -> RowTerms:
        """The E-step. A component's terms are the family's, weighted by r_ik. A gate has the score r_ik - π_ik.

        `working_weights` multiply the components' scores and curvatures, where y varies more than its density says.
        """
        own, log_prior = self.terms(rows), self.log_prior
        weights, units, log_likelihood = responsibilities(own.log_density, log_prior, rows)
        working = weights if working_weights is None else weights * working_weights
        scores, curvatures = working * own.score, working * own.curvature
        if len(self.predictors) > self.weights.size:
            prior = np.exp(log_prior)
            expected = prior * units.sum(axis=0)
            scores = np.vstack([scores, units - expected])
            curvatures = np.vstack([curvatures, GATE_BOUND * expected * (1 - prior) + EMPTY])
        return RowTerms(scores, curvatures, weights, units, log_likelihood, own)

    def log_likelihood(self, rows: Block) -> float:
        return responsibilities(self.terms(rows).log_density, self.log_prior, rows).log_likelihood

    def posterior(self, rows: Block) -> tuple[Array, Array]:
        """Each row's probabilities of the components, of shape (K, n), and its probability of being an outlier."""
        return posterior(self.terms(rows).log_density, self.log_prior, rows)

    def has_twins(self, rows: Block) -> bool:
        """Whether two components are all but equal. That is a fixed point of EM, so such a start leads nowhere."""
        terms, (first, second) = self.row_terms(rows), np.triu_indices(self.weights.size, 1)
        differences = np.clip(terms.own.log_density[first] - terms.own.log_density[second], -10, 10)
        weights = terms.rows[first] + terms.rows[second]
        return bool((np.vecdot(differences**2, weights) < TWINS**2 * weights.sum(axis=1)).any())

    def residuals(self, rows: Block) -> Array:
        """The deviance residuals, of shape (K, n). They are close to standard normal in a row's own component."""
        deviance = self.family.deviance(self.own(rows), self.dispersion, rows)
        return np.sign(self.terms(rows).score) * np.sqrt(deviance)

    def moments(self, rows: Block) -> tuple[Array, Array | float]:
        """Each component's mean and variance of y."""
        return self.family.moments(self.own(rows), self.dispersion, rows)

    def mean(self, rows: Block) -> Array:
        return (np.exp(self.log_prior) * self.moments(rows)[0]).sum(axis=0)

    def cdf(self, y: Array, rows: Block) -> Array:
        """P(Y_i ≤ y_i) for each row."""
        return (np.exp(self.log_prior) * self.family.cdf(y, self.own(rows), self.dispersion, rows)).sum(axis=0)

    def quantile(self, level: float, rows: Block) -> Array:
        """The least y at which `cdf` reaches the level."""
        # Chebyshev's inequality brackets every component's quantile, and so the mixture's.
        means, variances = self.moments(rows)
        low = (means - np.sqrt(variances / level)).min(axis=0)
        high = (means + np.sqrt(variances / (1 - level))).max(axis=0)
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            reached = self.cdf(middle, rows) >= level
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return self.family.nearest_value(high)
