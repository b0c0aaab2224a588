"""Pictures of the sample: the rows' coordinates on the leading principal components of some of its columns.

How many columns carry the clusters is unknown, so pictures are made of all of them and of the most promising few.
Columns are chosen by their variances and correlations alone. A picture of one normal population is then itself a normal
sample, however the columns correlate, and any other shape in it is evidence.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from regem.arrays import Array, compiled
from regem.clustering.partners import partner_merits
from regem.clustering.sample import Sample
from regem.engine.linear_algebra import count_spikes, leading_eigenvectors, principal_components

# The numbers of columns in the pictures, on a geometric grid.
WIDTHS = (1000, 250, 60, 15)
# The picture of the bimodal columns has this many, of those whose ties hide under this share of their variance.
BIMODAL_COLUMNS = 6
TIES = 0.01
SPARSE_STEPS = 3
# Columns are taken to share a unit unless the 95th percentile of their spreads is this many times the median.
COMMON_UNIT_RATIO = 3.5
# Columns are ranked this many at a time, so that their sort keys stay in the processor's cache.
RANKED_AT_ONCE = 48
# The last bits of a sort key, which hold its row.
ROW_BITS = np.uint64(2**28 - 1)


class Points(NamedTuple):
    """The rows on some axes through m columns."""

    coordinates: Array  # (n, d) centred
    axes: Array  # (m, d) orthonormal, each contiguous
    grain: Array  # (m,) of the columns
    variables: Array  # (m,) of the columns

    def leading(self, n_axes: int) -> "Points":
        return self._replace(coordinates=self.coordinates[:, :n_axes], axes=self.axes[:, :n_axes])

    def principal(self, coordinates: Array) -> "Points":
        """Other points on the same axes, centred and turned to their own principal components."""
        coordinates = coordinates - coordinates.mean(axis=0)
        rotation = leading_eigenvectors(coordinates.T @ coordinates, coordinates.shape[1])[0]
        return self._replace(coordinates=coordinates @ rotation, axes=(rotation.T @ self.axes.T).T)

    def discriminant(self, labels: Array) -> "Points":
        """The points in the K - 1 directions that best tell the clusters apart."""
        members = np.eye(labels.max() + 1)[labels]
        means = self.coordinates.T @ members[:, 1:]
        rotation = np.linalg.qr(np.linalg.solve(self._covariance(), means)).Q
        return self._replace(coordinates=self.coordinates @ rotation, axes=(rotation.T @ self.axes.T).T)

    def whitened(self) -> Array:
        """The coordinates in which the rows have the identity covariance, once their gaps are smoothed over."""
        return self.coordinates @ np.linalg.inv(np.linalg.cholesky(self._covariance())).T

    def _covariance(self) -> Array:
        """A sum of many discrete variables has gaps no wider than those of one, so each variable's grain counts only by
        the share of that variable which the axes show.
        """
        axes = self.axes.T
        shown = np.minimum(np.bincount(self.variables, np.einsum("dj,dj->j", axes, axes)), 1)[self.variables]
        total = self.coordinates.T @ self.coordinates / len(self.coordinates)
        total += (axes * (self.grain * shown)) @ axes.T
        total.flat[:: len(total) + 1] *= 1 + 1e-5
        return total


class Picture(NamedTuple):
    """The same axes through the columns as they are, and through their normal scores.

    A column's normal scores keep only the order of its values, so that its skew, tails and gaps leave no trace.
    """

    columns: Array  # positions in the sample
    raw: Points
    normal: Points | None  # None where the columns are too many to rank


def shares_a_unit(sample: Sample) -> bool:
    """Whether the columns' spreads are close enough for their differences to be information."""
    spread = sample.spread[sample.spread > 0]
    return bool(len(spread)) and bool(np.quantile(spread, 0.95) < COMMON_UNIT_RATIO * np.median(spread))


