"""Penalties that set coefficients, or groups of them, to zero."""

import math
from dataclasses import dataclass

import numpy as np

from regem.arrays import Array

# A smaller threshold counts as none. Ratios to this one can still be squared.
NEGLIGIBLE = 1e-100


@dataclass(frozen=True)
class SparsePenalty:
    """Σ_g ρ(‖t_g ⊙ β_g‖₂) + ½·ridge·Σ_j t_j·β_j², with thresholds t = strength·factors.

    With groups of one and ρ(u) = u this is the lasso, and with a ridge term the elastic net. A finite `concavity` γ
    reweights it as MCP does: the slope of ρ falls from 1 to 0 as a coefficient grows to γ times the size at which it
    enters, so that large coefficients are not shrunk. `value` is that of the convex penalty.

    Parameters
    ----------
    factors : float or array of shape (n_coefficients,)
        0 leaves a coefficient unpenalised and infinity keeps it at zero.
    boundaries : array of shape (n_groups + 1,), optional
        Group g is ``coef[boundaries[g]:boundaries[g + 1]]``. By default each coefficient is its own group.
    concavity : float
        γ, above 1.
    ridge : float
        The weight of the squared term.
    """

    factors: Array | float = 1.0
    boundaries: Array | None = None
    concavity: float = math.inf
    ridge: float = 0.0

    def edges(self, size: int) -> Array:
        """The boundaries of the groups among `size` coefficients."""
        return np.arange(size + 1) if self.boundaries is None else self.boundaries

    def group_norms(self, values: Array) -> Array:
        """For each coefficient, the Euclidean norm of `values` over its group."""
        if self.boundaries is None:
            return np.abs(values)
        norms = np.sqrt(np.add.reduceat(values.ravel() ** 2, self.boundaries[:-1]))
        return np.repeat(norms, np.diff(self.boundaries)).reshape(values.shape)

    def value(self, coef: Array) -> float:
        """The penalty at strength 1."""
        flat = coef.ravel()
        weighted = np.where(flat == 0, 0, self.factors) * flat
        norms = self.group_norms(weighted)[self.edges(flat.size)[:-1]]
        return float(norms.sum() + (self.ridge * weighted @ flat / 2 if self.ridge else 0))

    def thresholds(self, strength: Array | float, shape: tuple[int, ...]) -> Array:
        """t = strength·factors, for coefficients of the given shape. An infinite factor outweighs a strength of 0."""
        factors = np.asarray(self.factors)
        factors = factors.reshape(shape) if factors.ndim else factors
        excluded = np.isinf(factors)
        return (np.where(excluded, 1, strength) if np.count_nonzero(excluded) else strength) * factors

    def prox(self, coef: Array, strength: Array | float) -> Array:
        """Soft thresholding, β = coef·(1 - t/‖coef_g‖)₊/(1 + ridge·t), for thresholds t equal within a group.

        A finite concavity makes it firm: 1/γ comes off the denominator, and the factor is at most 1/(1 + ridge·t).
        """
        thresholds = self.thresholds(strength, coef.shape)
        if self.boundaries is not None and np.ndim(thresholds):
            flat = np.broadcast_to(thresholds, coef.shape).ravel()
            if (flat != np.repeat(flat[self.boundaries[:-1]], np.diff(self.boundaries))).any():
                raise ValueError("The penalty's prox needs factors that are equal within each group.")
        norms = self.group_norms(coef)
        kept = np.maximum(norms - thresholds, 0) / np.where(norms > 0, norms, 1)
        curvature = 1 + self.ridge * thresholds if self.ridge else 1
        return coef * np.minimum(kept / (curvature - 1 / self.concavity), 1 / curvature)

    def kkt_ratios(self, gradient: Array, strength: Array | float) -> Array:
        """The KKT ratio ‖gradient_g / t_g‖₂ of each coefficient. A group at zero violates optimality where it passes 1.

        The largest ratio is the factor by which the strength must grow to keep all groups at zero.
        """
        return self.group_norms(gradient / np.maximum(self.thresholds(strength, gradient.shape), NEGLIGIBLE))


class L1(SparsePenalty):
    """The l1 norm, ``R(β) = Σ_j |β_j|``."""

    def __init__(self) -> None:
        super().__init__()
