"""The starts for one number of components: short runs of EM from many splits, until one is clearly the best.

A start's residuals are mostly signal, so its noise level is large, and at the full penalty no column could enter. Each
start therefore explores under a lighter penalty, and then settles as the penalty rises to its full strength.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from regem.arrays import Array
from regem.data.design import Design
from regem.engine.schedule import Schedule
from regem.engine.tuning import Concave, Convex
from regem.engine.working_set import Effort
from regem.regression.criterion import SAME_SCORE, Candidate
from regem.regression.layout import Layout
from regem.regression.problem import Problem
from regem.regression.search.screening import POWER_STEPS
from regem.regression.search.splits import Split, splits
from regem.regression.task import Fit, Start, Task

logger = logging.getLogger(__name__)


class Exploration(NamedTuple):
    """How a start explores: at what share of the full penalty, with what form of it, and for how many steps.

    With `joint`, a column enters all components or none, which pools the evidence of components that share columns.
    """

    share: float
    form: Concave | Convex
    steps: int
    joint: bool = False


# A mildly concave penalty finds most mixtures in a few steps.
MILD = Concave(4.0)
QUICK = Exploration(0.45, MILD, 12)
# The lasso is slower, but commits to no column early, and so needs fewer rows.
LASSO = Exploration(0.3, Convex(), 30)
# A new component with under SMALL_SPLIT of its parent's rows would interpolate them under a light penalty, and its
# start would be wasted. So it explores under nearly the full penalty.
SMALL_SPLIT = 0.1
CAUTIOUS = QUICK._replace(share=0.9)
# Many moderate slopes hide each other, since each one that is left out adds to the noise. For them the penalty is
# lightened until columns of noise would take up NOISE_ROOM of a component's rows, or number MOST_NOISE_COLUMNS.
NOISE_ROOM = 0.25
MOST_NOISE_COLUMNS = 200
LEAST_SHARE = 0.05
DENSE_STEPS = 40

# A start settles in at most this many steps, with this κ in the schedule that leads to the full penalty.
SETTLING_STEPS = 12
SETTLING_RATE = 0.35
# A run of a start ends when its log-likelihood moves by less than this. Its working set is revised every few steps.
ROUGH_TOLERANCE = 0.05
ROUND_STEPS = 3
# Given responsibilities are held for this many M-steps, which turn them into parameters.
HELD_STEPS = 8
# A split is held for this many steps if there are random effects, whose covariance must first give up what it explains.
HELD_SPLIT_STEPS = 3

# A gain of this much in the extended BIC, over the fit with one component fewer, is no accident.
DECISIVE_GAIN = 10.0
# No better fit with one component fewer could make up a gain of this size, so the search for one is skipped.
CLEAR_GAIN = 50.0
# To save time, the search ends once a decisive start has stayed the best for PATIENCE/gain further starts. The larger
# the gain, the less likely it is that a better fit remains. A start that reaches the same fit counts as REPEAT_WORTH
# more.
PATIENCE = 300.0
REPEAT_WORTH = 3
# Without a penalty, starts are cheap and maxima of nearly equal likelihood are common. There the search ends only when
# the best has been reached this often.
UNPENALISED_REPEATS = 5


@dataclass(frozen=True)
class Search:
    """Starts for one number of components. `strength` is the full strength, and 0 for a fit with no penalty.

    `joint_layout` makes the task's layout for a joint recipe. It is made on demand, because most searches end sooner.
    """

    task: Task
    strength: float
    n_candidates: int
    joint_layout: Callable[[], Layout]
    power_steps: tuple[int, ...] = POWER_STEPS

    @classmethod
    def of(cls, problem: Problem, n_components: int) -> "Search":
        joint = partial(Layout.of, problem.structure(n_components)._replace(joint=True), n_components, problem.strength)
        return cls(problem.starting_task(n_components), problem.strength, problem.n_candidates, cache(joint))

    def narrowed(self, design: Design, rows: Array | None, columns: Array) -> "Search":
        """The search on the given rows and columns, whose design that is. None stands for all rows."""
        task = Task(design, self.task.rows if rows is None else self.task.rows.rows(rows), self.task.model.on(columns))
        return replace(self, task=task, joint_layout=cache(lambda: self.joint_layout().on(columns)))

    def tying(self, columns: Array) -> "Search":
        """The search in which the given columns have one coefficient for all components."""
        model = self.task.model
        if not columns.size:
            return self
        task = self.task.with_model(replace(model, layout=model.layout.tying(columns, model.n_components)))
        joint = cache(lambda: self.joint_layout().tying(columns, model.n_components))
        return replace(self, task=task, joint_layout=joint)

    def best_split(
        self, parent_task: Task, parent: Candidate, n_starts: int, exact: bool, generator: np.random.Generator
    ) -> Candidate:
        """The best of `n_starts` splits of `parent`. Unless that number is `exact`, a clear winner ends them early."""
        found: list[Candidate] = []
        series = splits(parent_task, parent.fit, self.power_steps, generator)
        for split, recipe in islice(zip(series, cycle(self._recipes(n_starts))), n_starts):
            logger.info("%d components: start %d", self.task.model.n_components, len(found) + 1)
            found.append(self._from_split(parent.fit, split, recipe))
            if not exact and self._has_clear_winner(found, parent):
                break
        return max(found, key=lambda candidate: candidate.rank)

    def _recipes(self, n_starts: int) -> list[Exploration]:
        """The ways in which the starts explore, in turn. A short search leaves out the slow ones."""
        quick, slow = [QUICK, QUICK, self.lightened(QUICK), QUICK], [LASSO._replace(joint=True), LASSO]
        return quick + slow if n_starts > len(quick + slow) else quick

    def _has_clear_winner(self, found: list[Candidate], parent: Candidate) -> bool:
        best = max(found, key=lambda candidate: candidate.rank)
        gain, same = best.score - parent.score, [abs(best.score - other.score) < SAME_SCORE for other in found]
        if not best.sound or gain < DECISIVE_GAIN:
            return False
        if not self.strength:
            return sum(same) >= UNPENALISED_REPEATS
        outlasted = len(found) - 1 - same.index(True)
        return outlasted + REPEAT_WORTH * (sum(same) - 1) >= max(2, PATIENCE / gain)

    def explore(self, start: Start, recipe: Exploration) -> Candidate:
        """EM under a lighter penalty, and then as the schedule takes it to the full one."""
        light, model = recipe.share * self.strength, self.task.model
        if self.strength:
            model = replace(model, form=recipe.form, layout=self.joint_layout() if recipe.joint else model.layout)
        effort = Effort(recipe.steps, ROUGH_TOLERANCE, ROUND_STEPS)
        return self.settle(
            self.task.with_model(model).grow(start, Schedule.toward(light), effort), light, ROUND_STEPS + 1
        )

    def settle(self, fit: Fit, light: float, round_steps: int) -> Candidate:
        """EM as the schedule goes from the strength `light` to the full one."""
        schedule = Schedule.toward(self.strength, light, SETTLING_RATE)
        return self.judge(self.task.grow(fit, schedule, Effort(SETTLING_STEPS, ROUGH_TOLERANCE, round_steps)))

    def lightened(self, recipe: Exploration) -> Exploration:
        """The recipe for a dense signal: lighter and longer, if the rows leave room for that many columns of noise."""
        room = min(NOISE_ROOM * self.task.rows.total_weight / self.task.model.n_components, MOST_NOISE_COLUMNS)
        share = max(LEAST_SHARE, -ndtri(min(0.5, room / (2 * self.n_candidates + 1))) / (self.strength or 1))
        return recipe._replace(share=share, steps=DENSE_STEPS) if share < recipe.share else recipe

    def judge(self, fit: Fit) -> Candidate:
        return Candidate.of(self.task, fit, self.n_candidates)

    def from_responsibilities(self, single: Start, responsibilities: Array) -> Fit:
        """Copies of a single regression, after some M-steps with the given responsibilities held fixed."""
        copies = self.task.model.on(single.columns).copies(single.parameters, np.zeros(responsibilities.shape[1], int))
        schedule = Schedule.toward(self.lightened(QUICK).share * self.strength)
        held = self.task.with_responsibilities(responsibilities)
        return held.grow(Start(single.columns, copies), schedule, Effort(HELD_STEPS, ROUGH_TOLERANCE))

    def _from_split(self, parent: Fit, split: Split, recipe: Exploration) -> Candidate:
        columns = np.union1d(parent.columns, split.columns)
        order = np.append(np.arange(parent.n_components), split.parent)
        start = Start(columns, self.task.model.on(columns).copies(parent.on(columns).parameters, order))
        masses = split.responsibilities.sum(axis=0)
        recipe = CAUTIOUS if masses[-1] < SMALL_SPLIT * masses[split.parent] else recipe
        held = self.task.with_responsibilities(split.responsibilities)
        effort = Effort(1 if start.parameters.random_root is None else HELD_SPLIT_STEPS)
        return self.explore(held.run(start, Schedule.toward(recipe.share * self.strength), effort), recipe)
