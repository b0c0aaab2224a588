"""A local sample made fit for the search: no outliers, no missing values, no known effects, unit variances."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter
from scipy.sparse import csr_array

from regem.arrays import Array, compiled
from regem.clustering.categories import Categories
from regem.clustering.counts import DEPTH_TERMS
from regem.clustering.table import ClusterTable
from regem.data.design import Design
from regem.engine.replicates import MOST_COLUMNS, nearest_rows

# The sample holds at most this many entries (16 MB), and gives up columns before it has fewer than the fewest rows.
SAMPLE_ENTRIES = 2**22
SAMPLE_ROWS = (1000, 4000)
# Fewer rows than this are outliers and not a cluster.
SMALLEST_CLUSTER = 3
# A row may be an outlier when its squared distance from the centre is this many times the median row's.
OUTLYING_DISTANCE = 4.0
# When more than this share of the rows look like outliers, the data is merely heavy-tailed.
MOST_OUTLIERS = 0.1
# A column's variance within a cluster is kept above this share of its whole variance.
SMALLEST_VARIANCE_SHARE = 1e-6


class Sample(NamedTuple):
    """Some rows of some columns. A column that does not vary there has spread 0."""

    values: Array  # (n, p) float32, mean 0 and variance 1, and 0 where a value is missing
    rows: Array  # (n,) positions in X
    outliers: Array  # positions in X of the rows that were drawn and set aside
    outlying_cells: Array  # (2, m) the row and column in `values` of each entry that was clipped
    columns: Array  # (p,) positions in X
    center: Array  # (p,) in X's units
    spread: Array  # (p,) in X's units, without the covariates' effects
    grain: Array  # (p,) the variance that would smooth over the gaps between a column's values, in squared spreads
    variables: Array  # (p,) codes from 0, equal for the 0/1 columns that stand for one category
    covariates: Array  # (n, c) whose effects were taken out
    unadjusted: Array  # the values before that, whose ties are still ties
    is_relative: bool = False  # whether the rows were divided by their totals, whose error shifts all columns alike

    @property
    def floor(self) -> Array:
        """The least variance of each column within a cluster."""
        return np.maximum(self.grain, SMALLEST_VARIANCE_SHARE)


def draw_sample(table: ClusterTable, prefer_wide: bool, frequencies: bool, rng: np.random.Generator) -> Sample:
    """Take a sample, clean it, and take the effects of the known covariates and of the depth out of it.

    If columns must be left out, `prefer_wide` keeps those that vary most. With `frequencies` a row is repeated as often
    as its weight says.
    """
    design, known = table.design, table.covariates
    # Most columns of counts are nearly all zeros, so half as many entries hold all that vary.
    entries = SAMPLE_ENTRIES // (1 if table.depths is None else 2)
    rows, columns = _positions(design, table.rows.row_weights, entries, prefer_wide, frequencies, rng)
    values = design.take(rows, None if len(columns) == design.shape[1] else columns)
    _put_ranks(values, table.categories.on(columns))
    sample, missing = _cleaned(design, values, rows, columns)
    known, depth = np.split(known[sample.rows], [known.shape[1] - (0 if table.depths is None else DEPTH_TERMS)], axis=1)
    if known.size:
        sample = _with_values(sample._replace(covariates=known), _residuals(sample.values.copy(), known, missing))
    return _without_depth(sample, depth) if depth.size else sample


def replicate_codes(sample: Sample, fewest: int) -> Array | None:
    """A code from 0 for each set of rows that are near copies, if nearly all rows have some and the sets are many.

    Up to `fewest` such sets could be the clusters. More are repeated measurements of the things to be clustered.
    """
    varying, n_rows = np.flatnonzero(sample.spread), len(sample.values)
    if n_rows <= 2 * fewest or not varying.size:
        return None
    points = sample.values.take(varying[:: -(-varying.size // MOST_COLUMNS)], axis=1)
    for rows in (np.arange(n_rows)[:: n_rows // fewest], np.arange(n_rows)):
        nearest, sizes = nearest_rows(points, rows)
        if np.mean(sizes > 1) < 1 - 2 * MOST_OUTLIERS:
            return None
    firsts = np.where(np.arange(nearest.shape[1]) < sizes[:, None], nearest, n_rows).min(axis=1)
    codes = np.unique(firsts, return_inverse=True)[1]
    # In few dimensions a row often has a near neighbour by chance, but the two then seldom agree on their set.
    agree = np.mean(np.bincount(codes)[codes] == sizes)
    return codes if codes.max() >= fewest and agree >= 1 - MOST_OUTLIERS else None


def average_groups(sample: Sample, codes: Array) -> Sample:
    """The sample with one row for each group, the mean of its rows. `codes` (n,) leave out no number.

    Groups, and not rows, are what is clustered: repeats of one subject are no evidence of a subgroup.
    """
    sizes = np.bincount(codes)
    averaging = csr_array((1 / sizes[codes], (codes, np.arange(len(codes)))))
    averaged = sample._replace(
        grain=sample.grain / sizes.mean(),
        covariates=averaging @ sample.covariates,
        unadjusted=(averaging @ sample.unadjusted).astype(np.float32),
    )
    return _with_values(averaged, averaging @ sample.values)


def _cleaned(design: Design, values: Array, rows: Array, columns: Array) -> tuple[Sample, Array]:
    """The sample without its outlying rows and entries, and a mask of its missing values."""
    drawn, enough = rows, (1 - MOST_OUTLIERS) * len(rows)
    cleaned, center, spread = _standardized(values)
    while (outlying := _outlying_rows(cleaned)).any() and len(rows) - outlying.sum() >= enough:
        rows, values = rows[~outlying], values[~outlying]
        cleaned, center, spread = _standardized(values)
    ordered = np.array(values.T, dtype=np.float32 if len(rows) == len(drawn) else float, order="C")
    ordered.sort(axis=1)
    low, high, gap, n_steps = _profile(ordered)
    beyond = np.flatnonzero((ordered[:, 0] < low) | (np.fmax.reduce(ordered, axis=1) > high))
    part, reach = values[:, beyond], np.where(high > low, 2 * (high - low), np.inf)[beyond]
    cell_rows, cell_columns = np.nonzero((part < low[beyond] - reach) | (part > high[beyond] + reach))
    cleaned[:, beyond], center[beyond], spread[beyond] = _standardized(np.clip(part, low[beyond], high[beyond]))
    # A normal density of variance gap²/2π gives the gap a probability of 1, so nothing narrower describes the values.
    grain = np.divide(gap, spread, out=np.zeros_like(gap), where=spread > 0) ** 2 / (2 * np.pi)
    variables = _variables(cleaned, n_steps == 1)
    grain[np.bincount(variables)[variables] > 1] *= 2  # A step to another level changes two columns.
    scale = design.scale[columns]
    sample = Sample(
        cleaned,
        rows,
        np.setdiff1d(drawn, rows),
        np.array([cell_rows, beyond[cell_columns]]),
        columns,
        design.center[columns] + scale * center,
        scale * spread,
        grain,
        variables,
        np.empty((len(rows), 0)),
        cleaned,
    )
    return sample, np.isnan(values)


def _without_depth(sample: Sample, depth: Array) -> Sample:
    """The sample of logged counts less the effect of `depth` (n, c) that columns of like abundance have in common.

    A shallow row has more zeros, which lowers its logarithms by an amount that depends only on a column's abundance.
    Each column's own regression on depth would also take out the real differences between large and small cells.
    """
    basis = np.linalg.svd(depth - depth.mean(axis=0), full_matrices=False)
    patterns = basis.U[:, basis.S > 1e-6].astype(np.float32)
    order = np.argsort(sample.center, kind="stable")
    slopes = (patterns.T @ sample.values * sample.spread)[:, order]
    shared = np.zeros(slopes.shape, dtype=np.float32)
    for own, smooth in zip(slopes, shared, strict=True):
        smooth[order] = median_filter(own, len(order) // 20 * 2 + 1, mode="mirror")
    shared /= np.where(sample.spread > 0, sample.spread, np.inf)
    adjusted = sample._replace(covariates=np.c_[sample.covariates, depth], is_relative=True)
    return _with_values(adjusted, sample.values - patterns @ shared)


def _with_values(sample: Sample, values: Array) -> Sample:
    """The sample with other values in the same units, which are standardised again."""
    cleaned, _, left = _standardized(values)
    left[left**2 < SMALLEST_VARIANCE_SHARE] = 0
    cleaned[:, left == 0] = 0
    grain = np.divide(sample.grain, left**2, out=np.zeros_like(left), where=left > 0)
    return sample._replace(values=cleaned, spread=sample.spread * left, grain=grain)


def _positions(
    design: Design, weights: Array, entries: int, prefer_wide: bool, frequencies: bool, rng: np.random.Generator
) -> tuple[Array, Array]:
    columns = np.flatnonzero(design.scale) if design.scale.any() else np.arange(1)
    most, total = int(np.clip(entries // len(columns), *SAMPLE_ROWS)), weights.sum()
    if frequencies:
        n_rows = int(np.clip(round(total), 2, most))
        rows = np.searchsorted(np.cumsum(weights), (np.arange(n_rows) + rng.random(n_rows)) * (total / n_rows))
    else:
        # The search counts its rows alike, so a row under a quarter of the mean weight is drawn only in proportion.
        rows = np.flatnonzero(rng.random(len(weights)) * total < 4 * weights * np.count_nonzero(weights))
        if len(rows) > most:
            rows = np.sort(rng.choice(rows, most, replace=False, p=weights[rows] / weights[rows].sum()))
    n_columns = entries // len(rows)
    if len(columns) > n_columns:
        order = np.argsort(-design.scale[columns], kind="stable") if prefer_wide else rng.permutation(len(columns))
        columns = np.sort(columns[order[:n_columns]])
    return rows, columns


def _put_ranks(values: Array, categories: Categories) -> None:
    """Let an ordered variable's first column hold the rank of its level, and clear its others."""
    for variable in np.unique(categories.variables[categories.ordered]):
        columns = categories.columns[categories.variables == variable]
        ranks = values[:, columns] @ np.arange(len(columns))
        values[:, columns], values[:, columns[0]] = 0, ranks


