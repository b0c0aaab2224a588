"""Choose the partition that EM starts from.

With more columns than rows EM barely leaves its start, so this choice decides the answer. Within a view of the noise,
the penalised likelihood ranks the candidates. Between views it cannot, since cutting one shared factor gains more
likelihood than most real clusters do. There the rule is that the plainest view's best candidate, the incumbent, stands
unless it merely cuts a single mode and a challenger has a valley between all its clusters.
"""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.clustering.model import entry_price, mixture_price
from regem.clustering.search.ellipses import find_ellipses, has_rows_for_ellipses
from regem.clustering.search.partitions import Partition, nearest_means
from regem.clustering.search.sample import Sample
from regem.clustering.search.screens import Screens, SearchOptions
from regem.clustering.search.valleys import (
    CLEAR_VALLEY,
    FAINT_VALLEY,
    ONE_MODE,
    OVERWHELMING_VALLEY,
    dithered,
    optimism,
    weakest_valley,
)

# A handful of rows far out has a valley too, but is no reason to give up the plainest view.
SMALLEST_CHALLENGER_ROWS = 5
SMALLEST_CHALLENGER_SHARE = 0.02
# With this many rows a cluster, clusters that lie well apart leave at least a trace of a valley.
ROWS_TO_SHOW_A_VALLEY = 40
# Rounds of estimating the covariates' effects and the labels in turn.
ADJUSTMENTS = 8
# A cluster is constant in a column when more of its rows than this have one value.
CONSTANT_SHARE = 0.6


