"""EM for the clusters on a working set of columns, which grows until no other column would change them."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from regem.arrays import Array
from regem.clustering.covariances import OwnCovariances
from regem.clustering.density import Clusters
from regem.clustering.model import SparseClusters, assigned_sums, entry_price
from regem.clustering.options import ClusterOptions
from regem.clustering.sample import Sample
from regem.clustering.start import WORKING_COLUMNS, ClusterStart
from regem.clustering.table import ClusterTable
from regem.data.block import Block, Source
from regem.data.design import Design
from regem.engine.loop import Run, run_em
from regem.engine.schedule import Schedule
from regem.engine.working_set import Effort, Revision, run_on_working_sets
from regem.errors import InputError, Setting
from regem.penalties.base import Penalty
from regem.penalties.sparse import SparsePenalty

# Columns outside the working set earn a new round, which reads all of X, when they hold this share of the gain.
NEW_GAIN_SHARE = 0.02

logger = logging.getLogger(__name__)


class ClusterSolution(NamedTuple):
    """The parameters of all columns, and the last run of EM with its working set."""

    clusters: Clusters
    run: Run[Clusters]
    columns: Array


class ClusterTask(NamedTuple):
    """What stays the same through a fit. `rows` has the weights, groups and covariates, and `tol` is for one column."""

    design: Design
    rows: Block
    model: SparseClusters
    penalty: Penalty
    strength: float
    max_iter: int
    tol: float

    @classmethod
    def of(
        cls,
        table: ClusterTable,
        sample: Sample,
        options: ClusterOptions,
        strength: float,
        spherical: bool,
        own_units: bool,
    ) -> "ClusterTask":
        """The problem in the sample's centres and spreads, which outliers have not touched."""
        design, varies = table.design, (sample.spread > 0) & table.numeric[sample.columns]
        columns, center, scale = sample.columns[varies], design.center.copy(), design.scale.copy()
        center[columns], scale[columns] = sample.center[varies], sample.spread[varies]
        floor = table.numeric * 1.0  # A column that the sample says nothing of keeps its whole variance.
        floor[columns] = sample.floor[varies]
        units = (scale if own_units else np.sign(scale)) if spherical else None
        covariates = (table.covariates - table.covariate_means) / table.covariate_ranges
        return cls(
            Design(design.storage, center, scale, design.has_missing),
            table.rows._replace(covariates=covariates),
            SparseClusters(
                floor, units, table.categories, covariates.shape[1], table.reading.n_columns, options.robust
            ),
            SparsePenalty(concavity=options.concavity),
            strength,
            options.max_iter,
            options.tol * table.rows.total_weight,
        )

    def fit(self, starts: list[ClusterStart]) -> ClusterSolution:
        """EM with a shared covariance from the best of the starts, and with every other column checked."""
        columns = self.model.categories.completed(np.concatenate([start.columns for start in starts]))
        # The start's error hides weak markers, so the strength begins below its limit and rises.
        schedule = Schedule.toward(self.strength, 0.8 * self.strength, kappa=0.25)
        firsts = [
            self._first_step(start.responsibilities, start.factor_scores, columns, schedule.initial) for start in starts
        ]
        whole: list[Clusters] = []

        def run(columns: Array, start: Clusters, schedule: Schedule, effort: Effort) -> Run[Clusters]:
            source, model = self.design.restrict(self.rows, columns), self.model.on(columns)
            runs = (
                self._iterate(model, source, one, schedule, effort.max_iter) for one in ([start] if whole else firsts)
            )
            best = self._best(runs, model)
            whole[:] = [self._on_all_columns(best.parameters, columns, source)]
            return best

        def revise(columns: Array, last: Run[Clusters]) -> Revision[Clusters]:
            gains = whole[0].effect_sizes ** 2
            logger.info("%d EM steps on %d columns select %d.", len(last.strengths), len(columns), (gains > 0).sum())
            best = np.argsort(-gains, kind="stable")[: min(np.count_nonzero(gains), WORKING_COLUMNS[1])]
            is_full = len(columns) >= WORKING_COLUMNS[1]
            complete = is_full or gains[np.setdiff1d(best, columns)].sum() <= NEW_GAIN_SHARE * gains.sum()
            grown = self.model.categories.completed(np.r_[columns, best])
            return Revision(grown, whole[0].on(grown), bool(complete))

        effort = Effort(self.max_iter, round_steps=self.max_iter)
        columns, last = run_on_working_sets(run, revise, columns, firsts[0], schedule, effort)
        return ClusterSolution(whole[0], last, columns)

    def labels(self, solution: ClusterSolution) -> Array:
        """Each row's likeliest cluster by the working set."""
        model, source = self.model.on(solution.columns), self.design.restrict(self.rows, solution.columns)
        parts = source.map(lambda block: model.weigh(solution.run.parameters, block)[2].units.argmax(axis=0))
        return np.concatenate(list(parts))

    def without_selection(self) -> "ClusterTask":
        return self._replace(model=replace(self.model, selects=False))

    def with_own_covariances(
        self, shared: ClusterSolution, others: list[Array], full: bool, forced: bool
    ) -> tuple[ClusterSolution, float] | None:
        """The fit in which each cluster has its own covariance in the selected columns, and what it gains by BIC.

        EM starts from the shared fit, and from the responsibilities in `others`. Unless it is `forced`, there is no
        such fit where the first step gains less than one for each parameter, which is Akaike's price.
        """
        working, n_clusters = shared.run.parameters, len(shared.clusters.weights)
        if not forced and len(shared.columns) >= WORKING_COLUMNS[1]:
            return None  # The columns beyond a full working set would lose their separate means.
        is_selected = working.effect_sizes > 0
        selected, rest = shared.columns[is_selected], shared.columns[~is_selected]
        model = OwnCovariances(replace(self.model.on(selected), units=None), full)
        n_numeric = np.count_nonzero(model.shared.floor)
        n_shared = min(n_numeric * (working.loadings.shape[1] + 1), n_numeric * (n_numeric + 3) // 2)
        n_more = model.n_parameters(n_clusters) - n_shared
        if not n_numeric:
            return None
        if full and n_numeric > WORKING_COLUMNS[1] // 2:
            limit = f" is for at most {WORKING_COLUMNS[1] // 2} selected columns, and {n_numeric} or more are selected."
            raise InputError(Setting("covariance_type", "full"), limit)
        source, baseline = self.design.restrict(self.rows, selected), shared.run.statistics.log_likelihood
        if rest.size:  # The other columns are then independent of the selected ones, and the same in every cluster.
            pooled = _pooled(working.on(np.flatnonzero(~is_selected)))
            others_model = replace(self.model.on(rest), robust=False)
            baseline -= self.design.restrict(self.rows, rest).sum(
                lambda b: others_model.weigh(pooled, b)[2].log_likelihood
            )
        schedule = Schedule.toward(self.strength)
        run = self._iterate(model, source, working.on(np.flatnonzero(is_selected)), schedule, max_iter=1)
        if not forced and run.statistics.log_likelihood - baseline < n_more:
            return None
        no_factors = np.empty((self.design.shape[0], 0))
        firsts = [run.parameters, *(self._first_step(other, no_factors, selected, self.strength) for other in others)]
        run = self._best((self._iterate(model, source, first, schedule) for first in firsts), model.shared)
        gain = run.statistics.log_likelihood - baseline - n_more * np.log(self.rows.total_weight) / 2
        return ClusterSolution(_joined(shared.clusters, run.parameters, selected), run, selected), gain

    def _first_step(self, responsibilities: Array, factor_scores: Array, columns: Array, strength: float) -> Clusters:
        assigned = self._assigned(responsibilities * self.rows.row_weights[:, None], factor_scores)
        sums = self.design.restrict(assigned, columns).sum(assigned_sums)
        return self.model.on(columns).maximize(sums, self.penalty, strength)

    def _iterate(
        self, model: Any, source: Source, start: Clusters, schedule: Schedule, max_iter: int | None = None
    ) -> Run[Clusters]:
        tol = self.tol * len(start.effect_sizes)
        return run_em(model, [source], self.penalty, start, schedule, max_iter or self.max_iter, tol)

    def _best(self, runs: Iterable[Run[Clusters]], model: SparseClusters) -> Run[Clusters]:
        """The run of the highest log-likelihood, less the prices of its selected variables."""

        def objective(run: Run[Clusters]) -> float:
            prices, categories = np.ones(len(model.floor)), model.categories
            prices[categories.columns] = model.price_ratios(len(run.parameters.weights)) / categories.widths
            cost = self.rows.total_weight * self.strength**2 / 2 * prices @ (run.parameters.effect_sizes > 0)
            return run.statistics.log_likelihood - cost

        return max(runs, key=objective)

    def _on_all_columns(self, clusters: Clusters, columns: Array, source: Source) -> Clusters:
        """One M-step for every column, from the E-step on the working set."""
        if len(columns) == self.design.shape[1]:
            return clusters
        model = self.model.on(columns)
        parts = source.map(lambda block: model.expectations(clusters, block))
        assigned = self._assigned(*map(np.concatenate, zip(*parts, strict=True)))
        if self.design.has_missing:
            sums = self.design.stream(assigned).sum(assigned_sums)
        else:
            sums = assigned_sums(assigned, self.design)
        whole = self.model.maximize(sums, self.penalty, self.strength)
        # Thousands of loadings that are mere noise would together seem to measure the factors of the training rows.
        shared = (whole.loadings[0] ** 2).sum(axis=0)
        price = entry_price(whole.loadings.shape[1], len(shared)) / self.rows.total_weight
        is_noise = (shared < price * whole.variances[0]) & (whole.effect_sizes == 0) & (self.strength > 0)
        whole = whole._replace(
            means=np.where(is_noise, clusters.weights @ whole.means, whole.means),
            loadings=whole.loadings * ~is_noise,
            variances=whole.variances + shared * is_noise,
        )
        return whole._replace(weights=clusters.weights) if whole.effect_sizes.any() else whole

    def _assigned(self, responsibilities: Array, factor_scores: Array) -> Block:
        return Block(responsibilities=responsibilities, covariates=np.c_[self.rows.covariates, factor_scores])


def _pooled(clusters: Clusters) -> Clusters:
    return clusters._replace(weights=np.ones(1), means=(clusters.weights @ clusters.means)[None])


def _joined(shared: Clusters, own: Clusters, columns: Array) -> Clusters:
    """All columns: `own` in those, and in the others the shared fit with one mean for all clusters."""
    n_clusters, n_own = own.loadings.shape[:2]
    means, variances = (np.tile(row, (n_clusters, 1)) for row in (_pooled(shared).means, shared.variances))
    loadings = np.tile(np.r_[np.zeros((n_own, means.shape[1])), shared.loadings[0]], (n_clusters, 1, 1))
    effect_sizes = np.zeros(means.shape[1])
    loadings[..., columns] = 0
    means[:, columns], variances[:, columns], effect_sizes[columns] = own.means, own.variances, own.effect_sizes
    loadings[:, :n_own, columns] = own.loadings
    return Clusters(own.weights, means, shared.effects, loadings[:, loadings.any(axis=(0, 2))], variances, effect_sizes)
