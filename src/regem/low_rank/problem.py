"""From the matrices and the user's options to the model and the rows that EM runs on."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.data.matrices import standardize_matrices
from regem.data.moments import column_moments
from regem.data.storage import Storage
from regem.engine.noise import NoiseRule
from regem.engine.outliers import Background, high_leverage_rows
from regem.engine.subjects.request import NO_EFFECTS, RandomChoice
from regem.engine.tuning import Concave, Convex, FixedLambdas, GivenAlpha, SelfTuned, Tuning, Unpenalised
from regem.families import Gaussian
from regem.families.choice import rounding_step
from regem.low_rank.model import GAUSSIAN, LowRankMixture, tie_matrix
from regem.low_rank.strength import draw_noise, noise_bound

# The number of random combinations of the entries on which their information beside a random intercept is measured.
PROBES = 16


class LowRankOptions(NamedTuple):
    """The user's choices. `n_starts` is None where it is left to the data."""

    tuning: Tuning
    symmetric: bool
    equal_noise: bool
    robust: bool
    frequency_weights: bool
    n_starts: int | None
    max_iter: int
    tol: float
    random_effects: RandomChoice = NO_EFFECTS


@dataclass(frozen=True)
class LowRankProblem:
    """The rows made ready, once for every number of components.

    `rows` has the standardised matrices as its X, and the `background` if there is one. `usual` is the same block
    with no weight on the rows whose y is extreme in itself. `probes` are the model's, and None unless the subjects
    may have a random intercept.
    """

    rows: Block
    usual: Block
    bulk: Background
    background: Background | None
    noise_draws: Array
    options: LowRankOptions
    probes: Array | None = None

    @classmethod
    def of(
        cls,
        storage: Storage,
        shape: tuple[int, int],
        rows: Block,
        options: LowRankOptions,
        generator: np.random.Generator,
    ) -> "LowRankProblem":
        robust = options.robust and not isinstance(options.tuning, Unpenalised)
        bulk, moments = Background.of(GAUSSIAN, rows), column_moments(storage, rows.row_weights)
        absurd = high_leverage_rows(storage, moments) & robust
        weights = rows.row_weights * ~absurd
        design, weights = standardize_matrices(storage, shape, weights, robust, None if absurd.any() else moments)
        rows = usual = rows._replace(X=design, weights=weights)
        # A response with two values has no outliers, however rare one of them is.
        background = bulk if robust and np.unique(rows.y).size > 2 else None
        if background is not None:
            rows = background.added_to(GAUSSIAN, rows)
            usual = rows.without(background.extreme(GAUSSIAN, rows))
        problem = cls(rows, usual, bulk, background, draw_noise(rows, generator), options)
        if options.random_effects.first(rows, GAUSSIAN, isinstance(options.tuning, SelfTuned)) is None:
            return problem
        return replace(problem, probes=design.multiply(generator.standard_normal((PROBES, *shape))))

    def model(self, n_components: int) -> LowRankMixture:
        """A mixture's noise is at least that of the rounding of y, or a component would settle on one value."""
        options, tuning, ties = self.options, self.options.tuning, tie_matrix(n_components, self.options.symmetric)
        step = rounding_step(self.rows.y[self.rows.row_weights > 0]) if n_components > 1 else 0.0
        floor = Gaussian(step).least_noise(self.bulk.spread)
        noise = NoiseRule(floor, options.equal_noise, corrected=not isinstance(tuning, Unpenalised))
        form = Convex() if isinstance(tuning, Unpenalised) or tuning.penalty == "nuclear" else Concave()
        model = LowRankMixture(ties, noise, noise_bound(self.noise_draws, 2), form, probes=self.probes)
        if isinstance(tuning, SelfTuned):
            return model
        alpha = tuning.alpha if isinstance(tuning, GivenAlpha) else 0.0
        return replace(model, strength=alpha, unit=FixedLambdas(np.ones(ties.shape[1])))
