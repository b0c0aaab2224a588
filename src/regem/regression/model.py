"""The sparse mixture of regressions, on a working set of columns.

The block's X is a column of ones and the working columns. Each linear predictor, whether a component's or a gate's,
gives a weighted least-squares problem, and the layout couples them into one quadratic in units of log-likelihood.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.noise import NoiseRule
from regem.engine.predictive import EMPTY, GATE_BOUND, Predictive, RowTerms
from regem.engine.tuning import Concave, Convex, FixedLambdas, StandardErrors
from regem.families import Family
from regem.penalties.sparse import SparsePenalty
from regem.regression.gram import weighted_grams
from regem.regression.layout import Layout
from regem.regression.missing import MissingSums, as_complete_rows, inflated_variance, marginalized, predictor_variance
from regem.solvers.quadratic import GramQuadratic, Surrogate

# Where the quadratic is only an approximation, a step is shortened until it moves no linear predictor by more than
# this many of its units, in root mean square. A noise level falls to no less than this share in one step.
LONGEST_STEP = 1.0
STEEPEST_FALL = 0.4
# Under a concave penalty a coefficient that separates the responses would grow without end. A normal prior with this
# standard deviation, for one standard deviation of a column, holds it (Gelman and others, 2008).
SEPARATION_PRIOR = 2.5


class Parameters(NamedTuple):
    """`coef` is as the layout describes it. `noise_std`, the root of the dispersion, and `weights` have shape (K,)."""

    coef: Array
    noise_std: Array
    weights: Array
    family: Family

    @property
    def units(self) -> Array:
        """The natural unit of each linear predictor: the noise level where that is on its scale, and otherwise 1."""
        units = np.ones(len(self.coef))
        if self.family.location_scale:
            units[: self.weights.size] = self.noise_std
        return units


class NoiseSums(NamedTuple):
    """Sums over rows for each component. squares/information is the dispersion after one scoring step."""

    squares: Array
    information: Array
    missing: MissingSums | None

    @property
    def mean_square(self) -> Array:
        return self.squares / self.information


class ShapeSums(NamedTuple):
    """The sums of the scores of the family's shape, and of their outer products."""

    score: Array
    information: Array


class Statistics(NamedTuple):
    """Sums over rows: of curvature·xxᵀ and score·x for each predictor, and of the responsibilities."""

    grams: Array
    gradients: Array
    counts: Array
    units: Array
    log_likelihood: float
    noise: NoiseSums
    shape: ShapeSums | None


class Expectations(NamedTuple):
    """The E-step on some rows. Where entries are missing, `weights` are the rows' w, and `rate` is dφ/du."""

    predictive: Predictive
    terms: RowTerms
    weights: Array | None = None
    rate: Array | float = 1.0

    def noise_sums(self, block: Block) -> NoiseSums:
        rows, own, dispersion = self.terms.rows, self.terms.own, self.predictive.dispersion
        if self.weights is None and np.ndim(own.noise_information) == 0 and np.shape(dispersion)[1:] in ((), (1,)):
            # The commonest case needs only two sums over the rows.
            information = rows.sum(axis=1) * (own.noise_information / 2)
            squares = (information + np.vecdot(rows, own.noise_score)) * np.ravel(dispersion)
            return NoiseSums(squares, information + EMPTY**3, None)
        weighted = rows if self.weights is None else rows * self.weights**2
        informative = weighted * (own.noise_information / 2)
        squares = ((informative + weighted * own.noise_score) * dispersion).sum(axis=1)
        missing = None
        if self.weights is not None:
            variance = (informative * self.rate) @ block.hidden
            missing = MissingSums(np.vecdot(rows, self.weights), weighted.sum(axis=1), variance)
        return NoiseSums(squares, informative.sum(axis=1) + EMPTY**3, missing)


