"""EM for the clusters on a working set of columns, which grows until no other column is worth its price."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.clustering.density import Clusters
from regem.clustering.model import SparseClusters, assigned_sums, mixture_price
from regem.clustering.search.memberships import ClusterStart
from regem.data.block import Block, Source
from regem.data.design import Design
from regem.engine.loop import Run, run_em
from regem.engine.schedule import Schedule
from regem.penalties.base import Penalty

# The working set grows at most this often. Each round reads all of X once.
MOST_ROUNDS = 5
# Columns outside the working set earn a new round when they hold this share of all the gain.
NEW_GAIN_SHARE = 0.01
# The start's error hides weak markers, so the strength begins at this share of its limit and rises.
FIRST_STRENGTH = 0.8
KAPPA = 0.25

logger = logging.getLogger(__name__)


class ClusterTask(NamedTuple):
    """What stays the same through a fit. `rows` has the weights, groups and covariates, and `tol` is for one column."""

    design: Design
    rows: Block
    model: SparseClusters
    penalty: Penalty
    max_iter: int
    tol: float

    def fit(self, start: ClusterStart, strength: float, price: float | None) -> tuple[Clusters, Run[Clusters]]:
        """The parameters of all columns, and the last run of EM. With a `price`, the selected columns must earn it.

        Each column passes the threshold given the memberships, and in pure noise some always do, since the memberships
        were fitted to them. So a doubtful fit is held against the fit with no selected column.
        """
        columns = start.columns
        source = self.design.restrict(self.rows, columns)
        weights = self.rows.row_weights[:, None]
        assigned = self.design.restrict(self._assigned(start.memberships * weights, start.factor_scores), columns)
        sums, model = assigned.sum(assigned_sums), self.model.on(columns)

        def from_start(schedule: Schedule) -> Run[Clusters]:
            first = model.maximize(sums, self._n_covariates, self.penalty, schedule.initial)
            return self._iterate(source, columns, first, schedule)

        run = from_start(Schedule.toward(strength, FIRST_STRENGTH * strength, KAPPA))
        if price is not None:
            pooled = self._replace(model=replace(self.model, selects=False))
            without = pooled._iterate(
                source,
                columns,
                pooled.model.on(columns).maximize(sums, self._n_covariates, self.penalty, strength),
                Schedule.toward(strength),
            )
            gain = 2 * (run.statistics.log_likelihood - without.statistics.log_likelihood)
            n_clusters, n_selected = len(sums.sizes), np.count_nonzero(run.parameters.effect_sizes)
            if gain <= price * n_selected + mixture_price(n_clusters, self.rows.total_weight, self.design.shape[1]):
                logger.info("No column tells the clusters apart better than chance would.")
                return pooled._on_all_columns(without.parameters, source, strength), run
        for remaining in reversed(range(MOST_ROUNDS)):
            clusters = self._on_all_columns(run.parameters, source, strength)
            gains = clusters.effect_sizes**2
            logger.info("%d EM steps on %d columns select %d.", len(run.strengths), len(columns), (gains > 0).sum())
            if np.delete(gains, columns).sum() <= NEW_GAIN_SHARE * gains.sum() or not remaining:
                break
            columns = np.union1d(columns, np.flatnonzero(gains))
            source = self.design.restrict(self.rows, columns)
            run = self._iterate(source, columns, clusters.on(columns), Schedule.toward(strength))
        return clusters, run

    @property
    def _n_covariates(self) -> int:
        return 0 if self.rows.covariates is None else self.rows.covariates.shape[1]

    def _iterate(self, source: Source, columns: Array, start: Clusters, schedule: Schedule) -> Run[Clusters]:
        return run_em(
            self.model.on(columns), [source], self.penalty, start, schedule, self.max_iter, self.tol * len(columns)
        )

    def _on_all_columns(self, clusters: Clusters, source: Source, strength: float) -> Clusters:
        """One M-step for every column, from the E-step on the working set."""
        if len(clusters.variances) == self.design.shape[1]:
            return clusters
        parts = source.map(lambda block: self.model.expectations(clusters, block))
        memberships, factor_scores = map(np.concatenate, zip(*parts, strict=True))
        assigned = self._assigned(memberships, factor_scores)
        if self.design.has_holes:
            sums = self.design.stream(assigned).sum(assigned_sums)
        else:
            sums = assigned_sums(assigned, self.design)
        whole = self.model.maximize(sums, self._n_covariates, self.penalty, strength)
        return whole._replace(weights=clusters.weights) if whole.effect_sizes.any() else whole

    def _assigned(self, memberships: Array, factor_scores: Array) -> Block:
        return Block(memberships=memberships, covariates=np.c_[self.rows.covariates, factor_scores])
