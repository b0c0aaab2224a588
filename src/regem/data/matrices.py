"""Rows that are matrices, standardised in a way that keeps a low-rank coefficient matrix low-rank.

Scaling each entry by its own spread would raise the rank. So X_i becomes Z_i = L·(X_i - mean)·R, and a coefficient B
of Z is the coefficient L·B·R of X, with the same rank. L and R undo the units of the rows and columns, and as much of
their correlation as the sample size allows. They are applied to coefficients, so X is never copied.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from regem.arrays import Array
from regem.data.arithmetic import PIECE_ENTRIES, row_slices
from regem.data.block import Block
from regem.data.design import Design
from regem.data.moments import Moments, column_moments
from regem.data.storage import DenseStorage, Storage, parts

T = TypeVar("T")

# The scales of the rows and those of the columns are fitted in turn, and have long settled after this many turns.
SCALING_TURNS = 30
# A side of the matrices that is longer than this is only scaled, since decorrelating it would cost more than the fit.
LONGEST_WHITENED_SIDE = 512
# A side is decorrelated only if it is seen in this many vectors for each of its entries.
VECTORS_PER_ENTRY = 4
# A matrix is an outlier in size if its norm is this many times the norm at the quantile below.
OVERSIZED = 2.5
USUAL_QUANTILE = 0.9


class StackStorage(Storage):
    """An array of shape (n, p1, p2) read as (n, p1·p2), for the layouts that only a copy could flatten."""

    kind = "a NumPy array"

    def __init__(self, stack: Array) -> None:
        self.stack, self.shape = stack, (len(stack), stack[0].size)

    def map(self, function: Callable[..., T], *per_row: Array | Block) -> Iterable[T]:
        for rows in row_slices(self.shape[0], PIECE_ENTRIES, self.shape[1]):
            yield function(self.stack[rows].reshape(-1, self.shape[1]), *parts(per_row, rows))

    def select(self, rows: Array | None, columns: Array | None) -> Storage:
        return DenseStorage(self.take(rows, columns))

    def take(self, rows: Array | None, columns: Array | None) -> Array:
        rows = np.arange(self.shape[0]) if rows is None else rows
        columns = np.arange(self.shape[1]) if columns is None else columns
        return self.stack[rows[:, None], *np.unravel_index(columns, self.stack.shape[1:])].astype(np.float64)


class _SideGrams(NamedTuple):
    """Σ_i w_i·Z_i·Z_iᵀ and Σ_i w_i·Z_iᵀ·Z_i, or None for a side that is only scaled."""

    left: Array | None
    right: Array | None


@dataclass(frozen=True)
class MatrixDesign:
    """Z_i = left·(row i of `entries`, as a matrix)·right. Both factors are symmetric, and None is the identity."""

    entries: Design
    shape: tuple[int, int]
    left: Array | None = None
    right: Array | None = None

    def multiply(self, coef: Array) -> Array:
        """⟨B_k, Z_i⟩: shape (k, p1, p2) gives (k, n), in one pass."""
        return self.entries.multiply(self._mix(coef).reshape(len(coef), -1))

    def correlate(self, vectors: Array) -> Array:
        """Σ_i vectors_ki·Z_i: shape (k, n) gives (k, p1, p2), in one pass."""
        return self._mix(self.entries.correlate(vectors).reshape(-1, *self.shape))

    def subset(self, rows: Array) -> "MatrixDesign":
        """The design of a local copy of the given rows."""
        return replace(self, entries=self.entries.subset(rows, None))

    @cached_property
    def mean_squares(self) -> Array:
        """Each Z_i's mean squared entry."""

        def of_block(block: Block) -> Array:
            matrices = self._mix(block.X.reshape(-1, *self.shape))
            return np.einsum("ijk,ijk->i", matrices, matrices) / block.X.shape[1]

        return np.concatenate(list(self.entries.stream(Block()).map(of_block)))

    def original(self, coef: Array, intercept: Array) -> tuple[Array, Array]:
        """Coefficients of Z and their intercepts, as those of X."""
        slopes = self._mix(coef).reshape(len(coef), -1) * self.entries.inverse_scale
        return slopes.reshape(coef.shape), intercept - slopes @ self.entries.center

    def standardized(self, coef: Array, intercept: Array) -> tuple[Array, Array]:
        """The inverse of `original`."""
        left, right = (None if side is None else np.linalg.inv(side) for side in (self.left, self.right))
        slopes = replace(self, left=left, right=right)._mix(coef * self.entries.scale.reshape(self.shape))
        return slopes, intercept + coef.reshape(len(coef), -1) @ self.entries.center

    def _mix(self, matrices: Array) -> Array:
        if self.left is not None:
            matrices = self.left @ matrices
        return matrices if self.right is None else matrices @ self.right


