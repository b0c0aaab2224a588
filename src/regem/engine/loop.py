"""The EM loop of every final fit.

An E-step turns a block of rows into statistics that add up. They define a quadratic, and the M-step minimises that
quadratic plus a penalty whose strength follows a schedule. The loop runs one start, and knows neither the model nor
where the rows are kept.

The paper's models state their quadratic as a mean over rows, so the strength is the paper's λ. The self-tuned models
give each coefficient a `scale`, the standard deviation of its gradient under the current residuals. The strength is
then in standard errors, and λ = strength·σ̂/√n follows the data.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from regem.arrays import Array
from regem.data.block import Block, Source
from regem.engine.schedule import Schedule
from regem.penalties.base import Penalty
from regem.solvers.dispatch import minimize
from regem.solvers.quadratic import Quadratic, Solution, Surrogate

P = TypeVar("P")

# The schedule has arrived when the strength is this close to its limit, relatively.
ARRIVED = 1e-3
# Under a penalty the likelihood is not monotone, and one small change may be a turning point.
CALM_STEPS = 2
# A component with this many parameters for each of its rows merely interpolates them, and its fit counts as saturated.
INTERPOLATING = 0.97


class Model(Protocol[P]):
    """What the loop asks of a model. It holds no data, and its parameters are immutable values."""

    def statistics(self, parameters: P, block: Block, /) -> Any:
        """The E-step: a NamedTuple of sums over the block's rows, with `log_likelihood` among them."""

    def surrogate(self, parameters: P, statistics: Any, /) -> Surrogate:
        """The quadratic -Q(·|parameters)."""

    def update(self, parameters: P, statistics: Any, coef: Array, /) -> P:
        """The next parameters, given the M-step's coefficients."""


class Stop(Enum):
    """Why the loop ended."""

    CONVERGED = "the strength reached its limit and the likelihood settled"
    ITERATION_LIMIT = "the limit on iterations came first"
    SATURATED = "a component has about as many parameters as rows"
    NOT_FINITE = "the likelihood was no longer finite"


@dataclass(frozen=True)
class Run(Generic[P]):
    """The end of one start. `statistics` belong to `parameters`; the lists have one entry an M-step."""

    parameters: P
    statistics: Any
    stop: Stop
    strengths: list[float]
    log_likelihoods: list[float]
    solved: list[bool]


def run_em(
    model: Model[P],
    batches: Sequence[Source],
    penalty: Penalty,
    start: P,
    schedule: Schedule,
    max_iter: int,
    tol: float | None = None,
    solver: Callable[[Quadratic, Any, Any, Array], Solution] = minimize,
    observe: Callable[[P], object] | None = None,
) -> Run[P]:
    """Iterate λ_t = κ·λ_{t-1} + Δ and β_t = argmax Q(β|β_{t-1}) - λ_t·R(β).

    Step t reads batch t, in a cycle: one batch gives the paper's Algorithm 1, and T batches Algorithm 2. The loop
    ends after `max_iter` steps, or once the strength has arrived and the total log-likelihood moves by at most `tol`.
    `observe` sees the parameters after each step.
    """
    parameters, strength, stop = start, schedule.initial, Stop.ITERATION_LIMIT
    strengths: list[float] = []
    log_likelihoods: list[float] = []
    solved: list[bool] = []
    statistics = batches[0].sum(partial(model.statistics, parameters))
    calm = 0
    for t in range(1, max_iter + 1):
        strength = schedule.step(strength)
        surrogate = model.surrogate(parameters, statistics)
        solution = solver(surrogate.quadratic, penalty, strength * surrogate.scale, surrogate.start)
        proposal = model.update(parameters, statistics, solution.coef)
        following = batches[t % len(batches)].sum(partial(model.statistics, proposal))
        if not math.isfinite(following.log_likelihood):
            stop = Stop.NOT_FINITE
            break
        change = abs(following.log_likelihood - statistics.log_likelihood)
        parameters, statistics = proposal, following
        strengths.append(strength)
        log_likelihoods.append(statistics.log_likelihood)
        solved.append(solution.optimal)
        if observe is not None:
            observe(parameters)
        calm = calm + 1 if tol is not None and change <= tol else 0
        if calm >= CALM_STEPS and abs(strength - schedule.limit) <= ARRIVED * schedule.limit:
            stop = Stop.CONVERGED
            break
    return Run(parameters, statistics, stop, strengths, log_likelihoods, solved)
