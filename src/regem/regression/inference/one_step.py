"""One Newton step of the observed likelihood for each column, in the core and along that column's own direction.

With A and U the core's information and score, a column's direction z adds one parameter δ to each component. Let
a = A⁻¹·I(core, z), S = I(z, z) - I(z, core)·a and Ũ = U(z) - aᵀU. If E reads the column's coefficients from the core,

    b = β + E·A⁻¹U + (I - E·a)·S⁻¹Ũ            Cov(b) = E·A⁻¹Eᵀ + (I - E·a)·S⁻¹(I - E·a)ᵀ

The same holds whether or not the fit selected the column, so selection itself earns a column nothing.
"""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.regression.inference.information import TINY, Information, Inverse

# A coefficient is not identified if this much of it lies in a direction that the data do not see.
LOST_SHARE = 1e-3


class Steps(NamedTuple):
    """For m columns: b - β (m, K), its covariance by the information (m, K, K), and its variance by the sandwich.

    `lost` (m, K) masks the coefficients that the data cannot identify.
    """

    step: Array
    covariance: Array
    sandwich: Array
    lost: Array


def one_step(information: Information, directions: Array, readers: Array, ties: Array, frequencies: bool) -> Steps:
    """`directions` is (m, n) and `readers` (m, K, s) holds each E.

    `ties` (m, K, K) takes a column's free coefficients to its K coefficients, and is padded with columns of zeros. If
    the row weights are `frequencies` they count repeated rows.
    """
    core = information.inverse
    scores, own = information.of_columns(directions)
    cross = (directions @ information.cross_information).transpose(1, 0, 2)
    projections = _times(cross, core.matrix)
    typical = information.curvatures.sum(axis=1)
    local = Inverse.of(ties.mT @ (own - projections @ cross.mT) @ ties, typical @ ties**2)
    loadings = (np.eye(len(typical)) - readers @ projections.mT) @ ties
    gain, through_core = loadings @ local.matrix @ ties.mT, _times(readers, core.matrix)

    influences = gain @ scores + _times(through_core - gain @ projections, information.unit_scores.T)
    repeats = information.unit_weights if frequencies else None
    unseen = np.concatenate([loadings @ local.unseen, _times(readers, core.unseen)], axis=2)
    return Steps(
        influences.sum(axis=2),
        through_core @ readers.mT + loadings @ local.matrix @ loadings.mT,
        np.vecdot(influences, influences if repeats is None else influences / (repeats + TINY)),
        np.vecdot(unseen, unseen) * np.maximum(typical, TINY) > LOST_SHARE**2,
    )


def _times(stack: Array, matrix: Array) -> Array:
    """stack @ matrix as a single product."""
    return (stack.reshape(-1, stack.shape[2]) @ matrix).reshape(*stack.shape[:2], -1)
