"""Rows whose covariates are so far out that they would set their columns' scale."""

import numpy as np

from regem.arrays import Array
from regem.data.moments import Moments
from regem.data.storage import Storage

# Only a column with an entry that holds this share of its sum of squares is looked at, and at most this many columns.
DOMINANT_SHARE = 0.2
MOST_COLUMNS = 50
# An entry is wild at this multiple of the distance within which BULK_QUANTILE of its column lies.
WILD_MULTIPLE = 30.0
BULK_QUANTILE = 0.9
# But not if as many entries lie between this multiple and that one: a long tail, such as of cities' sizes, leads there.
TAIL_MULTIPLE = 6.0
# If more than this share of the rows is wild, heavy tails are simply what the columns are like.
MOST_WILD_SHARE = 0.03


def wild_in_x(storage: Storage, moments: Moments) -> Array:
    """A mask of the rows with a wild entry."""
    n_rows = storage.shape[0]
    spread = moments.std**2 * moments.observed
    share = np.divide(moments.reach**2, spread, out=np.zeros(spread.size), where=spread > 0)
    columns = np.flatnonzero(share > DOMINANT_SHARE)
    if not columns.size:
        return np.zeros(n_rows, dtype=bool)
    part = storage.take(None, np.sort(columns[np.argsort(-share[columns])[:MOST_COLUMNS]]))
    distances = np.nan_to_num(np.abs(part - np.nanmedian(part, axis=0)))
    bulk = np.quantile(distances, BULK_QUANTILE, axis=0)
    far = distances > WILD_MULTIPLE * bulk
    isolated = (distances > TAIL_MULTIPLE * bulk).sum(axis=0) < 2 * far.sum(axis=0)
    wild = (far & isolated & (bulk > 0)).any(axis=1)
    return wild & (wild.sum() <= max(1, MOST_WILD_SHARE * n_rows))
