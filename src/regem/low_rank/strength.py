"""The strength of the penalty on singular values.

The default aims λ just above the largest singular value that noise alone gives the gradient, and reweights. That is
right when a few strong singular values leave only noise. Otherwise held-out rows choose between it and the nuclear
norm at a smaller λ.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy import optimize

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.loop import Run, run_em
from regem.engine.path import best_on_path
from regem.engine.sampling import fold_masks
from regem.engine.schedule import Schedule
from regem.engine.tuning import Convex, FixedLambdas
from regem.low_rank.model import LowRankMixture, LowRankParameters
from regem.penalties.nuclear import Nuclear, factorize, singular_values

logger = logging.getLogger(__name__)

# The noise of the gradient is measured on this many random sign patterns. Its bound is so many of their standard
# deviations above their mean, which pure noise passes about once in a hundred fits.
SIGN_PATTERNS = 32
DEVIATIONS = 3.0
# The entries count as correlated if their variance is this many times as concentrated as that of independent ones.
MOST_CONCENTRATION = 1.5
# Given responsibilities are held for at most this many steps, at this share of the strength. The fit begins with all
# the signal counted as noise, and the full strength could keep it there.
HELD_STEPS = 30
HELD_SHARE = 0.65
# Cross-validation has this many folds. Each λ of its path is PATH_RATIO times the one before.
FOLDS = 5
PATH_RATIO = 0.6
PATH_LENGTH = 8
# The last fits of a path are the slowest. So once the nuclear norm leads, it stops at a gain under this much a row.
LEAST_GAIN = 1e-3
# A fold's fit only has to rank strengths, so it ends at this change of the log-likelihood a row, or these steps.
FOLD_TOL = 3e-3
FOLD_STEPS = 15
# To save time, its M-steps end once the whole subgradient is under this many standard errors of one entry.
FOLD_SLACK = 0.3
# A fit with few rows understates its noise, so held-out rows are scored at the best multiple of it in this range.
NOISE_MULTIPLES = (0.7, 8.0)


def draw_noise(block: Block, generator: np.random.Generator) -> Array:
    """Draws of Σ_i ε_i·Z_i/√n for random signs ε: the gradient, in standard errors, where there is only noise."""
    assert block.weights is not None
    signs = np.zeros((SIGN_PATTERNS, block.y.size))
    signs[:, block.weights > 0] = generator.choice([-1.0, 1.0], (SIGN_PATTERNS, np.count_nonzero(block.weights)))
    return block.X.correlate(signs * np.sqrt(block.weights / block.weights.sum()))


def noise_bound(draws: Array, norm: Literal[2, "fro"]) -> float:
    """A bound on their norm. With independent entries the spectral one is a little over √p1 + √p2."""
    norms = np.linalg.matrix_norm(draws, ord=norm)
    return float(norms.mean() + DEVIATIONS * norms.std())


@dataclass(frozen=True)
class LowRankFit:
    """A model, and the end of EM on it."""

    model: LowRankMixture
    run: Run[LowRankParameters]

    @property
    def strengths(self) -> Array:
        """Each component's final λ."""
        scale = self.model.scale(self.run.parameters, self.run.statistics)
        return self.model.strength * (self.model.ties**2 @ scale[:, 0])

    @property
    def ranks(self) -> Array:
        return np.count_nonzero(singular_values(self.run.parameters.coef), axis=1)

    @property
    def degrees_of_freedom(self) -> Array:
        return self.model.degrees_of_freedom(self.run.parameters, self.run.statistics)


def fit(model: LowRankMixture, block: Block, start: LowRankParameters, max_iter: int, tol: float) -> LowRankFit:
    """EM from `start`, until the log-likelihood of a row moves by at most `tol`."""
    schedule = Schedule.toward(model.strength)
    total_tol = tol * block.total_weight
    return LowRankFit(model, run_em(model, [block], Nuclear(), start, schedule, max_iter, total_tol, model.solve))


def fit_responsibilities(
    model: LowRankMixture, block: Block, blank: LowRankParameters, responsibilities: Array
) -> LowRankParameters:
    """The start that given responsibilities, of shape (n, K), imply."""
    lighter = replace(model, strength=model.strength * HELD_SHARE)
    return fit(lighter, block._replace(responsibilities=responsibilities), blank, HELD_STEPS, FOLD_TOL).run.parameters


