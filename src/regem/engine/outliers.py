"""The policy for outliers.

A row can be an outlier in y or in X. For y, every mixture has one more component, the background, which is very wide
and has a small weight, and takes the rows that no real component explains. It must not take the tail of the noise
itself, so its weight is lowered where that tail is heavy, and it is removed if it takes many rows. A row with an
extreme entry in X has so much leverage that the fit would pass through it, and so it is left out of the column scales
and of the starts.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.special import ndtr

from regem.arrays import Array
from regem.data.block import Block
from regem.data.moments import Moments
from regem.data.storage import Storage
from regem.engine.predictive import Predictive
from regem.families import Family

T = TypeVar("T")

# The bulk of some values is this share of them, nearest to their median. The bulk's reach is the largest distance from
# the median within it.
BULK = 0.9
# In the spread of y, a distance from the median counts up to this many times the reach of the bulk.
CAP = 3.0
# A y this many spreads from the centre is extreme in itself, whatever the regression.
EXTREME = 8.0
# The shoulder is this range of residuals, in standard deviations. Normal noise seldom reaches it, and outliers lie
# beyond it.
SHOULDER = (2.8, 4.5)
# The tails are heavy if the shoulder holds this many standard errors more rows than normal noise would put there.
CROWDED = 3.0
# Under heavy tails a row is an outlier only from this many standard deviations on. Trimming at the usual 4.5 would cut
# off the rows that a regression for the mean most needs.
HEAVY_TAIL_REACH = 10.0
# Outliers are a minority. If the background takes more than this share of the rows, the noise is not the family's.
MOST_OUTLIERS = 0.3
# Of X, only the columns in which one entry holds this share of the sum of squares are read, and at most this many.
DOMINANT_SHARE = 0.2
MOST_COLUMNS = 50
# These are two multiples of the reach of a column's bulk. Entries beyond the second are outliers, unless as many lie
# between the two. The column then merely has a long tail, as the sizes of cities do.
ABSURD = (4.0, 15.0)
# If more than this share of the rows has such an entry, that is simply what the columns are like.
MOST_ABSURD_SHARE = 0.03


class Background(NamedTuple):
    """The component that takes outliers.

    `center` and `spread` describe the bulk of y on the predictor's scale, net of the offset. `faintness` is taken off
    the component's log-density.
    """

    center: float
    spread: float
    faintness: float = 0.0

    @classmethod
    def of(cls, family: Family, rows: Block) -> "Background":
        linked = family.linked(rows) - rows.row_offsets
        center = _quantile(linked, 0.5, rows.weights)
        distances = np.abs(linked - center)
        cap = CAP * _quantile(distances, BULK, rows.weights) or np.inf
        spread = np.sqrt(np.average(np.minimum(distances, cap) ** 2, weights=rows.weights))
        return cls(center, float(spread) or abs(center) or 1.0)

    def added_to(self, family: Family, rows: Block) -> Block:
        log_density = family.background(rows, self.center + rows.row_offsets, self.spread)
        return rows._replace(background=log_density - self.faintness)

    def extreme(self, family: Family, rows: Block) -> Array:
        """A mask of the rows whose y is extreme in itself. For a count that is a multiple of the 99th percentile."""
        linked = family.linked(rows) - rows.row_offsets
        if family.location_scale:
            return np.abs(linked - self.center) > EXTREME * self.spread
        return linked > math.log(EXTREME) + _quantile(linked, 0.99, rows.weights)

    def beyond_the_noise(self, start: Predictive, rows: Block, overdispersion: float = 1.0) -> "Background":
        """The background with so little weight that it leaves the tail of the noise to the components of a start.

        A row r standard deviations out has lost r²/2 in log-density, or that times the `overdispersion` of a count.
        """
        weights, residuals = start.row_terms(rows).rows, start.residuals(rows)
        below, above = (
            np.vdot(weights, (side > SHOULDER[0]) & (side < SHOULDER[1])) for side in (-residuals, residuals)
        )
        # Skewed noise crowds one shoulder, and symmetric heavy tails show best in both together.
        expected = ndtr(-SHOULDER[0]) * weights.sum() * np.array([1, 1, 2])
        crowded = np.array([below, above, below + above]) > expected + CROWDED * np.sqrt(expected)
        reach = HEAVY_TAIL_REACH if crowded.any() else SHOULDER[1]
        return self._replace(faintness=(overdispersion * reach**2 - SHOULDER[1] ** 2) / 2)


def fit_with_background(
    background: Background | None, rows: Block, fit: Callable[[Background | None], T], counts: Callable[[T], Array]
) -> tuple[T, Background | None]:
    """A fit and its background, which is removed if the components' `counts` of rows leave it too many."""
    result = fit(background)
    if background is not None and counts(result).sum() < (1 - MOST_OUTLIERS) * rows.total_weight:
        return fit(None), None
    return result, background


def high_leverage_rows(storage: Storage, moments: Moments) -> Array:
    """A mask of the rows that have an extreme entry in X."""
    n_rows = storage.shape[0]
    squares = moments.std**2 * moments.observed
    share = np.divide(moments.reach**2, squares, out=np.zeros(squares.size), where=squares > 0)
    columns = np.flatnonzero(share > DOMINANT_SHARE)
    if not columns.size:
        return np.zeros(n_rows, dtype=bool)
    part = storage.take(None, np.sort(columns[np.argsort(-share[columns])[:MOST_COLUMNS]]))
    distances = np.nan_to_num(np.abs(part - np.nanmedian(part, axis=0)))
    reach = np.quantile(distances, BULK, axis=0)
    in_tail, absurd = (distances > multiple * reach for multiple in ABSURD)
    found = (absurd & (in_tail.sum(axis=0) < 2 * absurd.sum(axis=0)) & (reach > 0)).any(axis=1)
    return found & (found.sum() <= max(1, MOST_ABSURD_SHARE * n_rows))


def _quantile(values: Array, level: float, weights: Array | None) -> float:
    """The least value with `level` of the weight at or below it, so that weight 2 equals a repeated row."""
    order = np.argsort(values)
    cumulative = np.arange(1, values.size + 1) if weights is None else np.cumsum(weights[order])
    return float(values[order[np.searchsorted(cumulative, level * cumulative[-1] * (1 - 1e-12))]])