def standardize_matrices(
    storage: Storage, shape: tuple[int, int], weights: Array, robust: bool, moments: Moments | None = None
) -> tuple[MatrixDesign, Array]:
    """The design of X, and the rows' weights in the fit.

    One huge matrix would set every scale, and could get a singular value of its own. If `robust` it has no say
    in the scales, and its weight falls until it has the leverage of the largest usual one. `moments` saves a
    pass if the caller has them.
    """
    design = _scaled(storage, shape, moments or column_moments(storage, weights))
    if robust:
        usual = np.quantile(design.mean_squares, USUAL_QUANTILE, weights=weights, method="inverted_cdf")
        if usual > 0 and design.mean_squares.max() > OVERSIZED**2 * usual:
            excess = np.maximum(design.mean_squares / (OVERSIZED**2 * usual), 1)
            usual_weights = weights * (excess == 1)
            design = _scaled(storage, shape, column_moments(storage, usual_weights))
            return _whitened(design, usual_weights), weights / excess
    return _whitened(design, weights), weights


def _scaled(storage: Storage, shape: tuple[int, int], moments: Moments) -> MatrixDesign:
    """Divide entry (j, l) by √(a_j·b_l), the closest such product to the variances of the entries that vary."""
    variances = moments.std.reshape(shape) ** 2
    by_row, by_column = np.ones((shape[0], 1)), np.ones((1, shape[1]))
    for _ in range(SCALING_TURNS):
        by_row = _mean_ratio(variances, by_column, axis=1)
        by_column = _mean_ratio(variances, by_row, axis=0)
    return MatrixDesign(Design(storage, moments.mean, np.sqrt(by_row * by_column).ravel()), shape)


def _mean_ratio(variances: Array, divisors: Array, axis: int) -> Array:
    ratios = variances / np.where(divisors > 0, divisors, 1)
    return ratios.sum(axis, keepdims=True) / np.maximum(np.count_nonzero(ratios, axis, keepdims=True), 1)


def _whitened(design: MatrixDesign, weights: Array) -> MatrixDesign:
    """Decorrelate each side, up to a ridge of (p1 + p2)/n.

    That is the sampling variance of a fit of rank one: a direction of less variance holds nothing that n rows could
    find, and inflating it would only add noise.
    """
    height, width = design.shape
    has_left, has_right = (
        1 < side <= min(LONGEST_WHITENED_SIDE, weights.sum() * other / VECTORS_PER_ENTRY)
        for side, other in ((height, width), (width, height))
    )
    if not (has_left or has_right):
        return design

    def side_grams(block: Block) -> _SideGrams:
        assert block.weights is not None
        matrices = np.multiply(block.X, np.sqrt(block.weights)[:, None], order="C").reshape(-1, height, width)
        across, down = matrices.transpose(1, 0, 2).reshape(height, -1), matrices.reshape(-1, width)
        return _SideGrams(across @ across.T if has_left else None, down.T @ down if has_right else None)

    ridge = min(1.0, (height + width) / weights.sum())
    left, right = (_inverse_root(gram, ridge) for gram in design.entries.stream(Block(weights=weights)).sum(side_grams))
    return replace(design, left=left, right=right)


def _inverse_root(gram: Array | None, ridge: float) -> Array | None:
    """(C + ridge·I)^(-1/2) for the correlation C behind `gram`, scaled to keep the mean variance."""
    if gram is None or not gram.any():
        return None
    values, vectors = np.linalg.eigh(gram * (np.count_nonzero(np.diag(gram)) / np.trace(gram)))
    values = np.maximum(values, 0)
    kept = np.sum(values / (values + ridge)) / values.sum()
    return (vectors / np.sqrt(kept * (values + ridge))) @ vectors.T