def _standardized(values: Array) -> tuple[Array, Array, Array]:
    """The columns with mean 0 and variance 1 where observed and 0 where missing; their means and spreads."""
    sums, counts, missing = values.sum(axis=0, dtype=float), np.array(len(values)), None
    if np.isnan(sums).any():
        missing = np.isnan(values)
        sums, counts = values.sum(axis=0, dtype=float, where=~missing), np.maximum((~missing).sum(axis=0), 1)
    center = sums / counts
    centred = np.subtract(values, center, out=np.empty(values.shape, dtype=np.float32))
    if missing is not None:
        np.copyto(centred, 0, where=missing)
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred) / counts)
    spread[spread < len(values) * np.finfo(float).eps * np.abs(center)] = 0  # the rounding of a constant column's mean
    centred /= np.where(spread > 0, spread, np.inf).astype(np.float32)
    return centred, center, spread


def _outlying_rows(values: Array) -> Array:
    """A mask of the rows that lie far from the centre and have too few companions out there to be a cluster."""
    n_rows, n_columns = values.shape
    norms = np.einsum("ij,ij->i", values, values)
    # In few dimensions ordinary rows vary widely in distance: the largest of n χ²_p is about p + 2·log n.
    far = np.flatnonzero(norms > OUTLYING_DISTANCE * np.median(norms) * (1 + 2 * np.log(n_rows) / n_columns))
    # A companion points the same way from the centre, by more than two independent rows could.
    cosines = values[far] @ values.T / np.sqrt(norms[far, None] * np.maximum(norms, 1e-12))
    companions = (norms > norms[far, None] / OUTLYING_DISTANCE) & (cosines > min(0.75, 10 / np.sqrt(n_columns)))
    outlying = np.zeros(n_rows, dtype=bool)
    outlying[far] = companions.sum(axis=1) < SMALLEST_CLUSTER
    return outlying


