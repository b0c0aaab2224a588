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
from regem.engine.subjects.covariance import CovarianceSums, spent_by_columns
from regem.engine.subjects.posterior import Effects, Subjects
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
# In the M-step a selected slope has at least this share of the curvature that a column of noise would have.
LEAST_CURVATURE_SHARE = 0.7
# With random effects, a column's threshold rests on at least this share of the information in the intercept.
LEAST_COLUMN_SHARE = 1e-6


class Parameters(NamedTuple):
    """`coef` is as the layout describes it. `noise_std`, the root of the dispersion, and `weights` have shape (K,).

    `random_root` is a square root of the covariance of any random effects.
    """

    coef: Array
    noise_std: Array
    weights: Array
    family: Family
    random_root: Array | None = None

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
    """Sums over rows: of curvature·xxᵀ and score·x for each predictor, and of the responsibilities.

    `curvatures` is the sum of the curvatures. Random effects take information out of the Gram matrices, but not out
    of it. `spent` is then what each coefficient takes from the subjects, as `spent_by_columns` gives it.
    """

    grams: Array
    gradients: Array
    counts: Array
    units: Array
    log_likelihood: float
    noise: NoiseSums
    shape: ShapeSums | None
    curvatures: Array
    covariance: CovarianceSums | None = None
    spent: Array | None = None

    @property
    def column_shares(self) -> Array | None:
        """With random effects, each predictor's information in each column over that which `curvatures` gives."""
        return None if self.covariance is None else information_shares(np.einsum("kjj->kj", self.grams), self)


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
            variance = (informative * self.rate) @ block.imputation_variance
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
    holds_covariance : bool
        Whether the covariance of any random effects stays as it is.
    restricted : bool
        Whether that covariance allows for the degrees of freedom of the coefficients.
    """

    n_components: int
    layout: Layout
    noise: NoiseRule | None
    exact: bool
    form: Concave | Convex
    unit: StandardErrors | FixedLambdas = field(default=StandardErrors())
    widened: bool = False
    frequencies: bool = False
    holds_covariance: bool = False
    restricted: bool = False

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
        coef, noise_std, weights, family, root = parameters
        dispersion, in_density = noise_std[:, None] ** 2, family.has_noise or self.widened
        predictors = coef @ block.X.T if predictors is None else predictors
        effects = None if root is None or block.random is None else Effects(np.ascontiguousarray(block.random.T), root)
        predictive = Predictive(family, predictors, dispersion if in_density else 1.0, weights, effects)
        if block.imputation_variance is None:
            return Expectations(predictive, predictive.row_terms(block, None if in_density else 1 / dispersion))
        variance = predictor_variance(block.imputation_variance, coef[: weights.size])
        predictive, rate = marginalized(predictive, variance, block)
        total = dispersion + rate * (
            variance if block.variance_inflation is None else inflated_variance(coef[: weights.size], block)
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
        statistics = Statistics(
            grams := weighted_grams(np.ascontiguousarray(block.X.T), np.ascontiguousarray(terms.curvatures)),
            terms.scores @ block.X,
            counts,
            counts if terms.units is terms.rows else terms.units.sum(axis=1) + EMPTY,
            terms.log_likelihood,
            expectations.noise_sums(block),
            shape,
            grams[:, 0, 0],
        )
        return statistics if terms.subjects is None else self._with_subjects(statistics, terms.subjects, block)

    def _with_subjects(self, statistics: Statistics, subjects: Subjects, block: Block) -> Statistics:
        """The statistics whose Gram matrices are XᵀV⁻¹X. A fit with no penalty is plain maximum likelihood."""
        grams, own, crossed = statistics.grams.copy(), slice(self.n_components), subjects.posterior.crossed(block.X.T)
        factors = subjects.absorbed(crossed)
        grams[own] -= factors @ factors.mT
        spent = spent_by_columns(subjects, crossed, np.einsum("kjj->kj", grams[own])) if self.restricted else None
        return statistics._replace(grams=grams, covariance=CovarianceSums.of(subjects), spent=spent)

    def information(self, parameters: Parameters, statistics: Statistics) -> Array:
        """The variance of each predictor's gradient in a standardised column of noise: n_k/σ_k² for a Gaussian."""
        information = statistics.curvatures + EMPTY / parameters.units**2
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

    def scale(self, parameters: Parameters, statistics: Statistics, shares: Array | None = None) -> Array:
        """Each free coefficient's threshold at strength 1, gathered over the predictors that it feeds.

        With random effects it follows the column's own information. `shares` replaces the statistics' `column_shares`.
        """
        shares = statistics.column_shares if shares is None else shares
        if isinstance(self.unit, FixedLambdas):
            thresholds = self.unit.lambdas * self.lambda_weights(parameters, statistics)
            return self.layout.spread(thresholds, None if shares is None else np.sqrt(shares))
        return np.sqrt(self.layout.spread(self.information(parameters, statistics), shares))

    def copies(self, parameters: Parameters, order: Array) -> Parameters:
        """This model's parameters with component k a copy of component order[k] of another, as far as ties allow."""
        coef = np.zeros(self.layout.index.shape)
        coef[: self.n_components] = parameters.coef[order]
        weights = parameters.weights[order] / np.bincount(order)[order]
        coef[self.n_components :, 0] = np.log(weights) if self.gated else 0
        coef = self.layout.expand(self.layout.contract(coef))
        return parameters._replace(coef=coef, noise_std=parameters.noise_std[order], weights=weights)

    def quadratic(self, parameters: Parameters, statistics: Statistics) -> GramQuadratic:
        """Minus the expected complete log-likelihood, to second order in the free coefficients."""
        quadratic = self.layout.quadratic(statistics.grams, statistics.gradients, parameters.coef)
        # A measurement cannot be separated, and its slopes may be any number of noise levels.
        first = self.n_components if parameters.family.location_scale else 0
        if first < len(parameters.coef) and isinstance(self.form, Concave):
            held = self.layout.index[first:, 1:].ravel()
            quadratic.gram[held, held] += SEPARATION_PRIOR**-2
        elif self.gated:
            # A convex penalty holds a gate by itself, unless the gate is free of it.
            gates = self.layout.index[self.n_components :, 1:].ravel()
            quadratic.gram[gates, gates] += (self.layout.factors[gates] == 0) * SEPARATION_PRIOR**-2
        return quadratic

    def surrogate(self, parameters: Parameters, statistics: Statistics) -> Surrogate:
        start, scale = self.layout.contract(parameters.coef), self.scale(parameters, statistics)
        quadratic = self.quadratic(parameters, statistics)
        if not self.exact and isinstance(self.form, Concave) and isinstance(self.unit, StandardErrors):
            # The curvature in a slope vanishes as it separates the responses. MCP would then take it for a small one
            # and drop it, so a proximal term, which moves no stationary point, keeps the curvature up.
            lacking = LEAST_CURVATURE_SHARE * scale**2 - quadratic.gram.diagonal()
            added = np.maximum(lacking, 0) * ((start != 0) & (self.layout.factors > 0))
            quadratic.gram.flat[:: start.size + 1] += added
            quadratic.linear[:] += added * start
        return Surrogate(quadratic, start, scale)

    def update(self, parameters: Parameters, statistics: Statistics, free: Array) -> Parameters:
        """Take the step δ, which gains ⟨g, δ⟩ - ½·δᵀGδ in log-likelihood, and then update the other parameters."""
        coef, own = self.layout.expand(free), slice(self.n_components)
        step = coef - parameters.coef
        curve = np.vecdot(step, np.vecdot(statistics.grams, step[:, None]))
        slope = np.vecdot(step, statistics.gradients)
        if self.gated or not self.exact:
            lengths = np.abs(curve) / (statistics.curvatures * parameters.units**2 + EMPTY)
            length = np.sqrt(lengths[self.n_components * self.exact :].max())
            if length > LONGEST_STEP:
                share = LONGEST_STEP / length
                coef, slope, curve = parameters.coef + share * step, share * slope, share**2 * curve
        noise_std, family, root = parameters.noise_std, parameters.family, parameters.random_root
        if self.noise is not None:
            if root is None:
                sizes, change = self._spending(coef, statistics).sum(axis=1), (curve - 2 * slope)[own] * noise_std**2
            else:
                # The step's gain is partly the subjects' effects', so the noise level follows it one step later.
                sizes, change = self._spent_on_rows(coef, root, statistics), 0.0
            counts = self.informative_rows(parameters, statistics)
            if root is not None and self.exact and statistics.noise.missing is None:
                counts = statistics.noise.information + EMPTY
            squares, counts = residual_squares(statistics.noise, counts, coef[own], sizes, change)
            if family.has_noise and not self.exact:
                squares = np.maximum(squares, counts * (STEEPEST_FALL * noise_std) ** 2)
            noise_std = self.noise.step(noise_std, squares, counts, sizes)
        if statistics.shape is not None:
            family = family.with_shape(family.shape + family.shape_step(*statistics.shape))
        weights = statistics.units / statistics.units.sum()
        if root is not None and statistics.covariance is not None and not self.holds_covariance:
            change = weights @ (noise_std / parameters.noise_std) ** 2 - 1 if family.location_scale else 0.0
            coarseness = 0.0 if self.exact else weights @ parameters.units[own] ** -2
            root = statistics.covariance.step(root, self.spent(coef, statistics).sum(axis=0), change, coarseness)
        return Parameters(coef, noise_std, weights, family, root)

    def spent(self, coef: Array, statistics: Statistics) -> Array:
        """What each component's coefficients take from the subjects, of shape (K, q, q), if the fit is `restricted`."""
        if statistics.spent is None:
            return np.zeros((self.n_components, 1, 1))
        return np.einsum("kj,kjab->kab", self._spending(coef, statistics), statistics.spent)

    def _spent_on_rows(self, coef: Array, root: Array, statistics: Statistics) -> Array:
        """Each component's degrees of freedom that the subjects do not bear."""
        if statistics.spent is None:
            return np.zeros(self.n_components)
        on_subjects = np.tensordot(self.spent(coef, statistics), root @ root.T)
        return np.maximum(self._spending(coef, statistics).sum(axis=1) - on_subjects, 0)

    def _spending(self, coef: Array, statistics: Statistics) -> Array:
        """The degrees of freedom of the components' coefficients. One under a standard error counts in proportion.

        A count that jumped as a coefficient entered would raise the noise level, push the coefficient out again, and
        never settle.
        """
        own = slice(self.n_components)
        information, shares = statistics.curvatures[own, None], statistics.column_shares
        errors = np.abs(coef[own]) * np.sqrt(information if shares is None else information * shares[own])
        errors[:, 0] = 1
        return np.minimum(errors, 1) * self.shares

    @cached_property
    def shares(self) -> Array:
        """Each component's share of each of its coefficients."""
        index = self.layout.index[: self.n_components]
        return 1 / np.bincount(index.ravel())[index]


def information_shares(information: Array, statistics: Statistics) -> Array:
    """The components' information in some columns as shares of their summed curvatures, and 1 for the gates."""
    n_components, curvatures = statistics.counts.size, statistics.curvatures[:, None] + np.finfo(float).tiny
    shares = np.ones((len(curvatures), information.shape[1]))
    least = LEAST_COLUMN_SHARE * np.maximum(
        statistics.grams[:n_components, 0, :1], EMPTY**2 * curvatures[:n_components]
    )
    shares[:n_components] = np.maximum(information[:n_components], least) / curvatures[:n_components]
    return shares


def residual_squares(
    sums: NoiseSums, counts: Array, coef: Array, sizes: Array, change: Array | float = 0.0
) -> tuple[Array, Array]:
    """Each component's residual sum of squares after a step that changed it by `change`, and the rows behind it."""
    if sums.missing is None:
        return counts * sums.mean_square + change, counts
    mean_square = sums.mean_square + change / (sums.missing.weight + EMPTY)
    return as_complete_rows(sums.missing, mean_square, sums.information, coef, sizes)
