"""The forms of the M-step's quadratic, ½·βᵀGβ - ⟨c, β⟩, and a solver's answer."""

from typing import NamedTuple, Protocol

import numpy as np

from regem.arrays import Array

# Gathering a column costs about as much as streaming this many.
GATHER_COST = 8


def row_products(rows: Array, coef: Array) -> Array:
    """⟨rows_i, coef⟩ for each row. Only the columns of the nonzero coefficients are read, if those are few."""
    flat = coef.ravel()
    (support,) = (flat != 0).nonzero()
    return rows @ flat if GATHER_COST * support.size > flat.size else rows[:, support] @ flat[support]


class Solution(NamedTuple):
    """A solver's coefficients, and whether they are optimal to its tolerance."""

    coef: Array
    optimal: bool


class Quadratic(Protocol):
    """½·βᵀGβ - ⟨c, β⟩, known by c and by products with G."""

    @property
    def linear(self) -> Array:
        """c, shaped like β."""

    def product(self, coef: Array, /) -> Array:
        """G·coef, shaped like β."""


class Surrogate(NamedTuple):
    """The M-step's problem: minimise quadratic(β) + penalty(β) at strength·scale, from `start`."""

    quadratic: Quadratic
    start: Array
    scale: Array | float = 1.0


class DiagonalQuadratic(NamedTuple):
    """G = diag(curvature), so that the M-step is one proximal map."""

    curvature: Array | float
    linear: Array

    def product(self, coef: Array) -> Array:
        return self.curvature * coef


class GramQuadratic(NamedTuple):
    """G written out, for a working set of coefficients."""

    gram: Array
    linear: Array

    def product(self, coef: Array) -> Array:
        return (self.gram @ coef.ravel()).reshape(coef.shape)


class RowQuadratic(NamedTuple):
    """G = Σ_i weights_i·rows_i·rows_iᵀ + diag(diagonal), never written out. `rows` has shape (n, β.size)."""

    rows: Array
    weights: Array
    linear: Array
    diagonal: Array | None = None

    def product(self, coef: Array) -> Array:
        product = (self.weights * row_products(self.rows, coef)) @ self.rows
        if self.diagonal is not None:
            product += self.diagonal * coef.ravel()
        return product.reshape(coef.shape)

    def restricted(self, positions: Array) -> GramQuadratic:
        """The quadratic in the coefficients at `positions`, with the others held at zero."""
        rows = self.rows[:, positions]
        # The product of an array with its own transpose takes half the arithmetic.
        equal = self.weights.min() == self.weights.max()
        gram = rows.T @ rows * self.weights[0] if equal else (rows.T * self.weights) @ rows
        if self.diagonal is not None:
            gram += np.diag(self.diagonal[positions])
        return GramQuadratic(gram, self.linear.ravel()[positions])
