"""What the search makes of a table: the number of clusters, smaller clusters within them, and unrelated ones."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from regem.arrays import Array
from regem.clustering.fitted import Grouping
from regem.clustering.model import entry_price, likelihood_gain
from regem.clustering.pictures import WIDTHS
from regem.clustering.sample import SMALLEST_CLUSTER, Sample
from regem.clustering.search import CERTAIN_VALLEY, CLEAR_VALLEY, ClusterSearch, Partition, chance_gain
from regem.clustering.start import separation
from regem.clustering.table import ClusterTable
from regem.engine.agreement import adjusted_rand_index

MOST_CLUSTERS = 20
# The finer level splits a cluster into at most this many.
MOST_PARTS = 5
# EM may try this many starts beside the best.
MOST_RIVALS = 6
# Two partitions are unrelated below the first adjusted Rand index, and the same start for EM above the second.
AGREEMENT = (0.1, 0.7)


class Finding(NamedTuple):
    """The chosen partition (None for one cluster), and the best one for each number of clusters that was tried."""

    partition: Partition | None
    tried: list[Partition]

    def starts(self, n_rows: int, always_rivals: bool) -> list[Array]:
        """The partition's labels. Unless its valleys are certain, the next best that differ from it follow."""
        if self.partition is None:
            return [np.zeros(n_rows, dtype=np.intp)]
        kept = [self.partition.labels]
        for labels in self.partition.proposals if always_rivals or self.partition.valley <= CERTAIN_VALLEY else []:
            if len(kept) <= MOST_RIVALS and all(_agreement(labels, other) < AGREEMENT[1] for other in kept):
                kept.append(labels)
        return kept

    def after_em(self, labels: Array) -> "Finding":
        """The finding with the sample's final labels as its partition, if EM preferred a rival start."""
        old = self.partition
        if old is None or np.unique(labels).size < old.n_clusters or _agreement(labels, old.labels) >= AGREEMENT[1]:
            return self
        new = replace(old, proposals=labels[None])
        return Finding(new, [new if partition is old else partition for partition in self.tried])

    def table(self, sample: Sample, n_columns: int) -> dict[str, Array]:
        """One entry for each number of clusters that was tried."""
        labellings = [np.zeros(len(sample.values), dtype=np.intp), *(partition.labels for partition in self.tried)]
        log_likelihood, n_parameters, entropy = np.array(list(_plain_fits(sample, labellings, n_columns))).T
        distinct = [self.partition is not None and (p is self.partition or p.valley > CLEAR_VALLEY) for p in self.tried]
        bic = np.log(len(sample.values)) * n_parameters - 2 * log_likelihood
        return {
            "n_components": np.arange(1, len(labellings) + 1),
            "score": (bic[0] - bic) / 2,
            "separation": np.array([np.nan, *(partition.valley for partition in self.tried)]),
            "distinct": np.array([True, *distinct]),
            "log_likelihood": log_likelihood,
            "n_parameters": n_parameters.astype(int),
            "aic": 2 * n_parameters - 2 * log_likelihood,
            "bic": bic,
            "entropy": entropy,
            "smallest_size": np.array([np.bincount(labels).min() for labels in labellings]),
        }


def find_clusters(search: ClusterSearch, n_clusters: int | None) -> Finding:
    """The best partition into `n_clusters`, or with None into as many as the sample shows."""
    if n_clusters is None:
        return count_clusters(search)
    partition = search.best(n_clusters) if n_clusters > 1 else None
    if partition is not None and not partition.is_real:
        partition = search.further(n_clusters) or partition
    return Finding(partition, [])


def count_clusters(search: ClusterSearch) -> Finding:
    """The largest number of clusters with a valley between every two, if any partition shows that there are clusters.

    Likelihood cannot settle this, since skew, heavy tails and shared factors all make more components fit better.
    Clusters that are real but overlap leave no valley, and then the partition that is most surely real is taken.
    """
    tried: list[Partition] = []
    while len(tried) + 1 < MOST_CLUSTERS and not _is_spent(tried) and (found := search.best(len(tried) + 2)):
        tried.append(found)
    if not any(partition.is_real for partition in tried):
        further = [search.further(partition.n_clusters) for partition in tried]
        if not any(further):
            return Finding(None, tried)
        tried = [found or partition for found, partition in zip(further, tried, strict=True)]
    distinct = [partition for partition in tried if partition.valley > CLEAR_VALLEY]
    return Finding(distinct[-1] if distinct else max(tried, key=lambda partition: partition.excess), tried)


def _is_spent(tried: list[Partition]) -> bool:
    """Whether the last two clusters added no more gain than chance gives for their means.

    A missing valley is no reason to stop, since too few clusters can hide theirs by lumping several together.
    """
    if len(tried) < 3:
        return False
    chance = 2 * chance_gain(*tried[-1].raw[0].coordinates.shape)[0]
    return max(partition.gain for partition in tried[-2:]) < max(partition.gain for partition in tried[:-2]) + chance


