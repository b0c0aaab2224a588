"""The paper's mixtures: the general ones with two equally likely components, tied to β and -β, and a known σ."""

import numpy as np

from regem.arrays import Array
from regem.clustering.categories import Categories
from regem.clustering.density import Clusters, evaluate_block
from regem.data.block import Block
from regem.data.storage import DenseStorage
from regem.engine.predictive import Predictive
from regem.engine.responsibilities import responsibilities
from regem.families import Gaussian
from regem.models.base import KnownNoiseModel
from regem.solvers.quadratic import DiagonalQuadratic, RowQuadratic, row_products

SIGNS = np.array([1.0, -1.0])
HALVES = np.array([0.5, 0.5])


class SymmetricGaussianMixture(KnownNoiseModel):
    """The Gaussian mixture x = ±β + N(0, σ²I). It takes no y.

    Parameters
    ----------
    noise_std : float
        σ, which is known.
    """

    takes_response = False

    def quadratic(self, coef: Array, X: Array, y: None = None) -> DiagonalQuadratic:
        """c = mean of (r₊ - r₋)·x and G = I, where the responsibilities differ by r₊ - r₋ = tanh(⟨x,β⟩/σ²)."""
        absent, variances = np.empty((0, coef.size)), np.full(coef.size, self.noise_std**2, dtype=np.float64)
        clusters = Clusters(HALVES, np.outer(SIGNS, coef), absent, absent[None], variances[None], np.abs(coef))

        def signed_sum(rows: Array) -> Array:
            block = Block(rows)
            log_density = evaluate_block(clusters, Categories.none(), block)[0].log_density
            shares = responsibilities(log_density, np.log(HALVES)[:, None], block)
            return SIGNS @ shares.rows @ rows

        return DiagonalQuadratic(1.0, DenseStorage(X).sum(signed_sum) / len(X))


class SymmetricMixedRegression(KnownNoiseModel):
    """The mixed regression y = ±⟨x, β⟩ + N(0, σ²).

    For a sparse vector β, X has shape (n, p) and the penalty is `L1`. For a matrix of low rank, X has shape
    (n, p1, p2) and the penalty is `Nuclear`.

    Parameters
    ----------
    noise_std : float
        σ, which is known.
    """

    takes_matrices = True

    def quadratic(self, coef: Array, X: Array, y: Array) -> RowQuadratic:
        """c = mean of (r₊ - r₋)·y·x and G = mean of xxᵀ, where r₊ - r₋ = tanh(y⟨x,β⟩/σ²)."""
        rows, weights = X.reshape(len(X), -1), np.full(len(X), 1 / len(X))
        predictors = np.outer(SIGNS, row_products(rows, coef))
        terms = Predictive(Gaussian(), predictors, self.noise_std**2, HALVES).row_terms(Block(y=y))
        linear = (SIGNS @ terms.rows * y * weights) @ rows
        return RowQuadratic(rows, weights, linear.reshape(coef.shape))