@compiled
def _profile(ordered: Array) -> Array:
    """Of each sorted column (p, n): the limits for outliers, the gap between its values, and its number of steps.

    The gap is the mean step between distinct values. Where many values lie at a floor or a ceiling, such as a gene's
    zeros, it is the distance from there to the mean of the others, since that too is a step that no cluster made.
    """
    profile = np.zeros((4, len(ordered)))
    for j in range(len(ordered)):
        column, n = ordered[j], ordered.shape[1]
        while n and column[n - 1] != column[n - 1]:
            n -= 1
        if not n:
            continue
        n_extreme = min(SMALLEST_CLUSTER - 1, int(MOST_OUTLIERS * (n - 1)))
        bulk = column[n_extreme : n - n_extreme]
        first, last = float(bulk[0]), float(bulk[-1])
        steps, at_first, at_last, total = 0, 0, 0, float(bulk[0])
        for i in range(1, len(bulk)):
            steps += bulk[i] > bulk[i - 1]
            at_first += bulk[i] == bulk[0]
            at_last += bulk[i - 1] == bulk[-1]
            total += bulk[i]
        width = last - first
        gap = width / max(steps, 1)
        for end, tied in ((first, at_first), (last, at_last)):
            distance = abs(total - len(bulk) * end) / max(len(bulk) - tied - 1, 1)
            gap = max(gap, distance * min(1.0, 2 * tied / len(bulk)) ** 0.5)
        profile[0, j], profile[1, j], profile[2, j], profile[3, j] = first - width / 2, last + width / 2, gap, steps
    return profile


def _variables(values: Array, two_valued: Array) -> Array:
    """Neighbouring two-valued columns are one variable if they exclude each other, as dummies do, or are nested."""
    is_new, columns = np.ones(len(two_valued), dtype=bool), np.flatnonzero(two_valued)
    raised = np.ascontiguousarray(values.take(columns, axis=1).T > 0)
    taken = np.zeros(len(values), dtype=bool)
    for at, column in enumerate(columns):
        if at and columns[at - 1] == column - 1:
            is_new[column] = (raised[at] & taken).any() and (raised[at] > raised[at - 1]).any()
        taken = raised[at] if is_new[column] else taken | raised[at]
    return np.cumsum(is_new) - 1


def _residuals(values: Array, covariates: Array, missing: Array) -> Array:
    """Each column less its least-squares fit on the covariates, with NaN where it is missing. Overwrites `values`.

    Missing values hide their share of an effect, so the fit is repeated until a thousandth of it is left.
    """
    causes = np.c_[np.ones(len(values)), covariates].astype(np.float32)
    inverse = np.linalg.pinv(causes, rtol=1e-5)
    for _ in range(int(np.ceil(np.log(1e-3) / np.log(np.clip(missing.mean(), 1e-4, 0.7))))):
        np.copyto(values, 0, where=missing)
        values -= causes @ (inverse @ values)
    np.copyto(values, np.nan, where=missing)
    return values
