"""What the columns' dependence on each other says of a partition's markers.

Among many skewed or discrete columns, some always fit a mixture better than one normal, each by its own shape. Real
markers also depend on each other, and on normal scores that is all that is left to count.
"""

import numpy as np

from regem.arrays import Array
from regem.clustering.model import entry_price
from regem.clustering.pictures import WIDTHS, Pictures
from regem.clustering.search import ClusterSearch, Partition
from regem.clustering.start import column_gains
from regem.engine.linear_algebra import count_spikes, principal_components


def column_price(search: ClusterSearch, partition: Partition | None, n_clusters: int, n_columns: int) -> float:
    """What a column must gain. Where most of the gain lies in columns too weak to pass alone, it is only Akaike's."""
    price = float(entry_price(n_clusters - 1, n_columns))
    if partition is None:
        return price
    gains = column_gains(search.sample, np.eye(n_clusters)[partition.labels])[search.pictures.varying]
    excess = gains - (n_clusters - 1)
    if excess[gains <= price].sum() <= excess[gains > price].sum():
        return price
    # Labels that were fitted to independent columns gain up to the Marchenko–Pastur edge, n + 2·√(n·p) for each mean.
    edge = len(partition.labels) + 2 * np.sqrt(len(partition.labels) * len(gains))
    is_shared = (partition.is_real and excess.sum() > (n_clusters - 1) * edge) or _share_a_component(search.pictures)
    return min(price, 2.0 * (n_clusters - 1)) if is_shared else price


def is_credible(search: ClusterSearch, partition: Partition | None, effect_sizes: Array, price: float) -> bool:
    """Whether the selected columns are more than chance. In noise some always pass, as the labels were fitted to them.

    Failing other evidence, the markers must earn their prices, and BIC's for the clusters, by the K - 1 directions that
    they share.
    """
    pictures, sizes = search.pictures, effect_sizes[search.sample.columns]
    if partition is None or partition.is_real or _share_a_component(pictures):
        return True
    markers = _one_each(pictures, np.flatnonzero(sizes * search.sample.spread), sizes)
    rank = min(partition.n_clusters, len(markers)) - 1
    cost = price * len(markers) + (partition.n_clusters - 1) * np.log(len(partition.labels) * len(sizes))
    return bool(rank > 0 and shared_gain(_standardized_scores(pictures, markers), rank) > cost)


def _share_a_component(pictures: Pictures) -> bool:
    """Whether the table's columns depend on each other broadly enough for it to show in their leading component."""
    columns = _one_each(pictures, pictures.varying, pictures.sample.spread)
    scores = _standardized_scores(pictures, columns[:: -(-len(columns) // WIDTHS[0])])
    return count_spikes(principal_components(scores, 1)[1], scores.shape[1], *scores.shape) > 0


def shared_gain(unit_columns: Array, rank: int) -> float:
    """Twice the log-likelihood that `rank` factors gain over independent columns, which are centred and of length 1.

    With the eigenvalues λ of the m columns' correlations it is -n·(Σ_{k ≤ rank} log λ_k + (m - rank)·log mean of the
    rest), by Tipping and Bishop (1999).
    """
    n_rows, n_columns = unit_columns.shape
    leading = principal_components(unit_columns, rank)[1]
    rest = max((n_columns - leading.sum()) / (n_columns - rank), 1e-4)
    return float(-n_rows * (np.log(leading).sum() + (n_columns - rank) * np.log(rest)))


def _one_each(pictures: Pictures, columns: Array, merit: Array) -> Array:
    """The best of each variable's columns. A category's 0/1 columns depend on each other with no cluster behind it."""
    ranked = columns[np.argsort(-merit[columns], kind="stable")]
    return ranked[np.unique(pictures.sample.variables[ranked], return_index=True)[1]]


def _standardized_scores(pictures: Pictures, columns: Array) -> Array:
    """Normal scores without the covariates' effects, and with no row much longer than chance makes the longest."""
    scores = pictures.normal_scores(columns).T
    sample = pictures.sample
    levels = [sample.values.mean(axis=1)] if sample.is_relative else []
    causes = np.column_stack([np.ones(len(scores)), sample.covariates, *levels]).astype(np.float32)
    scores = scores - causes @ (np.linalg.pinv(causes, rtol=1e-5) @ scores)
    squares = np.maximum((scores**2).sum(axis=1, keepdims=True), 1e-12)
    scores *= np.sqrt(np.minimum(np.median(squares) * (1 + 2 * np.log(len(scores)) / len(columns)) / squares, 1))
    scores -= scores.mean(axis=0)
    return scores / np.maximum(np.linalg.norm(scores, axis=0), 1e-12)
