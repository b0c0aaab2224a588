"""The whole fit of a low-rank mixture: standardise, start, run EM and tune the penalty."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.data.matrices import standardize_matrices
from regem.data.storage import Storage
from regem.models.low_rank import GAUSSIAN, LowRankMixture, Parameters, tie_matrix, tied
from regem.models.noise import NoiseRule
from regem.models.response import Bulk
from regem.selection.low_rank_strength import (
    CONCAVITY,
    Fit,
    GradientNoise,
    choose_by_held_out,
    fit,
    fit_memberships,
    leaves_only_noise,
)
from regem.starts.low_rank import blank_start, cold_start


class Options(NamedTuple):
    """The estimator's options. None stands for "auto" in `alpha` and `n_starts`."""

    penalty: str | None
    alpha: float | None
    symmetric: bool
    equal_noise: bool
    robust: bool
    n_starts: int | None
    max_iter: int
    tol: float


@dataclass(frozen=True)
class Problem:
    """Rows made ready, once for every number of components. `tame` is `block` without the rows of a far y."""

    block: Block
    tame: Block
    bulk: Bulk
    noise: GradientNoise
    options: Options
    generator: np.random.Generator

    @classmethod
    def of(
        cls, storage: Storage, shape: tuple[int, int], rows: Block, options: Options, generator: np.random.Generator
    ) -> "Problem":
        bulk = Bulk.of(GAUSSIAN, rows)
        weights = np.ones(rows.y.size) if rows.weights is None else rows.weights
        design, weights = standardize_matrices(storage, shape, weights, options.robust)
        block = tame = rows._replace(X=design, weights=weights)
        if options.robust:
            block = bulk.with_background(GAUSSIAN, block)
            tame = block._replace(weights=weights * ~bulk.far(GAUSSIAN, rows))
        return cls(block, tame, bulk, GradientNoise.of(block, generator), options, generator)

    def fit(self, n_components: int, init: Parameters | Array | None = None) -> Fit:
        """The fit from `init`, which is parameters in the user's units or responsibilities, or from a cold start."""
        options, model = self.options, self._model(n_components)
        current = fit(model, self.block, self._start(model, init), options.max_iter, options.tol)
        if options.alpha is not None or options.penalty in (None, "mcp") or leaves_only_noise(current, self.noise):
            return current
        return choose_by_held_out(current, self.block, options.max_iter, options.tol, self.generator)

    def _model(self, n_components: int) -> LowRankMixture:
        options, ties = self.options, tie_matrix(n_components, self.options.symmetric)
        floor = self.bulk.noise_floor(self.block, n_components)
        noise = NoiseRule(floor, options.equal_noise, corrected=options.penalty is not None)
        model = LowRankMixture(
            ties, noise, self.noise.spectral, math.inf if options.penalty == "nuclear" else CONCAVITY
        )
        alpha = 0.0 if options.penalty is None else options.alpha
        return model if alpha is None else replace(model, level=alpha, unit=np.ones(ties.shape[1]))

    def _start(self, model: LowRankMixture, init: Parameters | Array | None) -> Parameters:
        if isinstance(init, Parameters):
            coef, intercept = self.block.X.standardized(tied(model.ties, model.free(init)), init.intercept)
            return init._replace(coef=coef, intercept=intercept)
        blank = blank_start(self.tame, len(model.ties), model.noise.floor)
        if init is not None:
            return fit_memberships(model, self.tame, blank, init)
        return cold_start(self.tame, model.ties, model.noise.floor, self.options.n_starts, self.generator)
