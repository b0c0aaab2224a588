"""The score and the observed information of a regression mixture.

The *core* is the set of parameters that are re-estimated beside every coefficient: some free coefficients, the nuisance
parameters and the mixing weights. A *unit* has one membership: it is a group, or else a row.

The observed information is Louis's: the complete-data information, less the variance of each unit's complete-data
score under its responsibilities. With q_gk the score of unit g if it belongs to component k, that variance is
Σ_k r_gk·q_gk·q_gkᵀ - s_g·s_gᵀ, where s_g = Σ_k r_gk·q_gk is the unit's observed score.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.predictive import RowTerms
from regem.engine.subjects.covariance import spent_by_columns
from regem.regression.inference.nuisance import Nuisance
from regem.regression.model import Parameters, RegressionMixture

# A direction with less than this share of a standardised column's information is one that the data do not see.
UNSEEN = 1e-9
TINY = 1e-100


class Inverse(NamedTuple):
    """The pseudo-inverses of some information matrices, and the directions that they leave out, as columns."""

    matrix: Array
    unseen: Array

    @classmethod
    def of(cls, information: Array, scale: Array) -> "Inverse":
        """`scale` (..., s) is each parameter's typical information.

        Away from a maximum a mixture's information can be negative in some direction. Its size then counts.
        """
        inverse_root = 1 / np.sqrt(np.where(scale > TINY, scale, 1))
        values, vectors = np.linalg.eigh(information * inverse_root[..., :, None] * inverse_root[..., None, :])
        seen = np.abs(values) > UNSEEN
        vectors *= inverse_root[..., :, None]
        inverse_values = seen / np.maximum(np.abs(values), UNSEEN)
        return cls((vectors * inverse_values[..., None, :]) @ vectors.mT, vectors * ~seen[..., None, :])


class Core(NamedTuple):
    """A fit on the core's columns. `active` masks its layout's free coefficients that are in the core.

    `controls` (n, c) are further regressors, whose coefficients are free in every component and start from 0.
    """

    parameters: Parameters
    block: Block
    active: Array
    controls: Array


class Information:
    """The score and information of the core at given linear predictors, ready to be enlarged by any column.

    Attributes
    ----------
    embedding : (K, 1 + columns + controls, s)
        Takes a step in the s core parameters to the step in each component's coefficients.
    gate_embedding : like `embedding`
        The same for the gates. Plain mixing weights are gates with only an intercept.
    priors, masses : broadcasts to (K, n), and (n,)
        Each row's probabilities of the components before y is seen, and its weight as an observation of membership.
    scores, curvatures : (K, n)
        The rows' observed scores and complete-data information in each component's linear predictor.
    unit_scores : (units, s)
    sizes, unit_sizes : (K,)
        The degrees of freedom that each component spends in all, and on what varies between units.
    cross_information : (K, n, s)
        vᵀ·cross_information[k] is the information between the core and a column v that joins component k.
    """

    def __init__(self, model: RegressionMixture, core: Core, predictors: Array, at_maximum: bool) -> None:
        parameters, block = core.parameters, core.block
        own, n_rows = slice(model.n_components), len(block.y)
        expectations, self.family = model.expect(parameters, block, predictors), parameters.family
        terms, nuisance = expectations.terms, Nuisance.of(expectations, parameters, block, model.noise, at_maximum)
        # The overdispersion of counts is left out here, and multiplies the variances in the end.
        overdispersion = 1.0 if self.family.has_noise else parameters.noise_std[:, None] ** 2
        self.scores, self.curvatures = terms.scores[own] * overdispersion, nuisance.curvatures * overdispersion
        self.counts, self.unit_counts = terms.rows.sum(axis=1), terms.units.sum(axis=1)
        self.noise_std, self._groups = parameters.noise_std, block.groups
        self._root = parameters.random_root
        self._subjects = terms.subjects and terms.subjects._replace(weights=terms.subjects.weights * overdispersion)
        if block.groups is not None:
            self._members = sparse.csr_array((np.ones(n_rows), (block.groups, np.arange(n_rows))))
        self.unit_weights = block.weights if block.groups is None else None
        self._mass = self.by_unit(terms.units.T).T + TINY
        self._total = np.ones(self._mass.shape[1]) if self.unit_weights is None else self.unit_weights + TINY

        self.embedding, gates, slots = _embeddings(model, core.active, core.controls.shape[1], nuisance.slots)
        self.core, self.gate_embedding = core, gates
        self.priors, self.masses = np.exp(expectations.predictive.log_prior), terms.units.sum(axis=0)
        X = np.hstack([block.X, core.controls])
        size = self.embedding.shape[2]
        complete, missing = np.zeros((2, size, size))
        overall, between = np.zeros((2, model.n_components, size))
        self.unit_scores, self.cross_information = (
            np.zeros((self._total.size, size)),
            np.zeros((model.n_components, n_rows, size)),
        )
        gating = np.flatnonzero(gates.any(axis=(0, 1)))
        gate_terms = _gate_terms(terms, self.priors, X, gates[..., gating])
        for k, (gate_scores, gate_information) in enumerate(gate_terms):
            features = X @ self.embedding[k]
            cross = np.multiply(self.curvatures[k, :, None], features, out=self.cross_information[k])
            of_constant = self.curvatures[k]
            if self._subjects is not None:
                cross -= self._subjects.absorbed_rows(k, features.T).T
                of_constant = of_constant - self._subjects.absorbed_rows(k, np.ones((1, n_rows)))[0]
            gram = features.T @ cross
            overall[k] = gram.diagonal()
            between[k] = (1 / (self.by_unit(of_constant) + TINY)) @ self.by_unit(cross) ** 2
            cross[:, slots[k]] = nuisance.cross[:, k].T
            mixed = np.zeros((size, size))
            mixed[:, slots[k]] = features.T @ nuisance.cross[:, k].T
            complete += gram + mixed + mixed.T
            complete[np.ix_(gating, gating)] += gate_information
            complete[np.ix_(slots[k], slots[k])] += nuisance.information[k]
            features *= self.scores[k, :, None]
            features[:, gating], features[:, slots[k]] = gate_scores, nuisance.scores[:, k].T
            missing += self._add_scores(k, self.by_unit(features))
        self.sizes, self.unit_sizes = (np.array([overall, between]) / (overall.sum(axis=0) + TINY)).sum(axis=2)
        observed = self.unit_scores / self._total[:, None]
        for k, cross in enumerate(self.cross_information):
            cross += self.scores[k, :, None] * self._by_row(observed)
        self.inverse = Inverse.of(complete - missing + self.unit_scores.T @ observed, complete.diagonal())

    def by_unit(self, values: Array) -> Array:
        """The sums of `values` (n, m) over each unit's rows."""
        return values if self._groups is None else self._members @ values

    def of_columns(self, columns: Array) -> tuple[Array, Array]:
        """For columns (m, n) that each join all components: the units' scores (m, K, units), and the information."""
        scores = np.stack([self.by_unit((columns * row).T).T for row in self.scores], axis=1)
        information = (scores / self._total) @ scores.mT
        diagonal = np.arange(len(self.scores))
        information[:, diagonal, diagonal] += columns**2 @ self.curvatures.T - np.vecdot(scores, scores / self._mass)
        if self._subjects is not None:
            information[:, diagonal, diagonal] -= self._subjects.absorbed_squares(columns).T
        return scores, information

    def subject_shares(self, columns: Array) -> Array:
        """For columns (m, n), the share (m, K) of each one's variance that comes from the subjects' random effects."""
        if (subjects := self._subjects) is None or (root := self._root) is None:
            return np.zeros((len(columns), len(self.scores)))
        information = self.curvatures @ (columns**2).T - subjects.absorbed_squares(columns)
        spent = spent_by_columns(subjects, subjects.posterior.crossed(columns), information)
        return np.clip(np.tensordot(spent, root @ root.T).T, 0, 1)

    def _add_scores(self, k: int, scores: Array) -> Array:
        """Take in the units' r_gk·q_gk, and return Σ_g r_gk·q_gk·q_gkᵀ."""
        self.unit_scores += scores
        conditional = scores / self._mass[k, :, None]
        self.cross_information[k] -= self.scores[k, :, None] * self._by_row(conditional)
        return scores.T @ conditional

    def _by_row(self, values: Array) -> Array:
        return values if self._groups is None else values[self._groups]


