"""The choice of the fit from which the debiasing steps are taken."""

from dataclasses import replace

import numpy as np

from regem.arrays import Array
from regem.engine.loop import Stop
from regem.regression.fit import under_penalty
from regem.regression.inference.debiasing import Estimates, debias
from regem.regression.model import Parameters
from regem.regression.problem import Setup
from regem.regression.strength import Choice
from regem.regression.task import Fit, Task

# Groups that raise the mean standard error by less than this leave the selection as it is.
NOTABLE_INFLATION = 1.1


def estimate(setup: Setup, columns: Array, parameters: Parameters, shrunk: bool, frequencies: bool) -> Estimates:
    """Debias a model, which is `shrunk` if its penalty was convex. The weights may be `frequencies` of the rows.

    One step cannot undo a penalty that was chosen by hand or for prediction, since shrinkage also blurs memberships. So
    such a model only starts a self-tuned fit.

    The self-tuned penalty takes rows for independent. Where a group's rows err together it lets noise in, which then
    hides those errors. So the selection is repeated, with each threshold raised as that standard error was.
    """
    task = setup.task(parameters.weights.size)
    if setup.penalised and (shrunk or setup.options.alpha is not None):
        choice = _self_tuned(setup, task, columns, parameters)
    else:
        model = task.model.on(columns)
        statistics = task.source(columns).sum(lambda block: model.statistics(parameters, block))
        choice = Choice(task, Fit(columns, parameters, statistics, Stop.CONVERGED, [], []), setup.level)
    estimates = debias(choice, setup.penalised, frequencies)
    inflation = np.where(estimates.lost, 1, estimates.inflation)
    if setup.penalised and task.rows.groups is not None and inflation.mean() > NOTABLE_INFLATION:
        choice = _self_tuned(setup, _with_thresholds_raised(task, inflation), *choice.fit[:2])
        estimates = debias(choice, setup.penalised, frequencies)
    return estimates


def _self_tuned(setup: Setup, task: Task, columns: Array, start: Parameters) -> Choice:
    """A mixture is kept sparse: dense components mould the memberships, and flatter even their held-out residuals."""
    options = setup.options._replace(penalty="auto" if start.weights.size == 1 else "mcp", alpha=None)
    return under_penalty(replace(setup, options=options), task, columns, start)


def _with_thresholds_raised(task: Task, inflation: Array) -> Task:
    """`inflation` (K, p) is noisy, and too small for a column that was selected by chance, so its mean is the least."""
    layout = task.model.layout
    raised = np.ones(layout.factors.size)
    raised[layout.index[: len(inflation), 1:]] = np.maximum(inflation, inflation.mean())
    return task.with_model(layout=replace(layout, factors=layout.factors * raised))
