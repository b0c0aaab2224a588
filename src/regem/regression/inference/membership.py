"""Estimates and standard errors of the intercepts, the mixing weights and the gates.

Each is a function of the core's parameters, so it takes the core's Newton step and has its variance by the delta
method.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from regem.arrays import Array
from regem.regression.inference.calibration import LEAST_FREEDOM, calibrate
from regem.regression.inference.information import TINY, Information
from regem.regression.inference.one_step import Steps, one_step
from regem.regression.task import Task


class Figures(NamedTuple):
    """Estimates, their standard errors, which are infinite where the data say nothing, and degrees of freedom."""

    estimate: Array
    std_error: Array
    freedom: Array


class Membership(NamedTuple):
    """What describes the components besides their slopes, in the user's units.

    Attributes
    ----------
    intercepts : Figures of shape (K,)
        At x = 0.
    weights : Figures of shape (K,)
        Of the logit of each component's share of the population.
    gates : Figures of shape (1 + g, K)
        The log odds of each component against the first: the intercept, and then the slopes of the `gating` columns.
    """

    intercepts: Figures
    weights: Figures
    gates: Figures
    gating: Array

    @classmethod
    def of(
        cls, task: Task, information: Information, columns: Array, penalised: bool, frequencies: bool
    ) -> "Membership":
        """`columns` are those of the core."""
        parameters, n_components = information.core.parameters, task.model.n_components
        inverse_scale = task.design.inverse_scale[columns]
        # Row j takes a predictor's standardised coefficients to its coefficient j in the user's units.
        to_users = np.diag(np.r_[1, inverse_scale])
        to_users[0, 1:] = -task.design.center[columns] * inverse_scale
        width = len(to_users)

        steps = _steps(information, (to_users[0] @ information.embedding[:, :width])[None], frequencies)
        covariance, freedom, _ = calibrate(task, information, steps, penalised, frequencies, slice(1))
        errors = np.where(steps.lost[0], np.inf, np.sqrt(np.maximum(covariance[0].diagonal(), 0)))
        unit = information.noise_std[0] if information.family.free_scale else 1
        estimates = parameters.coef[:n_components] @ to_users[0] + np.where(steps.lost, 0, steps.step)[0]
        intercepts = Figures(estimates / unit, errors / unit, freedom[:, 0])

        embedding = information.gate_embedding[:, :width]
        used = np.flatnonzero(embedding.any(axis=(0, 2)))
        gates = parameters.coef[n_components:] if task.model.gated else np.zeros((n_components, width))
        steps = _steps(information, (to_users[used] @ (embedding - embedding[0])).transpose(1, 0, 2), frequencies)
        odds = _figures(information, to_users[used] @ (gates - gates[0]).T, steps, penalised or not frequencies)
        return cls(intercepts, _weights(information, used, penalised, frequencies), odds, columns[used[1:] - 1])

    def shifted(self, shift: float) -> "Membership":
        """With a constant added to the intercepts."""
        return self._replace(intercepts=self.intercepts._replace(estimate=self.intercepts.estimate + shift))


def _weights(information: Information, used: Array, penalised: bool, frequencies: bool) -> Figures:
    """A weight is the mean of π_k(x) over the units, so with gates the sample of x adds to its variance.

    π_k has the derivative π_k·(1[k = l] - π_l) in the predictor of gate l.
    """
    masses, X = information.masses, information.core.block.X[:, used]
    priors = np.broadcast_to(information.priors, (information.counts.size, masses.size))
    shares = masses / masses.sum()
    weights, embedding = priors @ shares, information.gate_embedding[:, used]
    readers = np.array(
        [
            np.einsum("lj,ljs->s", (own * shares * (unit[:, None] - priors)) @ X, embedding)
            for own, unit in zip(priors, np.eye(len(priors)), strict=True)
        ]
    )
    steps = _steps(information, readers[None], frequencies)
    deviations = information.by_unit(((priors - weights[:, None]) * shares).T)
    repeats = information.unit_weights if frequencies and information.unit_weights is not None else np.ones(1)
    sampling = (deviations**2 / (repeats[:, None] + TINY)).sum(axis=0)
    figures, rate = _figures(information, weights, steps, penalised or not frequencies), weights * (1 - weights) + TINY
    errors = np.sqrt(figures.std_error[0] ** 2 + sampling)
    return Figures(special.logit(weights) + (figures.estimate[0] - weights) / rate, errors / rate, figures.freedom[0])


def _steps(information: Information, readers: Array, frequencies: bool) -> Steps:
    """The core's Newton step in some linear functions (m, K, s) of its parameters."""
    size, n_components, _ = readers.shape
    no_direction, no_ties = np.zeros((size, information.masses.size)), np.zeros((size, n_components, n_components))
    return one_step(information, no_direction, readers, no_ties, frequencies)


def _figures(information: Information, values: Array, steps: Steps, with_sandwich: bool) -> Figures:
    """Functions of the gates after their step. Each unit is one observation of membership."""
    variances = np.maximum(np.einsum("jkk->jk", steps.covariance), steps.sandwich * with_sandwich)
    freedom = max(information.unit_counts.sum() - len(steps.step), LEAST_FREEDOM)
    return Figures(
        values + np.where(steps.lost, 0, steps.step),
        np.where(steps.lost, np.inf, np.sqrt(variances)),
        np.full(variances.shape, freedom),
    )
