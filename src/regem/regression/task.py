"""A model together with its table: EM on some of the columns, and the check of all the others."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block, Source
from regem.data.design import Design
from regem.engine.loop import INTERPOLATING, Run, Stop, run_em
from regem.engine.predictive import Predictive, RowTerms
from regem.engine.schedule import Schedule
from regem.engine.tuning import Concave, Convex
from regem.engine.working_set import Effort, Revision, run_on_working_sets
from regem.regression.model import Expectations, Parameters, RegressionMixture, Statistics, information_shares
from regem.solvers.working_set import NEAR_VIOLATION, worst_violators

# The working set takes in this many columns at a time, or as many as it has nonzero. It takes √n/2 if that is more,
# since a pass over many rows is expensive.
LEAST_ENTERING = 12


@dataclass(frozen=True)
class Start:
    """Parameters on a sorted working set of columns."""

    columns: Array
    parameters: Parameters

    @property
    def n_components(self) -> int:
        return self.parameters.weights.size

    @property
    def support(self) -> Array:
        """The columns with a nonzero coefficient."""
        return self.columns[self.parameters.coef[:, 1:].any(axis=0)]

    @property
    def common(self) -> Array:
        """The columns in which several components all have the same nonzero coefficient."""
        slopes = self.parameters.coef[: self.n_components, 1:]
        return self.columns[(slopes == slopes[0]).all(axis=0) & (slopes[0] != 0) & (self.n_components > 1)]

    def on(self, columns: Array) -> "Start":
        """The parameters on another sorted working set. Coefficients outside it are dropped."""
        coef = np.zeros((len(self.parameters.coef), columns.size + 1))
        coef[:, 0] = self.parameters.coef[:, 0]
        if columns.size:
            positions = np.minimum(np.searchsorted(columns, self.columns), columns.size - 1)
            kept = columns[positions] == self.columns
            coef[:, positions[kept] + 1] = self.parameters.coef[:, 1:][:, kept]
        return Start(columns, self.parameters._replace(coef=coef))


@dataclass(frozen=True)
class Fit(Start):
    """The end of a run of EM. `kkt_ratios` are those of all columns at its last check, if it had one."""

    run: Run[Parameters]
    kkt_ratios: Array | None = None

    @property
    def statistics(self) -> Statistics:
        return self.run.statistics

    def stopped(self, stop: Stop) -> "Fit":
        return replace(self, run=replace(self.run, stop=stop))


class Solved(NamedTuple):
    """A fit, with the task and the strength that give it."""

    task: "Task"
    fit: Fit
    strength: float


@dataclass(frozen=True)
class Task:
    """A model on all the columns of a design, and the rows' other fields."""

    design: Design
    rows: Block
    model: RegressionMixture

    def source(self, columns: Array) -> Source:
        return self.design.restrict(self.rows, columns, intercept=True)

    def with_model(self, model: RegressionMixture) -> "Task":
        return replace(self, model=model)

    def with_form(self, form: Concave | Convex) -> "Task":
        return self.with_model(replace(self.model, form=form))

    def with_factors(self, factors: Array) -> "Task":
        """The task with other penalty factors, one for each free coefficient."""
        return self.with_model(replace(self.model, layout=replace(self.model.layout, factors=factors)))

    def with_responsibilities(self, responsibilities: Array) -> "Task":
        """The task whose E-step keeps the given responsibilities, of shape (n, K)."""
        return replace(self, rows=self.rows._replace(responsibilities=responsibilities))

    def without(self, mask: Array) -> "Task":
        """The task with no weight on the masked rows."""
        return replace(self, rows=self.rows.without(mask))

    def with_selection_unpenalised(self, fit: Start, factors: Array) -> "Task":
        """The task with no penalty on the fit's nonzero slopes, and the given penalty factors on the others."""
        factors = factors.copy()
        factors[self._selected(fit)] = 0
        return self.with_factors(factors)

    def run(self, start: Start, schedule: Schedule, effort: Effort) -> Fit:
        """EM on the start's own columns."""
        run = self._run(self.source(start.columns), start, schedule, effort)
        return Fit(start.columns, run.parameters, run)

    def grow(self, start: Start, schedule: Schedule, effort: Effort) -> Fit:
        """EM on all columns, through working sets that begin with the start's."""
        source, checked = None, dict[str, Array]()
        if start.parameters.random_root is not None and start.columns.size == self.design.shape[1]:
            # There is nothing to revise, and each round would repeat an E-step that random effects make slow.
            effort = effort._replace(round_steps=effort.max_iter)

        def run(columns: Array, parameters: Parameters, schedule: Schedule, effort: Effort) -> Run[Parameters]:
            nonlocal source
            source = self.source(columns)
            checked.clear()
            return self._run(source, Start(columns, parameters), schedule, effort)

        def revise(columns: Array, last: Run[Parameters]) -> Revision[Parameters] | Stop:
            fit = Fit(columns, last.parameters, last)
            if self._interpolates(fit):
                return Stop.SATURATED
            if columns.size == self.design.shape[1]:
                return Revision(columns, last.parameters, True)
            ratios = checked["kkt_ratios"] = self.kkt_ratios(fit, last.strengths[-1], source)
            wider = self.widen(fit, ratios)
            return Revision(wider.columns, wider.parameters, not worst_violators(ratios, columns, 1).size)

        columns, last = run_on_working_sets(run, revise, start.columns, start.parameters, schedule, effort)
        return Fit(columns, last.parameters, last, **checked)

    def expectations(self, fit: Start) -> list[Expectations]:
        """The E-step on each block of rows."""
        model = self.model
        return list(self.source(fit.columns).map(lambda block: model.expect(fit.parameters, block)))

    def predictive(self, fit: Start) -> Predictive:
        """What the fit says of all the rows."""
        return joined([part.predictive for part in self.expectations(fit)])

    def predictors(self, fit: Start) -> Array:
        """The linear predictors of all rows, without the offset."""
        return np.hstack(list(self.source(fit.columns).map(lambda block: fit.parameters.coef @ block.X.T)))

    def kkt_ratios(self, fit: Fit, strength: float, source: Source | None = None) -> Array:
        """Each column's largest gradient over its threshold, from one pass over X.

        A column with no coefficient should enter where this is over 1. It is infinite for a column that must be in.
        """
        model, layout = self.model, self.model.layout
        source = self.source(fit.columns) if source is None else source
        if fit.parameters.random_root is None:
            scores = np.hstack(list(source.map(lambda block: model.expect(fit.parameters, block).terms.scores)))
            shares = None
        else:
            (terms,) = source.map(lambda block: model.expect(fit.parameters, block).terms)
            information = np.column_stack([np.ones(model.n_components), self.column_information(terms)])
            scores, shares = terms.scores, information_shares(information, fit.statistics)
        gradients = np.zeros(layout.index.shape)
        gradients[:, 1:] = self.design.correlate(scores)
        gradient = layout.collect(gradients * layout.signs)
        ratios = model.penalty.kkt_ratios(gradient, strength * model.scale(fit.parameters, fit.statistics, shares))
        nonzero = np.zeros(gradient.size)
        nonzero[self._selected(fit)] = 1
        ratios[(model.penalty.group_norms(nonzero) > 0) | (layout.factors == 0)] = np.inf
        return ratios[layout.index[:, 1:]].max(axis=0)

    def column_information(self, terms: RowTerms) -> Array:
        """Each component's information in each column alone, of shape (K, p), from the E-step on all rows."""
        information = self.design.correlate(terms.curvatures[: len(terms.rows)], squared=True)
        if terms.subjects is not None:
            information -= np.hstack([terms.subjects.absorbed_squares(slab) for slab in self.design.slabs()])
        return information

    def widen(self, fit: Start, kkt_ratios: Array) -> Start:
        """The fit on its next working set: the columns that must be in, and those of the largest ratios."""
        inside = np.flatnonzero(kkt_ratios == np.inf)
        room = max(LEAST_ENTERING, inside.size, math.isqrt(self.design.shape[0]) // 2)
        entering = worst_violators(kkt_ratios / NEAR_VIOLATION, inside, room)
        return fit.on(np.sort(np.concatenate([inside, entering])))

    def _selected(self, fit: Start) -> Array:
        """The positions of the fit's nonzero slopes among the free coefficients."""
        return self.model.layout.index[:, fit.columns + 1][fit.parameters.coef[:, 1:] != 0]

    def _interpolates(self, fit: Fit) -> bool:
        """Whether a component of measurements has a slope for each of its rows, with no ridge or tie to hold them."""
        layout, counts = self.model.layout, fit.statistics.counts
        tied = layout.groups is not None or layout.factors.size < layout.index.size
        if tied or self.model.form.ridge or not fit.parameters.family.location_scale:
            return False
        sizes = np.count_nonzero(fit.parameters.coef[: counts.size, 1:], axis=1)
        return bool(((sizes > 1) & (sizes + 1 > INTERPOLATING * counts)).any())

    def _run(self, source: Source, start: Start, schedule: Schedule, effort: Effort) -> Run[Parameters]:
        model = self.model.on(start.columns)
        return run_em(model, [source], model.penalty, start.parameters, schedule, effort.max_iter, effort.tol)


def joined(parts: list[Predictive]) -> Predictive:
    """The distributions of consecutive blocks of rows, as one."""
    shapes = [(part.weights.size, part.predictors.shape[1]) for part in parts]
    dispersion = np.hstack([np.broadcast_to(part.dispersion, shape) for part, shape in zip(parts, shapes, strict=True)])
    return parts[0]._replace(predictors=np.hstack([part.predictors for part in parts]), dispersion=dispersion)
