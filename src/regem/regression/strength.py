"""The choice between the sparse unbiased fit and a denser shrunk one, by held-out likelihood."""

import logging
import math
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.schedule import Schedule
from regem.regression.criterion import count_sizes, extended_bic
from regem.regression.folds import INITIAL_SHARE, cross_validated
from regem.regression.held_out import HeldOut, held_out
from regem.regression.missing import distrust_ratio, hidden_variance
from regem.regression.task import Fit, Task

logger = logging.getLogger(__name__)

# Each strength of the path is this share of the one before.
PATH_RATIO = 0.7
PATH_LENGTH = 25
# The path ends after this many strengths in a row that do not gain PATH_GAIN on the best.
PATIENCE = 3
PATH_GAIN = 0.1
# Shrinkage costs in proportion to strength², so each gain is about half the last. All that are left come to at most
# this many times the last.
GAINS_LEFT = 2.0
PATH_STEPS = 30
PATH_TOLERANCE = 0.05
# The Gram matrices grow with the square of the support, so the path also ends here.
MOST_SELECTED = 1000
# It ends, too, when a component spends this share of its rows on coefficients: near interpolation one Newton step no
# longer stands for a refit.
MOST_SATURATION = 0.7
# The probe lets in the columns that pull at this share of the hardest pull, but at most this many.
PROBE_SHARE = 0.5
PROBE_COLUMNS = 40
# A pull that reads holes as 0 misses columns of that lasso, which flatters it. So a gain is then confirmed with all the
# columns that pull at this share of its threshold, up to this many.
PROBE_SLACK = 0.8
MOST_PROBED = 400
# A gain of the probe that noise does not reach.
CLEAR_SIGNAL = 12.0
# The dense fit is harder to read, so it must predict better by this much log-likelihood. To displace a clear support
# it needs more for each root of its number of extra slopes, which is how the difference varies by chance.
DENSE_MARGIN = 2.0
MARGIN_PER_ROOT = 1.0
# A coefficient of this many times the size at which it enters was in no danger of losing its place.
SECURE = 3.0
# A fit with this share of insecure coefficients has no clear end to its support, and the probe can miss that.
# For one regression on a small, tall table the path is cheap, and one such coefficient is reason enough.
INSECURE_SHARE = 0.2
# A dense regression that spends this share of its rows is short of them, and tries a ridge this many times heavier.
SHORT_OF_ROWS = 0.25
HEAVIER_RIDGE = 5.0
# The scores are then noisy by about this much, and a tie with an insecure sparse fit goes to the steadier dense one.
SHORT_MARGIN = -5.0
# A restart of the sparse fit replaces it if it gains this much in the extended BIC.
RESTART_GAIN = 5.0
# Half the number of parameters that fill a column, at most: about that much log-likelihood goes with their errors.
MENDING_GAIN = 20.0
# On more rows than this, the choice of a few columns changes too little to pay for a cross-validation.
MOST_VALIDATED_ROWS = 5000


class Choice(NamedTuple):
    """A fit, with the task and the strength that give it."""

    task: Task
    fit: Fit
    strength: float


def denser_if_better(sparse: Choice, ridge: float) -> Choice:
    """The best of the shrunk path if it predicts better than the sparse fit, and otherwise that fit."""
    held, insecure = held_out(*sparse), count_sizes(*sparse, 0, SECURE)
    single, (n_rows, n_columns) = sparse.task.model.n_components == 1, sparse.task.design.shape
    cheap = single and n_columns < n_rows <= MOST_VALIDATED_ROWS
    unclear = insecure > (0 if cheap else INSECURE_SHARE * count_sizes(*sparse, 0, math.inf))
    if not unclear:
        gain = _probe_gain(sparse, held)
        if gain >= DENSE_MARGIN and sparse.task.design.has_holes:
            gain = _probe_gain(sparse, held, PROBE_SLACK)
        if gain < DENSE_MARGIN:
            return sparse
        unclear = gain > CLEAR_SIGNAL
    # Leaving a row out does not undo its part in choosing the columns. That flatters the sparse fit by up to
    # strength²/2 for each column that only just won, and where that could decide, folds measure it.
    doubt = math.inf if unclear else insecure * sparse.strength**2 / 2
    dense, score = best_on_path(sparse, held, ridge, -math.inf if cheap else held.log_likelihood - doubt)
    if single and (better := _sparse_from(dense, sparse)) is not sparse:
        sparse, held, unclear, doubt = better, held_out(*better), True, math.inf
    dense_held = held_out(*dense)
    short = single and dense_held.saturation > SHORT_OF_ROWS
    extra = np.count_nonzero(dense.fit.parameters.coef) - np.count_nonzero(sparse.fit.parameters.coef)
    if unclear:
        lead = score - (SHORT_MARGIN if short else DENSE_MARGIN)
    else:
        lead = score - DENSE_MARGIN - MARGIN_PER_ROOT * math.sqrt(max(int(extra), 0))
    lead -= _mending_allowance(sparse)
    sparse_score = held.log_likelihood
    if sparse_score - doubt < lead <= sparse_score and n_rows <= MOST_VALIDATED_ROWS:
        # The folds keep the fit's thresholds, or a noise level full of unexplained signal would keep columns out.
        task = _frozen(sparse).with_model(concavity=sparse.task.model.concavity).with_memberships(held.memberships)
        sparse_score = cross_validated(task, sparse.fit, sparse.strength)
    if lead <= sparse_score:
        return sparse
    if short and ridge:
        denser, denser_score = best_on_path(dense, dense_held, HEAVIER_RIDGE * ridge)
        return denser if denser_score > score else dense
    return dense


