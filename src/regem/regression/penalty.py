"""From a start to the converged fit under the penalty that the user asked for."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regem.engine.loop import INTERPOLATING, Stop
from regem.engine.schedule import Schedule
from regem.engine.tuning import Concave, Convex, FixedLambdas, GivenAlpha, Unpenalised
from regem.engine.working_set import Effort
from regem.regression.criterion import count_slopes
from regem.regression.held_out import held_out
from regem.regression.layout import Layout
from regem.regression.problem import Problem
from regem.regression.shrunk import Judged, best_shrunk
from regem.regression.strength import Average, denser_if_better
from regem.regression.task import Solved, Start, Task

# The elastic net's share of l1, as glmnet's `alpha`.
L1_SHARE = 0.5
# The number of EM steps between checks of the other columns, once the start is near the answer.
ROUND_STEPS = 25
# The columns are selected in at most this many steps. MCP's thresholds follow the fit, so a slope that it partly
# shrinks can cycle or creep without end.
SELECTING_STEPS = 100


class Finished(NamedTuple):
    """A converged fit. If an `average` of it and other fits predicts better, that is the answer."""

    solved: Solved
    average: Average | None = None


def under_penalty(problem: Problem, task: Task, start: Start) -> Finished:
    """The converged fit at the given alpha, at the strength that the data choose, or with no penalty."""
    tuning, ridge = problem.options.tuning, (1 - L1_SHARE) / L1_SHARE / problem.response_scale
    if isinstance(tuning, GivenAlpha):
        return Finished(_at_alpha(problem, task, start, tuning, ridge))
    if isinstance(tuning, Unpenalised):
        return Finished(_converge(problem, task, 0.0, start))
    sparse, average = _unshrunk(problem, _selected(problem, task, start)), None
    if tuning.penalty == "mcp":
        chosen = sparse
    elif tuning.penalty in ("l1", "elasticnet"):
        chosen = best_shrunk(Judged.of(sparse), ridge if tuning.penalty == "elasticnet" else 0.0).solved
    else:
        automatic = tuning.penalty == "auto"
        chosen, average = denser_if_better(sparse, ridge * automatic, averaged=automatic)
    if chosen is not sparse:
        chosen = _converge(problem, chosen.task, chosen.strength, chosen.fit)
    return Finished(chosen, average)


def _selected(problem: Problem, task: Task, start: Start) -> Solved:
    """The fit under MCP. It has no slopes unless some column passes the extended BIC's bar, √(log n + 2 log p).

    One table of pure noise in five has a column that passes the usual strength.
    """

    def select(strength: float, start: Start) -> Solved:
        return _converge(problem, task, strength, start, SELECTING_STEPS)

    sparse = select(problem.strength, start)
    while sparse.fit.run.stop is Stop.SATURATED and sparse.strength < problem.strength * problem.n_candidates:
        # With a handful of rows, each slope that enters lowers the noise level and so lets in the next.
        sparse = select(2 * sparse.strength, start.on(start.columns[:0]))
    if not sparse.fit.support.size or count_slopes(sparse, task.model.form.concavity, math.inf):
        return sparse
    bar = math.sqrt(math.log(max(task.rows.total_weight, 1)) + 2 * math.log(problem.n_candidates))
    strict = select(max(bar, sparse.strength), sparse.fit)
    return sparse if strict.fit.support.size else strict


def _unshrunk(problem: Problem, selected: Solved) -> Solved:
    """The maximum of the likelihood on the selected columns. MCP still shrinks a slope that only just entered."""
    task, fit, strength = selected
    others_out = np.where(task.model.layout.factors == 0, 0, np.inf)
    free = task.with_selection_unpenalised(fit, others_out)
    refit = free.run(fit, Schedule.toward(strength), _effort(problem, problem.options.max_iter))
    return Solved(task, replace(refit, kkt_ratios=fit.kkt_ratios), strength)


def _at_alpha(problem: Problem, task: Task, start: Start, tuning: GivenAlpha, ridge: float) -> Solved:
    """The fit whose penalty is glmnet's at λ = alpha. The gates take it as if y had unit variance."""
    model, elastic = task.model, tuning.penalty == "elasticnet"
    lambdas = np.full(model.layout.index.shape[0], L1_SHARE if elastic else 1.0)
    lambdas[model.n_components :] /= problem.response_scale
    if task.rows.trials is not None:
        lambdas[: model.n_components] *= np.average(task.rows.trials, weights=task.rows.weights)
    if not problem.family.has_noise:
        model = replace(model, noise=None)
        start = Start(start.columns, start.parameters._replace(noise_std=np.ones(model.n_components)))
    model = replace(
        model,
        layout=Layout.of(problem.users_structure, model.n_components, None),
        form=Concave() if tuning.penalty == "mcp" else Convex(ridge if elastic else 0.0),
        unit=FixedLambdas(lambdas),
    )
    solved = _converge(problem, task.with_model(model), tuning.alpha, start)
    if solved.fit.run.stop is Stop.CONVERGED and model.exact and held_out(solved).saturation > INTERPOLATING:
        return solved._replace(fit=solved.fit.stopped(Stop.SATURATED))
    return solved


def _converge(problem: Problem, task: Task, strength: float, start: Start, most_steps: float = math.inf) -> Solved:
    effort = _effort(problem, int(min(problem.options.max_iter, most_steps)))
    return Solved(task, task.grow(start, Schedule.toward(strength), effort), strength)


def _effort(problem: Problem, max_iter: int) -> Effort:
    return Effort(max_iter, problem.options.tol * problem.rows.total_weight, ROUND_STEPS)