def other_grouping(search: ClusterSearch, table: ClusterTable, labels: Array) -> Grouping | None:
    """Two groups with a valley between them that cut across the clusters, if the sample has such."""
    sampled = labels[search.sample.rows]
    members, everyone = np.eye(sampled.max() + 1)[sampled], np.ones(len(sampled), dtype=bool)
    split = search.certain_split(everyone, members, 2)
    if split is None or _agreement(split, sampled) >= AGREEMENT[0]:
        return None
    # A split of one cluster alone is a finer level, and no other grouping.
    n_divided = np.count_nonzero((np.eye(2)[split].T @ members).min(axis=0) >= SMALLEST_CLUSTER)
    return _on_all_rows(table, search.sample, everyone, split) if n_divided > 1 else None


def finer_grouping(search: ClusterSearch, table: ClusterTable, labels: Array) -> Grouping | None:
    """The clusters with each one split whose own rows fall into groups with valleys between them."""
    sampled, parts, markers = labels[search.sample.rows], MOST_PARTS * labels, []
    sizes = np.bincount(sampled)
    for cluster in np.flatnonzero(sizes >= 2 * CERTAIN_VALLEY):  # Fewer rows cannot give that much evidence.
        if (split := search.certain_split(sampled == cluster, np.ones((sizes[cluster], 1)), MOST_PARTS)) is not None:
            part = _on_all_rows(table, search.sample, sampled == cluster, split)
            parts += part.labels * (labels == cluster)
            markers += part.markers[:3].tolist()
    return Grouping(np.unique(parts, return_inverse=True)[1], np.array([*dict.fromkeys(markers)])) if markers else None


def _on_all_rows(table: ClusterTable, sample: Sample, rows: Array, split: Array) -> Grouping:
    """A split of the sample's `rows`, largest part first, carried over to every row of X by its best few columns."""
    split = np.argsort(np.argsort(-np.bincount(split), kind="stable"))[split]
    members = np.eye(split.max() + 1)[split]
    part = sample._replace(values=sample.values[rows] - sample.values[rows].mean(axis=0))
    between = separation(part, members)[1]
    within = np.maximum(part.values.var(axis=0) - between, sample.floor)
    merits = between / within
    n_best = min(WIDTHS[-1] * split.max(), np.count_nonzero(merits > merits.max() / 4))
    best = np.argsort(-merits, kind="stable")[:n_best]
    values = np.nan_to_num(table.design.take(None, sample.columns[best]))
    means = members.T @ values[sample.rows[rows]] / members.sum(axis=0)[:, None]
    slopes = means / within[best]
    labels = (values @ slopes.T - (slopes * means).sum(axis=1) / 2).argmax(axis=1)
    labels[sample.rows[rows]] = split
    return Grouping(labels, np.array([*dict.fromkeys(table.reading.owners[sample.columns[best]])]))


def _plain_fits(sample: Sample, labellings: list[Array], n_columns: int) -> Iterator[tuple[float, int, float]]:
    """For each labelling, the log-likelihood, parameters and entropy of one EM step, with independent normal columns.

    The entropy is on the usual scale, where 1 means that every row is sure of its cluster.
    """
    members = [np.eye(labels.max() + 1, dtype=np.float32)[labels] for labels in labellings]
    ends, varies, n_rows = np.cumsum([own.shape[1] for own in members]), sample.spread > 0, len(sample.values)
    for own, means in zip(members, np.split(separation(sample, np.hstack(members))[0], ends[:-1]), strict=True):
        shares, n_clusters = own.mean(axis=0), own.shape[1]
        between = shares @ means**2
        selected = n_rows * likelihood_gain(between, varies * 1.0, sample.floor) > entry_price(
            n_clusters - 1, n_columns
        )
        variances = np.maximum(1 - between * selected, sample.floor)
        slopes = (means / variances)[:, selected].astype(np.float32)
        offsets = np.log(shares) - (slopes * means[:, selected]).sum(axis=1) / 2
        joint = (sample.values.compress(selected, axis=1) @ slopes.T + offsets).astype(float)
        totals = logsumexp(joint, axis=1, keepdims=True)
        constant = (1 / variances + np.log(2 * np.pi * variances))[varies].sum() / 2 + np.log(
            sample.spread[varies]
        ).sum()
        entropy = 1 + (np.exp(joint - totals) * (joint - totals)).sum() / (n_rows * np.log(max(n_clusters, 2)))
        yield totals.sum() - n_rows * constant, 2 * varies.sum() + (n_clusters - 1) * (selected.sum() + 1), entropy


def _agreement(first: Array, second: Array) -> float:
    width = second.max() + 1
    return adjusted_rand_index(
        np.bincount(first * width + second, minlength=(first.max() + 1) * width).reshape(-1, width) * 1.0
    )
