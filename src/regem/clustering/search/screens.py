"""Where candidate partitions come from: k-means on small pictures of each view, from the plainest view on."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.clustering.model import entry_price
from regem.clustering.search import rankings, views
from regem.clustering.search.geometry import k_means, principal_scores, rough_scores
from regem.clustering.search.partitions import Partition, sharpen
from regem.clustering.search.sample import Sample
from regem.clustering.search.valleys import CLEAR_VALLEY, OVERWHELMING_VALLEY, weakest_valley
from regem.clustering.search.views import View

# How many top-ranked columns make a picture: the number of markers is unknown, so it is tried on a geometric grid.
SCREEN_SIZES = (15, 60, 250)
# Own units also rank the many modest markers of expression data well.
LARGE_SCREEN = 1000
# With fewer rows or columns than this, exact principal components cost too little for a first glance to pay.
LEAST_GLANCED_SIDE = 200
# This many of the columns that look most like two groups are also tried alone.
LONE_COLUMNS = 3
# Principal components kept beyond the K - 1 that K means span, in case shared noise holds the first few.
SPARE_COMPONENTS = 4
# Where a cluster shifts many columns a little, a column pays only Akaike's 2 for each free mean.
DENSE_PRICE_PER_MEAN = 2.0
# Ranking by correlation takes time in proportion to p², so it stops at this many multiplications. As a last resort,
# when no other picture shows a valley, it may take a few seconds.
CORRELATION_BUDGET = 1e10
LAST_BUDGET = 1e11
# Local correlation shows as many weak factors, and taking those out also takes the clusters. Partners are looked for
# without the factors only if they are at most this many.
FEW_FACTORS = 8


class SearchOptions(NamedTuple):
    """What a search is told."""

    n_columns: int  # of all X
    most_clusters: int  # that will be asked for
    own_units: bool  # whether to look at the columns in their own units first
    doubt_units: bool  # whether that was a guess
    allow_factors: bool
    n_starts: int


class Screen(NamedTuple):
    """A view, and the rows' coordinates in its pictures."""

    view: View
    pictures: list[Array]


