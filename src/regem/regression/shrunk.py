"""The path of the lasso or the elastic net, down from the sparse fit, and its best point for held-out rows."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.engine.path import best_on_path
from regem.engine.schedule import Schedule
from regem.engine.tuning import Convex, FixedLambdas
from regem.engine.working_set import Effort
from regem.regression.held_out import HeldOut, held_out
from regem.regression.task import Fit, Solved, Task

logger = logging.getLogger(__name__)

# Each strength of the path is this share of the one before, and a gain under PATH_GAIN counts as none.
PATH_RATIO = 0.7
PATH_LENGTH = 25
PATH_GAIN = 0.1
PATH_EFFORT = Effort(30, 0.05, 2)
# The Gram matrices grow with the square of the support, so the path also ends at this many columns.
MOST_SELECTED = 1000
# It ends, too, when a component spends this share of its rows on coefficients. Near interpolation, one Newton step no
# longer stands for a refit.
MOST_SATURATION = 0.7


class Judged(NamedTuple):
    """A fit, and how it does on held-out rows."""

    solved: Solved
    held: HeldOut

    @classmethod
    def of(cls, solved: Solved) -> "Judged":
        return cls(solved, held_out(solved))

    @property
    def score(self) -> float:
        return self.held.log_likelihood


def best_shrunk(start: Judged, ridge: float) -> Judged:
    """The fit under the convex penalty that predicts best."""
    return best_on_path(_shrunk_path(start, ridge), PATH_GAIN)


def _shrunk_path(start: Judged, ridge: float) -> Iterator[Judged]:
    """Fits under the convex penalty at falling strengths, each started from the one before.

    A dense component fits its own rows so well that it would never let one go. So each fit takes its responsibilities
    from the held-out predictions of the fit before it, and keeps them.
    """
    convex = at_fixed_lambdas(start.solved).with_form(Convex(ridge))
    (_, fit, strength), held = start
    for step in range(PATH_LENGTH):
        task = _at_least_as_noisy(convex, fit, held).with_responsibilities(held.responsibilities)
        fit = task.grow(task.widen(fit, task.kkt_ratios(fit, strength)), Schedule.toward(strength), PATH_EFFORT)
        held = held_out(Solved(task.with_model(convex.model), fit, strength))
        logger.info("penalty path: %d columns, held-out log-likelihood %.1f", fit.support.size, held.log_likelihood)
        if step and held.saturation > MOST_SATURATION:
            return
        if fit.support.size or not step:
            yield Judged(Solved(task, fit, strength), held)
        if fit.support.size > MOST_SELECTED:
            return
        strength *= PATH_RATIO


def final_lambdas(solved: Solved) -> Array:
    """Each predictor's λ, in the penalty n_k·λ·|β|/φ_k."""
    task, fit, strength = solved
    model, at = task.model, (fit.parameters, fit.statistics)
    if isinstance(model.unit, FixedLambdas):
        return strength * model.unit.lambdas
    return strength * np.sqrt(model.information(*at)) / model.lambda_weights(*at)


def at_fixed_lambdas(solved: Solved) -> Task:
    """The task whose thresholds stay those of the given fit, even where another fit has another noise level."""
    unit = FixedLambdas(final_lambdas(solved) / solved.strength)
    return solved.task.with_model(replace(solved.task.model, unit=unit))


def _at_least_as_noisy(task: Task, fit: Fit, held: HeldOut) -> Task:
    """Where entries are missing, the task whose noise stays at the held-out level.

    A dense fit's own level is lower. It would give the complete rows more weight, fit those better, and fall again.
    """
    noise = task.model.noise
    if noise is None or fit.statistics.noise.missing is None:
        return task
    floor = max(noise.floor, float(held.noise_std.min()))
    return task.with_model(replace(task.model, noise=noise._replace(floor=floor)))