def _embeddings(
    model: RegressionMixture, active: Array, n_controls: int, nuisance_slots: Array
) -> tuple[Array, Array, Array]:
    """From the core to the components' coefficients and to the gates', and the nuisance parameters' places in it."""
    layout, n_components = model.layout, model.n_components
    n_active, n_weights = np.count_nonzero(active), 0 if model.gated else n_components
    n_nuisance = nuisance_slots.max(initial=-1) + 1
    size, component = n_active + n_weights + n_components * n_controls + n_nuisance, np.arange(n_components)
    embedding = np.zeros((2 * n_components, layout.index.shape[1] + n_controls, size))
    predictor, column = np.nonzero(active[layout.index])
    slots = np.cumsum(active) - 1
    embedding[predictor, column, slots[layout.index[predictor, column]]] = layout.signs[predictor, column]
    if n_weights:
        embedding[n_components + component, 0, n_active + component] = 1
    owner, control = np.indices((n_components, n_controls)).reshape(2, -1)
    embedding[owner, layout.index.shape[1] + control, n_active + n_weights + np.arange(owner.size)] = 1
    return embedding[:n_components], embedding[n_components:], size - n_nuisance + nuisance_slots


def _gate_terms(terms: RowTerms, priors: Array, X: Array, gates: Array) -> Iterator[tuple[Array, Array]]:
    """For each component, the rows' scores and the complete-data information in the gates.

    Membership of k has the score g_k - Σ_l π_l·g_l, with g_l the features of gate l.
    """
    used = np.flatnonzero(gates.any(axis=(0, 2)))
    X, gates = X[:, used], gates[:, used]
    average = sum(prior[:, None] * (X @ gate) for prior, gate in zip(priors, gates, strict=True))
    for k, gate in enumerate(gates):
        features = X @ gate - average
        yield (
            terms.units[k, :, None] * features,
            features.T @ ((terms.units.sum(axis=0) * priors[k])[:, None] * features),
        )
