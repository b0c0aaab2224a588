"""Sharpen and score candidate partitions of one view of the sample, all of them in the same matrix products."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from regem.arrays import Array
from regem.clustering.model import likelihood_gain, mixture_price
from regem.clustering.search.views import View

SHARPENING_STEPS = 6
# A rough partition understates every column's gain, so while it is sharpened columns enter at this share of the price.
EARLY_PRICE = 0.6
# After two steps it is plain which candidates are worth more work.
TRIAL_STEPS = 2
SURVIVORS = 4
# A within-cluster variance is shrunk toward the whole variance by this many rows, as the partition was fitted to it.
PSEUDO_ROWS = 10
# Gathering more of the columns than this costs more than multiplying them all.
GATHERED_SHARE = 0.25


class Partition(NamedTuple):
    """A candidate, with twice its penalised log-likelihood gain over a single cluster."""

    view: View
    labels: Array  # (n,)
    precision: Array  # (p,) each column's weight in a distance
    pull: Array  # (p,) how much one row's own value moves that weight times the means
    price: float  # that a column paid
    evidence: float  # with a variance for each column: not positive for a cut through independent noise


def sharpen(
    view: View,
    candidates: list[Array],
    n_clusters: int,
    price: float,
    steps: int = SHARPENING_STEPS,
    survivors: int = SURVIVORS,
) -> list[Partition]:
    """Alternate between weighing the columns and moving rows to the nearest mean; return the best few, best first."""
    labels = np.array(candidates)
    for step in range(steps + 1):
        labels = _distinct(labels, n_clusters)
        if not len(labels):
            return []
        sizes, means, between = _summaries(view.values, labels, n_clusters)
        # Bartlett's correction: with few rows, log(total/within) is larger than a χ² by this much.
        free_gains = max(labels.shape[1] - 1 - n_clusters / 2, 1) * likelihood_gain(between, view.variance, view.floor)
        gains = labels.shape[1] * between / np.maximum(view.floor, 1) if view.pooled else free_gains
        prices = price + _background_gain(view, gains, n_clusters, price)
        # A pooled variance still holds the clusters' spread, so its gains are too small to pay the labels' cost.
        scores = np.maximum(gains - prices, 0).sum(axis=1) - (0 if view.pooled else label_cost(sizes))
        kept = np.argsort(-scores, kind="stable")[: survivors if step >= TRIAL_STEPS else None]
        if step == steps:
            break
        early_prices = prices - (1 - EARLY_PRICE) * price
        moved = nearest_means(
            view.values, means[kept], np.divide(*_weigh(view, between[kept], gains[kept], early_prices[kept]))
        )
        moved = np.where(_is_full(moved, n_clusters)[:, None], moved, labels[kept])
        if np.array_equal(moved, labels[kept]):
            break
        labels = moved
    evidence = np.maximum(free_gains - price, 0).sum(axis=1) - label_cost(sizes)
    evidence -= mixture_price(n_clusters, *view.values.shape)
    trust, noise = _weigh(view, between, gains, prices)
    # Stein's formula for how fast trust·mean moves with the mean, averaged over the K - 1 free directions.
    precision, pull = trust / noise, (trust + 2 * (1 - trust) / (n_clusters - 1)) / noise
    return [Partition(view, labels[i], precision[i], pull[i], price, float(evidence[i])) for i in kept[:survivors]]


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


def _weigh(view: View, between: Array, gains: Array, price: Array) -> tuple[Array, Array]:
    """Each column's trust, (1 - price/gain)₊, which discounts what chance could give, and its noise variance."""
    price = np.minimum(price, gains.max(axis=-1, keepdims=True) / 2)
    trust = np.maximum(1 - price / np.maximum(gains, 1e-12), 0).astype(np.float32)
    within = view.variance - between * len(view.values) / (len(view.values) + PSEUDO_ROWS)
    return trust, np.maximum(view.floor, 1 if view.pooled else within)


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


def nearest_means(values: Array, means: Array, precision: Array) -> Array:
    """The labels (m, n) of the nearest of `means` (m, K, p), in distances weighted by `precision` (m, p)."""
    weighed = precision.any(axis=0)
    used = np.flatnonzero(weighed) if weighed.mean() < GATHERED_SHARE else slice(None)
    means = means[..., used]
    slopes = means * precision[:, None, used]
    closeness = (slopes.reshape(len(means) * means.shape[1], -1) @ values[:, used].T).reshape(*means.shape[:2], -1)
    return (closeness - (slopes * means).sum(axis=2, keepdims=True) / 2).argmax(axis=1)
