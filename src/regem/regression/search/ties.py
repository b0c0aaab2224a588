"""Moves that tie a column's coefficients or free them. The extended BIC, which charges a tie once, judges each.

A fit carries its ties in its coefficients, as the columns in which they are equal.
"""

from dataclasses import dataclass, replace

import numpy as np

from regem.arrays import Array
from regem.engine.schedule import Schedule
from regem.engine.working_set import Effort
from regem.regression.criterion import Candidate
from regem.regression.problem import Problem
from regem.regression.search.elimination import retied
from regem.regression.search.polish import improve, stepwise
from regem.regression.search.search import ROUGH_TOLERANCE, Search
from regem.regression.task import Start

# The effort of EM once the ties have changed.
RETYING = Effort(12, ROUGH_TOLERANCE)


def with_ties_of(problem: Problem, fit: Start) -> Problem:
    """The problem with the fit's ties. If most of its effects are common, so is any that enters later."""
    if not (problem.options.finds_ties and fit.common.size):
        return problem
    return replace(problem, tied=_widest_ties(fit, problem.design.shape[1]))


def with_common_effects(problem: Problem, start: Start) -> Start:
    """A start that the user gave, with the ties that the data support."""
    if start.n_components == 1 or not problem.options.finds_ties:
        return start
    tying = Tying(Search.of(problem, start.n_components), problem.options.structure.groups)
    revised = tying.revised(tying.run(start)).fit
    return start if np.array_equal(revised.common, start.common) else revised


@dataclass(frozen=True)
class Tying:
    """`search` has only the user's ties. The columns that share a code in `groups` are tied together or not at all."""

    search: Search
    groups: Array | None

    def revised(self, best: Candidate) -> Candidate:
        """Revise the ties, and select the columns again under them, for as long as that helps."""
        while True:
            start = retied(self.search.task, best.fit, self.groups)
            again = best if np.array_equal(start.common, best.fit.common) else self.reselected(start)
            if not again.beats(best) and not (again := self._with_closest_tied(best)).beats(best):
                return best
            best = again

    def run(self, start: Start) -> Candidate:
        """EM on the start's columns, with its ties."""
        search = self.search.tying(start.common)
        return search.judge(search.task.run(start, Schedule.toward(search.strength), RETYING))

    def reselected(self, start: Start) -> Candidate:
        """A weak common effect shows only in all rows together, and a subgroup's own effect only in its rows."""
        best = self.run(start)
        if (ties := _widest_ties(best.fit, self.search.task.design.shape[1])).size > best.fit.common.size:
            best = improve(self.search.tying(ties), best)
        return stepwise(self.search.tying(best.fit.common), best, even_if_secure=True)

    def _with_closest_tied(self, best: Candidate) -> Candidate:
        """Responsibilities adapt to a spurious difference, so only a refit shows that the fit can do without it."""
        fit, own = best.fit, slice(best.fit.n_components)
        if not fit.common.size or not (differing := _differing(fit)).size:
            return best
        closest = differing[np.ptp(fit.on(differing).parameters.coef[own, 1:], axis=0).argmin()]
        start = fit.on(support := fit.support)
        tied = support == closest if self.groups is None else self.groups[support] == self.groups[closest]
        slopes = start.parameters.coef[own, 1:]
        slopes[:, tied] = start.parameters.weights @ slopes[:, tied]
        return self.run(start)


def _differing(fit: Start) -> Array:
    return fit.columns[np.ptp(fit.parameters.coef[: fit.n_components, 1:], axis=0) > 0]


def _widest_ties(fit: Start, n_columns: int) -> Array:
    """The fit's common columns, and if they outnumber those that differ, all the unselected ones too."""
    common, differing = fit.common, _differing(fit)
    return np.delete(np.arange(n_columns), differing) if common.size > differing.size else common
