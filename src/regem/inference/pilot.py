"""The fit from which the debiasing steps are taken."""

from dataclasses import replace

from regem.arrays import Array
from regem.em import Stop
from regem.models.regression import Parameters
from regem.selection.columns import Fit
from regem.selection.regression import under_penalty
from regem.selection.setup import Setup
from regem.selection.strength import Choice


def pilot(setup: Setup, columns: Array, parameters: Parameters, shrunk: bool) -> Choice:
    """The user's fit if it is self-tuned and unshrunk, or has no penalty. Otherwise the self-tuned fit started from it.

    One step cannot undo a penalty that was chosen by hand or for prediction, since shrinkage also blurs memberships.
    """
    options = setup.options
    if setup.penalised and (shrunk or options.alpha is not None):
        setup = replace(setup, options=options._replace(penalty="auto", alpha=None))
        return under_penalty(setup, setup.task(parameters.weights.size), columns, parameters)
    task = setup.task(parameters.weights.size)
    model = task.model.on(columns)
    statistics = task.source(columns).sum(lambda block: model.statistics(parameters, block))
    return Choice(task, Fit(columns, parameters, statistics, Stop.CONVERGED, [], []), setup.level)
