"""The whole fit of a sparse regression mixture: a start, the penalty that the user asked for, and the last steps."""

import logging
import math
from dataclasses import replace

import numpy as np

from regem.arrays import Array
from regem.engine.loop import Stop
from regem.engine.schedule import Schedule
from regem.engine.tails import HEAVY_TAIL_FAINTNESS, has_heavy_tails, too_many_wild
from regem.regression.criterion import count_sizes
from regem.regression.fitted import Result, in_users_units
from regem.regression.held_out import held_out
from regem.regression.layout import Layout
from regem.regression.model import Parameters
from regem.regression.problem import CONCAVITY, Setup, without
from regem.regression.strength import Choice, best_on_path, denser_if_better
from regem.regression.task import Task

logger = logging.getLogger(__name__)

# The elastic net's share of l1, as glmnet's `alpha`.
L1_SHARE = 0.5
# EM steps between checks of the other columns, once the start is near the answer.
ROUND_STEPS = 25
# MCP's thresholds follow the fit, so a slope that it partly shrinks can cycle or creep without end. A run that has not
# settled in at least this many steps is finished without a penalty on the columns that it has.
RESTLESS_STEPS = 200
# A component that spends this share of its rows on coefficients only reproduces them.
INTERPOLATING = 0.97


def finish(setup: Setup, columns: Array, start: Parameters) -> Result:
    """Run from a start to convergence under the user's penalty."""
    options, task = setup.options, setup.task(start.weights.size)
    logger.info("finishing the best start")
    single = start.weights.size == 1 and options.family.has_noise
    if single and task.rows.background is not None and has_heavy_tails(task, columns, start):
        setup = replace(setup, bulk=setup.bulk._replace(faintness=HEAVY_TAIL_FAINTNESS))
        task = setup.task(1)
    choice = under_penalty(setup, task, columns, start)
    if task.rows.background is not None and too_many_wild(choice.fit.statistics.counts, task.rows):
        plain = replace(task, rows=task.rows._replace(background=None))
        choice = under_penalty(setup, without(plain, setup.suspects), columns, start)
    shrunk = setup.penalised and choice.task.model.concavity == math.inf
    noise_std = choice.fit.parameters.noise_std
    if shrunk and options.alpha is None:
        # A dense fit's own residuals understate the error of its predictions.
        noise_std = held_out(*choice).noise_std
    return in_users_units(setup, choice, noise_std, shrunk)


def under_penalty(setup: Setup, task: Task, columns: Array, start: Parameters) -> Choice:
    """The converged fit at the given alpha, or at the strength that the data choose."""
    options = setup.options
    ridge = (1 - L1_SHARE) / L1_SHARE / setup.response_scale
    if options.alpha is not None and setup.penalised:
        return _at_alpha(setup, task, columns, start, options.alpha, ridge)
    sparse = _empty_if_noise(setup, _converge(setup, task, setup.level, columns, start))
    if options.penalty in (None, "mcp"):
        return sparse
    if options.penalty in ("l1", "elasticnet"):
        chosen = best_on_path(sparse, held_out(*sparse), ridge if options.penalty == "elasticnet" else 0.0)[0]
    else:
        chosen = denser_if_better(sparse, ridge if options.penalty == "auto" else 0.0)
    return sparse if chosen is sparse else _converge(setup, chosen.task, chosen.strength, *chosen.fit[:2])


def _empty_if_noise(setup: Setup, sparse: Choice) -> Choice:
    """The fit with no slopes, unless some column passes extended BIC's bar for the first, √(log n + 2 log p).

    One table of pure noise in five has a column that passes the usual strength.
    """
    if not setup.penalised or not sparse.fit.support.size or count_sizes(*sparse, CONCAVITY, math.inf):
        return sparse
    bar = math.sqrt(math.log(max(sparse.task.rows.total_weight, 1)) + 2 * math.log(setup.n_candidates))
    strict = _converge(setup, sparse.task, max(bar, sparse.strength), *sparse.fit[:2])
    return sparse if strict.fit.support.size else strict


def _at_alpha(setup: Setup, task: Task, columns: Array, start: Parameters, alpha: float, ridge: float) -> Choice:
    """The fit whose penalty is glmnet's at λ = alpha. The gates take it as if y had unit variance."""
    model, penalty = task.model, setup.options.penalty
    unit = np.full(model.layout.index.shape[0], L1_SHARE if penalty == "elasticnet" else 1.0)
    unit[model.n_components :] /= setup.response_scale
    if task.rows.trials is not None:
        unit[: model.n_components] *= np.average(task.rows.trials, weights=task.rows.weights)
    if not model.family.has_noise:
        task, start = task.with_model(noise=None), start._replace(noise_std=np.ones(model.n_components))
    task = task.with_model(
        layout=Layout.of(setup.options.structure, model.n_components, None),
        concavity=model.concavity if penalty == "mcp" else math.inf,
        ridge=ridge if penalty == "elasticnet" else 0.0,
        unit=unit,
    )
    choice = _converge(setup, task, alpha, columns, start)
    if choice.fit.stop is Stop.CONVERGED and model.family.has_noise and held_out(*choice).saturation > INTERPOLATING:
        return choice._replace(fit=choice.fit._replace(stop=Stop.SATURATED))
    return choice


def _converge(setup: Setup, task: Task, strength: float, columns: Array, start: Parameters) -> Choice:
    tol, max_iter = setup.options.tol * task.rows.total_weight, setup.options.max_iter
    schedule = Schedule.toward(strength)
    fit = task.grow(columns, start, schedule, max_iter, tol, ROUND_STEPS)
    self_tuned = task.model.unit is None and task.model.concavity < math.inf
    if self_tuned and fit.stop is Stop.ITERATION_LIMIT and max_iter >= RESTLESS_STEPS:
        others_out = np.where(task.model.layout.factors == 0, 0, np.inf)
        fit = task.with_selection_unpenalised(fit, others_out).run(*fit[:2], schedule, max_iter, tol)
    return Choice(task, fit, strength)