def leaves_only_noise(current: LowRankFit, draws: Array) -> bool:
    """Whether no singular value is shrunk, and the gradient outside the fitted subspaces is as small as noise.

    Among correlated entries a fitted subspace can hide the rest of a signal from the gradient, so there it proves
    nothing.
    """
    model, parameters, statistics = current.model, current.run.parameters, current.run.statistics
    values, thresholds = model.thresholds(parameters, statistics)
    if np.any(values * thresholds) or (values.any() and not _are_uncorrelated(draws, statistics.counts.sum())):
        return False
    quadratic, free, scale = model.surrogate(parameters, statistics)
    gradients = (quadratic.linear - quadratic.product(free)) / np.asarray(scale)[:, None]
    for coef, rank, gradient in zip(free, np.count_nonzero(values, axis=1), gradients, strict=True):
        left, _, right = factorize(coef, rank)
        outside = draws - left @ (left.T @ draws)
        outside -= outside @ right @ right.T
        if rank < min(coef.shape) and np.linalg.norm(gradient) > noise_bound(outside, "fro"):
            return False
    return True


def _are_uncorrelated(draws: Array, n_rows: float) -> bool:
    """Whether tr(S²)/tr(S)² is near 1/p + 1/n, its value for the sample covariance S of p uncorrelated entries."""
    flat = draws.reshape(len(draws), -1)
    products = flat @ flat.T
    concentration = np.mean(products[np.triu_indices(len(draws), 1)] ** 2) / np.mean(products.diagonal()) ** 2
    return bool(concentration < MOST_CONCENTRATION * (1 / flat.shape[1] + 1 / n_rows))


def choose_by_held_out(current: LowRankFit, block: Block, max_iter: int, tol: float) -> LowRankFit:
    """The best of `current` and the nuclear norm at falling strengths, by the likelihood of held-out rows.

    A dense fit leaves residuals that say little about its errors, so it takes its noise levels from those rows too.
    Training and test rows are told apart by their weights, so that X is not copied.
    """
    folds = [(block.without(test), block.without(~test)) for test in fold_masks(block, FOLDS)]
    if len(folds) < 2:
        return current
    start = current.run.parameters
    errors = current.model.scale(start, current.run.statistics)[:, 0]
    dense = replace(current.model, form=Convex(), unit=FixedLambdas(errors), slack=FOLD_SLACK * errors.min())
    sparse = _cross_validate(current.model, folds, [start] * len(folds))

    def path() -> Iterator[_Trial]:
        trials = [sparse]
        for step in range(1, PATH_LENGTH + 1):
            trials.append(
                _cross_validate(replace(dense, strength=dense.strength * PATH_RATIO**step), folds, trials[-1].fits)
            )
            yield trials[-1]
            *earlier, last, new = (trial.score for trial in trials)
            if step > 2 and last > max(earlier) and new < last + LEAST_GAIN * block.total_weight:
                return

    best = best_on_path(path(), 0.0)
    if best.score <= sparse.score:
        return current
    final = fit(replace(best.model, slack=0), block, start, max_iter, tol)
    return replace(final, run=replace(final.run, parameters=final.run.parameters._replace(noise_std=best.noise_std)))


class _Trial(NamedTuple):
    model: LowRankMixture
    fits: list[LowRankParameters]
    score: float
    noise_std: Array


def _cross_validate(model: LowRankMixture, folds: list[tuple[Block, Block]], starts: list[LowRankParameters]) -> _Trial:
    fits, tests = [], []
    for (training, test), start in zip(folds, starts, strict=True):
        fits.append(fit(model, training, start, FOLD_STEPS, FOLD_TOL).run.parameters)
        tests.append((model.predictive(fits[-1], test.X), test))

    def loss(multiple: float) -> float:
        return -sum(own._replace(dispersion=multiple**2 * own.dispersion).log_likelihood(test) for own, test in tests)

    best = optimize.minimize_scalar(loss, bounds=NOISE_MULTIPLES, options={"xatol": 0.02})
    logger.info("penalty path: strength %.3g, held-out log-likelihood %.1f", model.strength, -best.fun)
    return _Trial(model, fits, -best.fun, best.x * np.mean([own.noise_std for own in fits], axis=0))
