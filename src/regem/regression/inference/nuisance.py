"""The scores and the information of the parameters beside the coefficients: the noise levels and the family's shape.

A family states only first derivatives in them, and the second ones are taken by finite differences.
"""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.noise import NoiseRule
from regem.families import Terms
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
        if family.has_noise and not family.is_quadratic(block):
            step = STEP * parameters.units[:n_components, None]
            observed = (base.score - family.terms(own + step, dispersion, block).score) / step
            curvatures = curvatures * np.maximum(observed, 0) / base.curvature

        has_level = noise is not None and family.has_noise and not family.free_scale
        shapes = np.eye(family.shape.size)[int(family.free_scale) :]
        # Missing covariates add to the dispersion, of which only this share moves with σ².
        share = parameters.noise_std[:, None] ** 2 / dispersion
        moved = [family.terms(own, dispersion * (1 + 2 * STEP * share), block)] if has_level else []
        moved += [family.with_shape(family.shape + STEP * unit).terms(own, dispersion, block) for unit in shapes]

        def scores_of(at: Terms) -> Array:
            of_shape = () if at.shape_scores is None else np.tensordot(shapes, at.shape_scores, 1)
            return np.reshape([*([share * at.noise_score] if has_level else []), *of_shape], (len(moved), *own.shape))

        scores = scores_of(base)
        cross = np.reshape([(base.score - at.score) / STEP for at in moved], scores.shape)
        if has_level and not at_maximum:
            cross[0] -= 2 * share * base.score
        changes = [np.vecdot(scores - scores_of(at), terms.rows) / STEP for at in moved]
        information = np.reshape(changes, (len(moved), len(moved), n_components)).T
        levels = np.arange(n_components) * (not (noise is None or noise.equal))
        slots = np.tile(np.arange(len(moved)) + has_level * levels.max(), (n_components, 1))
        if has_level:
            slots[:, 0] = levels
        return cls(slots, scores * terms.rows, cross * terms.rows, (information + information.mT) / 2, curvatures)
