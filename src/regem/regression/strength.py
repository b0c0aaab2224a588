"""The choice between the sparse, unshrunk fit and a denser, shrunk one, by their likelihood on held-out rows.

Real signals are often spread over many correlated columns, and an elastic net then predicts better than any sparse
fit. Its path is dear, so a short probe first looks for signal that the sparse fit has left.
"""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.path import best_on_path
from regem.engine.sampling import fold_masks
from regem.engine.schedule import Schedule
from regem.engine.tuning import Convex, FixedLambdas
from regem.engine.working_set import Effort
from regem.regression.criterion import count_slopes, extended_bic
from regem.regression.held_out import HeldOut, held_out, likelihood_of
from regem.regression.missing import inflated_variance, predictor_variance
from regem.regression.task import Fit, Solved, Task

logger = logging.getLogger(__name__)

# Each strength of the path is this share of the one before, and a gain under PATH_GAIN counts as none.
PATH_RATIO = 0.7
PATH_LENGTH = 25
PATH_GAIN = 0.1
PATH_EFFORT = Effort(30, 0.05, 2)
# The Gram matrices grow with the square of the support, so the path also ends at this many columns.
MOST_SELECTED = 1000
# It ends, too, when a component spends this share of its rows on coefficients. Near interpolation, one Newton step no
# longer stands for a refit.
MOST_SATURATION = 0.7
# The probe lets in the columns whose gradient is this share of the largest, but at most this many.
PROBE_SHARE = 0.5
PROBE_COLUMNS = 40
# A gradient that reads missing entries as 0 overlooks some columns of the probe's lasso, and the probe then seems to
# predict better than it does. So its gain is confirmed on all the columns within this share of its threshold.
PROBE_SLACK = 0.8
MOST_PROBED = 400
# Noise does not give the probe this gain.
CLEAR_SIGNAL = 12.0
# The dense fit is harder to read, so it must predict better by this much log-likelihood.
DENSE_MARGIN = 2.0
# A coefficient is secure if it is this many times the size at which it enters. A fit with over INSECURE_SHARE of
# insecure ones has no clear end to its support, and the probe can miss that.
SECURE = 3.0
INSECURE_SHARE = 0.2
# A dense regression that spends this share of its rows is short of them, and tries a ridge this many times heavier.
# The scores are then noisy by about SHORT_MARGIN, and a tie with an insecure sparse fit goes to the steadier dense one.
SHORT_OF_ROWS = 0.25
HEAVIER_RIDGE = 5.0
SHORT_MARGIN = -5.0
# A sparse fit that starts from the dense one replaces the first if it gains this much in the extended BIC.
RESTART_GAIN = 5.0
# At most about this much log-likelihood is lost to the errors of the model that fills a column.
IMPUTATION_LOSS = 20.0
# A close call goes to this many folds. On more rows than this, the choice of a few columns matters too little for that.
FOLDS = 10
MOST_VALIDATED_ROWS = 5000
# A fit that selects its columns afresh first explores under a lasso at this share of the strength.
EXPLORING_SHARE = 0.3
FOLD_EFFORT = Effort(8, 0.0)


class Judged(NamedTuple):
    """A fit, and how it does on held-out rows."""

    solved: Solved
    held: HeldOut

    @classmethod
    def of(cls, solved: Solved) -> "Judged":
        return cls(solved, held_out(solved))

    @property
    def score(self) -> float:
        return self.held.log_likelihood


