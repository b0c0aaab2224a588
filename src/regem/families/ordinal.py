"""Ratings, stages and other ordered levels."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from regem.arrays import Array
from regem.checks import refuse_rows
from regem.data.block import Block
from regem.errors import Argument, InputError, Setting
from regem.families.base import Terms
from regem.families.intervals import Intervals, LocationScaleFamily, symmetric_probability

# Each level has a cutpoint to estimate, and the E-step's arrays grow with their number.
MOST_LEVELS = 101
LOGISTIC_VARIANCE = math.pi**2 / 3
# The fit starts at a noise level of 1. At this one the predictor all but decides the level.
LEAST_NOISE = 0.02


@dataclass(frozen=True)
class Ordinal(LocationScaleFamily):
    """The proportional-odds model, P(y ≤ levels[l]) = expit(cutpoints[l] - predictor), as R's ``polr`` fits it.

    All components share the cutpoints. During the fit the logistic noise has a level of its own, and the cutpoints
    keep their place and their spread. EM would otherwise crawl, since slopes and cutpoints can only grow together.
    """

    name = "ordinal"
    link = "cumulative logit"
    free_scale = True

    levels: tuple[float, ...] = ()
    cutpoints: tuple[float, ...] = ()

    def adapted(self, rows: Block) -> Self:
        """The levels are the values that y takes, and the cutpoints are those of a model with no slopes."""
        levels, codes = np.unique(rows.y, return_inverse=True)
        if not 2 <= levels.size <= MOST_LEVELS:
            needs = f" takes 2 to {MOST_LEVELS} levels, but "
            raise InputError(Setting("family", self.name), needs, Argument("y"), f" has {levels.size:,}.")
        counts = np.bincount(codes, rows.row_weights) + 1e-6 * rows.row_weights.max()
        cutpoints = special.logit(np.cumsum(counts)[:-1] / counts.sum())
        return replace(self, levels=tuple(levels.tolist()), cutpoints=tuple(cutpoints.tolist()))

    def check(self, rows: Block) -> None:
        refuse_rows(~np.isin(rows.y, self.levels), "y", "has a level that the fit did not see")

    def terms(self, predictor: Array, dispersion: Array | float, rows: Block) -> Terms:
        noise_std = np.sqrt(dispersion)
        ends = self.ends(self.intervals(rows, 0.0), predictor, noise_std)
        # Row i lies between the edges number codes[i] and codes[i] + 1, and the two outer edges are infinite.
        codes, positions = self._codes(rows.y), np.arange(rows.y.size)
        shape_scores = np.zeros((len(self.levels) + 1, *ends.a.shape))
        shape_scores[codes, :, positions] = -(ends.at_a / noise_std).T
        shape_scores[codes + 1, :, positions] = (ends.at_b / noise_std).T
        return self.interval_terms(ends, noise_std)._replace(shape_scores=shape_scores[1:-1])

    def intervals(self, rows: Block, noise_std: float) -> Intervals:
        codes, edges = self._codes(rows.y), np.array([-np.inf, *self.cutpoints, np.inf])
        return Intervals(np.zeros(codes.size), np.arange(codes.size), edges[codes], edges[codes + 1], 0.0)

    def standard_density(self, z: Array) -> tuple[Array, Array]:
        distance = np.abs(z)
        odds = np.exp(-distance)
        return -distance - 2 * np.log(1 + odds), np.copysign((1 - odds) / (1 + odds), z)

    def standard_probability(self, a: Array, b: Array) -> Array:
        return symmetric_probability(lambda z: np.minimum(z, 0) - np.log(1 + np.exp(-np.abs(z))), a, b)

    def linked(self, rows: Block) -> Array:
        """The middle of each level's share of the logistic distribution."""
        cumulative = np.r_[0, special.expit(self.shape), 1]
        return special.logit(np.clip((cumulative[:-1] + cumulative[1:]) / 2, 1e-9, 1 - 1e-9))[self._codes(rows.y)]

    def moments(self, predictor: Array, dispersion: Array | float, rows: Block) -> tuple[Array, Array]:
        heights = np.array(self.levels) - self.levels[0]
        above = special.expit((predictor[..., None] - self.shape) / np.sqrt(dispersion)[..., None])
        mean = above @ np.diff(heights)
        return self.levels[0] + mean, np.maximum(above @ np.diff(heights**2) - mean**2, 0)

    def cdf(self, y: Array, predictor: Array, dispersion: Array | float, rows: Block) -> Array:
        edges = np.array([-np.inf, *self.cutpoints, np.inf])[np.searchsorted(self.levels, y, side="right")]
        return special.expit((edges - predictor) / np.sqrt(dispersion))

    def nearest_value(self, y: Array) -> Array:
        levels = np.array(self.levels)
        return levels[np.searchsorted((levels[:-1] + levels[1:]) / 2, y)]

    def background(self, rows: Block, center: Array | float, spread: float) -> Array:
        """No level is an outlier, since each has a cutpoint of its own."""
        return np.full(rows.y.size, -np.inf)

    def marginalized(
        self, predictor: Array, variance: Array, dispersion: Array | float, rows: Block
    ) -> tuple[Array, float]:
        return predictor, 1 / LOGISTIC_VARIANCE

    def can_disperse(self, rows: Block) -> bool:
        return len(self.levels) > 2

    def most_components(self, rows: Block) -> float:
        """As many as binomial components, where a row of L levels stands for L - 1 trials."""
        return float(np.bincount(rows.units, rows.row_weights > 0).max() * len(self.cutpoints) + 1) // 2

    def least_noise(self, spread: float) -> float:
        return LEAST_NOISE

    @property
    def shape(self) -> Array:
        return np.array(self.cutpoints)

    def with_shape(self, shape: Array) -> Self:
        return replace(self, cutpoints=tuple(shape.tolist()))

    def shape_step(self, score: Array, information: Array) -> Array:
        """Newton's step, less its shift and its stretch, which the intercepts and the noise level take.

        It is shortened until no level loses more than half its width.
        """
        if score.size < 3:
            return np.zeros(score.size)
        information = information + 1e-9 * np.trace(information) * np.eye(score.size)
        taken = np.array([np.ones(score.size), self.shape])
        step = (
            np.linalg.solve(information, score) - np.linalg.solve(taken @ information @ taken.T, taken @ score) @ taken
        )
        return step / max(1, (-2 * np.diff(step) / np.diff(self.shape)).max())

    @property
    def n_parameters(self) -> int:
        """The intercept and the noise level stand for two of the cutpoints."""
        return len(self.cutpoints) - 2

    def _codes(self, y: Array) -> Array:
        return np.searchsorted(self.levels, y)
