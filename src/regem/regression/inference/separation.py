"""Tests that keep their power where a column nearly separates the responses, as a sign that only cases have does.

There the likelihood flattens as the slope grows, so its standard error grows faster than the slope, and Wald's test
finds nothing (Hauck and Donner, 1977). The likelihood ratio does not suffer from this.
"""

import math

import numpy as np
from scipy import optimize

from regem.engine.schedule import Schedule
from regem.engine.working_set import Effort
from regem.regression.inference.debiasing import Estimates
from regem.regression.task import Solved, Start

# A slope is tested by the likelihood ratio if its column has under this share of the information that it would have
# with the curvature spread evenly over the rows. At most this many slopes are, since each costs a refit.
FLATTENED = 0.25
MOST_TESTED = 20
REFIT = Effort(50, 1e-3)


def with_likelihood_ratios(estimates: Estimates, pilot: Solved) -> Estimates:
    """The estimates, with the root of the likelihood ratio statistic for each slope whose likelihood has flattened."""
    task, fit, _ = pilot
    if task.model.exact or not fit.support.size:
        return estimates
    layout, own = task.model.layout, slice(fit.n_components)
    grams, slopes = fit.statistics.grams[own], fit.parameters.coef[own, 1:]
    total = grams[:, 0, :1] + np.finfo(float).tiny
    shares = np.einsum("kjj->kj", grams)[:, 1:] / total - (grams[:, 0, 1:] / total) ** 2
    flattened = np.argwhere((slopes != 0) & (shares < FLATTENED) & ~estimates.lost[:, fit.columns])
    if not flattened.size:
        return estimates
    refit = task.with_selection_unpenalised(fit, np.where(layout.factors == 0, 0, np.inf))
    full, roots = refit.run(fit, Schedule.toward(1), REFIT), np.zeros(estimates.estimate.shape)
    for k, position in flattened[np.argsort(shares[tuple(flattened.T)])][:MOST_TESTED]:
        factors, free = refit.model.layout.factors.copy(), layout.index[k, fit.columns[position] + 1]
        factors[free] = np.inf
        coef = full.parameters.coef * (layout.index[:, np.r_[0, fit.columns + 1]] != free)
        start = Start(fit.columns, full.parameters._replace(coef=coef))
        without = refit.with_factors(factors).run(start, Schedule.toward(1), REFIT)
        gain = max(full.statistics.log_likelihood - without.statistics.log_likelihood, 0)
        roots[k, fit.columns[position]] = np.sqrt(2 * gain)
    return estimates._replace(likelihood_roots=roots / estimates.inflation)


def inner_bound(estimate: float, std_error: float, root: float, quantile: float) -> float:
    """The end of an interval on the side of 0, from the root of the likelihood ratio statistic at 0.

    At a distance d from the estimate, the log-likelihood is taken to fall by (e^(cd) - 1 - cd)/(c·std_error)², as a
    Poisson count's does in its log-rate. That has the right curvature at the estimate, and c gives it the right value
    at 0.
    """

    def root_at(distance: float, rate: float) -> float:
        return math.sqrt(2 * (math.expm1(rate * distance) - rate * distance)) / (rate * std_error)

    size = abs(estimate)
    if root_at(size, 1e-3 / size) >= root:
        return estimate - math.copysign(quantile * std_error, estimate)
    rate = optimize.brentq(lambda rate: root_at(size, rate) - root, 1e-3 / size, 700 / size)
    distance = optimize.brentq(lambda d: root_at(d, rate) - quantile, 0, min(quantile * std_error, 700 / rate))
    return estimate - math.copysign(distance, estimate)
