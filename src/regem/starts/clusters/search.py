"""Find the partition that EM starts from.

With more columns than rows EM barely leaves its start, so this search decides the answer. It goes through the views
from the plainest to the most adjusted. Within a view the penalised likelihood ranks the candidates. Between views it
cannot, since cutting one shared factor gains more likelihood than most real clusters do. There the rule is that the
plainest view stands, unless it merely cuts a single mode and another candidate has a valley between all its clusters.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.models.clusters import entry_price
from regem.starts.clusters import views
from regem.starts.clusters.ellipses import find_ellipses, has_rows_for_ellipses
from regem.starts.clusters.geometry import k_means, principal_scores
from regem.starts.clusters.partitions import Partition, View, sharpen
from regem.starts.clusters.sample import Sample
from regem.starts.clusters.valleys import dithered, weakest_valley

# How many top-ranked columns make a start: the number of markers is unknown, so it is tried on a geometric grid.
SCREEN_SIZES = (15, 60, 250, 1000)
# Principal components kept beyond the K - 1 that K means span, in case shared noise holds the first few.
SPARE_COMPONENTS = 4
MOST_FACTORS = 20
# With fewer rows than this for each direction taken out, any partition looks well separated in what is left.
ROWS_PER_FACTOR = 10
# Valleys count as shown above the first log-likelihood ratio, and as absent below the second.
CLEAR_VALLEY = 4.0
NO_VALLEY = 1.5
# A challenger is the best of many tries, some of them in many dimensions, so it must show far more.
OVERWHELMING_VALLEY = 10.0
# A handful of rows far out has a valley too, but is no reason to give up the plainest view.
SMALLEST_CHALLENGER_ROWS = 5
SMALLEST_CHALLENGER_SHARE = 0.02
# Ranking by correlation takes time in proportion to p², so it stops at this many multiplications.
CORRELATION_BUDGET = 1e10


class Candidate(NamedTuple):
    """A partition of the sample, and what speaks for it."""

    labels: Array
    n_factors: int
    evidence: float  # twice the penalised log-likelihood gain over one cluster
    valley: float  # the evidence for the weakest valley between two of its clusters

    @property
    def n_clusters(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def is_distinct(self) -> bool:
        """Whether the rows thin out between every two clusters, in columns that gain more than chance gives."""
        return self.valley > CLEAR_VALLEY and self.evidence > 0


class Screen:
    """A view and the low-dimensional pictures of it that k-means runs on, shared by every number of clusters."""

    def __init__(self, view: View, rankings: list[Array], n_scores: int, rng: np.random.Generator) -> None:
        self.view = view
        self.whole = principal_scores(view.values, n_scores, rng)
        self.pictures = [self.whole]
        for ranking in rankings:
            order = np.argsort(-ranking, kind="stable")
            sizes = [size for size in SCREEN_SIZES[: None if view.pooled else -1] if size < len(order)]
            self.pictures += [principal_scores(view.values[:, order[:size]], n_scores, rng) for size in sizes]


class SearchOptions(NamedTuple):
    """What a search is told."""

    n_columns: int  # of all X
    most_clusters: int  # that will be asked for
    own_units: bool  # whether to look at the columns in their own units first
    doubt_units: bool  # whether that was a guess
    allow_factors: bool
    n_starts: int


class Search:
    """The search on one sample, for any number of clusters."""

    def __init__(self, sample: Sample, options: SearchOptions, rng: np.random.Generator) -> None:
        self.sample, self.options, self.rng = sample, options, rng
        self.n_scores = options.most_clusters - 1 + SPARE_COMPONENTS

    def best(self, n_clusters: int) -> Candidate | None:
        """The start for `n_clusters` clusters, or None when the rows cannot be split that many ways."""
        found = self._best_of_views(n_clusters) if self.sample.spread.any() else None
        if (
            found is None
            or found.is_distinct
            or not (self.options.allow_factors and has_rows_for_ellipses(self.sample))
        ):
            return found
        price = entry_price(n_clusters, self.options.n_columns) * self.sample.values.shape[1]
        for labels, rounded, gain, n_factors in find_ellipses(
            self.sample, found.labels, self.options.n_starts, self.rng
        ):
            valley = weakest_valley(rounded, labels, np.ones(rounded.shape[1]))
            if valley > max(found.valley, NO_VALLEY) and gain > price and self._has_no_handful(labels):
                found = Candidate(labels, n_factors, gain - price, valley)
        return found

    def _best_of_views(self, n_clusters: int) -> Candidate | None:
        incumbent = None
        for view, partitions in self._rounds(n_clusters):
            for rank, partition in enumerate(partitions):
                if incumbent is None or (rank == 0 and incumbent.evidence <= 0 < partition.evidence):
                    incumbent = self._judged(view, partition)
                    if incumbent.valley > NO_VALLEY and incumbent.evidence > 0:
                        return incumbent
                elif partition.evidence > 0 and self._has_no_handful(partition.labels):
                    challenger = self._judged(view, partition)
                    if challenger.valley > OVERWHELMING_VALLEY:
                        return challenger
        return incumbent

    @staticmethod
    def _has_no_handful(labels: Array) -> bool:
        return bool(np.bincount(labels).min() >= max(SMALLEST_CHALLENGER_ROWS, SMALLEST_CHALLENGER_SHARE * len(labels)))

    def _rounds(self, n_clusters: int) -> Iterator[tuple[View, list[Partition]]]:
        """Each view with its best partitions; a view is built only if those before it leave the question open."""
        if self.options.own_units:
            yield self._explore(self._own_units, n_clusters)
        if self.options.doubt_units or not self.options.own_units:
            yield self._explore(self._standardized, n_clusters)
        if not self.options.allow_factors:
            return
        plain, spikes = self._spikes
        if spikes.shape[1] >= n_clusters:
            # The clusters may be among the spikes. Once these have equal variance, k-means prefers two modes to one.
            labels = k_means(spikes, n_clusters, self.options.n_starts * spikes.shape[1] // 2, self.rng)
            sums = np.eye(n_clusters, dtype=np.float32)[labels].T @ spikes
            view = views.without_directions(plain, spikes @ np.linalg.svd(sums)[2][n_clusters - 1 :].T)
            yield view, sharpen(view, [labels], n_clusters, self.options.n_columns)
        if self._unshared is not None:
            yield self._explore(self._unshared, n_clusters)

    def _explore(self, screen: Screen, n_clusters: int) -> tuple[View, list[Partition]]:
        starts = [
            k_means(picture[:, :width], n_clusters, self.options.n_starts, self.rng)
            for picture in screen.pictures
            for width in (n_clusters - 1, n_clusters - 1 + SPARE_COMPONENTS)
        ]
        if screen.view.values.shape[1] <= SCREEN_SIZES[0]:
            starts += [k_means(column[:, None], n_clusters, 2, self.rng) for column in screen.view.values.T]
        return screen.view, sharpen(screen.view, starts, n_clusters, self.options.n_columns)

    def _judged(self, view: View, partition: Partition) -> Candidate:
        used = np.flatnonzero(partition.precision)
        values = dithered(view.values[:, used], view.step[used], self.rng)
        valley = weakest_valley(values, partition.labels, partition.precision[used])
        return Candidate(partition.labels, view.n_factors, partition.evidence, valley)

    @cached_property
    def _own_units(self) -> Screen:
        view = views.own_units_view(self.sample, tame=self.options.doubt_units)
        levels = views.row_levels(view) if self.options.allow_factors else None
        if levels is not None:
            halves = k_means(levels[:, None], 2, self.options.n_starts, self.rng)
            if weakest_valley(levels[:, None], halves, np.ones(1)) < CLEAR_VALLEY:
                view = views.without_levels(view, levels)
        return Screen(view, [view.variance], self.n_scores, self.rng)

    @cached_property
    def _standardized(self) -> Screen:
        return self._unitless_screen(views.standardized_view(self.sample))

    @cached_property
    def _spikes(self) -> tuple[View, Array]:
        """The standardised view, and an orthonormal basis (n, q) of the row patterns that many columns share."""
        view = views.standardized_view(self.sample)
        scores = principal_scores(view.values, min(MOST_FACTORS, len(view.values) // ROWS_PER_FACTOR + 1), self.rng)
        scores = scores[:, : views.count_spikes(scores, view)]
        return view, scores / np.linalg.norm(scores, axis=0)

    @cached_property
    def _unshared(self) -> Screen | None:
        plain, spikes = self._spikes
        return self._unitless_screen(views.without_directions(plain, spikes)) if spikes.shape[1] else None

    def _unitless_screen(self, view: View) -> Screen:
        rankings = [views.non_normality(view)]
        if view.values.size * view.values.shape[1] <= CORRELATION_BUDGET:
            rankings.append(views.strong_correlations(view))
        if self.options.own_units:
            left = np.einsum("ij,ij->j", view.values, self.sample.values) / len(view.values)
            rankings.append(left * self.sample.spread)
        return Screen(view, rankings, self.n_scores, self.rng)
