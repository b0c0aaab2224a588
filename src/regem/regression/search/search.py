"""The cold start of a sparse regression mixture: short runs from many splits, until a clear winner repeats."""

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
from regem.engine.loop import Stop
from regem.engine.schedule import Schedule
from regem.engine.tuning import Concave, Convex
from regem.engine.working_set import Effort
from regem.regression.criterion import SAME_SCORE, Candidate
from regem.regression.layout import Layout
from regem.regression.problem import Problem
from regem.regression.search.splits import Split, splits
from regem.regression.task import Fit, Start, Task

logger = logging.getLogger(__name__)


class Recipe(NamedTuple):
    """How a start explores: at what share of the full penalty, with what form of it, and for how many steps.

    With `joint`, a column enters all components or none.
    """

    share: float
    form: Concave | Convex
    steps: int
    joint: bool = False


# A start's residuals are mostly signal, so at the full penalty no column could enter. Starts explore under a lighter
# one, by these recipes in turn. A mildly concave penalty is quick. The lasso is slow, but commits to no column early,
# and solves problems with so few rows that the first never does. Joint ones pool the evidence of
# components that use the same columns. The lightest suits correlated columns, whose gradients are small.
MILD = Concave(4.0)
QUICK = Recipe(0.45, MILD, 12)
RECIPES = (
    QUICK,
    QUICK,
    Recipe(0.33, MILD, 12),
    Recipe(0.55, MILD, 12),
    QUICK,
    QUICK,
    Recipe(0.3, Convex(), 30, joint=True),
    Recipe(0.36, Convex(), 30),
    Recipe(0.3, Convex(), 30, joint=True),
    Recipe(0.25, Convex(), 24),
    Recipe(0.4, MILD, 15, joint=True),
    Recipe(0.16, MILD, 12),
)
# A start that gives the new component under this share of its parent's rows would fit them by any light penalty.
SMALL_SPLIT = 0.1
CAUTIOUS = Recipe(0.9, MILD, 12)
# Many moderate coefficients hide each other in the noise level. Where the rows leave room for noise columns, some
# starts explore under a lighter penalty still, and for longer.
NOISE_ROOM = 0.25
MOST_NOISE_COLUMNS = 200
LEAST_SHARE = 0.05
DENSE_STEPS = 40
# EM steps of a start under the full penalty, and between revisions of the working set.
SETTLING_STEPS = 12
ROUND_STEPS = 3
# The schedule's κ on the way from the lighter penalty to the full one.
SETTLING_RATE = 0.35
# At most this many of the best starts run on, for this many steps, before one is chosen.
FINALISTS = 4
FINALIST_STEPS = 100
# M-steps that turn a user's memberships into parameters.
HELD_STEPS = 8
# A split is held for this many steps if there are random effects, whose covariance must first give up what it explains.
HELD_SPLIT_STEPS = 3
# A start has settled when its log-likelihood moves by less than this.
ROUGH_TOLERANCE = 0.05
# Two end points are the same if their criteria agree and their mixing weights are this close.
SAME_WEIGHTS = 0.01
# Without a penalty, end points of nearly equal likelihood are common and starts are cheap. The winner must be reached
# this often to end the search.
UNPENALISED_REPEATS = 5
# A gain of this much over one component fewer is no accident.
DECISIVE_GAIN = 10.0
# Otherwise a decisive winner ends the search by outlasting PATIENCE/gain further starts: the larger the gain, the less
# likely that it is a near miss. A start that reaches it again counts as this many more.
PATIENCE = 300.0
REPEAT_WORTH = 3
# No better fit with one component fewer could make up a gain of this size.
CLEAR_GAIN = 50.0


@dataclass(frozen=True)
class Search:
    """Starts for one number of components. `strength` is the full strength, and 0 for a fit with no penalty.

    `joint_layout` makes the task's layout for joint recipes, which few searches get to.
    """

    task: Task
    strength: float
    n_candidates: int
    joint_layout: Callable[[], Layout]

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
        for split, recipe in islice(zip(splits(parent_task, parent.fit, generator), cycle(self._recipes())), n_starts):
            logger.info("%d components: start %d", self.task.model.n_components, len(found) + 1)
            found.append(self._from_split(parent.fit, split, recipe))
            if not exact and self._is_settled(found, parent):
                break
        return self._winner(found)

    def _recipes(self) -> list[Recipe]:
        return [*RECIPES[:2], self.lightened(RECIPES[2]), *RECIPES[3:]]

    def _winner(self, found: list[Candidate]) -> Candidate:
        """The best end point that is still the best once it has settled. A component may only be slow to vanish."""
        for _ in range(FINALISTS):
            found.sort(key=_rank)
            fit = found[-1].fit
            if fit.run.stop is not Stop.ITERATION_LIMIT or np.ptp(fit.run.log_likelihoods[-2:]) < ROUGH_TOLERANCE / 10:
                break
            schedule = Schedule.toward(self.strength)
            found[-1] = self.judge(self.task.grow(fit, schedule, Effort(FINALIST_STEPS, ROUGH_TOLERANCE / 10, 10)))
        return max(found, key=_rank)

    def _is_settled(self, found: list[Candidate], parent: Candidate) -> bool:
        best = max(found, key=_rank)
        gain, same = best.score - parent.score, [_same(best, other) for other in found]
        if not best.sound or gain < DECISIVE_GAIN:
            return False
        if not self.strength:
            return sum(same) >= UNPENALISED_REPEATS
        outlasted = len(found) - 1 - same.index(True)
        return outlasted + REPEAT_WORTH * (sum(same) - 1) >= max(2, PATIENCE / gain)

    def explore(self, start: Start, recipe: Recipe) -> Candidate:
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

    def lightened(self, recipe: Recipe) -> Recipe:
        """The recipe at the share where noise columns would use NOISE_ROOM of a component's rows, if it is less."""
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

    def _from_split(self, parent: Fit, split: Split, recipe: Recipe) -> Candidate:
        columns = np.union1d(parent.columns, split.columns)
        order = np.append(np.arange(parent.n_components), split.parent)
        start = Start(columns, self.task.model.on(columns).copies(parent.on(columns).parameters, order))
        masses = split.responsibilities.sum(axis=0)
        recipe = CAUTIOUS if masses[-1] < SMALL_SPLIT * masses[split.parent] else recipe
        held = self.task.with_responsibilities(split.responsibilities)
        effort = Effort(1 if start.parameters.random_root is None else HELD_SPLIT_STEPS)
        return self.explore(held.run(start, Schedule.toward(recipe.share * self.strength), effort), recipe)


def _rank(candidate: Candidate) -> tuple[bool, float]:
    return candidate.rank


def _same(one: Candidate, other: Candidate) -> bool:
    weights = np.sort(one.fit.parameters.weights) - np.sort(other.fit.parameters.weights)
    return abs(one.score - other.score) < SAME_SCORE and bool(np.abs(weights).max() < SAME_WEIGHTS)
