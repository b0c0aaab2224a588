"""The general sparse mixture of regressions, on a working set of columns.

The block's X is a column of ones and the working columns. Each linear predictor, whether a component's or a gate's,
gives a weighted least-squares problem, and the layout couples them into one quadratic in units of log-likelihood.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.noise import NoiseRule
from regem.engine.row_terms import EMPTY, GATE_BOUND, RowTerms, row_terms
from regem.families.base import Family
from regem.penalties.sparse import SparsePenalty
from regem.regression.gram import weighted_grams
from regem.regression.layout import Layout
from regem.regression.missing import (
    HiddenSums,
    blur,
    discount,
    distrust_ratio,
    hidden_sums,
    hidden_variance,
    noise_evidence,
)
from regem.solvers.quadratic import GramQuadratic, Surrogate

# An IRLS step is shortened until it moves no linear predictor by more than this, in root mean square.
LONGEST_STEP = 1.0
# A concave penalty lets a separating coefficient grow without end. A normal prior with this precision holds it.
SEPARATION_PRECISION = 0.01


class Parameters(NamedTuple):
    """`coef` as the layout describes it; `noise_std` is the root of the dispersion. Both others have shape (K,)."""

    coef: Array
    noise_std: Array
    weights: Array


class Statistics(NamedTuple):
    """Sums over rows: of curvature·xxᵀ and score·x for each predictor, and of the rest for each component."""

    grams: Array
    gradients: Array
    deviances: Array
    counts: Array
    units: Array
    log_likelihood: float
    hidden: HiddenSums | None = None


@dataclass(frozen=True)
class RegressionMixture:
    """y ~ Σ_k π_k(x)·family(b_k + ⟨x, β_k⟩ + offset).

    `unit` says what a strength of 1 means. None: one standard error of each coefficient's gradient, at the current
    noise level. An array, one entry a predictor: that λ, in the penalty n_k·λ·|β|/φ_k. `dispersed` puts the dispersion
    of counts in their density.
    """

    family: Family
    n_components: int
    layout: Layout
    noise: NoiseRule | None
    concavity: float = math.inf
    ridge: float = 0.0
    unit: Array | None = None
    dispersed: bool = False

    def on(self, columns: Array) -> "RegressionMixture":
        """The same model on some of its columns."""
        return replace(self, layout=self.layout.on(columns))

    @cached_property
    def penalty(self) -> SparsePenalty:
        return SparsePenalty(self.layout.factors, self.layout.boundaries(), self.concavity, self.ridge)

    @cached_property
    def gated(self) -> bool:
        return self.layout.index.shape[0] > self.n_components

    def dispersion(self, parameters: Parameters) -> Array | float:
        """The φ of a complete row's density."""
        return parameters.noise_std[:, None] ** 2 if self.family.has_noise or self.dispersed else 1.0

    def row_terms(self, parameters: Parameters, block: Block) -> RowTerms:
        return self.terms_at(parameters.coef @ block.X.T, parameters, block)

    def terms_at(self, predictors: Array, parameters: Parameters, block: Block) -> RowTerms:
        """The rows' terms at the given linear predictors."""
        dispersion = self.dispersion(parameters)
        if block.hidden is None:
            return row_terms(self.family, predictors, dispersion, parameters.weights, block)
        variance = hidden_variance(block.hidden, parameters.coef[: self.n_components])
        predictors, added = blur(self.family, predictors, variance, block)
        terms = row_terms(self.family, predictors, dispersion + added, parameters.weights, block)
        if block.distrust is not None:
            added = added * distrust_ratio(variance, parameters.coef[: self.n_components], block)
        return discount(terms, parameters.noise_std, added)

    def statistics(self, parameters: Parameters, block: Block) -> Statistics:
        terms = self.row_terms(parameters, block)
        counts = terms.rows.sum(axis=1) + EMPTY
        return Statistics(
            weighted_grams(np.ascontiguousarray(block.X.T), np.ascontiguousarray(terms.curvatures)),
            terms.scores @ block.X,
            np.vecdot(terms.rows, terms.deviances),
            counts,
            counts if terms.units is terms.rows else terms.units.sum(axis=1) + EMPTY,
            terms.log_likelihood,
            hidden_sums(terms, block),
        )

    def precisions(self, parameters: Parameters) -> Array:
        """1/φ of each predictor."""
        precisions = parameters.noise_std**-2.0
        return np.concatenate([precisions, np.ones(self.n_components)]) if self.gated else precisions

    def information(self, statistics: Statistics, precisions: Array) -> Array:
        """The variance of each predictor's gradient in a standardised column of noise: n_k/σ_k² for a Gaussian."""
        information = (statistics.grams[:, 0, 0] + EMPTY) * precisions
        information[self.n_components :] /= GATE_BOUND
        return information

    def exposure(self, statistics: Statistics, precisions: Array) -> Array:
        """What multiplies each predictor's λ in the log-likelihood: n_k/φ_k, or n for a gate."""
        counts = np.resize(
            statistics.counts if statistics.hidden is None else statistics.hidden.weight, precisions.size
        )
        counts[self.n_components :] = statistics.units.sum()
        return counts * precisions

    def scale(self, statistics: Statistics, precisions: Array) -> Array:
        """Each free coefficient's threshold at strength 1, gathered over the predictors that it feeds."""
        if self.unit is None:
            return np.sqrt(self.layout.spread(self.information(statistics, precisions)))
        return self.layout.spread(self.unit * self.exposure(statistics, precisions))

    def copies(self, parameters: Parameters, order: Array) -> Parameters:
        """This model's parameters with component k a copy of component order[k] of another, as far as ties allow."""
        coef = np.zeros(self.layout.index.shape)
        coef[: self.n_components] = parameters.coef[order]
        weights = parameters.weights[order] / np.bincount(order)[order]
        coef[self.n_components :, 0] = np.log(weights) if self.gated else 0
        return Parameters(self.layout.expand(self.layout.contract(coef)), parameters.noise_std[order], weights)

    def quadratic(self, parameters: Parameters, statistics: Statistics) -> GramQuadratic:
        """Minus the expected complete log-likelihood, to second order in the free coefficients."""
        precisions = self.precisions(parameters)
        quadratic = self.layout.quadratic(statistics.grams, statistics.gradients, precisions, parameters.coef)
        if self._approximate.size and self.concavity < math.inf:
            held = self.layout.index[self._approximate, 1:].ravel()
            quadratic.gram[held, held] += SEPARATION_PRECISION
        return quadratic

    def surrogate(self, parameters: Parameters, statistics: Statistics) -> Surrogate:
        scale = self.scale(statistics, self.precisions(parameters))
        return Surrogate(self.quadratic(parameters, statistics), self.layout.contract(parameters.coef), scale)

    def update(self, parameters: Parameters, statistics: Statistics, free: Array) -> Parameters:
        """Take the step δ. The deviance after it is deviance - 2⟨g, δ⟩ + δᵀGδ, exactly so for a Gaussian."""
        coef, own = self.layout.expand(free), slice(self.n_components)
        step = coef - parameters.coef
        curve = np.vecdot(step, np.vecdot(statistics.grams, step[:, None]))
        slope = np.vecdot(step, statistics.gradients)
        if self._approximate.size:
            length = np.sqrt(np.abs(curve / (statistics.grams[:, 0, 0] + EMPTY))[self._approximate].max())
            if length > LONGEST_STEP:
                share = LONGEST_STEP / length
                coef, slope, curve = parameters.coef + share * step, share * slope, share**2 * curve
        noise_std = parameters.noise_std
        if self.noise is not None:
            change, sizes = (curve - 2 * slope)[own], self._sizes(coef, statistics, noise_std)
            deviances, counts = statistics.deviances + change, statistics.counts
            if statistics.hidden is not None:
                deviances, counts = noise_evidence(statistics.hidden, coef[own], change, sizes)
            noise_std = self.noise.step(noise_std, deviances, counts, sizes)
        return Parameters(coef, noise_std, statistics.units / statistics.units.sum())

    def _sizes(self, coef: Array, statistics: Statistics, noise_std: Array) -> Array:
        """Each component's degrees of freedom.

        A coefficient under one standard error counts in proportion. A count that jumped as a coefficient entered would
        raise the noise level, push the coefficient out again, and never settle.
        """
        own = slice(self.n_components)
        errors = np.abs(coef[own]) * (np.sqrt(statistics.grams[own, 0, 0]) / noise_std)[:, None]
        errors[:, 0] = 1
        return np.vecdot(np.minimum(errors, 1), self._shares)

    @cached_property
    def _shares(self) -> Array:
        """Each component's share of each of its coefficients."""
        index = self.layout.index[: self.n_components]
        return 1 / np.bincount(index.ravel())[index]

    @cached_property
    def _approximate(self) -> Array:
        """The predictors whose quadratic is a step of IRLS."""
        return np.arange(self.n_components if self.family.has_noise else 0, self.layout.index.shape[0])
