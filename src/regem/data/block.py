"""Rows in memory, as an E-step reads them."""

import operator
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from regem.arrays import Array

T = TypeVar("T")


def add(left: Any, right: Any) -> Any:
    """The sum of two statistics. NamedTuples add field by field, unless their class defines ``+``."""
    if left is None:
        return None
    if isinstance(left, tuple) and type(left).__add__ is tuple.__add__:
        return type(left)(*map(add, left, right))
    return operator.add(left, right)


def total(parts: Iterable[T]) -> T:
    """The sum of the statistics of several blocks."""
    return reduce(add, parts)


class Block(NamedTuple):
    """Some rows. Every field has one entry a row along its first axis, or is None.

    X: the columns that the model works on, standardised, of shape (n, m).
    weights: how many times each row counts.
    groups: codes from 0; the rows of a group share one component.
    offset: a known term of the linear predictor.
    trials: the denominators of a binomial y.
    background: each row's log-density under the wide component that takes outliers, without that component's weight.
    responsibilities: given ones, of shape (n, K), that the E-step uses in place of its own, to make a start.
    imputation_variance: the conditional variance of each entry of X, 0 where it was observed.
    covariates: known causes to adjust for, of shape (n, q).
    variance_inflation: what multiplies that variance in the rows' weights, where the covariate model rests on few rows.
    censored: 1 where the true value is above y, -1 where it is below, and 0 where y is exact.
    random: the columns whose coefficients differ between groups, after a column of ones, of shape (n, q).
    """

    X: Any = None
    y: Any = None
    weights: Array | None = None
    groups: Array | None = None
    offset: Array | None = None
    trials: Array | None = None
    background: Array | None = None
    responsibilities: Array | None = None
    imputation_variance: Any = None
    covariates: Array | None = None
    variance_inflation: Array | None = None
    censored: Array | None = None
    random: Array | None = None

    @property
    def n_rows(self) -> int:
        """The number of rows of a block that has a response or covariates."""
        return len(self.y if self.covariates is None else self.covariates)

    @property
    def row_weights(self) -> Array:
        """The weights, which are 1 unless given."""
        return np.ones(self.n_rows) if self.weights is None else self.weights

    @property
    def row_offsets(self) -> Array | float:
        """The offset, which is 0 unless given."""
        return 0.0 if self.offset is None else self.offset

    @property
    def total_weight(self) -> float:
        """The number of rows, each counted by its weight."""
        return float(self.n_rows if self.weights is None else self.weights.sum())

    @property
    def units(self) -> Array:
        """The group codes. Without groups, each row is its own."""
        return np.arange(self.n_rows) if self.groups is None else self.groups

    def rows(self, rows: Array | slice) -> "Block":
        """The block of the given rows."""
        return Block(*(None if field is None else field[rows] for field in self))

    def without(self, mask: Array) -> "Block":
        """The block with no weight on the masked rows."""
        return self._replace(weights=self.row_weights * ~mask) if mask.any() else self

    def map(self, function: Callable[["Block"], T]) -> Iterable[T]:
        return [function(self)]

    def sum(self, function: Callable[["Block"], T]) -> T:
        return function(self)


class Source(Protocol):
    """Rows, wherever they are kept. A `Block` is the source of its own rows."""

    def map(self, function: Callable[[Block], T]) -> Iterable[T]:
        """The function's value on each block, in the order of the rows."""

    def sum(self, function: Callable[[Block], T]) -> T:
        """The sum of those values."""
