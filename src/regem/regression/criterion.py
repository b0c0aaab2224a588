"""How the fits from several starts are compared."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betaln

from regem.arrays import Array
from regem.engine.loop import Stop
from regem.regression.layout import Layout
from regem.regression.task import Fit, Solved, Task

# A component needs this many rows for each of its coefficients. With fewer it can fit its rows by picking them, and
# its likelihood says nothing.
ROWS_PER_COEFFICIENT = 2.5
# A component with this share of the pooled variance fits its rows exactly. That is an accident of tied values, unless
# it holds LEAST_SPIKE of the rows.
EXACT = 1e-8
LEAST_SPIKE = 0.1
# Two runs to the same maximum differ by less than this in the extended BIC.
SAME_SCORE = 1.0


class Candidate(NamedTuple):
    """A fit and its extended BIC. A degenerate fit is not `sound`, and ranks below every fit that is."""

    sound: bool
    score: float
    fit: Fit

    @classmethod
    def of(cls, task: Task, fit: Fit, n_candidates: int) -> "Candidate":
        return cls(is_sound(task, fit), extended_bic(task, fit, n_candidates), fit)

    @property
    def rank(self) -> tuple[bool, float]:
        return self.sound, self.score

    def beats(self, other: "Candidate") -> bool:
        return self.rank > (other.sound, other.score + SAME_SCORE)


def extended_bic(task: Task, fit: Fit, n_candidates: int) -> float:
    """log-likelihood - ½·parameters·log n - Σ log C(candidates, selected), summed over the linear predictors.

    The last term, of Chen and Chen (2008), charges for the search among the columns. Higher is better.
    """
    layout, nonzero = task.model.layout.on(fit.columns), _estimated(fit)
    # Each selection is charged once, to the first predictor that it feeds.
    selection = np.arange(layout.factors.size) if layout.groups is None else layout.groups
    chosen = nonzero & (layout.factors[layout.index] > 0)
    first = np.unique(selection[layout.index][chosen], return_index=True)[1]
    sizes = np.bincount(np.nonzero(chosen)[0][first])
    # Components often use the same columns. It may be cheaper to pay once for choosing those columns, and then for
    # which components use each.
    used = np.count_nonzero(chosen.any(axis=0))
    common = np.count_nonzero(chosen[0, np.searchsorted(fit.columns, fit.common) + 1])
    together = _log_choices(n_candidates, np.array([used])) + (used - common) * math.log(2.0 ** len(chosen) - 1)
    search = min(_log_choices(n_candidates, sizes), together) + math.log(math.comb(used, common))
    charge = _count_parameters(task, layout, fit) * math.log(max(task.rows.total_weight, 2)) / 2
    return float(fit.statistics.log_likelihood - charge - search - covariance_charge(fit))


def count_parameters(task: Task, fit: Fit) -> int:
    """The number of nonzero free parameters, those of any random effects included."""
    root = fit.parameters.random_root
    of_covariance = 0 if root is None else math.comb(len(root) + 1, 2)
    return _count_parameters(task, task.model.layout.on(fit.columns), fit) + of_covariance


def _count_parameters(task: Task, layout: Layout, fit: Fit) -> int:
    model, family = task.model, fit.parameters.family
    n_coefficients = np.count_nonzero(np.bincount(layout.index[_estimated(fit)]))
    n_noise_levels = family.has_noise * (1 if model.noise is None or model.noise.equal else model.n_components)
    return int(n_coefficients + n_noise_levels + family.n_parameters + model.n_components - 1)


def _estimated(fit: Fit) -> Array:
    """A mask of the coefficients that count as parameters."""
    nonzero, first_gate = fit.parameters.coef != 0, fit.n_components
    # The gates are fixed only up to a common term, and their intercepts stand for the mixing weights.
    nonzero[first_gate:, 0] = nonzero[first_gate : first_gate + 1] = False
    return nonzero


def covariance_charge(fit: Fit) -> float:
    """The charge for the covariance of any random effects."""
    sums, root = fit.statistics.covariance, fit.parameters.random_root
    return 0.0 if sums is None or root is None else sums.price(root)


def _log_choices(n_candidates: int, sizes: Array) -> float:
    """Σ log C(candidates, size). Past half the candidates it would fall again, so it is held there."""
    sizes = np.minimum(sizes, n_candidates // 2)
    return float(-(betaln(sizes + 1, n_candidates - sizes + 1) + math.log(n_candidates + 1)).sum())


def is_sound(task: Task, fit: Fit) -> bool:
    """Whether the likelihood is finite, every component has enough rows, and none is a spike on a few tied values."""
    counts, nonzero = fit.statistics.counts, fit.parameters.coef[: fit.n_components] != 0
    nonzero[:, 0] = True
    # A component with no slopes may hold only censored rows.
    rows = np.where(nonzero[:, 1:].any(axis=1), task.model.informative_rows(fit.parameters, fit.statistics), counts)
    rows = rows if task.rows.trials is None else rows * task.rows.trials.mean()
    needed = 1 + ROWS_PER_COEFFICIENT * np.vecdot(nonzero, task.model.on(fit.columns).shares)
    if fit.run.stop in (Stop.NOT_FINITE, Stop.SATURATED) or (rows < needed).any():
        return False
    if fit.n_components > 1 and _lacks_subjects(task, fit):
        return False
    variances = fit.statistics.noise.mean_square
    spikes = (variances < EXACT * (variances @ counts) / counts.sum()) & (fit.parameters.weights < LEAST_SPIKE)
    return not (fit.parameters.family.location_scale and spikes.any())


def _lacks_subjects(task: Task, fit: Fit) -> bool:
    """Whether a component has too few subjects for the coefficients that only differences between subjects inform."""
    sums, root = fit.statistics.covariance, fit.parameters.random_root
    if sums is None or root is None or fit.statistics.spent is None:
        return False
    spent = task.model.on(fit.columns).spent(fit.parameters.coef, fit.statistics)
    return bool((sums.counts < ROWS_PER_COEFFICIENT * np.linalg.eigvalsh(root.T @ spent @ root)[:, -1]).any())


def count_slopes(solved: Solved, low: float, high: float) -> int:
    """The number of slopes between `low` and `high` times the size at which they, or their groups, would enter."""
    task, fit, strength = solved
    model, parameters = task.model.on(fit.columns), fit.parameters
    layout = model.layout
    information = layout.spread(model.information(parameters, fit.statistics), fit.statistics.column_shares)
    gradients = layout.contract(parameters.coef) * information
    sizes = model.penalty.kkt_ratios(gradients, strength * model.scale(parameters, fit.statistics))
    sizes = np.where(layout.factors == 0, np.inf, sizes)[layout.index[:, 1:]]
    return int(np.count_nonzero((sizes > low) & (sizes < high)))