@dataclass(frozen=True)
class RegressionMixture:
    """y ~ Σ_k π_k(x)·family(b_k + ⟨x, β_k⟩ + offset).

    Attributes
    ----------
    noise : NoiseRule or None
        How the noise levels are estimated, or None if they stay as they are.
    exact : bool
        Whether the components' log-likelihood is quadratic in their coefficients.
    unit : StandardErrors or FixedLambdas
        What a strength of 1 means. A fixed λ stands in the penalty n_k·λ·|β|/φ_k.
    widened : bool
        Whether the overdispersion of counts widens their density, as a start needs.
    frequencies : bool
        Whether a row stands for as many observations as its weight, of which only one is held out at a time.
    """

    n_components: int
    layout: Layout
    noise: NoiseRule | None
    exact: bool
    form: Concave | Convex
    unit: StandardErrors | FixedLambdas = field(default=StandardErrors())
    widened: bool = False
    frequencies: bool = False

    def on(self, columns: Array) -> "RegressionMixture":
        """The same model on some of its columns."""
        return replace(self, layout=self.layout.on(columns))

    @cached_property
    def penalty(self) -> SparsePenalty:
        return SparsePenalty(self.layout.factors, self.layout.boundaries(), self.form.concavity, self.form.ridge)

    @cached_property
    def gated(self) -> bool:
        return self.layout.index.shape[0] > self.n_components

    def expect(self, parameters: Parameters, block: Block, predictors: Array | None = None) -> Expectations:
        """The E-step, at the parameters' linear predictors unless others are given."""
        coef, noise_std, weights, family = parameters
        dispersion, in_density = noise_std[:, None] ** 2, family.has_noise or self.widened
        predictors = coef @ block.X.T if predictors is None else predictors
        predictive = Predictive(family, predictors, dispersion if in_density else 1.0, weights)
        if block.hidden is None:
            return Expectations(predictive, predictive.row_terms(block, None if in_density else 1 / dispersion))
        variance = predictor_variance(block.hidden, coef[: weights.size])
        predictive, rate = marginalized(predictive, variance, block)
        total = dispersion + rate * (
            variance if block.distrust is None else inflated_variance(coef[: weights.size], block)
        )
        return Expectations(
            predictive, predictive.row_terms(block, predictive.dispersion / total), dispersion / total, rate
        )

    def statistics(self, parameters: Parameters, block: Block) -> Statistics:
        expectations = self.expect(parameters, block)
        terms, shape = expectations.terms, None
        counts = terms.rows.sum(axis=1) + EMPTY
        if terms.own.shape_scores is not None:
            scores, weights = terms.own.shape_scores.reshape(-1, terms.rows.size), terms.rows.ravel()
            shape = ShapeSums(scores @ weights, (scores * weights) @ scores.T)
        return Statistics(
            weighted_grams(np.ascontiguousarray(block.X.T), np.ascontiguousarray(terms.curvatures)),
            terms.scores @ block.X,
            counts,
            counts if terms.units is terms.rows else terms.units.sum(axis=1) + EMPTY,
            terms.log_likelihood,
            expectations.noise_sums(block),
            shape,
        )

    def information(self, parameters: Parameters, statistics: Statistics) -> Array:
        """The variance of each predictor's gradient in a standardised column of noise: n_k/σ_k² for a Gaussian."""
        information = statistics.grams[:, 0, 0] + EMPTY / parameters.units**2
        if self.gated:
            information[self.n_components :] /= GATE_BOUND
        return information

    def informative_rows(self, parameters: Parameters, statistics: Statistics) -> Array:
        """Each component's rows. A censored or coarse value counts only as far as it tells of the noise.

        A row that is predicted far inside its interval costs the slopes nothing, so they could fit the rest exactly.
        """
        if self.exact or not parameters.family.location_scale or statistics.noise.missing is not None:
            return statistics.counts
        return np.minimum(statistics.counts, statistics.noise.information + EMPTY)

    def lambda_weights(self, parameters: Parameters, statistics: Statistics) -> Array:
        """What multiplies each predictor's λ in the log-likelihood: n_k/φ_k for a component, and n for a gate."""
        weights, family = np.full(len(parameters.coef), statistics.units.sum()), parameters.family
        counts = statistics.counts if statistics.noise.missing is None else statistics.noise.missing.weight + EMPTY
        if family.location_scale:
            counts = self.information(parameters, statistics)[: self.n_components]
        weights[: self.n_components] = counts if family.has_noise else counts / parameters.noise_std**2
        return weights

    def scale(self, parameters: Parameters, statistics: Statistics) -> Array:
        """Each free coefficient's threshold at strength 1, gathered over the predictors that it feeds."""
        if isinstance(self.unit, FixedLambdas):
            return self.layout.spread(self.unit.lambdas * self.lambda_weights(parameters, statistics))
        return np.sqrt(self.layout.spread(self.information(parameters, statistics)))

    def copies(self, parameters: Parameters, order: Array) -> Parameters:
        """This model's parameters with component k a copy of component order[k] of another, as far as ties allow."""
        coef = np.zeros(self.layout.index.shape)
        coef[: self.n_components] = parameters.coef[order]
        weights = parameters.weights[order] / np.bincount(order)[order]
        coef[self.n_components :, 0] = np.log(weights) if self.gated else 0
        coef = self.layout.expand(self.layout.contract(coef))
        return Parameters(coef, parameters.noise_std[order], weights, parameters.family)

    def quadratic(self, parameters: Parameters, statistics: Statistics) -> GramQuadratic:
        """Minus the expected complete log-likelihood, to second order in the free coefficients."""
        quadratic = self.layout.quadratic(statistics.grams, statistics.gradients, parameters.coef)
        # A measurement cannot be separated, and its slopes may be any number of noise levels.
        first = self.n_components if parameters.family.location_scale else 0
        if first < len(parameters.coef) and isinstance(self.form, Concave):
            held = self.layout.index[first:, 1:].ravel()
            quadratic.gram[held, held] += SEPARATION_PRIOR**-2
        return quadratic

    def surrogate(self, parameters: Parameters, statistics: Statistics) -> Surrogate:
        start = self.layout.contract(parameters.coef)
        return Surrogate(self.quadratic(parameters, statistics), start, self.scale(parameters, statistics))

    def update(self, parameters: Parameters, statistics: Statistics, free: Array) -> Parameters:
        """Take the step δ, which gains ⟨g, δ⟩ - ½·δᵀGδ in log-likelihood, and then update the other parameters."""
        coef, own = self.layout.expand(free), slice(self.n_components)
        step = coef - parameters.coef
        curve = np.vecdot(step, np.vecdot(statistics.grams, step[:, None]))
        slope = np.vecdot(step, statistics.gradients)
        if self.gated or not self.exact:
            lengths = np.abs(curve) / (statistics.grams[:, 0, 0] * parameters.units**2 + EMPTY)
            length = np.sqrt(lengths[self.n_components * self.exact :].max())
            if length > LONGEST_STEP:
                share = LONGEST_STEP / length
                coef, slope, curve = parameters.coef + share * step, share * slope, share**2 * curve
        noise_std, family = parameters.noise_std, parameters.family
        if self.noise is not None:
            sizes, change = self._degrees_of_freedom(coef, statistics), (curve - 2 * slope)[own] * noise_std**2
            counts = self.informative_rows(parameters, statistics)
            squares, counts = residual_squares(statistics.noise, counts, coef[own], sizes, change)
            if family.has_noise and not self.exact:
                squares = np.maximum(squares, counts * (STEEPEST_FALL * noise_std) ** 2)
            noise_std = self.noise.step(noise_std, squares, counts, sizes)
        if statistics.shape is not None:
            family = family.with_shape(family.shape + family.shape_step(*statistics.shape))
        return Parameters(coef, noise_std, statistics.units / statistics.units.sum(), family)

    def _degrees_of_freedom(self, coef: Array, statistics: Statistics) -> Array:
        """Each component's number of coefficients, of which one under a standard error counts in proportion.

        A count that jumped as a coefficient entered would raise the noise level, push the coefficient out again, and
        never settle.
        """
        own = slice(self.n_components)
        errors = np.abs(coef[own]) * np.sqrt(statistics.grams[own, 0, :1])
        errors[:, 0] = 1
        return np.vecdot(np.minimum(errors, 1), self.shares)

    @cached_property
    def shares(self) -> Array:
        """Each component's share of each of its coefficients."""
        index = self.layout.index[: self.n_components]
        return 1 / np.bincount(index.ravel())[index]


def residual_squares(
    sums: NoiseSums, counts: Array, coef: Array, sizes: Array, change: Array | float = 0.0
) -> tuple[Array, Array]:
    """Each component's residual sum of squares after a step that changed it by `change`, and the rows behind it."""
    if sums.missing is None:
        return counts * sums.mean_square + change, counts
    mean_square = sums.mean_square + change / (sums.missing.weight + EMPTY)
    return as_complete_rows(sums.missing, mean_square, sums.information, coef, sizes)