def denser_if_better(solved: Solved, ridge: float) -> Solved:
    """The best fit of the shrunk path if it predicts better than the given sparse fit, and otherwise that fit."""
    sparse, insecure = Judged.of(solved), count_slopes(solved, 0, SECURE)
    single, n_rows = solved.fit.n_components == 1, np.count_nonzero(solved.task.rows.row_weights)
    # For one regression on a small, tall table the path is cheap, and one insecure coefficient is reason enough.
    cheap = single and solved.task.design.shape[1] < n_rows <= MOST_VALIDATED_ROWS
    unclear = insecure > (0 if cheap else INSECURE_SHARE * count_slopes(solved, 0, math.inf))
    if not unclear:
        gain = _probe_gain(sparse)
        if gain >= DENSE_MARGIN and solved.task.design.has_holes:
            gain = _probe_gain(sparse, PROBE_SLACK)
        if gain < DENSE_MARGIN:
            return solved
        unclear = gain > CLEAR_SIGNAL

    # Leaving a row out does not undo its part in choosing the columns. That flatters the sparse fit by up to
    # strength²/2 for each column that only just entered. Where this doubt could decide, folds measure it.
    doubt = math.inf if unclear else insecure * solved.strength**2 / 2
    dense = best_shrunk(sparse, ridge, -math.inf if cheap else sparse.score - doubt)
    if single and (restarted := _sparse_from(dense.solved.fit, solved)) is not solved:
        sparse, unclear, doubt = Judged.of(restarted), True, math.inf
    short = single and dense.held.saturation > SHORT_OF_ROWS
    if unclear:
        lead = dense.score - (SHORT_MARGIN if short else DENSE_MARGIN)
    else:
        # By chance alone, the difference between the scores varies with the root of the number of extra slopes.
        extra = np.count_nonzero(dense.solved.fit.parameters.coef) - np.count_nonzero(solved.fit.parameters.coef)
        lead = dense.score - DENSE_MARGIN - math.sqrt(max(int(extra), 0))
    lead -= _imputation_loss(sparse.solved)
    in_doubt = sparse.score - doubt < lead <= sparse.score and n_rows <= MOST_VALIDATED_ROWS
    if lead <= (_cross_validated(sparse) if in_doubt else sparse.score):
        return sparse.solved
    if short and ridge:
        dense = max(dense, best_shrunk(dense, HEAVIER_RIDGE * ridge), key=lambda judged: judged.score)
    return dense.solved


def best_shrunk(start: Judged, ridge: float, target: float = -math.inf) -> Judged:
    """The fit under the convex penalty that predicts best. The search is given up once it cannot reach `target`."""
    return best_on_path(_shrunk_path(start, ridge, target), PATH_GAIN)


def _shrunk_path(start: Judged, ridge: float, target: float) -> Iterator[Judged]:
    """Fits under the convex penalty at falling strengths, each started from the one before.

    A dense component fits its own rows so well that it would never let one go. So each fit takes its responsibilities
    from the held-out predictions of the fit before it, and keeps them.
    """
    convex = _at_fixed_lambdas(start.solved).with_form(Convex(ridge))
    (_, fit, strength), held = start
    best = -math.inf
    for step in range(PATH_LENGTH):
        task = _at_least_as_noisy(convex, fit, held).with_responsibilities(held.responsibilities)
        fit = task.grow(task.widen(fit, task.kkt_ratios(fit, strength)), Schedule.toward(strength), PATH_EFFORT)
        held = held_out(Solved(task.with_model(convex.model), fit, strength))
        logger.info("penalty path: %d columns, held-out log-likelihood %.1f", fit.support.size, held.log_likelihood)
        # Shrinkage costs in proportion to strength², so each gain is about half the last, and all that are left come
        # to less than twice the last.
        hopeless = 0 < held.log_likelihood - best < (target - held.log_likelihood) / 2
        if hopeless or (step and held.saturation > MOST_SATURATION):
            return
        if fit.support.size or not step:
            yield Judged(Solved(task, fit, strength), held)
        if fit.support.size > MOST_SELECTED:
            return
        best, strength = max(best, held.log_likelihood), strength * PATH_RATIO


def final_lambdas(solved: Solved) -> Array:
    """Each predictor's λ, in the penalty n_k·λ·|β|/φ_k."""
    task, fit, strength = solved
    model, at = task.model, (fit.parameters, fit.statistics)
    if isinstance(model.unit, FixedLambdas):
        return strength * model.unit.lambdas
    return strength * np.sqrt(model.information(*at)) / model.lambda_weights(*at)


def _at_fixed_lambdas(solved: Solved) -> Task:
    """The task whose thresholds stay those of the given fit, even where another fit has another noise level."""
    unit = FixedLambdas(final_lambdas(solved) / solved.strength)
    return solved.task.with_model(replace(solved.task.model, unit=unit))


