"""The paper's choices of Δ and λ_0, and its theorem's bound on the error. All of them are told the true β*."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from regem.arrays import Array
from regem.checks import check_number
from regem.engine.schedule import Schedule
from regem.models import IsotropicMissingCovariates, SymmetricGaussianMixture, SymmetricMixedRegression


class Constants(NamedTuple):
    """What the theorem needs to know of a problem.

    Attributes
    ----------
    curvature : float
        γ_n, the restricted strong concavity of Q on the sample.
    compatibility : float
        Ψ: √s for an s-sparse vector under the l1 norm, and √(2θ) for a matrix of rank θ under the nuclear norm.
    delta : float
        Δ.
    """

    curvature: float
    compatibility: float
    delta: float

    def schedule(self, start_error: float, kappa: float) -> Schedule:
        """The schedule from λ_0 = γ_n·‖β_0 - β*‖/(5Ψ)."""
        check_number("start_error", start_error, 0)
        return Schedule(start_error / self._error_per_strength, kappa, self.delta)

    def error_bound(self, start_error: float, kappa: float, n_iter: int) -> Array:
        """κ^t·‖β_0 - β*‖ + (5Ψ/γ_n)·Δ·(1-κ^t)/(1-κ) for t = 0..T, which is (5Ψ/γ_n)·λ_t.

        It bounds ‖β_t - β*‖ for Algorithm 2 under the theorem's conditions, which are not checked here.
        """
        check_number("n_iter", n_iter, 0, integer=True)
        floor = self._error_per_strength * self.schedule(start_error, kappa).limit
        return floor + kappa ** np.arange(n_iter + 1) * (start_error - floor)

    @property
    def _error_per_strength(self) -> float:
        return 5 * self.compatibility / self.curvature


def table_one(model: object, truth: ArrayLike, n_rows: int) -> Constants:
    """The constants of one of the paper's four models, with the Δ of its Table 1.

    ===========================  ====  ===============================
    model                        γ_n   Δ
    ===========================  ====  ===============================
    Gaussian mixture             1     0.1·(‖β*‖∞ + σ)·√(log p/n)
    mixed regression, sparse     1/3   0.1·(‖β*‖₂ + σ)·√(log p/n)
    mixed regression, low rank   1/20  0.01·(‖β*‖_F + σ)·√((p1+p2)/n)
    missing covariates           1/9   0.2·σ·√(log p/n)
    ===========================  ====  ===============================

    Parameters
    ----------
    model : SymmetricGaussianMixture, SymmetricMixedRegression or IsotropicMissingCovariates
        It gives σ.
    truth : array of shape (p,) or (p1, p2)
        β*. A matrix selects the low-rank regression.
    n_rows : int
        The rows that one step reads: n for Algorithm 1, and ⌊n/T⌋ for Algorithm 2.

    Returns
    -------
    Constants
        With the methods `schedule` and `error_bound`.
    """
    truth = np.asarray(truth, dtype=np.float64)
    check_number("n_rows", n_rows, 1, integer=True)
    if not (np.isfinite(truth).all() and truth.any()):
        raise ValueError("truth must be finite, and not all zero.")
    norm, root_sparsity = float(np.linalg.norm(truth)), math.sqrt(np.count_nonzero(truth))
    rate = math.sqrt(math.log(truth.size) / n_rows)
    match model, truth.ndim:
        case SymmetricGaussianMixture(noise_std=noise_std), 1:
            return Constants(1.0, root_sparsity, 0.1 * (float(np.abs(truth).max()) + noise_std) * rate)
        case SymmetricMixedRegression(noise_std=noise_std), 1:
            return Constants(1 / 3, root_sparsity, 0.1 * (norm + noise_std) * rate)
        case SymmetricMixedRegression(noise_std=noise_std), 2:
            delta = 0.01 * (norm + noise_std) * math.sqrt(sum(truth.shape) / n_rows)
            return Constants(1 / 20, math.sqrt(2 * np.linalg.matrix_rank(truth)), delta)
        case IsotropicMissingCovariates(noise_std=noise_std), 1:
            return Constants(1 / 9, root_sparsity, 0.2 * noise_std * rate)
    raise ValueError(f"Table 1 has no row for the model {type(model).__name__} with a truth of shape {truth.shape}.")
