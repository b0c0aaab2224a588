"""The cold start of a sparse regression mixture: short runs from many splits, until a clear winner repeats."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from regem.arrays import Array
from regem.engine.loop import Stop
from regem.engine.schedule import Schedule
from regem.regression.criterion import extended_bic, is_sound
from regem.regression.layout import Layout
from regem.regression.model import Parameters
from regem.regression.search.splits import Split, splits
from regem.regression.task import Fit, Task

logger = logging.getLogger(__name__)


class Recipe(NamedTuple):
    """How a start explores: at what share of the full penalty, with what concavity, and for how many steps.

    With `joint`, a column enters all components or none.
    """

    share: float
    concavity: float
    steps: int
    joint: bool = False


# A start's residuals are mostly signal, so at the full penalty no column could enter. Starts explore under a lighter
# one, by these recipes in turn. A mildly concave penalty is quick. The lasso is slow, but commits to no column early,
# and solves problems with so few rows that the first never does. Joint ones pool the evidence of
# components that use the same columns. The lightest suits correlated columns, whose gradients are small.
QUICK = Recipe(0.45, 4.0, 12)
RECIPES = (
    QUICK,
    QUICK,
    Recipe(0.33, 4.0, 12),
    Recipe(0.55, 4.0, 12),
    QUICK,
    QUICK,
    Recipe(0.3, math.inf, 30, joint=True),
    Recipe(0.36, math.inf, 30),
    Recipe(0.3, math.inf, 30, joint=True),
    Recipe(0.25, math.inf, 24),
    Recipe(0.4, 4.0, 15, joint=True),
    Recipe(0.16, 4.0, 12),
)
# A start that gives the new component under this share of its parent's rows would fit them by any light penalty.
SMALL_SPLIT = 0.1
CAUTIOUS = Recipe(0.9, 4.0, 12)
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
# A start has settled when its log-likelihood moves by less than this.
ROUGH_TOLERANCE = 0.05
# Two end points are the same if their criteria and their mixing weights are this close.
SAME_SCORE = 1.0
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


class Candidate(NamedTuple):
    """An end point. Any sound one ranks above any junk, and then the higher score wins."""

    sound: bool
    score: float
    fit: Fit

    def beats(self, other: "Candidate") -> bool:
        """Whether it ranks above `other` by more than two runs to the same end point differ."""
        return _rank(self) > (other.sound, other.score + SAME_SCORE)


@dataclass(frozen=True)
class Search:
    """Starts for one number of components. `level` is the full strength, and 0 for a fit with no penalty.

    `joint_layout` makes the task's layout for joint recipes, which few searches get to.
    """

    task: Task
    level: float
    n_candidates: int
    joint_layout: Callable[[], Layout]

    def best_split(
        self, parent_task: Task, parent: Candidate, n_starts: int, exact: bool, generator: np.random.Generator
    ) -> Candidate:
        """The best of `n_starts` splits of `parent`. Unless that number is `exact`, a clear winner ends them early."""
        found: list[Candidate] = []
        recipes = [*RECIPES[:2], self.lightened(RECIPES[2]), *RECIPES[3:]]
        for split, recipe in islice(zip(splits(parent_task, parent.fit, generator), cycle(recipes)), n_starts):
            logger.info("%d components: start %d", self.task.model.n_components, len(found) + 1)
            found.append(self._from_split(parent.fit, split, recipe))
            if not exact and self._is_settled(found, parent):
                break
        return self._winner(found)

    def _winner(self, found: list[Candidate]) -> Candidate:
        """The best end point that is still the best once it has settled. A component may only be slow to vanish."""
        for _ in range(FINALISTS):
            found.sort(key=_rank)
            fit = found[-1].fit
            if fit.stop is not Stop.ITERATION_LIMIT or np.ptp(fit.log_likelihoods[-2:]) < ROUGH_TOLERANCE / 10:
                break
            schedule = Schedule.toward(self.level)
            found[-1] = self.judge(self.task.grow(*fit[:2], schedule, FINALIST_STEPS, ROUGH_TOLERANCE / 10, 10))
        return max(found, key=_rank)

    def _is_settled(self, found: list[Candidate], parent: Candidate) -> bool:
        best = max(found, key=_rank)
        gain, same = best.score - parent.score, [_same(best, other) for other in found]
        if not best.sound or gain < DECISIVE_GAIN:
            return False
        if not self.level:
            return sum(same) >= UNPENALISED_REPEATS
        outlasted = len(found) - 1 - same.index(True)
        return outlasted + REPEAT_WORTH * (sum(same) - 1) >= max(2, PATIENCE / gain)

    def explore(self, columns: Array, start: Parameters, recipe: Recipe) -> Candidate:
        """EM under a lighter penalty, and then as the schedule takes it to the full one."""
        light = recipe.share * self.level
        task = self.task.with_model(concavity=recipe.concavity) if self.level else self.task
        task = task.with_model(layout=self.joint_layout()) if self.level and recipe.joint else task
        fit = task.grow(columns, start, Schedule.toward(light), recipe.steps, ROUGH_TOLERANCE, ROUND_STEPS)
        return self.settle(fit, light, ROUND_STEPS + 1)

    def settle(self, fit: Fit, light: float, round_steps: int) -> Candidate:
        """EM as the schedule goes from the strength `light` to the full one."""
        schedule = Schedule.toward(self.level, light, SETTLING_RATE)
        return self.judge(self.task.grow(*fit[:2], schedule, SETTLING_STEPS, ROUGH_TOLERANCE, round_steps))

    def lightened(self, recipe: Recipe) -> Recipe:
        """The recipe at the share where noise columns would use NOISE_ROOM of a component's rows, if it is less."""
        room = min(NOISE_ROOM * self.task.rows.total_weight / self.task.model.n_components, MOST_NOISE_COLUMNS)
        share = max(LEAST_SHARE, -ndtri(min(0.5, room / (2 * self.n_candidates + 1))) / (self.level or 1))
        return recipe._replace(share=share, steps=DENSE_STEPS) if share < recipe.share else recipe

    def judge(self, fit: Fit) -> Candidate:
        return Candidate(is_sound(self.task, fit), extended_bic(self.task, fit, self.n_candidates), fit)

    def from_memberships(self, columns: Array, start: Parameters, memberships: Array) -> Fit:
        """M-steps with the responsibilities held fixed."""
        held = self.task.with_memberships(memberships)
        schedule = Schedule.toward(self.lightened(QUICK).share * self.level)
        return held.grow(columns, start, schedule, HELD_STEPS, ROUGH_TOLERANCE, 1)

    def _from_split(self, parent: Fit, split: Split, recipe: Recipe) -> Candidate:
        columns = np.union1d(parent.columns, split.columns)
        order = np.append(np.arange(parent.parameters.weights.size), split.parent)
        start = self.task.model.on(columns).copies(parent.on(columns), order)
        masses = split.memberships.sum(axis=0)
        recipe = CAUTIOUS if masses[-1] < SMALL_SPLIT * masses[split.parent] else recipe
        held = self.task.with_memberships(split.memberships)
        first = held.run(columns, start, Schedule.toward(recipe.share * self.level), 1, None)
        return self.explore(columns, first.parameters, recipe)


def _rank(candidate: Candidate) -> tuple[bool, float]:
    return candidate.sound, candidate.score


def _same(one: Candidate, other: Candidate) -> bool:
    weights = np.sort(one.fit.parameters.weights) - np.sort(other.fit.parameters.weights)
    return abs(one.score - other.score) < SAME_SCORE and bool(np.abs(weights).max() < SAME_WEIGHTS)
