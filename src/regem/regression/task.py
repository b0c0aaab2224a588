"""EM on a working set of columns, which grows until no other column violates optimality."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block, Source
from regem.data.design import Design
from regem.engine.loop import Stop, run_em
from regem.engine.schedule import Schedule
from regem.regression.model import Parameters, RegressionMixture, Statistics
from regem.solvers.working_set import NEAR_VIOLATION, worst_violators

# The working set takes in this many columns at a time, or as many as it has nonzero, or √n/2: the more rows,
# the dearer a pass.
LEAST_ENTERING = 12


class Fit(NamedTuple):
    """Parameters on a working set. The lists have one entry an EM step. `pull` is that of the last check, if any."""

    columns: Array
    parameters: Parameters
    statistics: Statistics
    stop: Stop
    strengths: list[float]
    log_likelihoods: list[float]
    pull: Array | None = None

    @property
    def support(self) -> Array:
        """The columns with a nonzero coefficient."""
        return self.columns[self.parameters.coef[:, 1:].any(axis=0)]

    def on(self, columns: Array) -> Parameters:
        """The parameters on another sorted working set. Coefficients outside it are dropped."""
        return move(self.parameters, self.columns, columns)


def move(parameters: Parameters, source: Array, target: Array) -> Parameters:
    """Parameters on the sorted columns `source`, restated on the sorted columns `target`."""
    coef = np.zeros((parameters.coef.shape[0], target.size + 1))
    coef[:, 0] = parameters.coef[:, 0]
    if target.size:
        positions = np.minimum(np.searchsorted(target, source), target.size - 1)
        kept = target[positions] == source
        coef[:, positions[kept] + 1] = parameters.coef[:, 1:][:, kept]
    return parameters._replace(coef=coef)


@dataclass(frozen=True)
class Task:
    """A model on all the columns of a design, and the rows' other fields."""

    design: Design
    rows: Block
    model: RegressionMixture

    def source(self, columns: Array) -> Source:
        return self.design.restrict(self.rows, columns, intercept=True)

    def with_model(self, **changes: object) -> "Task":
        return replace(self, model=replace(self.model, **changes))  # type: ignore[arg-type]

    def with_memberships(self, memberships: Array) -> "Task":
        """The task whose E-step keeps the given responsibilities, of shape (n, K)."""
        return replace(self, rows=self.rows._replace(memberships=memberships))

    def with_selection_unpenalised(self, fit: Fit, factors: Array) -> "Task":
        """The task with no penalty on the fit's nonzero slopes, and the given penalty factors on the others."""
        factors = factors.copy()
        factors[self._selected(fit)] = 0
        return self.with_model(layout=replace(self.model.layout, factors=factors))

    def run(self, columns: Array, start: Parameters, schedule: Schedule, max_iter: int, tol: float | None) -> Fit:
        """EM on a fixed working set."""
        return self._run(self.source(columns), columns, start, schedule, max_iter, tol)

    def grow(
        self, columns: Array, start: Parameters, schedule: Schedule, max_iter: int, tol: float, round_steps: int
    ) -> Fit:
        """EM on all columns. The working set is revised after `round_steps` steps, and whenever EM settles."""
        strengths: list[float] = []
        log_likelihoods: list[float] = []
        while True:
            source = self.source(columns)
            fit = self._run(source, columns, start, schedule, min(round_steps, max_iter - len(strengths)), tol)
            strengths += fit.strengths
            log_likelihoods += fit.log_likelihoods
            fit = fit._replace(strengths=strengths, log_likelihoods=log_likelihoods)
            if fit.stop is Stop.NOT_FINITE or (fit.stop is Stop.ITERATION_LIMIT and len(strengths) >= max_iter):
                return fit
            if self._interpolates(fit):
                return fit._replace(stop=Stop.SATURATED)
            if columns.size < self.design.shape[1]:
                pull = self.pull(fit, strengths[-1], source)
                complete = not worst_violators(pull, columns, 1).size
                columns, fit = self.widen(fit, pull), fit._replace(pull=pull)
            else:
                complete = True
            if complete and fit.stop is Stop.CONVERGED:
                return fit
            if len(strengths) >= max_iter:
                return fit._replace(stop=Stop.ITERATION_LIMIT)
            start, schedule = fit.on(columns), replace(schedule, initial=strengths[-1])

    def predictors(self, fit: Fit) -> Array:
        """The linear predictors of all rows, without the offset."""
        return np.hstack(list(self.source(fit.columns).map(lambda block: fit.parameters.coef @ block.X.T)))

    def pull(self, fit: Fit, strength: float, source: Source | None = None) -> Array:
        """Each column's largest gradient over its threshold, in one pass. It is infinite where a column must be in."""
        model, layout = self.model, self.model.layout
        source = self.source(fit.columns) if source is None else source
        scores = np.hstack(list(source.map(lambda block: model.row_terms(fit.parameters, block).scores)))
        precisions = model.precisions(fit.parameters)
        gradients = np.zeros(layout.index.shape)
        gradients[:, 1:] = self.design.correlate(scores * precisions[:, None])
        gradient = layout.collect(gradients * layout.signs)
        pull = model.penalty.pull(gradient, strength * model.scale(fit.statistics, precisions))
        nonzero = np.zeros(gradient.size)
        nonzero[self._selected(fit)] = 1
        pull[(model.penalty.group_norms(nonzero) > 0) | (layout.factors == 0)] = np.inf
        return pull[layout.index[:, 1:]].max(axis=0)

    def widen(self, fit: Fit, pull: Array) -> Array:
        """The next working set: the columns that must be in, and those that pull hardest."""
        inside = np.flatnonzero(pull == np.inf)
        room = max(LEAST_ENTERING, inside.size, math.isqrt(self.design.shape[0]) // 2)
        entering = worst_violators(pull / NEAR_VIOLATION, inside, room)
        return np.sort(np.concatenate([inside, entering]))

    def _selected(self, fit: Fit) -> Array:
        """The positions of the fit's nonzero slopes among the free coefficients."""
        return self.model.layout.index[:, fit.columns + 1][fit.parameters.coef[:, 1:] != 0]

    def _interpolates(self, fit: Fit) -> bool:
        """Whether a Gaussian component has a slope for each of its rows, with no ridge or group to tie them."""
        model, counts = self.model, fit.statistics.counts
        if not model.family.has_noise or model.ridge or model.layout.factors.size < model.layout.index.size:
            return False
        sizes = np.count_nonzero(fit.parameters.coef[: counts.size, 1:], axis=1)
        return model.layout.groups is None and bool((sizes > np.maximum(counts - 1.5, 1)).any())

    def _run(
        self, source: Source, columns: Array, start: Parameters, schedule: Schedule, max_iter: int, tol: float | None
    ) -> Fit:
        model = self.model.on(columns)
        run = run_em(model, [source], model.penalty, start, schedule, max_iter, tol)
        return Fit(columns, run.parameters, run.statistics, run.stop, run.strengths, run.log_likelihoods)
