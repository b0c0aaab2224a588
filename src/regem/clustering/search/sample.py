"""A local sample made fit for the search: no wild rows or cells, no holes, no known effects, unit variances."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from regem.arrays import Array
from regem.data.block import Block
from regem.data.design import Design

# The sample holds at most this many entries (32 MB), and gives up columns before it has fewer than the fewest rows.
SAMPLE_ENTRIES = 2**22
FEWEST_ROWS, MOST_ROWS = 1000, 4000
# A row is suspect when its squared distance from the centre is this many times the median row's.
SUSPECT_DISTANCE = 4.0
# Fewer rows than this, or than this share, are strays and not a subgroup.
FEWEST_COMPANIONS = 3
STRAY_SHARE = 0.005
# When more rows than this look wild, the data is merely heavy-tailed.
MOST_WILD = 0.1
# A cell this many times the width of its column's bulk beyond it is no tail but a mistake.
WILD_CELL_WIDTHS = 2.0
# The search counts its rows alike, so it leaves out the lightest, which together hold this share of the weight.
NEGLIGIBLE_WEIGHT = 0.02
# Each refit shrinks the part of an effect that holes hid by the share of holes.
REFITS_WITH_HOLES = 6
# No column is trusted to vary less within a cluster than this share of its whole variance.
SMALLEST_VARIANCE_SHARE = 1e-6


class Sample(NamedTuple):
    """Some rows of some columns. A column that does not vary there has spread 0."""

    values: Array  # (n, p) float32, mean 0 and variance 1, holes at 0
    rows: Array  # (n,) positions in X
    strays: Array  # positions in X of the rows that were drawn and set aside as wild
    wild_cells: Array  # (2, m) the row and column in `values` of each cell that was pulled in from very far
    columns: Array  # (p,) positions in X
    center: Array  # (p,) in X's units
    spread: Array  # (p,) in X's units, without the covariates' effects
    step: Array  # (p,) the mean gap between distinct values, in spreads
    covariates: Array  # (n, c) that were regressed out

    @property
    def floor(self) -> Array:
        """The least variance of each column, step²/2π: below it a density would stand for a probability above 1."""
        return np.maximum(self.step**2 / (2 * np.pi), SMALLEST_VARIANCE_SHARE)


def draw_sample(design: Design, data: Block, prefer_wide: bool, rng: np.random.Generator) -> Sample:
    """Take a sample and clean it. If columns must be left out, `prefer_wide` keeps those that vary most."""
    rows, columns = _positions(design, data.weights, prefer_wide, rng)
    values = design.take(rows, None if len(columns) == design.shape[1] else columns)
    drawn, enough = rows, (1 - MOST_WILD) * len(rows)
    while (wild := _wild_rows(_standardized(values)[0])).any() and len(rows) - wild.sum() >= enough:
        rows, values = rows[~wild], values[~wild]
    low, high, step = _profile(values)
    reach = np.where(high > low, WILD_CELL_WIDTHS * (high - low), np.inf)
    wild_cells = np.array(np.divmod(np.flatnonzero((values < low - reach) | (values > high + reach)), len(columns)))
    cleaned, center, spread = _standardized(np.clip(values, low, high, out=values))
    covariates = np.empty((len(rows), 0)) if data.covariates is None else data.covariates[rows]
    if covariates.shape[1]:
        cleaned, _, left = _standardized(_residuals(cleaned, covariates, np.isnan(values)))
        explained = left**2 < SMALLEST_VARIANCE_SHARE
        cleaned[:, explained], spread = 0, np.where(explained, 0, spread * left)
    scale = design.scale[columns]
    step = np.divide(step, spread, out=np.zeros_like(step), where=spread > 0)
    return Sample(
        cleaned,
        rows,
        np.setdiff1d(drawn, rows),
        wild_cells,
        columns,
        design.center[columns] + scale * center,
        scale * spread,
        step,
        covariates,
    )


def average_groups(sample: Sample, codes: Array) -> Sample:
    """The sample with one row for each group, the mean of its rows. `codes` (n,) leave out no number.

    Groups, and not rows, are what is clustered: repeats of one subject are no evidence of a subgroup.
    """
    sizes = np.bincount(codes)
    averaging = csr_array((1 / sizes[codes], (codes, np.arange(len(codes)))))
    values, _, left = _standardized(averaging @ sample.values)
    step = np.divide(sample.step / sizes.mean(), left, out=np.zeros_like(sample.step), where=left > 0)
    return sample._replace(
        values=values, spread=sample.spread * left, step=step, covariates=averaging @ sample.covariates
    )


def _positions(
    design: Design, weights: Array | None, prefer_wide: bool, rng: np.random.Generator
) -> tuple[Array, Array]:
    rows = np.arange(design.shape[0])
    if weights is not None:
        ordered = np.sort(weights)
        rows = rows[weights >= ordered[np.argmax(ordered.cumsum() > NEGLIGIBLE_WEIGHT * ordered.sum())]]
    columns = np.flatnonzero(design.scale) if design.scale.any() else np.arange(1)
    n_rows = int(np.clip(SAMPLE_ENTRIES // len(columns), FEWEST_ROWS, MOST_ROWS))
    if len(rows) > n_rows:
        chances = None if weights is None else weights[rows] / weights[rows].sum()
        rows = np.sort(rng.choice(rows, n_rows, replace=False, p=chances))
    n_columns = SAMPLE_ENTRIES // len(rows)
    if len(columns) > n_columns:
        order = np.argsort(-design.scale[columns], kind="stable") if prefer_wide else rng.permutation(len(columns))
        columns = np.sort(columns[order[:n_columns]])
    return rows, columns


def _standardized(values: Array) -> tuple[Array, Array, Array]:
    """The columns with mean 0 and variance 1 where observed and 0 in the holes; their means and spreads."""
    sums, counts, holes = values.sum(axis=0, dtype=float), np.array(len(values)), None
    if np.isnan(sums).any():
        holes = np.isnan(values)
        sums, counts = values.sum(axis=0, dtype=float, where=~holes), np.maximum(len(values) - holes.sum(axis=0), 1)
    center = sums / counts
    centred = np.subtract(values, center, out=np.empty(values.shape, dtype=np.float32))
    if holes is not None:
        np.copyto(centred, 0, where=holes)
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred) / counts)
    spread[spread < len(values) * np.finfo(float).eps * np.abs(center)] = 0  # the rounding of a constant column's mean
    centred /= np.where(spread > 0, spread, np.inf).astype(np.float32)
    return centred, center, spread


def _wild_rows(values: Array) -> Array:
    """A mask of the rows that lie far from the centre and have too few companions out there."""
    n_rows, n_columns = values.shape
    norms = np.einsum("ij,ij->i", values, values)
    # In few dimensions ordinary rows vary widely in distance: the largest of n χ²_p is about p + 2·log n.
    suspects = np.flatnonzero(norms > SUSPECT_DISTANCE * np.median(norms) * (1 + 2 * np.log(n_rows) / n_columns))
    distances = norms[suspects, None] + norms - 2 * values[suspects] @ values.T
    wild = np.zeros(n_rows, dtype=bool)
    wild[suspects] = (distances < norms[suspects, None] / 2).sum(axis=1) <= _most_strays(n_rows)
    return wild


def _most_strays(n_rows: int) -> int:
    return max(FEWEST_COMPANIONS - 1, int(STRAY_SHARE * n_rows))


def _profile(values: Array) -> tuple[Array, Array, Array]:
    """For each column: the limits that stray cells are pulled in to, and the mean gap between distinct values."""
    ordered = np.array(values.T, order="C")
    ordered.sort(axis=1)
    last = np.maximum(len(values) - 1 - np.isnan(ordered).sum(axis=1), 0)
    strays = np.minimum(_most_strays(len(values)), (MOST_WILD * last).astype(int))
    columns = np.arange(len(ordered))
    low, high = np.nan_to_num(ordered[columns, strays]), np.nan_to_num(ordered[columns, last - strays])
    rises = (ordered[:, 1:] > ordered[:, :-1]) & (ordered[:, 1:] > low[:, None]) & (ordered[:, 1:] <= high[:, None])
    width = high - low
    return low - width / 2, high + width / 2, width / np.maximum(np.count_nonzero(rises, axis=1), 1)


def _residuals(values: Array, covariates: Array, holes: Array) -> Array:
    """Each column less its least-squares fit on the covariates, with NaN in the holes. Overwrites `values`."""
    causes = np.c_[np.ones(len(values)), covariates].astype(np.float32)
    inverse = np.linalg.pinv(causes, rtol=1e-5)
    for _ in range(REFITS_WITH_HOLES if holes.any() else 1):
        np.copyto(values, 0, where=holes)
        values -= causes @ (inverse @ values)
    np.copyto(values, np.nan, where=holes)
    return values
