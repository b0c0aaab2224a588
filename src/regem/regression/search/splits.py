"""Starts for K components, made by splitting one component of a fit with K - 1."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from regem.arrays import Array
from regem.regression.search.screening import split_directions, spread_signal
from regem.regression.task import Fit, Task

# This many directions are sought along which to split a component.
DIRECTIONS = 16
# Two directions whose projections correlate beyond this give the same start, which would pass for a repeated maximum.
SAME_DIRECTION = 0.8
# The log-odds of a split, for a row one standard deviation out in both its residual and its projection.
SHARPNESS = 1.5
# A residual this many standard deviations out belongs to the tail from which a small subgroup starts.
TAIL = 2.5
# Outliers start a subgroup if at least this many have residuals within a factor OUTLIER_RANGE of their median.
FEWEST_OUTLIERS = 4
OUTLIER_RANGE = 4.0
# The log-odds of a row that is sure to move. An outlier joins the new component only at these odds.
CERTAIN = 1e3


class Residuals(NamedTuple):
    """For each component and row: the residual, scaled to unit variance, and the row's weight in the component.

    With random effects, `effects` (K, q, n) holds those of each row's subject, on uncorrelated axes of unit variance.
    What they add to the row's predictor is then half of its residual, since subgroups may differ in either part.
    """

    values: Array
    weights: Array
    outliers: Array
    effects: Array | None = None

    @classmethod
    def of(cls, task: Task, fit: Fit) -> "Residuals":
        predictive = task.predictive(fit)
        terms = predictive.row_terms(task.rows)
        rows = terms.rows
        values, outliers = predictive.residuals(task.rows), rows.sum(axis=0) < task.rows.row_weights / 2
        rows = rows * ~outliers + 1e-100
        if terms.subjects is None:
            return cls(_standardized(values, rows), rows, outliers)
        known = terms.subjects.posterior
        values = _standardized(values, rows) + _standardized(known.along_rows(known.means), rows)
        axes = np.linalg.eigh((known.means * terms.subjects.weights[:, None]) @ known.means.mT)[1][:, :, ::-1]
        effects = _standardized((axes.mT @ known.means)[:, :, known.subjects], rows[:, None])
        return cls(_standardized(values, rows), rows, outliers, effects)


def _standardized(values: Array, weights: Array) -> Array:
    spreads = np.sqrt(np.vecdot(weights, values**2) / weights.sum(axis=-1))[..., None]
    return values / np.where(spreads > 0, spreads, 1)


class Split(NamedTuple):
    """Responsibilities of shape (n, K) whose last column came from component `parent`, and columns to try first."""

    parent: int
    responsibilities: Array
    columns: Array


def splits(task: Task, fit: Fit, steps: tuple[int, ...], generator: np.random.Generator) -> Iterator[Split]:
    """An endless series of starts. Components take turns, in proportion to their unexplained variation.

    `steps` is as for `split_directions`.
    """
    residuals = Residuals.of(task, fit)
    responsibilities = residuals.weights / residuals.weights.sum(axis=0)
    turns = np.ones(len(responsibilities))
    series = [_log_odds(task, fit, residuals, parent, steps, generator) for parent in range(turns.size)]
    while True:
        parent = int(np.argmax(fit.statistics.counts * fit.parameters.noise_std**2 / turns))
        turns[parent] += 1
        log_odds, columns = next(series[parent])
        if task.rows.groups is not None:
            sizes = np.maximum(np.bincount(task.rows.groups), 1)
            log_odds = (np.bincount(task.rows.groups, log_odds) / np.sqrt(sizes))[task.rows.groups]
        moved = responsibilities[parent] * expit(log_odds)
        split = np.vstack([responsibilities, moved])
        split[parent] -= moved
        split[:, residuals.outliers] = 0
        split[-1, residuals.outliers & (log_odds >= CERTAIN)] = 1
        yield Split(parent, np.ascontiguousarray(split.T), columns)


def _log_odds(
    task: Task, fit: Fit, residuals: Residuals, parent: int, steps: tuple[int, ...], generator: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """The log-odds that each row leaves its parent: random splits, with informed ones between them while they last."""
    e = residuals.values[parent]
    informed = _informed(task, fit, residuals, parent, steps)
    by_effects = iter(()) if residuals.effects is None else _by_effects(residuals.effects[parent], generator)
    while True:
        yield from ((log_odds, fit.columns[:0]) for log_odds in islice(by_effects, 2))
        yield from [split] if (split := next(informed, None)) is not None else []
        # A scrambling function of the residual is as good as random, and is the same for the rows in any order.
        noise = np.sin(generator.uniform(500, 1000) * e + generator.uniform(0, 2 * np.pi))
        yield 2 * SHARPNESS * noise * np.abs(e).clip(0.5, 2), fit.columns[:0]


def _by_effects(effects: Array, generator: np.random.Generator) -> Iterator[Array]:
    """Splits of the subjects by their own effects: at the mean of each axis, and then anywhere along any direction."""
    yield from 2 * SHARPNESS * effects
    while True:
        direction = generator.normal(size=len(effects))
        yield 2 * SHARPNESS * (direction @ effects / np.linalg.norm(direction) - generator.uniform(0, TAIL / 2))


def _informed(
    task: Task, fit: Fit, residuals: Residuals, parent: int, steps: tuple[int, ...]
) -> Iterator[tuple[Array, Array]]:
    """Splits by the sign of residual·projection along each direction.

    Early among them, one parts off the tail, and one goes by the sign alone, for subgroups that differ in level.
    """
    e, weights, slopes = residuals.values[parent], residuals.weights[parent], np.abs(fit.parameters.coef[parent, 1:])
    leading = fit.columns[np.argsort(-slopes)[: np.count_nonzero(slopes)]]
    directions, projections = split_directions(task.design, spread_signal(e, weights), leading, DIRECTIONS, steps)
    repeated = np.tril(np.abs(projections @ projections.T) > SAME_DIRECTION * e.size, -1).any(axis=1)
    for number, (direction, projection) in enumerate(zip(directions[~repeated], projections[~repeated], strict=True)):
        yield SHARPNESS * e * ~residuals.outliers * projection, np.flatnonzero(direction)
        if number == 0:
            yield np.where(_tail(e, weights, residuals.outliers), CERTAIN, -CERTAIN), fit.columns[:0]
            yield 2 * SHARPNESS * e * ~residuals.outliers, fit.columns[:0]


def _tail(e: Array, weights: Array, outliers: Array) -> Array:
    """A mask of the outliers that lie together, or else of the longer tail of the residuals."""
    if outliers.sum() >= FEWEST_OUTLIERS:
        sizes = np.abs(e) / np.median(np.abs(e[outliers]))
        together = outliers & (sizes < OUTLIER_RANGE) & (sizes > 1 / OUTLIER_RANGE)
        if together.sum() >= FEWEST_OUTLIERS:
            return together
    return ~outliers & (np.abs(e) > TAIL) & (e * (weights @ e**3) > 0)