class Pictures:
    """The pictures of one sample, with up to `n_axes` axes each.

    With `own_units` the columns that vary most are the promising ones. Otherwise all are standardised, and those that
    load most on the leading components are.
    """

    def __init__(self, sample: Sample, n_axes: int, own_units: bool) -> None:
        self.sample, self.own_units = sample, own_units
        self.n_axes = max(min(n_axes, len(sample.values) // 3), 1)
        self.varying = np.flatnonzero(sample.spread)
        self._scores = np.empty(sample.values.shape[::-1], dtype=np.float32)
        self._is_scored = np.zeros(len(self._scores), dtype=bool)

    @cached_property
    def usual(self) -> list[Picture]:
        if not self.varying.size:
            return []
        if self.own_units:
            pictures = self._by_variance()
            start = min(pictures, key=lambda picture: abs(len(picture.columns) - WIDTHS[1]))
            return [self._whole, *pictures, *self._by_loadings(start, WIDTHS[2])]
        pictures = [self._whole]
        for width in WIDTHS[1:]:
            pictures += self._by_loadings(pictures[-1], width)
        return pictures

    @cached_property
    def further(self) -> list[Picture]:
        """Pictures that cost more, for markers that neither vary more than other columns nor lead the components."""
        if len(self.varying) <= WIDTHS[2]:
            return []
        return [self._picture(best) for merit in partner_merits(self.sample) for best in self._best(merit, WIDTHS[2:])]

    @cached_property
    def bimodal(self) -> list[Picture]:
        """The picture of the few columns that are nearest to two-valued, among those with no ties to speak of.

        Where each cluster has one marker of its own, the markers hardly correlate, and no component shows them.
        """
        columns = self.varying[self.sample.grain[self.varying] < TIES]
        if len(columns) <= BIMODAL_COLUMNS:
            return []
        values = self.sample.values.take(columns, axis=1)
        squares = values * values
        # The kurtosis less the squared skewness is 3 for a normal column, and 1 for one with two values.
        shape = (squares * squares).mean(axis=0) - (squares * values).mean(axis=0) ** 2
        return [self._picture(np.sort(columns[np.argsort(shape, kind="stable")[:BIMODAL_COLUMNS]]))]

    def normal_scores(self, columns: Array) -> Array:
        """Of shape (m, n). Each has variance 1, less the part that ties hide."""
        new = columns[~self._is_scored[columns]]
        for first in range(0, new.size, RANKED_AT_ONCE):
            # A float32 that is widened ends in 29 zero bits. They carry its row, since a sort is faster than argsort.
            some = new[first : first + RANKED_AT_ONCE]
            keys = np.array(self.sample.unadjusted.take(some, axis=1).T, dtype=np.float64, order="C")
            keys.view(np.uint64)[:] |= np.arange(keys.shape[1], dtype=np.uint64)
            keys.sort(axis=1)
            _write_quantiles(self._scores, some, keys, keys.view(np.uint64), self._cumulative_quantiles)
        self._is_scored[new] = True
        return self._scores[columns]

    @cached_property
    def _cumulative_quantiles(self) -> Array:
        n_rows = len(self.sample.values)
        quantiles = ndtri((np.arange(n_rows) + 0.5) / n_rows)
        return np.r_[0, np.cumsum(quantiles / quantiles.std())]

    @cached_property
    def _whole(self) -> Picture:
        return self._picture(self.varying)

    def _by_variance(self) -> list[Picture]:
        """A row's overall level, such as an array's brightness, does not count in the variance of a column."""
        sample = self.sample
        scale = (sample.spread / np.median(sample.spread[self.varying])).astype(np.float32)
        levels = sample.values @ scale / len(self.varying)
        variance = scale**2 - 2 * scale * (levels @ sample.values) / len(levels)
        parts = [self._picture(columns, scale, levels) for columns in self._best(variance, WIDTHS)]
        return [self._picture(self.varying, scale), *parts]

    def _by_loadings(self, start: Picture, width: int) -> list[Picture]:
        """The picture of the columns that load most on its own leading components, a few steps from `start`."""
        values, squares = self.sample.values, (self._whole.raw.coordinates**2).sum(axis=0)
        # Components that the noise of all columns hides may still show among fewer.
        n_leading = count_spikes(squares, float(np.vdot(values, values)), len(values), len(self.varying)) + 3
        leading = start.raw.coordinates[:, :n_leading]
        basis = (leading / np.linalg.norm(leading, axis=0)).astype(np.float32)
        for remaining in reversed(range(SPARSE_STEPS)):
            loadings = (basis.T @ values) ** 2
            best = self._best((loadings / loadings.sum(axis=1, keepdims=True)).sum(axis=0), (width,))
            if not (best and remaining and width == WIDTHS[2]):
                break
            basis = principal_components(values.take(best[0], axis=1), n_leading)[0]
        return [self._picture(columns) for columns in best]

    def _best(self, merit: Array, widths: tuple[int, ...]) -> list[Array]:
        """The columns of highest merit, for each width that leaves out a third of them or more."""
        order = self.varying[np.argsort(-merit[self.varying], kind="stable")]
        return [np.sort(order[:width]) for width in widths if 3 * width < 2 * len(order)]

    def _picture(self, columns: Array, scale: Array | None = None, levels: Array | None = None) -> Picture:
        values = self.sample.values
        values = values if len(columns) == values.shape[1] else values.take(columns, axis=1)
        units = np.ones(len(columns), dtype=np.float32) if scale is None else scale[columns]
        if scale is not None:
            values = np.multiply(values, units, out=None if values is self.sample.values else values)
        if levels is not None:
            values -= levels[:, None]
        basis, squares = principal_components(values, self.n_axes)
        axes = values.T @ (basis / np.sqrt(squares))
        raw = Points(
            (basis * np.sqrt(squares)).astype(float),
            np.asfortranarray(axes, dtype=float),
            self.sample.grain[columns] * units**2,
            self.sample.variables[columns],
        )
        if 2 * len(columns) > 3 * WIDTHS[0]:
            return Picture(columns, raw, None)
        scores = self.normal_scores(columns)
        variance = np.einsum("ji,ji->j", scores, scores) / len(values)
        units = units / np.sqrt(np.maximum(variance, 1e-12))
        coordinates = (scores.T @ (axes * units[:, None])).astype(float)
        grain = np.where(
            np.bincount(self.sample.variables)[raw.variables] > 1, raw.grain, np.maximum(1 - variance, 0) * units**2
        )
        if levels is not None:
            coordinates -= np.outer(levels, axes.sum(axis=0))
        if self.sample.covariates.shape[1]:  # The scores were ranked before the covariates' effects were taken out.
            effects = self.sample.unadjusted.take(columns, axis=1) - self.sample.values.take(columns, axis=1)
            coordinates -= effects @ (axes * units[:, None])
        return Picture(columns, raw, raw._replace(coordinates=coordinates, grain=grain))


@compiled
def _write_quantiles(scores: Array, columns: Array, keys: Array, bits: Array, cumulative: Array) -> None:
    """Give each row the normal quantile of its rank in each column's sorted keys. Ties get the mean of theirs."""
    for j in range(len(columns)):
        line, ranked, first = scores[columns[j]], keys[j], 0
        for end in range(1, len(line) + 1):
            if end == len(line) or np.float32(ranked[end]) != np.float32(ranked[first]):
                quantile = (cumulative[end] - cumulative[first]) / (end - first)
                for at in range(first, end):
                    line[bits[j, at] & ROW_BITS] = quantile
                first = end
