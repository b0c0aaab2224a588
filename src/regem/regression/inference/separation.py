"""Tests that keep their power where a column nearly separates the responses, as a sign that only cases have does.

There the likelihood flattens as the slope grows, so its standard error grows faster than the slope, and Wald's test
finds nothing (Hauck and Donner, 1977). The likelihood ratio does not suffer from this.
"""

import numpy as np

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