def best_on_path(sparse: Choice, held: HeldOut, ridge: float, target: float = -math.inf) -> tuple[Choice, float]:
    """Follow the convex penalty down from the sparse fit, with warm starts, until the held-out likelihood turns.

    A dense component fits its own rows so well that it would never let one go. So each fit takes its responsibilities
    from the held-out predictions of the fit before it, and keeps them. The path is given up once its gains, which fall
    with the shrinkage that they undo, can no longer add up to `target`.
    """
    convex = _frozen(sparse).with_model(ridge=ridge)
    fit, strength = sparse.fit, sparse.strength
    best, best_score, idle = sparse, -math.inf, 0
    for _ in range(PATH_LENGTH):
        task = _at_least_as_noisy(convex, fit, held).with_memberships(held.memberships)
        columns = task.widen(fit, task.pull(fit, strength))
        fit = task.grow(columns, fit.on(columns), Schedule.toward(strength), PATH_STEPS, PATH_TOLERANCE, 2)
        held = held_out(task.with_model(noise=convex.model.noise), fit, strength)
        logger.info("penalty path: %d columns, held-out log-likelihood %.1f", fit.support.size, held.log_likelihood)
        if best is not sparse and held.saturation > MOST_SATURATION:
            break
        if 0 < held.log_likelihood - best_score < (target - held.log_likelihood) / GAINS_LEFT:
            break
        if fit.support.size:
            idle = 0 if held.log_likelihood > best_score + PATH_GAIN else idle + 1
        if held.log_likelihood > best_score or best is sparse:
            best, best_score = Choice(task, fit, strength), held.log_likelihood
        if idle >= PATIENCE or fit.support.size > MOST_SELECTED:
            break
        strength *= PATH_RATIO
    return best, best_score


def equivalent_alpha(choice: Choice) -> Array:
    """Each predictor's λ, in the penalty n_k·λ·|β|/φ_k."""
    model, statistics = choice.task.model, choice.fit.statistics
    if model.unit is not None:
        return choice.strength * model.unit
    precisions = model.precisions(choice.fit.parameters)
    return choice.strength * np.sqrt(model.information(statistics, precisions)) / model.exposure(statistics, precisions)


def _sparse_from(dense: Choice, sparse: Choice) -> Choice:
    """The sparse fit started from the dense one, if that is better: columns that cancel enter only together."""
    task, n_columns = sparse.task, sparse.task.design.shape[1]
    schedule = Schedule.toward(sparse.strength, INITIAL_SHARE * sparse.strength)
    fit = task.grow(*dense.fit[:2], schedule, PATH_STEPS, PATH_TOLERANCE, 4)
    gain = extended_bic(task, fit, n_columns) - extended_bic(task, sparse.fit, n_columns)
    return sparse._replace(fit=fit) if gain > RESTART_GAIN else sparse


def _mending_allowance(sparse: Choice) -> float:
    """What a dense fit gains merely by mending the covariate model's errors, which says nothing of the true slopes.

    It is in step with the share by which distrust raises the variance of a row with holes.
    """
    fit = sparse.fit
    if fit.statistics.hidden is None:
        return 0.0
    coef, noise = fit.parameters.coef[: fit.parameters.weights.size], fit.parameters.noise_std[:, None] ** 2

    def sums(block: Block) -> Array:
        variance = hidden_variance(block.hidden, coef)
        ratio = 1.0 if block.distrust is None else distrust_ratio(variance, coef, block)
        return np.array([((ratio - 1) * variance / (noise + variance)).sum(), np.count_nonzero(variance)])

    raised, n_rows = sparse.task.source(fit.columns).sum(sums)
    return float(MENDING_GAIN * raised / max(n_rows, 1))


def _at_least_as_noisy(task: Task, fit: Fit, held: HeldOut) -> Task:
    """With holes, the task whose noise stays at the held-out level.

    A dense fit's own level is lower. It would give the complete rows more weight, fit those better, and fall again.
    """
    noise = task.model.noise
    if noise is None or fit.statistics.hidden is None:
        return task
    return task.with_model(noise=noise._replace(floor=max(noise.floor, float(held.noise_std.min()))))


def _frozen(sparse: Choice) -> Task:
    """The convex task whose thresholds keep the sparse fit's noise levels, so that a better fit cannot lower them."""
    return sparse.task.with_model(concavity=math.inf, unit=equivalent_alpha(sparse) / sparse.strength)


def _probe_gain(sparse: Choice, held: HeldOut, slack: float = 1.0) -> float:
    """The held-out gain of a lasso on the columns that pull hardest, beside the unshrunk support.

    It is net of what the convex penalty would at least cost: log(p/s), up to 1, for each coefficient now unshrunk.
    """
    task, fit = _frozen(sparse).with_memberships(held.memberships), sparse.fit
    pull = task.pull(fit, sparse.strength) if fit.pull is None else fit.pull
    outside = np.sort(pull[np.isfinite(pull)])[::-1]
    if not outside.size or outside[0] == 0:
        return DENSE_MARGIN * count_sizes(*sparse, 0, sparse.task.model.concavity)
    share = max([PROBE_SHARE * outside[0], *outside[PROBE_COLUMNS : PROBE_COLUMNS + 1]])
    task = task.with_selection_unpenalised(fit, task.model.layout.factors)
    least = max([slack * share, *outside[MOST_PROBED : MOST_PROBED + 1]])
    columns, strength = np.flatnonzero(pull > least), share * sparse.strength
    probe = task.run(columns, fit.on(columns), Schedule.toward(strength), 1, None)
    unshrunk = count_sizes(*sparse, sparse.task.model.concavity, math.inf)
    cost = unshrunk * min(1, math.log((fit.support.size + outside.size) / max(fit.support.size, 1)))
    return held_out(task, probe, strength).log_likelihood - held.log_likelihood - cost
