"""The penalty that lowers the rank of a matrix."""

from dataclasses import dataclass

import numpy as np

from regem.arrays import Array

# A singular value under this share of the largest is rounding, and does not count toward the rank.
RANK_ROUNDING = 1e-10


def singular_values(coef: Array) -> Array:
    """The singular values of a matrix or a stack of them, falling, with those that are mere rounding set to 0."""
    values = np.linalg.svdvals(coef)
    return np.where(values > RANK_ROUNDING * values[..., :1], values, 0)


def factorize(coef: Array, rank: int) -> tuple[Array, Array, Array]:
    """U, s and V of coef = U·diag(s)·Vᵀ, with the sign that makes the largest entry of each column of U positive."""
    left, values, right = np.linalg.svd(coef, full_matrices=False)
    signs = np.sign(left[np.abs(left[:, :rank]).argmax(axis=0), np.arange(rank)])
    return left[:, :rank] * signs, values[:rank], right[:rank].T * signs


@dataclass(frozen=True)
class Nuclear:
    """The nuclear norm, R(B) = Σ_j w_j·s_j(B), where s_1 ≥ s_2 ≥ ... are the singular values of B.

    B is a matrix, or a stack of shape (K, p1, p2) whose norms add up.

    Parameters
    ----------
    factors : float or array of shape (..., min(p1, p2))
        The w_j. They must not fall with j, or `prox` is not the proximal map.
    """

    factors: Array | float = 1.0

    @classmethod
    def reweighted(cls, values: Array, knee: Array | float) -> "Nuclear":
        """The tangent of MCP at the given singular values: w_j = (1 - s_j/knee)₊.

        It lies above MCP, so that lowering it lowers MCP, and it does not shrink a singular value beyond the knee.
        """
        return cls(np.maximum(1 - values / knee, 0))

    def value(self, coef: Array) -> float:
        """The penalty at strength 1."""
        return float(np.sum(self.factors * np.linalg.svdvals(coef)))

    def prox(self, coef: Array, strength: Array | float) -> Array:
        """Singular value thresholding, s_j ← (s_j - strength·w_j)₊. A stack may have strengths of shape (K, 1)."""
        left, values, right = np.linalg.svd(coef, full_matrices=False)
        return (left * np.maximum(values - strength * self.factors, 0)[..., None, :]) @ right