def _probe_gain(sparse: Judged, slack: float = 1.0) -> float:
    """The held-out gain of a lasso on the columns of the largest gradients, beside the unshrunk support.

    It is net of what the convex penalty would at least cost: log(p/s), up to 1, for each coefficient now unshrunk.
    """
    solved, (_, fit, strength) = sparse.solved, sparse.solved
    task = _at_fixed_lambdas(solved).with_form(Convex()).with_responsibilities(sparse.held.responsibilities)
    ratios = task.kkt_ratios(fit, strength) if fit.kkt_ratios is None else fit.kkt_ratios
    outside, concavity = np.sort(ratios[np.isfinite(ratios)])[::-1], solved.task.model.form.concavity
    if not outside.size or outside[0] == 0:
        return DENSE_MARGIN * count_slopes(solved, 0, concavity)
    share = max([PROBE_SHARE * outside[0], *outside[PROBE_COLUMNS : PROBE_COLUMNS + 1]])
    task = task.with_selection_unpenalised(fit, task.model.layout.factors)
    columns = np.flatnonzero(ratios > max([slack * share, *outside[MOST_PROBED : MOST_PROBED + 1]]))
    probe = task.run(fit.on(columns), Schedule.toward(share * strength), Effort(1))
    cost = min(1, math.log((fit.support.size + outside.size) / max(fit.support.size, 1)))
    gain = held_out(Solved(task, probe, share * strength)).log_likelihood - sparse.score
    return gain - cost * count_slopes(solved, concavity, math.inf)


def _sparse_from(dense: Fit, sparse: Solved) -> Solved:
    """The sparse fit started from the dense one, if that is better. Columns that cancel enter only together."""
    task, n_columns = sparse.task, sparse.task.design.shape[1]
    schedule = Schedule.toward(sparse.strength, EXPLORING_SHARE * sparse.strength)
    fit = task.grow(dense, schedule, PATH_EFFORT._replace(round_steps=4))
    gain = extended_bic(task, fit, n_columns) - extended_bic(task, sparse.fit, n_columns)
    return sparse._replace(fit=fit) if gain > RESTART_GAIN else sparse


def _cross_validated(sparse: Judged) -> float:
    """The held-out log-likelihood of the sparse fit when every fold selects its columns afresh.

    The folds keep the fit's thresholds. A noise level that is full of unexplained signal would keep columns out.
    """
    task = _at_fixed_lambdas(sparse.solved).with_responsibilities(sparse.held.responsibilities)
    fit, light = sparse.solved.fit, EXPLORING_SHARE * sparse.solved.strength
    schedule = Schedule.toward(sparse.solved.strength, light)
    empty = task.run(fit.on(fit.columns[:0]), schedule, Effort(2))
    predictors = np.zeros(sparse.held.predictors.shape)
    for left_out in fold_masks(task.rows, FOLDS):
        training = task.without(left_out)
        lasso = training.with_form(Convex()).grow(empty, Schedule.toward(light), FOLD_EFFORT)
        refit = training.grow(lasso, schedule, FOLD_EFFORT._replace(round_steps=2))
        predictors[:, left_out] = training.predictors(refit)[:, left_out]
    return likelihood_of(task, fit, predictors)


def _imputation_loss(sparse: Solved) -> float:
    """What a dense fit gains merely by mending the covariate model's errors, which says nothing of the true slopes.

    It is in step with the share by which the doubt about that model raises the variance of a row with missing entries.
    """
    fit = sparse.fit
    if fit.statistics.noise.missing is None:
        return 0.0
    coef, noise = fit.parameters.coef[: fit.n_components], fit.parameters.noise_std[:, None] ** 2

    def sums(block: Block) -> Array:
        variance = predictor_variance(block.hidden, coef)
        raised = (inflated_variance(coef, block) - variance) / (noise + variance)
        return np.array([raised.sum(), np.count_nonzero(variance)])

    raised, n_rows = sparse.task.source(fit.columns).sum(sums)
    return float(IMPUTATION_LOSS * raised / max(n_rows, 1))


def _at_least_as_noisy(task: Task, fit: Fit, held: HeldOut) -> Task:
    """Where entries are missing, the task whose noise stays at the held-out level.

    A dense fit's own level is lower. It would give the complete rows more weight, fit those better, and fall again.
    """
    noise = task.model.noise
    if noise is None or fit.statistics.noise.missing is None:
        return task
    floor = max(noise.floor, float(held.noise_std.min()))
    return task.with_model(replace(task.model, noise=noise._replace(floor=floor)))
