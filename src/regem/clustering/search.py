"""The search for the partition that EM starts from. With more columns than rows, it decides the answer.

The principle: the best partition is the one under which the table is least like one normal population, summed over all
pictures of it. Each picture proposes a few partitions, and every picture then scores every proposal.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from regem.arrays import Array
from regem.clustering.k_means import k_means, k_means_runs
from regem.clustering.partitions import CUT_SHARE, PartitionScores, climb, different, gains
from regem.clustering.pictures import BIMODAL_COLUMNS, Picture, Pictures, Points
from regem.clustering.sample import SMALLEST_CLUSTER, Sample
from regem.clustering.valleys import weakest_valley

# Axes beyond the K that K clusters need, in case shared factors hold the first few.
SPARE_AXES = 4
# A picture's raw columns count this much beside their normal scores: enough to show clusters that lie in one column.
RAW_WEIGHT = 0.25
# A partition is judged in this many pictures, those that show it best.
JUDGING_PICTURES = 3
# The evidence for a valley at which two clusters count as distinct, once the table is known to have clusters.
CLEAR_VALLEY = 3.0
# The evidence for a valley that shows by itself that the table has clusters. A search of one population stays below it.
CERTAIN_VALLEY = 7.0
# The standard deviations by which a gain must pass that of chance. About one table of one population in a hundred does.
SIGNIFICANT = 2.2


@dataclass(frozen=True, eq=False)
class Partition:
    """The best of the partitions that some pictures proposed, and what speaks for it."""

    proposals: Array  # (m, n) best first
    gain: float  # in the picture that shows it best
    raw: list[Points]  # the pictures that show it best
    normal: list[Points]
    covariates: Array  # (n, c) known causes, which are no evidence of clusters

    @property
    def labels(self) -> Array:
        return self.proposals[0]

    @property
    def n_clusters(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def is_real(self) -> bool:
        """Whether it shows that the rows are not one population. Some of its clusters may still be mere cuts."""
        return self.valley > CERTAIN_VALLEY or self.excess > 0

    def keeps_valleys(self, labels: Array) -> bool:
        """False if this partition has clear valleys, and the other `labels` of its rows lose one altogether."""
        return self.valley <= CLEAR_VALLEY or replace(self, proposals=labels[None]).valley > 0

    @cached_property
    def valley(self) -> float:
        """The evidence for the weakest valley between two of its clusters."""
        if np.bincount(self.labels).min() < SMALLEST_CLUSTER:
            return 0.0
        views = [points.discriminant(self.labels).whitened() for points in self.raw]
        return weakest_valley(views, self.labels, self.covariates)

    @cached_property
    def excess(self) -> float:
        """Its largest gain on normal scores, less the most that a search of one population finds there."""
        if np.bincount(self.labels).min() < SMALLEST_CLUSTER:
            return -np.inf
        # Clusters that lead the variance need no spare axes, and without them chance gives less.
        leading = [points.leading(self.n_clusters - 1) for points in self.normal]
        return max(map(self._excess, self.normal + leading), default=-np.inf)

    def _excess(self, points: Points) -> float:
        """Rows that are farther out than normal ones would be are clipped first, so heavy tails are no evidence."""
        n_rows, n_axes = points.coordinates.shape
        squares = np.maximum((points.whitened() ** 2).sum(axis=1), 1e-12)
        normal = 1 - 2 / (9 * n_axes) + ndtri((np.arange(n_rows) + 0.5) / n_rows) * np.sqrt(2 / (9 * n_axes))
        order, shrink = np.argsort(squares), np.empty(n_rows)
        ratios = np.maximum(normal, 0.5) ** 3 / squares[order]  # Wilson and Hilferty's quantiles of χ², over the rows'
        shrink[order] = np.sqrt(np.minimum(ratios / ratios[n_rows // 2], 1))
        coordinates, causes = points.coordinates * shrink[:, None], np.c_[np.ones(n_rows), self.covariates]
        coordinates -= causes @ np.linalg.lstsq(causes, coordinates)[0]
        whitened = points._replace(coordinates=coordinates).discriminant(self.labels).whitened()
        summary = PartitionScores.of(whitened, self.labels[None], self.n_clusters)
        mean, deviation = chance_gain(n_rows - causes.shape[1], n_axes * (self.n_clusters - 1))
        # With many rows any departure from normality is significant, so the gain must also pay the labels in full.
        return float(summary.gain[0] - max(mean + SIGNIFICANT * deviation, (1 - CUT_SHARE) * summary.entropy[0]))


def best_partition(
    pictures: list[Picture], covariates: Array, n_clusters: int, n_starts: int, rng: np.random.Generator
) -> Partition | None:
    """The best partition, or None if the rows cannot be split that many ways."""
    if not pictures:
        return None
    n_axes = n_clusters + min(SPARE_AXES, len(covariates) // 10)
    raw = [picture.raw.leading(n_axes) for picture in pictures]
    normal = [picture.normal.leading(n_axes) for picture in pictures if picture.normal is not None]
    views, found = [points.whitened() for points in raw + normal], []
    # With few rows there are more false optima, and with few rows or few pictures there is time for more runs.
    n_more = max(4 * n_starts // len(pictures), min(300 * n_starts // len(covariates), 4 * n_starts))
    for points, whitened in zip(raw, views, strict=False):
        # k-means is run where the clusters would lead the variance, where they would differ in direction more than in
        # size, and where they would hide behind larger factors.
        lengths = np.maximum(np.linalg.norm(points.coordinates, axis=1, keepdims=True), 1e-12)
        spaces = [points.coordinates[:, : n_clusters - 1], points.coordinates / lengths, whitened]
        starts = [k_means(space, n_clusters, n_starts, rng) for space in spaces]
        found.append(
            climb(whitened, np.vstack([*starts, k_means_runs(whitened, n_clusters, n_more, rng)[0]]), n_clusters)
        )
    labels, smallest = different(np.concatenate(found), n_clusters)
    if not smallest.any():
        return None
    labels = labels[smallest >= min(SMALLEST_CLUSTER, smallest.max())]
    scores = gains(views, labels, n_clusters)
    # A picture that does not show a partition says nothing against it, since it may lack the markers. So a
    # picture's scores count as equal below half of what chance gives the best partition.
    weights = [1 if picture.normal is None else RAW_WEIGHT for picture in pictures] + [1] * len(normal)
    chance = np.array([chance_gain(len(points), points.shape[1] * (n_clusters - 1))[0] for points in views])
    shown = np.average(np.maximum(scores, chance[:, None] / 2), axis=0, weights=weights)
    order = np.lexsort((-np.average(scores, axis=0, weights=weights), -shown))
    clearest = np.argsort(chance - scores[:, order[0]], kind="stable")
    return Partition(
        labels[order],
        float(scores[:, order[0]].max()),
        [raw[at] for at in clearest if at < len(raw)][:JUDGING_PICTURES],
        [normal[at - len(raw)] for at in clearest if at >= len(raw)][:JUDGING_PICTURES],
        covariates,
    )


class ClusterSearch:
    """The search on one sample, for up to `most_clusters` clusters."""

    def __init__(
        self, sample: Sample, most_clusters: int, own_units: bool, n_starts: int, rng: np.random.Generator
    ) -> None:
        self.sample, self.n_starts, self.rng = sample, n_starts, rng
        self.pictures = Pictures(sample, most_clusters + SPARE_AXES + 2, own_units)

    def best(self, n_clusters: int) -> Partition | None:
        return best_partition(self.pictures.usual, self.sample.covariates, n_clusters, self.n_starts, self.rng)

    def further(self, n_clusters: int) -> Partition | None:
        """The best partition in the costly pictures, if it is real and has its valleys.

        Their columns were picked for looking like two groups, so either kind of evidence alone may be chance.
        """
        found = best_partition(self.pictures.further, self.sample.covariates, n_clusters, self.n_starts, self.rng)
        if found is not None and found.excess > 0 and found.valley > CLEAR_VALLEY:
            return found
        # Two clusters could rest on the shape of one column, but more with certain valleys between all cannot.
        pictures = self.pictures.bimodal if 2 < n_clusters <= BIMODAL_COLUMNS else []
        found = best_partition(pictures, self.sample.covariates, n_clusters, self.n_starts, self.rng)
        return found if found is not None and found.valley > CERTAIN_VALLEY else None

    def certain_split(self, rows: Array, members: Array, most: int) -> Array | None:
        """Up to `most` groups with certain valleys between them, among some `rows` less their means in `members`."""

        def left(points: Points) -> Points:
            coordinates = points.coordinates[rows]
            means = members.T @ coordinates / np.maximum(members.sum(axis=0), 1)[:, None]
            return points.principal(coordinates - members @ means)

        pictures = [Picture(picture.columns, left(picture.raw), None) for picture in self.pictures.usual[::-2]]
        pictures, split, gain = [picture for picture in pictures if picture.raw.axes.size], None, 0.0
        for n_clusters in range(2, most + 1):
            found = best_partition(pictures, self.sample.covariates[rows], n_clusters, 1, self.rng)
            # The valley costs far more than the gain, and is skipped if one more cluster gains only what chance would.
            if found is None or found.gain <= gain + chance_gain(*found.raw[0].coordinates.shape)[0]:
                break
            split, gain = found.labels if found.valley > CERTAIN_VALLEY else split, found.gain
        return split


def chance_gain(n_rows: int, n_means: int) -> tuple[float, float]:
    """The mean and the standard deviation of the best gain that a search finds in one normal population.

    They depend only on the numbers of rows and of free means, and were fitted to simulations of 20 to 400 rows and 1 to
    30 means.
    """
    n_rows = max(n_rows, 1)
    return (1.4 * n_means + 0.55 * math.sqrt(n_rows * n_means)) / n_rows, (3 + 0.27 * math.sqrt(n_rows)) / n_rows
