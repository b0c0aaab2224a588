"""From a fitted value back to its table, and the choice of the fit from which the debiasing steps are taken."""

import math
from dataclasses import replace

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.data.storage import Storage
from regem.engine.schedule import Schedule
from regem.engine.tuning import GivenAlpha, SelfTuned
from regem.engine.working_set import Effort
from regem.errors import InputError
from regem.regression.fitted import FittedRegression
from regem.regression.gates import with_gates_on
from regem.regression.inference.debiasing import Estimates, debias
from regem.regression.inference.separation import with_likelihood_ratios
from regem.regression.penalty import under_penalty
from regem.regression.problem import Columns, Options, Problem
from regem.regression.search.given import start_from_model
from regem.regression.task import Solved, Start, Task

# The data are the fit's own if they give its log-likelihood within this much a row, which allows for float32.
SAME_DATA = 1e-4
# Groups that raise the mean standard error by less than this factor leave the selection as it is.
NOTABLE_INFLATION = 1.1


def estimate(fitted: FittedRegression, storage: Storage, rows: Block, options: Options) -> Estimates:
    """Debias a fit on its training rows. Copies of a component count as one.

    One step cannot undo a penalty that was chosen by hand or for prediction, since shrinkage also blurs the
    responsibilities. So such a model only starts a self-tuned fit.

    The steps are taken without the ties that the search found. Each component then gets an interval of its own for a
    common effect, and neither that nor the test of a difference rests on the tie being right.

    Without random effects the penalty takes rows to be independent. Where a group's rows err together it lets noise in,
    which then hides those errors. So the selection is repeated, with each threshold raised as its standard error was.
    """
    _require_training_data(fitted, storage, rows)
    (fitted, places), evidence = fitted.without_copies(), fitted.weighting.evidence(storage, rows)
    problem, frequencies = _problem(fitted, storage, evidence, options), evidence is rows
    background = fitted.background and fitted.background._replace(center=fitted.background.center - problem.shift)
    task, start = problem.final_task(fitted.n_components, background), start_from_model(problem, fitted)
    if fitted.shrunk or isinstance(options.tuning, GivenAlpha):
        pilot = _self_tuned(problem, task, start)
    else:
        pilot = Solved(task, task.run(start, Schedule.toward(problem.strength), Effort(0)), problem.strength)
    estimates = debias(pilot, options.penalised, frequencies)
    inflation = np.where(estimates.lost, 1, estimates.inflation)
    if (
        options.penalised
        and task.rows.groups is not None
        and fitted.random is None
        and inflation.mean() > NOTABLE_INFLATION
    ):
        pilot = _self_tuned(problem, _with_thresholds_raised(task, inflation), pilot.fit)
        estimates = debias(pilot, options.penalised, frequencies)
    estimates = estimates._replace(membership=estimates.membership.shifted(problem.shift))
    return with_likelihood_ratios(estimates, pilot).of_components(places)


def _require_training_data(fitted: FittedRegression, storage: Storage, rows: Block) -> None:
    """Other rows, or a forgotten offset or grouping, would give wrong errors and no sign of it."""
    n_rows, needed = storage.shape[0], "infer needs the data that the model was fitted on"
    if n_rows != fitted.labels.size:
        raise InputError(f"{needed}: those had {fitted.labels.size} rows, and X has {n_rows}.")
    predictive, read = fitted.predictive(storage, rows), fitted.as_in_the_fit(rows)
    # A model from a file in format 1 has the log-likelihood at the scale of the weights as they were given.
    found = [predictive.log_likelihood(read._replace(weights=weights)) for weights in (read.weights, rows.weights)]
    tolerance = SAME_DATA * read.total_weight
    if not any(math.isclose(value, fitted.log_likelihood, rel_tol=SAME_DATA, abs_tol=tolerance) for value in found):
        raise InputError(
            f"{needed}, but the log-likelihood is {found[0]:.6g} where the fit had {fitted.log_likelihood:.6g}. "
            "Pass the same X and y, and any sample_weight, groups, trials, offset or censored, as to fit."
        )


def _problem(fitted: FittedRegression, storage: Storage, rows: Block, options: Options) -> Problem:
    """The table as the fit saw it, with the covariate model that the fit learned."""
    columns = Columns.of(storage, rows, options._replace(covariate_model="independent"))
    columns = columns._replace(design=fitted.covariates.filled(storage, rows.groups), covariates=fitted.covariates)
    problem = Problem.of(columns, rows, options, fitted.family)
    if options.finds_gates:
        problem = with_gates_on(problem, np.count_nonzero(fitted.slopes[fitted.n_components :], axis=0) > 0)
    if fitted.random is not None:
        problem = problem.with_random_effects(fitted.random.columns)
    return problem.with_residuals_of(problem.empty_start()) if fitted.shrunk else problem


def _self_tuned(problem: Problem, task: Task, start: Start) -> Solved:
    """A mixture is kept sparse. Dense components mould the responsibilities, and flatter even held-out residuals."""
    tuning = SelfTuned("auto" if start.n_components == 1 else "mcp")
    ties, model = start.common if problem.options.finds_ties else start.columns[:0], task.model
    tied = task.with_model(replace(model, layout=model.layout.tying(ties, start.n_components)))
    solved = under_penalty(replace(problem, options=problem.options._replace(tuning=tuning)), tied, start).solved
    if not ties.size:
        return solved
    return solved._replace(task=solved.task.with_model(replace(solved.task.model, layout=model.layout)))


def _with_thresholds_raised(task: Task, inflation: Array) -> Task:
    """`inflation` (K, p) is noisy, and too small for a column that was selected by chance, so its mean is the least."""
    layout = task.model.layout
    raised = np.ones(layout.factors.size)
    raised[layout.index[: len(inflation), 1:]] = np.maximum(inflation, inflation.mean())
    return task.with_factors(layout.factors * raised)
