"""Starts of a regression mixture that the user gives."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.engine.outliers import Background
from regem.errors import Argument, InputError
from regem.families import Gaussian
from regem.regression.criterion import Candidate
from regem.regression.fitted import FittedRegression
from regem.regression.model import Parameters
from regem.regression.problem import Problem
from regem.regression.search.search import Search
from regem.regression.shrunk import MOST_SELECTED
from regem.regression.task import Start


class GivenResponsibilities(NamedTuple):
    """Each row's share in each component, of shape (n, K)."""

    values: Array


class Slopes(NamedTuple):
    """The slopes of a single regression, in the user's units."""

    values: Array


GivenStart = FittedRegression | GivenResponsibilities | Slopes


def start_from(problem: Problem, single: Candidate, init: GivenStart) -> Start:
    if isinstance(init, GivenResponsibilities):
        search = Search.of(problem, init.values.shape[1])
        return replace(search, task=search.task.without(problem.extreme)).from_responsibilities(single.fit, init.values)
    if isinstance(init, Slopes):
        return _from_slopes(problem, init.values)
    if init.family.link != problem.family.link:
        raise InputError(Argument("init"), f" is a {init.family.name} model, but this fit is {problem.family.name}.")
    same_levels = init.family.free_scale and init.family.with_shape(problem.family.shape) == problem.family
    return start_from_model(replace(problem, family=init.family) if same_levels else problem, init)


def start_from_model(problem: Problem, model: FittedRegression) -> Start:
    """The working set and parameters of a model in the user's units."""
    design = problem.design
    coef = np.column_stack([model.intercepts + model.slopes @ design.center, model.slopes * design.scale])
    coef[: model.n_components, 0] -= problem.shift
    root = problem.empty_start().parameters.random_root
    slopes = problem.random_slopes
    if model.random is not None and slopes is not None and np.array_equal(model.random.columns, slopes):
        root = model.random.root_on(design)
    return _on_support(problem, Parameters(coef, model.noise_std, model.weights, problem.family, root))


def _from_slopes(problem: Problem, slopes: Array) -> Start:
    """One regression with the given slopes, and the intercept and noise level of the bulk of its residuals."""
    coef, rows, empty = (slopes * problem.design.scale)[None], problem.rows, problem.empty_start().parameters
    residuals = problem.family.linked(rows) - problem.design.multiply(coef)[0]
    center, spread, _ = Background.of(Gaussian(), rows._replace(y=residuals))
    noise_std = np.array([spread]) if problem.family.has_noise else empty.noise_std
    return _on_support(problem, empty._replace(coef=np.column_stack([[center], coef]), noise_std=noise_std))


def _on_support(problem: Problem, parameters: Parameters) -> Start:
    """Parameters of all columns, on the columns that they use and with the model's ties and gates."""
    whole = Start(np.arange(problem.design.shape[1]), parameters)
    # A ridge regression uses every column, of which the largest slopes are start enough.
    largest = np.argsort(-np.abs(parameters.coef[:, 1:]).max(axis=0), kind="stable")[
        : min(problem.n_rows, MOST_SELECTED)
    ]
    start = whole.on(np.intersect1d(whole.support, largest)) if problem.options.penalised else whole
    model, coef = problem.task(start.n_components).model.on(start.columns), start.parameters.coef
    if coef.shape == model.layout.index.shape:
        return Start(start.columns, start.parameters._replace(coef=model.layout.expand(model.layout.contract(coef))))
    return Start(start.columns, model.copies(start.parameters, np.arange(start.n_components)))
