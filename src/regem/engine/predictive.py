"""The distribution that a mixture of regressions gives to the y of some rows, and the E-step that follows from it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block, total
from regem.engine.responsibilities import of_subjects, posterior, responsibilities
from regem.engine.subjects.integration import Integral, Integrand
from regem.engine.subjects.posterior import Effects, Subjects
from regem.families import Family, Gaussian, Terms

# A component that loses all its rows keeps this many, so that its parameters stay finite.
EMPTY = 1e-10
# The gates take their steps at once, so each uses the bound diag(π) - ππᵀ ≼ 2·diag(π(1-π)) on their curvature.
GATE_BOUND = 2.0
# Two components are twins if their log-densities of the rows differ by less than this, in root mean square.
TWINS = 0.2
# This many halvings of a bracket reach the precision of a float64.
BISECTIONS = 64
# The quadrature nodes and weights with which a prediction integrates over an unknown standard normal random effect.
PLACES = np.linspace(-6, 6, 49)
MASSES = np.exp(-(PLACES**2) / 2) / np.exp(-(PLACES**2) / 2).sum()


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
    subjects : Subjects or None
        With random effects, what they take off the information that `curvatures` gives to a subject's rows.
    """

    scores: Array
    curvatures: Array
    rows: Array
    units: Array
    log_likelihood: float
    own: Terms
    subjects: Subjects | None = None

    def information_times(self, k: int, columns: Array) -> Array:
        """The rows' information in predictor k, which is diagonal without random effects, times `columns` (m, n)."""
        weighted = columns * self.curvatures[k]
        if self.subjects is not None and k < len(self.rows):
            weighted -= self.subjects.absorbed_rows(k, columns)
        return weighted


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
    effects : Effects or None
        The random effects, which the likelihood integrates out for each group of rows.
    uncertainty : broadcasts to (K, n), or None
        The variance that those add to each row's predictor in a prediction.
    """

    family: Family
    predictors: Array
    dispersion: Array | float
    weights: Array
    effects: Effects | None = None
    uncertainty: Array | None = None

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
        shape, own = (self.weights.size, self.predictors.shape[1]), slice(k, k + 1)
        dispersion = np.broadcast_to(self.dispersion, shape)[own]
        uncertainty = None if self.uncertainty is None else np.broadcast_to(self.uncertainty, shape)[own]
        return Predictive(self.family, self.predictors[own], dispersion, np.ones(1), self.effects, uncertainty)

    def terms(self, rows: Block) -> Terms:
        if self.effects is not None:
            return self._integral(rows).terms
        return self.family.terms(self.own(rows), self.dispersion, rows)

    def row_terms(self, rows: Block, working_weights: Array | None = None) -> RowTerms:
        """The E-step. A component's terms are the family's, weighted by r_ik. A gate has the score r_ik - π_ik.

        `working_weights` multiply the components' scores and curvatures, where y varies more than its density says.
        They have no place beside random effects, which tie the rows of a subject together.
        """
        log_prior, subjects = self.log_prior, None
        if self.effects is None:
            own = self.terms(rows)
            weights, units, log_likelihood = responsibilities(own.log_density, log_prior, rows)
        else:
            integral, working_weights = self._integral(rows), None
            shares, units, log_likelihood = of_subjects(integral.log_density, log_prior, rows)
            subjects = Subjects(integral.posterior, shares * integral.usual, integral.information, integral.gradients)
            own, weights = (
                integral.terms,
                subjects.weights.take(rows.units, axis=1) * (integral.inliers * rows.row_weights),
            )
        working = weights if working_weights is None else weights * working_weights
        scores, curvatures = working * own.score, working * own.curvature
        if len(self.predictors) > self.weights.size:
            prior = np.exp(log_prior)
            expected = prior * units.sum(axis=0)
            scores = np.vstack([scores, units - expected])
            curvatures = np.vstack([curvatures, GATE_BOUND * expected * (1 - prior) + EMPTY])
        return RowTerms(scores, curvatures, weights, units, log_likelihood, own, subjects)

    def log_likelihood(self, rows: Block) -> float:
        if self.effects is not None:
            return self.row_terms(rows).log_likelihood
        return responsibilities(self.terms(rows).log_density, self.log_prior, rows).log_likelihood

    def posterior(self, rows: Block) -> tuple[Array, Array]:
        """Each row's probabilities of the components, of shape (K, n), and its probability of being an outlier."""
        if self.effects is None:
            return posterior(self.terms(rows).log_density, self.log_prior, rows)
        integral = self._integral(rows)
        unassigned = rows._replace(responsibilities=None)
        shares = of_subjects(integral.log_density, self.log_prior, unassigned)[0][:, rows.units]
        # A subject that has no weight keeps its prior probabilities.
        shares = np.where(shares.any(axis=0), shares, np.exp(self.log_prior))
        inliers = integral.inliers * integral.usual[:, rows.units]
        return shares, 1 - (shares * inliers).sum(axis=0)

    def given(self, rows: Block) -> "Predictive":
        """What the mixture says of each row once the y of its subject's rows are known, as far as they have weight."""
        own, uncertainty = self.predictors[: self.weights.size], None
        if self.effects is not None:
            integral = self._integral(rows)
            known, usual = integral.posterior, integral.usual[:, rows.units] > 0
            own = own + usual * known.along_rows(known.means)
            uncertainty = np.where(usual, known.variances, self.effects.variance)
        shares = np.where(np.bincount(rows.units, rows.row_weights)[rows.units] > 0, self.posterior(rows)[0], np.nan)
        gates = np.where(np.isnan(shares), self.log_prior, np.log(shares + np.finfo(float).tiny))
        return self._replace(predictors=np.vstack([own, gates]), effects=None, uncertainty=uncertainty)

    def has_twins(self, rows: Block) -> bool:
        """Whether two components are all but equal. That is a fixed point of EM, so such a start leads nowhere."""
        terms, (first, second) = self.row_terms(rows), np.triu_indices(self.weights.size, 1)
        differences = np.clip(terms.own.log_density[first] - terms.own.log_density[second], -10, 10)
        weights = terms.rows[first] + terms.rows[second]
        return bool((np.vecdot(differences**2, weights) < TWINS**2 * weights.sum(axis=1)).any())

    def residuals(self, rows: Block) -> Array:
        """The deviance residuals, of shape (K, n). They are close to standard normal in a row's own component.

        With random effects they are taken from the subject's own regression.
        """
        if self.effects is not None:
            return self.given(rows).residuals(rows)
        deviance = self.family.deviance(self.own(rows), self.dispersion, rows)
        return np.sign(self.terms(rows).score) * np.sqrt(deviance)

    def moments(self, rows: Block) -> tuple[Array, Array | float]:
        """Each component's mean and variance of y."""
        if self.uncertainty is None:
            return self.family.moments(self.own(rows), self.dispersion, rows)
        mean = self._averaged(lambda own, dispersion: self.family.moments(own, dispersion, rows)[0], rows)

        def squared_error(predictors: Array, dispersion: Array | float) -> Array:
            own, variance = self.family.moments(predictors, dispersion, rows)
            return variance + (own - mean) ** 2

        return mean, self._averaged(squared_error, rows)

    def mean(self, rows: Block) -> Array:
        return (np.exp(self.log_prior) * self.moments(rows)[0]).sum(axis=0)

    def cdf(self, y: Array, rows: Block) -> Array:
        """P(Y_i ≤ y_i) for each row."""
        below = self._averaged(lambda own, dispersion: self.family.cdf(y, own, dispersion, rows), rows)
        return (np.exp(self.log_prior) * below).sum(axis=0)

    def quantile(self, level: Array | float, rows: Block) -> Array:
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

    def simulated(self, rows: Block, generator: np.random.Generator) -> Block:
        """The rows with a y that is drawn from the mixture. A row that was censored is censored at the same value."""
        own, units = self.predictors[: self.weights.size], rows.units
        chances = generator.random(units.max() + 1)[units]
        chosen = (chances > np.exp(self.log_prior).cumsum(axis=0)[:-1]).sum(axis=0), np.arange(units.size)
        predictors, dispersion = own[chosen], np.broadcast_to(self.dispersion, own.shape)[chosen]
        if self.effects is not None:
            design, root = self.effects
            effects = root @ generator.normal(size=(len(root), units.max() + 1))
            predictors += (design * effects[:, units]).sum(axis=0)
        one = Predictive(self.family, predictors[None], dispersion[None], np.ones(1))
        y = one.quantile(generator.random(units.size), rows)
        if rows.censored is None:
            return rows._replace(y=y)
        beyond = rows.censored * (y - rows.y) > 0
        return rows._replace(y=np.where(beyond, rows.y, y), censored=rows.censored * beyond)

    def _integral(self, rows: Block) -> Integral:
        assert self.effects is not None
        return Integrand(self.family, self.own(rows), self.dispersion, self.effects, rows).integral()

    def _averaged(self, function: Callable[[Array, Array | float], Array], rows: Block) -> Array:
        """The mean of a function of the predictors and the dispersion, over the uncertainty of the former."""
        own = self.own(rows)
        if self.uncertainty is None:
            return function(own, self.dispersion)
        if isinstance(self.family, Gaussian):
            return function(own, self.dispersion + self.uncertainty)
        std = np.sqrt(self.uncertainty)
        return total(mass * function(own + at * std, self.dispersion) for at, mass in zip(PLACES, MASSES, strict=True))
