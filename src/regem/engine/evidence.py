"""How much evidence the rows hold. Neither the scale of their weights nor a copy of a row adds to it."""

from enum import Enum

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.data.design import Design
from regem.data.storage import Storage
from regem.engine.replicates import replicate_groups

# Equal rows are copies if chance explains at most this share of the pairs of them.
CHANCE_SHARE = 0.05
# If this many different rows all occur a multiple of the same number of times, the whole table was repeated.
REPEATED_TABLE_ROWS = 20


class Weighting(Enum):
    """How a fit reads the weights of the rows."""

    RELATIVE = "only their ratios matter, and a copy of a row is no new evidence"
    FREQUENCIES = "each is the number of times that its row was observed"
    WHOLE_NUMBERS_COUNT = "they are frequencies if all are whole numbers, and otherwise relative"

    @classmethod
    def of(cls, self_tuned: bool, frequency_weights: bool) -> "Weighting":
        """A self-tuned penalty rests on the amount of evidence, which it takes from the weights only if told to."""
        return cls.FREQUENCIES if frequency_weights else cls.RELATIVE if self_tuned else cls.WHOLE_NUMBERS_COUNT

    def rescaled(self, rows: Block) -> Block:
        """The rows, with relative weights rescaled to sum to Kish's effective number of rows."""
        weights = rows.weights
        if weights is None or self is Weighting.FREQUENCIES:
            return rows
        if self is Weighting.WHOLE_NUMBERS_COUNT and (weights == np.round(weights)).all():
            return rows
        return rows._replace(weights=_effective(weights))

    def evidence(self, storage: Storage, rows: Block) -> Block:
        """The rows as the fit sees them. They are the given block itself if its weights count observations."""
        return as_evidence(storage, rows) if self is Weighting.RELATIVE else self.rescaled(rows)


def as_evidence(storage: Storage, rows: Block) -> Block:
    """The rows with weights that sum to the number of independent observations that they are worth.

    The weight of a copy goes to the first row that equals it. Replicate measurements of a sample form a group, and a
    group whose rows all have the same y is one observation.
    """
    if (originals := first_equal_rows(storage, rows)) is not None:
        rows = rows._replace(weights=np.bincount(originals, rows.weights, originals.size).astype(np.float64))
    if rows.y is not None:
        groups = replicate_groups(storage, rows) if rows.groups is None else rows.groups
        if groups is not None and share_one_response(groups, rows):
            sizes = np.maximum(np.bincount(groups, rows.row_weights > 0), 1)
            return rows._replace(weights=_effective(rows.row_weights / sizes[groups], groups), groups=groups)
    return rows if rows.weights is None else rows._replace(weights=_effective(rows.weights))


def share_one_response(groups: Array, rows: Block) -> bool:
    """Whether some group has several rows, and the rows of every group have the same y."""
    used = rows.row_weights > 0
    responses = np.empty(groups.max() + 1)
    responses[groups[used]] = rows.y[used]
    return bool(np.bincount(groups[used]).max() > 1 and (responses[groups[used]] == rows.y[used]).all())


def _effective(weights: Array, groups: Array | None = None) -> Array:
    """Weights that sum to Kish's effective number of rows or groups, (Σw)²/Σw².

    That number gives the sampling noise of a weighted mean at any scale of w.
    """
    relative = weights / weights.max()
    merged = relative if groups is None else np.bincount(groups, relative)
    return relative * (merged.sum() / (merged @ merged))


def first_equal_rows(storage: Storage, rows: Block) -> Array | None:
    """For each row, the row that it is a copy of, or else its own position. None if no row is a copy.

    Rows of a few discrete columns are often equal by chance, and each of those is a real observation. The chance is
    estimated from how often different rows agree in each half of their columns.
    """
    if rows.y is not None and np.unique(rows.y).size == rows.y.size:
        return None
    beside = [
        field for field in (rows.y, rows.trials, rows.offset, rows.censored, rows.covariates) if field is not None
    ]
    halves = half_codes(storage)
    if beside:
        halves[1] = _codes(np.column_stack([halves[1], *beside]))
    codes = _codes(np.column_stack([*halves] if rows.groups is None else [*halves, rows.groups]))
    _, first, counts = np.unique(codes, return_index=True, return_counts=True)
    if first.size == codes.size:
        return None
    agreement = [(_pairs(np.bincount(half[first])) + 1) / (_pairs(first.size) + 1) for half in halves]
    if _pairs(codes.size) * np.prod(agreement) <= CHANCE_SHARE * _pairs(counts):
        return first[codes]
    repeats = np.gcd.reduce(counts)
    if repeats == 1 or first.size < REPEATED_TABLE_ROWS:
        return None
    sets = np.argsort(codes, kind="stable").reshape(-1, repeats)
    originals = np.empty(codes.size, dtype=np.intp)
    originals[sets] = sets[:, :1]
    return originals


def half_codes(storage: Storage) -> list[Array]:
    """Codes from 0 that are equal for rows that agree in the even columns of X, and codes for the odd columns.

    Rows that differ have different projections on a direction in general position. A missing value reads as 0.
    """
    positions = np.arange(storage.shape[1])
    sample = np.nan_to_num(storage.take(np.linspace(0, storage.shape[0] - 1, 9).astype(np.intp), None))
    sizes = np.abs(sample).max(axis=0)
    direction = np.sin(positions + 1.0) / np.where(sizes > 0, sizes, 1)
    projections = Design.unscaled(storage, has_missing=True).multiply(direction * (positions % 2 == [[0], [1]]))
    return [_codes((half / (np.abs(half).max() or 1)).round(12)[:, None]) for half in projections]


def _codes(table: Array) -> Array:
    """Codes from 0 for the distinct rows of a narrow table."""
    codes = np.zeros(len(table), dtype=np.intp)
    for column in table.T:
        codes = np.unique(codes * len(table) + np.unique(column, return_inverse=True)[1], return_inverse=True)[1]
    return codes


def _pairs(sizes: Array | int) -> float:
    """The number of pairs within sets of the given sizes."""
    return float(np.sum(sizes * (sizes - 1.0)) / 2)
