"""The paper's regression with missing covariates: a missing entry has mean 0 and variance 1, and σ is known."""

import numpy as np

from regem.arrays import Array
from regem.models.base import KnownNoiseModel
from regem.regression.missing import predictor_variance
from regem.solvers.quadratic import RowQuadratic, row_products


class IsotropicMissingCovariates(KnownNoiseModel):
    """The regression y = ⟨x, β⟩ + N(0, σ²) with x ~ N(0, I), where NaN in X marks a missing entry.

    Parameters
    ----------
    noise_std : float
        σ, which is known.
    """

    takes_missing = True

    def quadratic(self, coef: Array, X: Array, y: Array) -> RowQuadratic:
        """c = mean of y·μ and G = mean of Σ, the moments of x given y and its observed entries.

        With z the mask of missing entries, x₀ the row with zeros there, b = z⊙β and v = σ² + ‖b‖²::

            μ = x₀ + b·(y - ⟨β,x₀⟩)/v        Σ = μμᵀ + diag(z) - bbᵀ/v
        """
        n_rows, missing = len(X), np.isnan(X)
        rows = np.empty((2 * n_rows, coef.size))
        means, corrections = rows[:n_rows], rows[n_rows:]
        means[:], corrections[:] = np.where(missing, 0.0, X), missing
        variances, missing_share = self.noise_std**2 + predictor_variance(corrections, coef), corrections.mean(axis=0)
        corrections *= coef
        means += corrections * ((y - row_products(means, coef)) / variances)[:, None]
        weights = np.concatenate([np.ones(n_rows), -1 / variances]) / n_rows
        return RowQuadratic(rows, weights, y @ means / n_rows, missing_share)
