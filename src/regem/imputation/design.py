"""X as the regressions see it: each missing entry is replaced by its conditional mean and its imputation variance."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from regem.arrays import Array
from regem.data.block import Block, Source
from regem.data.design import SMALL_ENTRIES, WORKING_ENTRIES, Design
from regem.data.storage import DenseStorage
from regem.imputation.model import CovariateModel, columns_needed, condition
from regem.imputation.subjects import Pooling

T = TypeVar("T")

# A working set belongs to a dense fit once its columns outnumber both this share of the rows and this count.
DENSE_SHARE = 0.02
DENSE_COLUMNS = 50


def fill(design: Design, model: CovariateModel, inflation: Array, pooling: Pooling | None = None) -> Design:
    """The design with its missing entries imputed: at once if it is small, and otherwise as they are read.

    `inflation` is each column's variance inflation, which the blocks carry. A design with `pooling` is filled at once
    up to the size of a working set, since a column that is constant within subjects would not be found if its missing
    entries were read as 0.
    """
    if not design.has_missing:
        return design
    lazy, most = _FilledOnDemand(design, model, inflation, pooling), WORKING_ENTRIES if pooling else SMALL_ENTRIES
    return lazy if design.shape[0] * design.shape[1] > most else lazy.subset(None, None)


def evidence_for(design: Design, model: CovariateModel, rows: Block, columns: Array) -> Source:
    """Blocks of the rows whose X is what the model reads in order to condition the given columns."""
    needed = columns_needed(model, columns)
    if design.shape[0] * needed.size <= SMALL_ENTRIES:
        return rows._replace(X=design.take(None, needed if needed.size < design.shape[1] else None))
    return design.stream(rows, needed if needed.size < design.shape[1] else None)


class _Filled(Design):
    """Some standardised columns of `whole`, held in memory as their conditional means and variances."""

    def __init__(self, whole: "_Filled | _FilledOnDemand", columns: Array | None, mean: Array, variance: Array) -> None:
        which = slice(None) if columns is None else columns
        center, scale = whole.center[which], whole.scale[which]
        super().__init__(DenseStorage(mean * scale + center), center, scale)
        self.mean, self.variance = mean, variance
        self.inflation: Array = whole.inflation[which]

    def subset(self, rows: Array | None, columns: Array | None) -> Design:
        return _Filled(self, columns, self.take(rows, columns), DenseStorage(self.variance).take(rows, columns))

    def restrict(self, rows: Block, columns: Array, intercept: bool = False) -> Source:
        rows = _with_inflation(rows, self.shape[0], self.inflation[columns], intercept)
        return _with_moments(rows, self.mean[:, columns], self.variance[:, columns], intercept)


class _FilledOnDemand(Design):
    """A large design. Working sets and subsets are imputed; a product with all columns reads a missing entry as 0.

    That is enough to screen columns and to check optimality: a fit that has missed nothing leaves residuals that are
    uncorrelated with every observed entry. But leaving a row out judges a dense fit fairly only at the exact optimum.
    So once a working set is large, the products are taken with a float32 copy of the means, if that is within limits.
    """

    def __init__(self, design: Design, model: CovariateModel, inflation: Array, pooling: Pooling | None) -> None:
        super().__init__(design.storage, design.center, design.scale, has_missing=True)
        self.raw, self.model, self.inflation, self.pooling = design, model, inflation, pooling
        self._dense = False
        self._kept: dict[int, tuple[Array, Array]] = {}

    def correlate(self, vectors: Array, squared: bool = False) -> Array:
        if squared or not self._dense or self._means is None:
            return super().correlate(vectors, squared)
        return self._means.correlate(vectors)

    @cached_property
    def _means(self) -> Design | None:
        n_rows, n_columns = self.shape
        if not isinstance(self.storage, DenseStorage) or n_rows * n_columns > 2 * WORKING_ENTRIES:
            return None
        means = np.empty(self.shape, np.float32)
        for rows in np.array_split(np.arange(n_rows), min(n_rows, n_rows * n_columns // max(SMALL_ENTRIES, 1) + 1)):
            means[rows] = condition(self.model, self.take(rows, None), np.arange(n_columns))[0]
        return Design.unscaled(DenseStorage(means))

    def subset(self, rows: Array | None, columns: Array | None) -> Design:
        columns = np.arange(self.shape[1]) if columns is None else columns
        raw = self.raw if rows is None else self.raw.subset(rows, None)
        return _Filled(self, columns, *self._conditioned(raw, columns, rows))

    def restrict(self, rows: Block, columns: Array, intercept: bool = False) -> Source:
        """Successive working sets share most of their columns, so only the new ones are conditioned.

        Conditioning costs far more than reading, so a working set is kept whatever its share of X, up to the limit.
        """
        self._dense |= columns.size > max(DENSE_SHARE * self.shape[0], DENSE_COLUMNS)
        if 2 * self.shape[0] * columns.size > WORKING_ENTRIES and not self.keeps(rows, columns.size):
            convert = partial(_condition_block, self.model, columns, self.inflation[columns], intercept)
            return _Converted(evidence_for(self.raw, self.model, rows, columns), convert)
        rows = _with_inflation(rows, self.shape[0], self.inflation[columns], intercept)
        known, new = self._kept, np.array([j for j in columns if j not in self._kept], dtype=np.intp)
        if new.size:
            mean, variance = self._conditioned(self.raw, new)
            known = known | {j: (mean[:, t], variance[:, t]) for t, j in enumerate(new)}
        block = _empty(rows, self.shape[0], columns.size, intercept)
        self._kept = {j: (block.X[:, t], block.imputation_variance[:, t]) for t, j in enumerate(columns, intercept)}
        for j, (mean, variance) in self._kept.items():
            mean[:], variance[:] = known[j]
        return block

    def _conditioned(self, design: Design, columns: Array, rows: Array | None = None) -> tuple[Array, Array]:
        model = self.model
        parts = evidence_for(design, model, Block(), columns).map(lambda block: condition(model, block.X, columns))
        means, variances = zip(*parts, strict=True)
        if (pooling := self.pooling) is None:
            return np.concatenate(means), np.concatenate(variances)
        pooling = pooling if rows is None else pooling._replace(subjects=pooling.subjects[rows])
        return pooling.applied(np.concatenate(means), np.concatenate(variances), columns)


def _with_inflation(rows: Block, n_rows: int, inflation: Array, intercept: bool) -> Block:
    if not (inflation > 1).any():
        return rows
    return rows._replace(
        variance_inflation=np.broadcast_to(
            np.r_[np.ones(int(intercept)), inflation], (n_rows, inflation.size + intercept)
        )
    )


def _empty(rows: Block, n_rows: int, width: int, intercept: bool) -> Block:
    """`rows` with room for the means and variances of some columns, after a known column of ones if `intercept`."""
    X, variances = (np.empty((n_rows, width + intercept), order="F") for _ in range(2))
    X[:, :intercept], variances[:, :intercept] = 1, 0
    return rows._replace(X=X, imputation_variance=variances)


def _with_moments(rows: Block, mean: Array, variance: Array, intercept: bool) -> Block:
    block = _empty(rows, mean.shape[0], mean.shape[1], intercept)
    block.X[:, intercept:], block.imputation_variance[:, intercept:] = mean, variance
    return block


def _condition_block(model: CovariateModel, columns: Array, inflation: Array, intercept: bool, block: Block) -> Block:
    rows = _with_inflation(block, len(block.X), inflation, intercept)
    return _with_moments(rows, *condition(model, block.X, columns), intercept)


@dataclass(frozen=True)
class _Converted:
    """A source whose blocks are converted as they are read."""

    source: Source
    convert: Callable[[Block], Block]

    def map(self, function: Callable[[Block], T]) -> Iterable[T]:
        convert = self.convert
        return self.source.map(lambda block: function(convert(block)))

    def sum(self, function: Callable[[Block], T]) -> T:
        convert = self.convert
        return self.source.sum(lambda block: function(convert(block)))
