"""The cold start of a sparse regression mixture: short runs from many splits, until a clear winner repeats."""

import logging
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.models.regression import Parameters
from regem.schedule import Schedule
from regem.selection.columns import Fit, Task
from regem.selection.criterion import extended_bic, is_sound
from regem.starts.splits import Split, splits

logger = logging.getLogger(__name__)

# A start's residuals are mostly signal, so at the full penalty no column could enter. Starts explore at this share of
# it, with a penalty that is only mildly concave so that they do not fit the noise.
EXPLORING_SHARE = 0.45
EXPLORING_CONCAVITY = 4.0
# EM steps of a start under the lighter and the full penalty, and between revisions of the working set.
EXPLORING_STEPS = 12
SETTLING_STEPS = 12
ROUND_STEPS = 3
# A start has settled when its log-likelihood moves by less than this.
ROUGH_TOLERANCE = 0.05
# Two end points are the same if their criteria and their mixing weights are this close.
SAME_SCORE = 1.0
SAME_WEIGHTS = 0.01
# A gain of this much over one component fewer is no accident.
DECISIVE_GAIN = 10.0


class Candidate(NamedTuple):
    """An end point. Tuples of the first two fields order them, with any sound one above any junk."""

    sound: bool
    score: float
    fit: Fit


@dataclass(frozen=True)
class Search:
    """Starts for one number of components. `level` is the full strength, and 0 for a fit with no penalty."""

    task: Task
    level: float
    n_candidates: int

    def best_split(
        self, parent_task: Task, parent: Candidate, n_starts: int, repeats: int, generator: np.random.Generator
    ) -> Candidate:
        """The best of `n_starts` splits of `parent`. It stops once a decisive winner is reached `repeats` times."""
        found: list[Candidate] = []
        for split in islice(splits(parent_task, parent.fit, generator), n_starts):
            logger.info("%d components: start %d", self.task.model.n_components, len(found) + 1)
            found.append(self._from_split(parent.fit, split))
            best = max(found, key=lambda candidate: candidate[:2])
            decisive = best.sound and best.score > parent.score + DECISIVE_GAIN
            if decisive and sum(_same(best, other) for other in found) >= repeats:
                break
        return self.improve(best)

    def improve(self, best: Candidate) -> Candidate:
        """Explore again from an end point for as long as that helps. Columns that a large noise level hid get in."""
        while self.level:
            again = self.explore(best.fit.columns, best.fit.parameters)
            if again[:2] <= (best.sound, best.score + SAME_SCORE):
                break
            best = again
        return best

    def explore(self, columns: Array, start: Parameters) -> Candidate:
        """EM under the lighter penalty, and then as the schedule takes it to the full one."""
        light = EXPLORING_SHARE * self.level
        fit = self._exploring.grow(
            columns, start, Schedule.toward(light), EXPLORING_STEPS, ROUGH_TOLERANCE, ROUND_STEPS
        )
        schedule = Schedule.toward(self.level, light, 0.35)
        return self.judge(self.task.grow(fit.columns, fit.parameters, schedule, SETTLING_STEPS, ROUGH_TOLERANCE, 4))

    def judge(self, fit: Fit) -> Candidate:
        return Candidate(is_sound(self.task, fit), extended_bic(self.task, fit, self.n_candidates), fit)

    def from_memberships(self, columns: Array, start: Parameters, memberships: Array, steps: int = 1) -> Fit:
        """M-steps with the responsibilities held fixed."""
        held = self._exploring.with_memberships(memberships)
        schedule = Schedule.toward(EXPLORING_SHARE * self.level)
        if steps == 1:
            return held.run(columns, start, schedule, 1, None)
        return held.grow(columns, start, schedule, steps, ROUGH_TOLERANCE, 1)

    @property
    def _exploring(self) -> Task:
        return self.task.with_model(concavity=EXPLORING_CONCAVITY) if self.level else self.task

    def _from_split(self, parent: Fit, split: Split) -> Candidate:
        columns = np.union1d(parent.columns, split.columns)
        order = np.append(np.arange(parent.parameters.weights.size), split.parent)
        start = self.task.model.on(columns).copies(parent.on(columns), order)
        return self.explore(columns, self.from_memberships(columns, start, split.memberships).parameters)


def _same(one: Candidate, other: Candidate) -> bool:
    weights = np.sort(one.fit.parameters.weights) - np.sort(other.fit.parameters.weights)
    return abs(one.score - other.score) < SAME_SCORE and bool(np.abs(weights).max() < SAME_WEIGHTS)
