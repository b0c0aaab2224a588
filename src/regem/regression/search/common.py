"""The step from one number of components to the next, for subgroups that may share most of their regression.

A component that must find every effect again on its own rows needs many rows. So a single regression is also split as
β_k = β_common + δ_k, with both parts penalised. Everything starts common, and the split pays
only for what differs.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from regem.arrays import Array
from regem.data.design import Design
from regem.engine.schedule import Schedule
from regem.engine.tuning import Convex
from regem.engine.working_set import Effort
from regem.regression.criterion import Candidate
from regem.regression.problem import Problem
from regem.regression.search.polish import improve
from regem.regression.search.screening import screen
from regem.regression.search.search import CLEAR_GAIN, MILD, ROUGH_TOLERANCE, Exploration, Search
from regem.regression.search.splits import Residuals, Split
from regem.regression.search.ties import Tying
from regem.regression.task import Fit, Start, Task

# The subgroups' differences are noise to a single regression, and keep its columns out. So the one that is split is
# refitted at this share of the strength. A slope of only one subgroup then shows in it too.
LOOSE_SHARE = 0.6
LOOSE = Effort(8, ROUGH_TOLERANCE, 2)
# Its splits see first its own columns, among which a difference stands out soonest, and then this many screened ones.
SCREENED = 60
# They explore mostly under the lasso, which commits no column to the common part early.
DEPARTING = [Exploration(0.4, Convex(), 20), Exploration(0.25, Convex(), 20), Exploration(0.5, MILD, 12)]
# Subgroups that are mostly alike differ in few slopes, so the directions of the splits are cut to these sizes in turn.
FEW_COLUMNS = (2, 3, 2)
# Each of the two searches gets this share of the plain search's starts.
SHARE_OF_STARTS = 1 / 3


@dataclass(frozen=True)
class Splitting:
    """The searches for two consecutive numbers of components, with only the user's ties.

    `groups` is as for `Tying`, and `exact` as for `Search.best_split`.
    """

    before: Search
    after: Search
    finds_ties: bool
    groups: Array | None
    exact: bool
    generator: np.random.Generator

    @classmethod
    def of(cls, problem: Problem, n_components: int, exact: bool, generator: np.random.Generator) -> "Splitting":
        before, after = Search.of(problem, n_components - 1), Search.of(problem, n_components)
        return cls(before, after, problem.options.finds_ties, problem.options.structure.groups, exact, generator)

    def narrowed(self, design: Design, rows: Array | None, columns: Array) -> "Splitting":
        before, after = (search.narrowed(design, rows, columns) for search in (self.before, self.after))
        return replace(self, before=before, after=after, groups=None if self.groups is None else self.groups[columns])

    def best(self, parent: Candidate, n_starts: int) -> Candidate:
        """The best end point with one component more than `parent`, whose ties its splits keep at first."""
        after = self.after.tying(parent.fit.common)
        best = improve(after, after.best_split(self.before.task, parent, n_starts, self.exact, self.generator))
        best = self.with_ties_revised(best)
        if not self.finds_ties or parent.fit.n_components > 1 or not parent.fit.support.size:
            return best
        if best.sound and best.score > parent.score + CLEAR_GAIN and not best.fit.common.size:
            return best
        task = self.before.task
        loose = task.with_form(MILD).grow(parent.fit, Schedule.toward(LOOSE_SHARE * self.before.strength), LOOSE)
        residuals = Residuals.of(task, loose)
        own = np.union1d(loose.support, parent.fit.support)
        screened = np.union1d(own, screen(task.design, residuals.values, residuals.weights, SCREENED))
        for columns in [own, screened][: 1 + (screened.size > own.size)]:
            other = self._departure(
                loose, max(parent.score, best.score), columns, math.ceil(SHARE_OF_STARTS * n_starts)
            )
            best = other if other.beats(best) else best
        return best

    def with_ties_revised(self, best: Candidate) -> Candidate:
        return Tying(self.after, self.groups).revised(best) if self.finds_ties else best

    def _departure(self, loose: Fit, bar: float, columns: Array, n_starts: int) -> Candidate:
        """The best split on the given columns in which the components pay only for departing from a common part.

        Any split outscores the `loose` fit, so only a clear gain over the score `bar` ends the starts early.
        """
        small = self.narrowed(self.after.task.design.subset(None, columns), None, columns)
        start = Start(np.searchsorted(columns, loose.support), loose.on(loose.support).parameters)
        parent = Candidate(True, bar, small.before.task.run(start, Schedule.toward(self.before.strength), Effort(0)))
        search = _Departures.around(small.after)
        found = search.best_split(small.before.task, parent, n_starts, self.exact, self.generator).fit
        coef = found.on(np.arange(2 * columns.size)).parameters.coef
        coef[:, 1 : columns.size + 1] += coef[:, columns.size + 1 :]
        start = Start(columns, found.parameters._replace(coef=coef[:, : columns.size + 1]))
        tying = Tying(self.after, self.groups)
        return tying.revised(tying.reselected(start.on(start.support)))


class _Departures(Search):
    """The search on a table that has every column twice: first for β_common, and then for the δ_k."""

    @classmethod
    def around(cls, search: Search) -> "_Departures":
        design, rows, model = search.task.design, search.task.rows, search.task.model
        layout = model.layout.with_common_part(model.n_components)
        task = Task(design.subset(None, np.tile(np.arange(design.shape[1]), 2)), rows, replace(model, layout=layout))
        return cls(task, search.strength, search.n_candidates, lambda: layout, FEW_COLUMNS)

    def _recipes(self, n_starts: int) -> list[Exploration]:
        return DEPARTING

    def _from_split(self, parent: Fit, split: Split, recipe: Exploration) -> Candidate:
        second_copies = split.columns + self.task.design.shape[1] // 2
        return super()._from_split(parent, split._replace(columns=second_copies), recipe)
