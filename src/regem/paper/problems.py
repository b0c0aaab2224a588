"""The four simulated problems of the experiments, and one trial of each. The settings are ours, not the paper's."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.datasets.paper import (
    PaperData,
    make_isotropic_missing,
    make_symmetric_clusters,
    make_symmetric_low_rank,
    make_symmetric_regression,
)
from regem.models import IsotropicMissingCovariates, QuadraticModel, SymmetricGaussianMixture, SymmetricMixedRegression
from regem.paper.algorithm import Iterates, regularized_em
from regem.paper.theory import Constants, table_one
from regem.penalties import L1, Nuclear, Penalty

N_ITER = 7
# Within the theorem's range, which ends at 3/4.
KAPPA = 0.7
# The start's distance from β*, as a share of ‖β*‖. It lies outside the theorem's ball.
START_RADIUS = 0.5
SPARSITY = 5
RANK = 3


@dataclass(frozen=True)
class PaperProblem:
    """A model with its simulator, called as ``simulate(n, p, random_state=...)``, and the sizes to try.

    The theory's error depends on n and p only through the rescaled sample size, n/complexity(p). The rate experiment
    crosses `dimensions` with `rescaled_sizes`, and the others use `n_rows` and `dimension`.
    """

    name: str
    model: QuadraticModel
    simulate: Callable[..., PaperData]
    penalty: Penalty = field(default_factory=L1)
    n_rows: int = 500
    dimension: int = 800
    dimensions: tuple[int, ...] = (200, 400, 800)
    rescaled_sizes: tuple[float, ...] = (10, 15, 20, 30, 45)
    complexity: Callable[[int], float] = lambda p: SPARSITY * math.log(p)
    rescaling: str = "n/(s log p)"


PROBLEMS = (
    PaperProblem(
        "Gaussian mixture", SymmetricGaussianMixture(), partial(make_symmetric_clusters, n_informative=SPARSITY)
    ),
    PaperProblem(
        "Sparse regression", SymmetricMixedRegression(), partial(make_symmetric_regression, n_informative=SPARSITY)
    ),
    PaperProblem(
        "Low-rank regression",
        SymmetricMixedRegression(),
        lambda n, p, random_state: make_symmetric_low_rank(n, (p, p), rank=RANK, random_state=random_state),
        penalty=Nuclear(),
        n_rows=600,
        dimension=30,
        dimensions=(25, 30, 35),
        rescaled_sizes=(6, 8, 11, 15, 20),
        complexity=lambda p: RANK * p,
        rescaling="n/(θp)",
    ),
    PaperProblem(
        "Missing covariates", IsotropicMissingCovariates(), partial(make_isotropic_missing, n_informative=SPARSITY)
    ),
)


def start_near(truth: Array, radius: float, rng: np.random.Generator) -> Array:
    """A point drawn uniformly from the sphere of that radius around β*."""
    direction = rng.standard_normal(truth.shape)
    return truth + radius * direction / np.linalg.norm(direction)


class Trial(NamedTuple):
    """One draw of a problem's data, and a start."""

    problem: PaperProblem
    data: PaperData
    start: Array

    @classmethod
    def draw(cls, problem: PaperProblem, n_rows: int, dimension: int, seed: list[int]) -> "Trial":
        rng = np.random.default_rng([*seed, n_rows, dimension])
        data = problem.simulate(n_rows, dimension, random_state=rng)
        return cls(problem, data, start_near(data.coef, START_RADIUS * float(np.linalg.norm(data.coef)), rng))

    @property
    def signal(self) -> float:
        """‖β*‖, which the errors are shares of."""
        return float(np.linalg.norm(self.data.coef))

    def constants(self, n_rows: int) -> Constants:
        return table_one(self.problem.model, self.data.coef, n_rows)

    def run(self, n_rows: int, n_iter: int = N_ITER, resample: bool = False) -> Iterates:
        """The algorithm on the first `n_rows` rows, with Table 1's schedule for the rows that one step reads."""
        X, y, _ = self.data
        constants = self.constants(n_rows // n_iter if resample else n_rows)
        return regularized_em(
            self.problem.model,
            X[:n_rows],
            None if y is None else y[:n_rows],
            penalty=self.problem.penalty,
            start=self.start,
            schedule=constants.schedule(START_RADIUS * self.signal, KAPPA),
            n_iter=n_iter,
            resample=resample,
        )

    def errors(self, iterates: Iterates, target: Array | None = None) -> Array:
        """‖β_t - target‖/‖β*‖ for each t. The target is β* unless given."""
        return iterates.distances(self.data.coef if target is None else target) / self.signal
