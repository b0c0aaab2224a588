"""The scores and the information of the parameters beside the coefficients: the noise levels, the family's shape
and the covariance of any random effects.

A family states only first derivatives in them, and the second ones are taken by finite differences.
"""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.noise import NoiseRule
from regem.engine.predictive import EMPTY, RowTerms
from regem.regression.model import Expectations, Parameters

STEP = 1e-5


class Nuisance(NamedTuple):
    """The complete-data terms in each component's m nuisance parameters, weighted by the responsibilities.

    Attributes
    ----------
    slots : (K, m)
        The number of each parameter among all of them. Components may share one.
    scores, cross : (m, K, n)
        Each row's score, and its information between the parameter and the linear predictor.
    information : (K, m, m)
    curvatures : (K, n)
        The observed information in the linear predictor, where the fit may have used an approximation.
    """

    slots: Array
    scores: Array
    cross: Array
    information: Array
    curvatures: Array

    @classmethod
    def of(
        cls, expectations: Expectations, parameters: Parameters, block: Block, noise: NoiseRule | None, at_maximum: bool
    ) -> "Nuisance":
        """Twice a slope's score is part of its information with log σ. That is mere noise, except `at_maximum`.

        Where the predictor's unit is arbitrary, the noise level is held fixed. The intercepts stand for the first
        parameter of the shape.
        """
        predictive, terms = expectations.predictive, expectations.terms
        family, own, dispersion, base = predictive.family, predictive.own(block), predictive.dispersion, terms.own
        n_components, curvatures = len(own), terms.curvatures[: len(own)]
        if family.has_noise and not family.is_quadratic(block) and predictive.effects is None:
            step = STEP * parameters.units[:n_components, None]
            observed = (base.score - family.terms(own + step, dispersion, block).score) / step
            curvatures = curvatures * np.maximum(observed, 0) / base.curvature

        has_level = noise is not None and family.has_noise and not family.free_scale
        shapes = np.eye(family.shape.size)[int(family.free_scale) :]
        # Missing covariates add to the dispersion, of which only this share moves with σ².
        share = parameters.noise_std[:, None] ** 2 / dispersion
        nearby = [predictive._replace(dispersion=dispersion * (1 + 2 * STEP * share))] if has_level else []
        nearby += [predictive._replace(family=family.with_shape(family.shape + STEP * unit)) for unit in shapes]
        n_own, stretches = len(nearby), np.empty((0, 0, 0))
        if (effects := predictive.effects) is not None:
            stretches = _stretches(len(effects.root))
            roots = effects.root + STEP * effects.root @ stretches
            nearby += [predictive._replace(effects=effects._replace(root=root)) for root in roots]
        moved = [near.row_terms(block) for near in nearby]

        def scores_of(at: RowTerms) -> Array:
            of_level = [share * at.own.noise_score] if has_level else []
            of_shape = () if at.own.shape_scores is None else np.tensordot(shapes, at.own.shape_scores, 1)
            of_effects = () if effects is None else _covariance_scores(at, effects.root @ stretches @ effects.root.T)
            return np.reshape([*of_level, *of_shape, *of_effects], (len(moved), *own.shape))

        scores = scores_of(terms)
        cross = np.reshape([(base.score - at.own.score) / STEP for at in moved], scores.shape)
        # The coefficients have no expected information with the covariance of the effects, nor a Gaussian's with σ.
        cross[0 if effects is not None and family.is_quadratic(block) else n_own :] = 0
        if has_level and not at_maximum and effects is None:
            cross[0] -= 2 * share * base.score
        changes = [np.vecdot(scores - scores_of(at), terms.rows) / STEP for at in moved]
        information = np.reshape(changes, (len(moved), len(moved), n_components)).T
        levels = np.arange(n_components) * (not (noise is None or noise.equal))
        slots = np.tile(np.arange(len(moved)) + has_level * levels.max(), (n_components, 1))
        if has_level:
            slots[:, 0] = levels
        return cls(slots, scores * terms.rows, cross * terms.rows, (information + information.mT) / 2, curvatures)


def _stretches(size: int) -> Array:
    """A basis of the symmetric matrices S. The covariance moves along ΛSΛᵀ, so that a variance of 0 stays 0."""
    first, second = np.triu_indices(size)
    basis = np.eye(size)[first, :, None] * np.eye(size)[second, None]
    return (basis + basis.mT) / 2


def _covariance_scores(terms: RowTerms, directions: Array) -> Array:
    """Each subject's score for a move of the covariance by twice each direction, shared evenly among its rows."""
    assert terms.subjects is not None
    known, weights = terms.subjects.posterior, terms.subjects.weights
    scores = np.einsum("mab,kabg->mkg", directions, terms.subjects.gradients)
    return (scores * weights / (known.totals(terms.rows) + EMPTY * weights + EMPTY**30))[:, :, known.subjects]
