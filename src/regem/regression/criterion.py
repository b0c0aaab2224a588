"""How the end points of several starts are compared."""

import math

import numpy as np
from scipy.special import betaln

from regem.arrays import Array
from regem.engine.loop import Stop
from regem.regression.task import Fit, Task

# A component needs this many rows for each of its coefficients. With fewer it can fit its rows by picking them, and
# its likelihood says nothing.
ROWS_PER_COEFFICIENT = 2.5
# A component with this share of the pooled variance fits its rows exactly. It is an accident of rounding or of a
# cap, unless it holds LEAST_SPIKE of them.
EXACT = 1e-8
LEAST_SPIKE = 0.1


def extended_bic(task: Task, fit: Fit, n_candidates: int) -> float:
    """log-likelihood - ½·parameters·log n - Σ log C(candidates, selected), summed over the linear predictors.

    The last term, of Chen and Chen (2008), charges for the search among the columns. Higher is better.
    """
    model, layout = task.model, task.model.layout.on(fit.columns)
    nonzero = fit.parameters.coef != 0
    # The gates are fixed only up to a common term, and their intercepts stand for the mixing weights.
    nonzero[model.n_components :, 0] = nonzero[model.n_components : model.n_components + 1] = False
    free = np.zeros(layout.factors.size, dtype=bool)
    free[layout.index[nonzero]] = True
    n_noise_levels = 0 if not model.family.has_noise else 1 if model.noise and model.noise.equal else model.n_components
    n_parameters = free.sum() + n_noise_levels + model.n_components - 1
    # Each selection is charged once, to the first predictor that it feeds.
    selection = np.arange(free.size) if layout.groups is None else layout.groups
    chosen = nonzero & (layout.factors[layout.index] > 0)
    first = np.unique(selection[layout.index][chosen], return_index=True)[1]
    sizes = np.bincount(np.nonzero(chosen)[0][first])
    # Components often use the same columns. Naming those once, and then who uses each, may be the shorter account.
    used = np.count_nonzero(chosen.any(axis=0))
    together = _log_choices(n_candidates, np.array([used])) + used * math.log(2.0 ** len(chosen) - 1)
    search = min(_log_choices(n_candidates, sizes), together)
    return float(fit.statistics.log_likelihood - n_parameters * math.log(max(task.rows.total_weight, 2)) / 2 - search)


def _log_choices(n_candidates: int, sizes: Array) -> float:
    """Σ log C(candidates, size), which is not let fall again past half the candidates."""
    sizes = np.minimum(sizes, n_candidates // 2)
    return float(-(betaln(sizes + 1, n_candidates - sizes + 1) + math.log(n_candidates + 1)).sum())


def rows_per_coefficient(task: Task, fit: Fit) -> Array:
    """For each component, its rows beyond the first over its share of the nonzero coefficients."""
    index = task.model.layout.on(fit.columns).index[: task.model.n_components]
    nonzero = fit.parameters.coef[: len(index)] != 0
    nonzero[:, 0] = True
    rows = fit.statistics.counts
    if task.rows.trials is not None:
        rows = rows * task.rows.trials.mean()
    return (rows - 1) / np.vecdot(nonzero, 1 / np.bincount(index.ravel())[index])


def is_sound(task: Task, fit: Fit) -> bool:
    """Whether the likelihood is finite, every component has enough rows, and none is a spike on a few tied values."""
    if fit.stop in (Stop.NOT_FINITE, Stop.SATURATED) or rows_per_coefficient(task, fit).min() < ROWS_PER_COEFFICIENT:
        return False
    deviances, counts = fit.statistics.deviances, fit.statistics.counts
    exact = deviances / counts < EXACT * deviances.sum() / counts.sum()
    return not (task.model.family.has_noise and (exact & (fit.parameters.weights < LEAST_SPIKE)).any())


def count_sizes(task: Task, fit: Fit, strength: float, low: float, high: float) -> int:
    """The number of slopes between `low` and `high` times the size at which they would enter."""
    sizes = slope_sizes(task, fit, strength)
    return int(np.count_nonzero((sizes > low) & (sizes < high)))


def slope_sizes(task: Task, fit: Fit, strength: float) -> Array:
    """Each slope of the working set, or its group, over the size at which it would enter. Infinite if unpenalised."""
    model = task.model.on(fit.columns)
    layout, precisions = model.layout, model.precisions(fit.parameters)
    gradients = layout.contract(fit.parameters.coef) * layout.spread(model.information(fit.statistics, precisions))
    sizes = model.penalty.pull(gradients, strength * model.scale(fit.statistics, precisions))
    return np.where(layout.factors == 0, np.inf, sizes)[layout.index[:, 1:]]
