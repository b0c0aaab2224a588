"""EM on a working set of columns, which is revised until no other column would enter the model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

from regem.arrays import Array
from regem.engine.loop import Run, Stop
from regem.engine.schedule import Schedule

P = TypeVar("P")


class Effort(NamedTuple):
    """How long EM may run: for `max_iter` steps, or until the total log-likelihood moves by at most `tol`.

    A working set is revised after every `round_steps` steps, and whenever EM settles.
    """

    max_iter: int
    tol: float | None = None
    round_steps: int = 1


class Revision(NamedTuple, Generic[P]):
    """The next working set with the parameters restated on it, and whether the last one lacked no column."""

    columns: Array
    parameters: P
    complete: bool


def run_on_working_sets(
    run: Callable[[Array, P, Schedule, Effort], Run[P]],
    revise: Callable[[Array, Run[P]], Revision[P] | Stop],
    columns: Array,
    start: P,
    schedule: Schedule,
    effort: Effort,
) -> tuple[Array, Run[P]]:
    """Alternate `run`, which is EM on some columns, with `revise`, which reads all of them or gives a reason to stop.

    Returns the last working set and the run on it, whose history covers all the rounds.
    """
    strengths: list[float] = []
    log_likelihoods: list[float] = []
    while True:
        steps = min(effort.round_steps, effort.max_iter - len(strengths))
        last = run(columns, start, schedule, effort._replace(max_iter=steps))
        strengths += last.strengths
        log_likelihoods += last.log_likelihoods
        last, spent = (
            replace(last, strengths=strengths, log_likelihoods=log_likelihoods),
            len(strengths) >= effort.max_iter,
        )
        if last.stop is Stop.NOT_FINITE or (spent and last.stop is Stop.ITERATION_LIMIT):
            return columns, last
        revision = revise(columns, last)
        if isinstance(revision, Stop):
            return columns, replace(last, stop=revision)
        if revision.complete and last.stop is Stop.CONVERGED:
            return columns, last
        if spent:
            return columns, replace(last, stop=Stop.ITERATION_LIMIT)
        columns, start, schedule = revision.columns, revision.parameters, replace(schedule, initial=strengths[-1])