class Candidate(NamedTuple):
    """A partition of the sample, and what speaks for it."""

    labels: Array
    n_factors: int
    price: float  # that a column paid
    evidence: float  # twice the penalised log-likelihood gain over one cluster
    valley: float  # the evidence for the weakest valley between two of its clusters

    @property
    def n_clusters(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def is_distinct(self) -> bool:
        """Whether the rows thin out between every two clusters, in columns that gain more than chance gives."""
        return self.valley > CLEAR_VALLEY and self.evidence > 0


class Search:
    """The search on one sample, for any number of clusters."""

    def __init__(self, sample: Sample, options: SearchOptions, rng: np.random.Generator) -> None:
        self.sample, self.options, self.rng = sample, options, rng
        self.screens = Screens(sample, options, rng)

    def best(self, n_clusters: int) -> Candidate | None:
        """The start for `n_clusters` clusters, or None when the rows cannot be split that many ways."""
        if not self.sample.spread.any():
            return None
        found = self._at_a_glance(n_clusters) or self._best_of_views(n_clusters)
        if found is not None and not found.is_distinct and self.options.allow_factors:
            return self._best_of_ellipses(found) if has_rows_for_ellipses(self.sample) else found
        return found

    def _at_a_glance(self, n_clusters: int) -> Candidate | None:
        """An overwhelming candidate that only cuts outscore. Any other that did would be strong enough to show here."""
        for partition in self.screens.glance(n_clusters):
            candidate = self._judged(partition)
            if candidate.valley > OVERWHELMING_VALLEY and candidate.evidence > 0 and _has_no_handful(candidate.labels):
                return candidate
            if candidate.valley > FAINT_VALLEY:
                break
        return None

    def _best_of_views(self, n_clusters: int) -> Candidate | None:
        incumbent, challengers = None, []
        for partitions in self.screens.rounds(n_clusters):
            for rank, partition in enumerate(partitions):
                if incumbent is None or (rank == 0 and incumbent.evidence <= 0 < partition.evidence):
                    incumbent = self._judged(partition)
                    if incumbent.valley > FAINT_VALLEY and incumbent.evidence > 0:
                        return incumbent
                elif partition.evidence > 0 and _has_no_handful(partition.labels):
                    challengers.append(self._judged(partition))
                    if challengers[-1].valley > OVERWHELMING_VALLEY:
                        return challengers[-1]
        rival = max(challengers, key=lambda challenger: challenger.valley, default=None)
        return rival if incumbent and rival and rival.valley > _bar_for_rivals(incumbent) else incumbent

    def _best_of_ellipses(self, found: Candidate) -> Candidate:
        price = entry_price(found.n_clusters, self.options.n_columns)
        for ellipses in find_ellipses(self.sample, found.labels, self.options.n_starts, self.rng):
            n_columns = ellipses.rounded.shape[1]
            valley = weakest_valley(ellipses.rounded, ellipses.labels, np.ones(n_columns))
            evidence = ellipses.gain - price * n_columns - mixture_price(found.n_clusters, *ellipses.rounded.shape)
            if valley > max(found.valley, FAINT_VALLEY) and evidence > 0 and _has_no_handful(ellipses.labels):
                found = Candidate(ellipses.labels, ellipses.n_factors, price, evidence, valley)
        return found

    def _judged(self, partition: Partition) -> Candidate:
        view, used = partition.view, _witnesses(partition)
        values = dithered(view.values[:, used], view.step[used], self.rng)
        labels, precision = partition.labels, partition.precision[used]
        if self.sample.covariates.shape[1] and len(used):
            values, labels = _adjusted_within_clusters(values, self.sample.covariates, labels, precision)
        valley = weakest_valley(values, labels, precision, partition.pull[used])
        valley -= optimism(precision * view.variance[used], self.options.n_columns, view.n_searched)
        return Candidate(labels, view.n_factors, partition.price, partition.evidence, valley)


def _bar_for_rivals(incumbent: Candidate) -> float:
    """The valley that displaces the incumbent, whose own may not show with few rows."""
    if incumbent.valley < ONE_MODE:
        return FAINT_VALLEY
    would_show = len(incumbent.labels) >= ROWS_TO_SHOW_A_VALLEY * incumbent.n_clusters
    return CLEAR_VALLEY if would_show and incumbent.valley <= 0 else OVERWHELMING_VALLEY


def _witnesses(partition: Partition) -> Array:
    """The columns on which a valley is judged: those with weight, less the first K - 1 that a cluster is constant in.

    Any column that is often exactly 0, or at a detection limit, has a valley beside that value. K - 1 of them are
    enough to make K groups out of nothing, while real clusters have more markers to show.
    """
    used, n_clusters = np.flatnonzero(partition.precision), partition.labels.max() + 1
    constant = np.zeros(len(used), dtype=bool)
    for cluster in range(n_clusters):
        own = partition.view.values[partition.labels == cluster].take(used, axis=1)
        for limit in (own.min(axis=0), own.max(axis=0)):
            constant |= (own == limit).sum(axis=0, dtype=np.int32) > CONSTANT_SHARE * len(own)
    heaviest = np.argsort(-partition.precision[used] * partition.view.variance[used], kind="stable")
    return np.delete(used, heaviest[constant[heaviest]][: n_clusters - 1])


def _has_no_handful(labels: Array) -> bool:
    return bool(np.bincount(labels).min() >= max(SMALLEST_CHALLENGER_ROWS, SMALLEST_CHALLENGER_SHARE * len(labels)))


def _adjusted_within_clusters(values: Array, covariates: Array, labels: Array, precision: Array) -> tuple[Array, Array]:
    """Give back what the covariates took from the clusters, when they were regressed out before these were known."""
    n_clusters = labels.max() + 1
    for _ in range(ADJUSTMENTS):
        fitted = np.linalg.pinv(np.c_[np.eye(n_clusters)[labels], covariates]) @ values
        adjusted = values - covariates @ fitted[n_clusters:]
        moved = nearest_means(adjusted, fitted[None, :n_clusters], precision[None])[0]
        if np.array_equal(moved, labels) or len(np.unique(moved)) < n_clusters:
            break
        labels = moved
    return adjusted, labels
