"""Whether the markers of clusters with no valley bear each other out.

Among many skewed or discrete columns, some always fit two normals better than one, each by its own shape. Real markers
also correlate, and on normal scores that is all that is left to count.
"""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from regem.arrays import Array
from regem.clustering.model import mixture_price
from regem.clustering.search.sample import Sample
from regem.clustering.search.search import Candidate
from regem.clustering.search.valleys import FAINT_VALLEY
from regem.clustering.search.views import ROUNDING, WIDE

# Columns pass for normal if their quantile plots have this correlation on average. Markers of overlapping normal
# clusters reach 0.99, and counts, genotypes and log-normal noise at most 0.95.
NORMAL = 0.97


def is_corroborated(candidate: Candidate, sample: Sample, selected: Array) -> bool:
    """Whether the columns in the mask `selected` are normal, or earn their price by the K - 1 directions they share."""
    if candidate.valley > FAINT_VALLEY or np.count_nonzero(sample.spread) < WIDE:
        return True
    markers = sample.values[:, selected[sample.columns] & (sample.spread > 0)]
    n_rows, n_markers = markers.shape
    if not n_markers or np.mean([_normality(column) for column in markers.T]) > NORMAL:
        return True
    price = candidate.price * n_markers + mixture_price(candidate.n_clusters, n_rows, selected.size)
    rank = min(candidate.n_clusters, n_markers) - 1
    return rank > 0 and shared_gain(ndtri(rankdata(markers, axis=0) / (n_rows + 1)), rank) > price


def _normality(column: Array) -> float:
    """The correlation of a centred column with normal quantiles (Shapiro and Francia, 1972). Zeros are its holes."""
    values = np.sort(column[column != 0])
    quantiles = ndtri(np.arange(1, values.size + 1) / (values.size + 1))
    return float(values @ quantiles / (np.linalg.norm(values) * np.linalg.norm(quantiles)))


def shared_gain(values: Array, rank: int) -> float:
    """Twice the log-likelihood that `rank` factors gain over independent columns.

    With the eigenvalues λ of the m columns' correlations it is -n·(Σ_{k ≤ rank} log λ_k + (m - rank)·log mean of the
    rest), by Tipping and Bishop (1999).
    """
    n_rows, n_columns = values.shape
    centred = values - values.mean(axis=0)
    leading = np.linalg.svdvals(centred / np.linalg.norm(centred, axis=0))[:rank] ** 2
    rest = (n_columns - leading.sum()) / (n_columns - rank)
    logs = np.log(np.maximum([*leading, rest], ROUNDING))
    return float(-n_rows * (logs[:-1].sum() + (n_columns - rank) * logs[-1]))
