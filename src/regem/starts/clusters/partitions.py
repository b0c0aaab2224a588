"""Sharpen and score candidate partitions of one view of the sample, all of them in the same matrix products."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from regem.arrays import Array
from regem.models.clusters import entry_price, likelihood_gain

SHARPENING_STEPS = 6
# A rough partition understates every column's gain, so while it is sharpened columns enter at this share of the price.
EARLY_PRICE = 0.6
# After two steps it is plain which candidates are worth more work.
TRIAL_STEPS = 2
SURVIVORS = 4
# A within-cluster variance is shrunk toward the whole variance by this many rows, as the partition was fitted to it.
PSEUDO_ROWS = 10
# From this many columns on, most are taken to be no markers, and a row's mean to be the brightness of its array.
WIDE = 100
# Gathering more of the columns than this costs more than multiplying them all.
GATHERED_SHARE = 0.25


class View(NamedTuple):
    """The sample as one hypothesis about its noise sees it."""

    values: Array  # (n, p) float32, centred
    variance: Array  # (p,) of `values`
    step: Array  # (p,) the gap between distinct values
    floor: Array  # (p,) the least variance within a cluster
    pooled: bool  # whether all columns are taken to share one noise variance, 1
    n_factors: int  # how many shared directions were taken out

    @property
    def is_wide(self) -> bool:
        return bool(np.count_nonzero(self.variance) >= WIDE)


class Partition(NamedTuple):
    """A candidate, with twice its penalised log-likelihood gain over a single cluster."""

    labels: Array  # (n,)
    precision: Array  # (p,) each column's weight in a distance
    score: float  # in the view's terms
    evidence: float  # with a variance for each column: not positive for a cut through independent noise


def sharpen(view: View, candidates: list[Array], n_clusters: int, n_columns: int) -> list[Partition]:
    """Alternate between weighing the columns and moving rows to the nearest mean; return the best few, best first."""
    price = entry_price(n_clusters, n_columns)
    labels = np.array(candidates)
    for step in range(SHARPENING_STEPS + 1):
        labels = _distinct(labels, n_clusters)
        if not len(labels):
            return []
        sizes, means, between = _summaries(view.values, labels, n_clusters)
        free_gains = labels.shape[1] * likelihood_gain(between, view.variance, view.floor)
        gains = labels.shape[1] * between / np.maximum(view.floor, 1) if view.pooled else free_gains
        prices = price + _background_gain(view, gains, n_clusters, price)
        # A pooled variance still holds the clusters' spread, so its gains are too small to pay the labels' cost.
        scores = np.maximum(gains - prices, 0).sum(axis=1) - (0 if view.pooled else label_cost(sizes))
        kept = np.argsort(-scores, kind="stable")[: SURVIVORS if step >= TRIAL_STEPS else None]
        if step == SHARPENING_STEPS:
            break
        early_prices = prices - (1 - EARLY_PRICE) * price
        moved = _nearest(view, means[kept], _precision(view, between[kept], gains[kept], early_prices[kept]))
        moved = np.where(_is_full(moved, n_clusters)[:, None], moved, labels[kept])
        if np.array_equal(moved, labels[kept]):
            break
        labels = moved
    evidence = np.maximum(free_gains - price, 0).sum(axis=1) - label_cost(sizes)
    precision = _precision(view, between, gains, prices)
    return [Partition(labels[i], precision[i], float(scores[i]), float(evidence[i])) for i in kept[:SURVIVORS]]


def label_cost(sizes: Array) -> Array:
    """-2·Σ_k n_k·log(n_k/n): what the likelihood pays for saying which cluster each row is in."""
    return -2 * (sizes * np.log(sizes / sizes.sum(axis=-1, keepdims=True))).sum(axis=-1)


def _background_gain(view: View, gains: Array, n_clusters: int, price: float) -> Array:
    """How much more the median column gains than chance gives it, for each partition (m, 1), up to the price.

    Most columns of a wide table are no markers. What they all gain comes from a broad effect, such as a batch, so the
    markers are measured from there: an empirical null, as in large-scale testing.
    """
    if not (view.pooled and view.is_wide):
        return np.zeros((len(gains), 1))
    return np.clip(np.median(gains, axis=1, keepdims=True) - chdtri(n_clusters - 1, 0.5), 0, price)


def _precision(view: View, between: Array, gains: Array, price: Array) -> Array:
    """Each column's weight in a distance: (1 - price/gain)₊ / variance, which discounts what chance could give."""
    price = np.minimum(price, gains.max(axis=-1, keepdims=True) / 2)
    trust = np.maximum(1 - price / np.maximum(gains, 1e-12), 0)
    within = view.variance - between * len(view.values) / (len(view.values) + PSEUDO_ROWS)
    return (trust / np.maximum(view.floor, 1 if view.pooled else within)).astype(np.float32)


def _is_full(labels: Array, n_clusters: int) -> Array:
    return np.array([np.bincount(row, minlength=n_clusters).all() for row in labels], dtype=bool)


def _distinct(labels: Array, n_clusters: int) -> Array:
    """The partitions that use every cluster, without those that only rename an earlier one's clusters."""
    seen: dict[bytes, Array] = {}
    for row in labels[_is_full(labels, n_clusters)]:
        first_rows = np.unique(row, return_index=True)[1]
        seen.setdefault(first_rows[row].tobytes(), row)
    return np.array(list(seen.values()))


def _summaries(values: Array, labels: Array, n_clusters: int) -> tuple[Array, Array, Array]:
    """Sizes (m, K), means (m, K, p) and between-cluster variances (m, p) of m partitions."""
    members = (labels[:, None, :] == np.arange(n_clusters)[:, None]).astype(np.float32)
    sizes = members.sum(axis=2)
    means = (members.reshape(-1, len(values)) @ values).reshape(*sizes.shape, -1) / sizes[..., None]
    return sizes, means, np.einsum("mk,mkj,mkj->mj", sizes / len(values), means, means)


def _nearest(view: View, means: Array, precision: Array) -> Array:
    weighed = precision.any(axis=0)
    used = np.flatnonzero(weighed) if weighed.mean() < GATHERED_SHARE else slice(None)
    means = means[..., used]
    slopes = means * precision[:, None, used]
    closeness = (slopes.reshape(len(means) * means.shape[1], -1) @ view.values[:, used].T).reshape(*means.shape[:2], -1)
    return (closeness - (slopes * means).sum(axis=2, keepdims=True) / 2).argmax(axis=1)
