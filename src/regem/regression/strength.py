"""The choice between the sparse, unshrunk fit and a dense, shrunk one, by their likelihood on held-out rows.

Real signals are often spread over many correlated columns, where an elastic net or a ridge regression predicts better
than any sparse fit. For one regression, the dense candidate is the weighted average of all three that predicts
held-out rows best (stacking). For a mixture it is the elastic net. It replaces the sparse fit if it predicts clearly
better. All this is slow, so a short probe first looks for signal that the sparse fit has left.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.sampling import fold_masks
from regem.engine.schedule import Schedule
from regem.engine.tuning import Convex
from regem.engine.working_set import Effort
from regem.regression.criterion import count_slopes
from regem.regression.held_out import HeldOut, held_out, likelihood_of
from regem.regression.missing import inflated_variance, predictor_variance
from regem.regression.ridge import Regression, best_ridge, is_affordable
from regem.regression.shrunk import Judged, at_fixed_lambdas, best_shrunk
from regem.regression.task import Solved, Start, Task

# The dense fit is harder to read, so it must predict better by this much log-likelihood.
DENSE_MARGIN = 2.0
# A probe is a short lasso that looks for signal in the residuals. It lets in the columns whose gradient is this share
# of the largest, but at most this many.
PROBE_SHARE = 0.5
PROBE_COLUMNS = 40
# A probe has found signal if it gains this much held-out log-likelihood.
PROBE_GAIN = 2.0
# A slope is secure if it is this many times the size at which it enters. If over INSECURE_SHARE of a fit's slopes are
# not, its support has no clear end, and more slopes probably lie just under the threshold.
SECURE = 3.0
INSECURE_SHARE = 0.2
# Where entries are missing, a probe and the dense fit must gain up to this much more. See `_imputation_margin`.
IMPUTATION_MARGIN = 20.0
# The sparse fit is judged on this many folds, each of which first explores under a lasso at this share of the strength.
FOLDS = 10
EXPLORING_SHARE = 0.3
FOLD_EFFORT = Effort(8, 0.0)


class Average(NamedTuple):
    """A weighted average of regressions, on all columns. `selected` masks those that a part other than ridge uses."""

    parameters: Start
    selected: Array


def denser_if_better(solved: Solved, ridge: float, averaged: bool) -> tuple[Solved, Average | None]:
    """The given sparse fit, or else the best elastic net and, if `averaged`, the average that improves on it."""
    sparse = Judged.of(solved)
    averaged = averaged and solved.fit.n_components == 1 and solved.fit.parameters.random_root is None
    if not _may_be_dense(sparse, averaged):
        return solved, None
    dense = best_shrunk(sparse, ridge)
    predictors, bar = _bar_for(dense, sparse)
    if not averaged:
        return (dense.solved if dense.score > bar else solved), None
    task, fit, every = solved.task, dense.solved.fit, np.arange(solved.task.design.shape[1])
    response, weights = _working_response(task, dense.held)
    parts = [
        Regression(part.on(every).parameters.coef[0], held)
        for part, held in ((solved.fit, predictors[0]), (fit, dense.held.predictors[0]))
    ]
    score = dense.score
    if is_affordable(task):
        parts.append(best_ridge(task, every, response, weights))
        score = max(score, likelihood_of(task, fit, parts[-1].held_out[None])[0])
    if score <= bar:
        return solved, None
    coefs, held = map(np.array, zip(*parts, strict=True))
    shares = _simplex_weights((held - response) * np.sqrt(weights))
    noise_std = likelihood_of(task, fit, (shares @ held)[None])[1]
    average = Start(every, fit.parameters._replace(coef=(shares @ coefs)[None], noise_std=noise_std))
    return dense.solved, Average(_with_best_intercept(task, average), (shares[:2] @ np.abs(coefs[:2]))[1:] > 0)


def _with_best_intercept(task: Task, average: Start) -> Start:
    """Under a link that is not linear, an average of predictors does not keep the mean of y."""
    if task.model.exact:
        return average
    coef = average.parameters.coef.copy()
    rows = task.rows._replace(offset=task.design.multiply(coef[:, 1:])[0] + task.rows.row_offsets)
    alone = Task(task.design, rows, replace(task.model, noise=None))
    refit = alone.run(average.on(average.columns[:0]), Schedule.toward(0), FOLD_EFFORT)
    coef[0, 0] = refit.parameters.coef[0, 0]
    return Start(average.columns, refit.parameters._replace(coef=coef))


def _working_response(task: Task, held: HeldOut) -> tuple[Array, Array]:
    """The response and the weights of the least squares that stands for the likelihood near the held-out predictors."""
    terms = held.predictive.row_terms(task.rows)
    return held.predictors[0] + (terms.own.score / terms.own.curvature)[0], terms.curvatures[0]


def _simplex_weights(errors: Array) -> Array:
    """The weights, not negative and with a sum of 1, that give the rows of `errors` the shortest weighted sum.

    They are proportional to the solution of the non-negative least squares problem with a row of ones added.
    """
    system = np.vstack([errors.T / (np.linalg.norm(errors) or 1), np.ones(len(errors))])
    weights = nnls(system, np.r_[np.zeros(errors.shape[1]), 1])[0]
    return weights / weights.sum()


def _may_be_dense(sparse: Judged, averaged: bool) -> bool:
    """Whether the sparse fit has no clear end to its support, or has left signal that the probe finds."""
    solved = sparse.solved
    if count_slopes(solved, 0, SECURE) > INSECURE_SHARE * count_slopes(solved, 0, math.inf):
        return True
    needed = PROBE_GAIN + _imputation_margin(solved)
    return _probe_gain(sparse) >= needed or (averaged and _ridge_gain(sparse) >= needed)


def _ridge_gain(sparse: Judged) -> float:
    """The held-out gain of a ridge regression of the residuals on the support and some evenly spaced columns.

    Among collinear columns, such as those of a spectrum, signal lies in small differences that no gradient shows.
    """
    task, fit, _ = sparse.solved
    spaced = np.linspace(0, task.design.shape[1] - 1, PROBE_COLUMNS).astype(np.intp)
    response, weights = _working_response(task, sparse.held)
    residuals = response - sparse.held.predictors[0]
    predicted = best_ridge(task, np.union1d(spaced, fit.support), residuals, weights).held_out
    return float(weights @ (residuals**2 - (residuals - predicted) ** 2) / 2)


def _probe_gain(sparse: Judged) -> float:
    """The held-out gain of a lasso on the columns of the largest gradients, beside the unshrunk support.

    This one step shows whether the sparse fit has left any signal, at a small part of the cost of the path. The elastic
    net would also shrink the s selected slopes, so each unshrunk one is charged log(p/s), up to 1.
    """
    solved, (_, fit, strength) = sparse.solved, sparse.solved
    task = at_fixed_lambdas(solved).with_form(Convex()).with_responsibilities(sparse.held.responsibilities)
    ratios = task.kkt_ratios(fit, strength) if fit.kkt_ratios is None else fit.kkt_ratios
    outside, concavity = np.sort(ratios[np.isfinite(ratios)])[::-1], solved.task.model.form.concavity
    if not outside.size or outside[0] == 0:
        return PROBE_GAIN * count_slopes(solved, 0, concavity)
    share = max([PROBE_SHARE * outside[0], *outside[PROBE_COLUMNS : PROBE_COLUMNS + 1]])
    task = task.with_selection_unpenalised(fit, task.model.layout.factors)
    columns = np.flatnonzero(ratios > share)
    probe = task.run(fit.on(columns), Schedule.toward(share * strength), Effort(1))
    cost = min(1, math.log((fit.support.size + outside.size) / max(fit.support.size, 1)))
    gain = held_out(Solved(task, probe, share * strength)).log_likelihood - sparse.score
    return gain - cost * count_slopes(solved, concavity, math.inf)


def _bar_for(dense: Judged, sparse: Judged) -> tuple[Array, float]:
    """The sparse fit's held-out predictors, and the log-likelihood that a dense fit must pass to replace it.

    Leaving a row out does not undo its part in the choice of columns. That flatters the sparse fit by up to
    strength²/2 for each insecure slope, and folds measure how much. A fit with no such slope has a clear support, and
    keeps it unless the dense fit wins by more than its extra slopes could by chance. A fit with no slope at all also
    asks BIC's price for the first.
    """
    task, fit, strength = sparse.solved
    margin, doubt = (
        DENSE_MARGIN + _imputation_margin(sparse.solved),
        count_slopes(sparse.solved, 0, SECURE) * strength**2 / 2,
    )
    chance = math.sqrt(max(dense.solved.fit.support.size - fit.support.size, 0))
    # Folds cannot part the observations that share a row of a frequency table.
    if not doubt or task.model.frequencies:
        first_slope = 0.0 if fit.support.size else math.log(max(task.rows.total_weight, 1)) / 2
        return sparse.held.predictors, sparse.score + margin + chance + first_slope
    predictors = _cross_validated(sparse)
    score = likelihood_of(task.with_responsibilities(sparse.held.responsibilities), fit, predictors)[0]
    # A column that is constant within subjects has few observations, so even its large effect can count as insecure.
    return predictors, max(score, sparse.score - doubt) + margin + chance * (fit.parameters.random_root is not None)


def _cross_validated(sparse: Judged) -> Array:
    """The held-out predictors of the sparse fit when every fold selects its columns afresh.

    The folds keep the fit's thresholds. A noise level that is full of unexplained signal would keep columns out, and
    so would the variance of random effects.
    """
    task = at_fixed_lambdas(sparse.solved).with_responsibilities(sparse.held.responsibilities)
    task = task.with_model(replace(task.model, holds_covariance=True))
    fit, light = sparse.solved.fit, EXPLORING_SHARE * sparse.solved.strength
    schedule = Schedule.toward(sparse.solved.strength, light)
    empty = task.run(fit.on(fit.columns[:0]), schedule, Effort(2))
    predictors = np.zeros(sparse.held.predictors.shape)
    for left_out in fold_masks(task.rows, FOLDS):
        training = task.without(left_out)
        lasso = training.with_form(Convex()).grow(empty, Schedule.toward(light), FOLD_EFFORT)
        refit = training.grow(lasso, schedule, FOLD_EFFORT._replace(round_steps=2))
        predictors[:, left_out] = training.predictors(refit)[:, left_out]
    return predictors


def _imputation_margin(sparse: Solved) -> float:
    """The log-likelihood that a dense fit can gain without any dense signal, where entries are missing.

    The model that fills a column has errors of its own, and small slopes on the other columns can correct them. That
    gain grows with the share by which those errors raise the variance of a row with missing entries.
    """
    fit = sparse.fit
    if fit.statistics.noise.missing is None:
        return 0.0
    coef, noise = fit.parameters.coef[: fit.n_components], fit.parameters.noise_std[:, None] ** 2

    def sums(block: Block) -> Array:
        variance = predictor_variance(block.imputation_variance, coef)
        raised = (inflated_variance(coef, block) - variance) / (noise + variance)
        return np.array([raised.sum(), np.count_nonzero(variance)])

    raised, n_rows = sparse.task.source(fit.columns).sum(sums)
    return float(IMPUTATION_MARGIN * raised / max(n_rows, 1))