class Screens:
    """The screens of one sample. Each is built when first needed, and serves every number of clusters."""

    def __init__(self, sample: Sample, options: SearchOptions, rng: np.random.Generator) -> None:
        self.sample, self.options, self.rng = sample, options, rng
        self._correlations_by_factors: dict[int, rankings.Correlations] = {}

    def glance(self, n_clusters: int) -> Iterator[Partition]:
        """If the few widest columns show overwhelming valleys: the best of cheap pictures, then that of the spikes."""
        if not self.options.own_units or min(self.sample.values.shape) <= LEAST_GLANCED_SIDE:
            return
        view = self._in_own_units
        widest = np.argsort(-view.variance, kind="stable")[: SCREEN_SIZES[0] * (n_clusters - 1)]
        picture = principal_scores(view.values[:, widest], n_clusters - 1, self.rng)
        if self._valley(picture, n_clusters) < OVERWHELMING_VALLEY:
            return
        screen = Screen(view, [rough_scores(view.values, n_clusters - 1, self.rng), picture])
        price = entry_price(n_clusters, self.options.n_columns)
        yield from self._explore(screen, n_clusters, price)[:1]
        yield from self._among_spikes(n_clusters, price)

    def rounds(self, n_clusters: int) -> Iterator[list[Partition]]:
        """The best partitions of each view in turn."""
        options, price = self.options, entry_price(n_clusters, self.options.n_columns)
        yield self._explore(self._own_units if options.own_units else self._standardized, n_clusters, price)
        plain = self._plain
        if plain.is_wide:  # Here the pictures of the next two views cost far more than this.
            yield self._among_spikes(n_clusters, price)
        if options.own_units and options.doubt_units:
            yield self._explore(self._standardized, n_clusters, price)
        if options.allow_factors and self._unshared is not None:
            yield self._explore(self._unshared, n_clusters, price)
        if not plain.is_wide:
            yield self._among_spikes(n_clusters, price)
        dense_price = DENSE_PRICE_PER_MEAN * (n_clusters - 1)
        if plain.is_wide and self._spikes.shape[1] and dense_price < price:
            # A spike shows that the columns share something, even if none gains enough to be picked out alone.
            labels = k_means(self._spikes[:, : n_clusters - 1], n_clusters, options.n_starts, self.rng)
            yield sharpen(plain, [labels], n_clusters, dense_price, steps=0)
        if plain.is_wide and _correlation_cost(plain) <= LAST_BUDGET:
            # Cutting a block of correlated noise can outscore real clusters, so here all are kept for their valleys.
            starts = self._starts(self._by_partners.pictures, n_clusters)
            yield sharpen(self._by_partners.view, starts, n_clusters, price, survivors=len(starts))

    def _among_spikes(self, n_clusters: int, price: float) -> list[Partition]:
        """The clusters may be among the spikes. Once these have equal variance, k-means prefers two modes to one."""
        spikes = self._spikes
        if not self.options.allow_factors or spikes.shape[1] < n_clusters:
            return []
        labels = k_means(spikes, n_clusters, self.options.n_starts * spikes.shape[1] // 2, self.rng)
        sums = np.eye(n_clusters, dtype=np.float32)[labels].T @ spikes
        view = views.without_directions(self._plain, spikes @ np.linalg.svd(sums)[2][n_clusters - 1 :].T)
        return sharpen(view._replace(n_searched=spikes.shape[1]), [labels], n_clusters, price)

    def _explore(self, screen: Screen, n_clusters: int, price: float) -> list[Partition]:
        return sharpen(screen.view, self._starts(screen.pictures, n_clusters), n_clusters, price)

    def _starts(self, pictures: list[Array], n_clusters: int) -> list[Array]:
        return [
            k_means(picture[:, :width], n_clusters, self.options.n_starts, self.rng)
            for picture in pictures
            for width in sorted({min(n_clusters - 1 + spare, picture.shape[1]) for spare in (0, SPARE_COMPONENTS)})
        ]

    def _valley(self, picture: Array, n_clusters: int) -> float:
        """The weakest valley between the clusters that k-means finds in a picture."""
        labels = k_means(picture, n_clusters, self.options.n_starts, self.rng)
        return weakest_valley(picture, labels, np.ones(picture.shape[1])) if labels.any() else 0.0

    @cached_property
    def _in_own_units(self) -> View:
        view = views.own_units_view(self.sample, tame=self.options.doubt_units)
        levels = views.row_levels(view) if self.options.allow_factors else None
        if levels is not None and self._valley(levels[:, None], 2) < CLEAR_VALLEY:
            return views.without_levels(view, levels)
        return view

    @cached_property
    def _own_units(self) -> Screen:
        view = self._in_own_units
        return Screen(view, self._pictures(view, [view.variance], (*SCREEN_SIZES, LARGE_SCREEN)))

    @cached_property
    def _plain(self) -> View:
        return views.standardized_view(self.sample)

    @cached_property
    def _standardized(self) -> Screen:
        return self._unitless_screen(self._plain)

    @cached_property
    def _by_partners(self) -> Screen:
        unshared = self._unshared if self.options.allow_factors else None
        view = unshared.view if unshared and unshared.view.n_factors <= FEW_FACTORS else self._plain
        strength, members = self._correlations(view)
        merits = list(rankings.partner_rankings(view, members))
        if _correlation_cost(view) > CORRELATION_BUDGET:
            merits.append(strength)
        return Screen(view, self._pictures(view, merits, SCREEN_SIZES[:2], whole=False))

    @cached_property
    def _spikes(self) -> Array:
        return views.spikes(self._plain.values, self.rng)

    @cached_property
    def _unshared(self) -> Screen | None:
        factors = views.broad_spikes(self._plain, self._spikes, self.rng)
        return self._unitless_screen(views.without_directions(self._plain, factors)) if factors.shape[1] else None

    def _correlations(self, view: View) -> rankings.Correlations:
        if view.n_factors not in self._correlations_by_factors:
            self._correlations_by_factors[view.n_factors] = rankings.correlations(view)
        return self._correlations_by_factors[view.n_factors]

    def _unitless_screen(self, view: View) -> Screen:
        non_normality, two_groups = rankings.shape_rankings(view)
        orders = [non_normality]
        if _correlation_cost(view) <= CORRELATION_BUDGET:
            orders.append(self._correlations(view).strength)
        if self.options.own_units:
            orders.append(rankings.spread_left(view, self.sample))
        lone = [view.values[:, [column]] for column in np.argsort(-two_groups, kind="stable")[:LONE_COLUMNS]]
        return Screen(view, self._pictures(view, orders, SCREEN_SIZES) + lone)

    def _pictures(self, view: View, merits: list[Array], sizes: tuple[int, ...], whole: bool = True) -> list[Array]:
        """The leading principal components of the best few columns by each merit, after those of the `whole` view."""
        orders = [np.argsort(-merit, kind="stable") for merit in merits]
        parts = [view.values[:, order[:size]] for order in orders for size in sizes if size < len(order)]
        n_scores = self.options.most_clusters - 1 + SPARE_COMPONENTS
        return [principal_scores(part, n_scores, self.rng) for part in ([view.values, *parts] if whole else parts)]


def _correlation_cost(view: View) -> int:
    return int(view.values.size * view.values.shape[1])
