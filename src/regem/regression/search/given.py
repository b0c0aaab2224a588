"""Starts of a regression mixture that the user gives."""

from dataclasses import replace

import numpy as np

from regem.arrays import Array
from regem.engine.response import Bulk
from regem.regression.model import Parameters
from regem.regression.problem import Setup, without
from regem.regression.search.ladder import first_rung, search_for
from regem.regression.task import move


def start_from_memberships(setup: Setup, memberships: Array) -> tuple[Array, Parameters]:
    """The working set and parameters that fit given responsibilities."""
    search, single = search_for(setup, memberships.shape[1]), first_rung(setup).fit
    task = without(search.task, setup.suspects)
    start = task.model.on(single.columns).copies(single.parameters, np.zeros(memberships.shape[1], dtype=np.intp))
    fit = replace(search, task=task).from_memberships(single.columns, start, memberships)
    return fit.columns, fit.parameters


def start_from_model(
    setup: Setup, slopes: Array, intercepts: Array, noise_std: Array, weights: Array
) -> tuple[Array, Parameters]:
    """The working set and parameters of a model given in the user's units."""
    design, every = setup.design, np.arange(setup.design.shape[1])
    coef = np.column_stack([intercepts + slopes @ design.center, slopes * design.scale])
    coef[: weights.size, 0] -= setup.shift
    columns = np.flatnonzero(coef[:, 1:].any(axis=0)) if setup.penalised else every
    model = setup.task(weights.size).model.on(columns)
    given = move(Parameters(coef, noise_std, weights), every, columns)
    if given.coef.shape == model.layout.index.shape:
        return columns, given._replace(coef=model.layout.expand(model.layout.contract(given.coef)))
    return columns, model.copies(given, np.arange(weights.size))


def start_from_slopes(setup: Setup, slopes: Array) -> tuple[Array, Parameters]:
    """One regression with the given slopes, and the intercept and noise level of the bulk of its residuals."""
    residuals = setup.rows.y - setup.design.multiply((slopes * setup.design.scale)[None])[0]
    center, spread, _ = Bulk.of(setup.options.family, setup.rows._replace(y=residuals))
    intercept = center + setup.shift - slopes @ setup.design.center
    return start_from_model(setup, slopes[None], np.array([intercept]), np.array([spread]), np.ones(1))
