"""Models: each turns rows into statistics, and statistics into the M-step's quadratic. They hold no data.

The names here are the models of the paper, and what a model of one's own needs, for `regem.regularized_em`.
"""

from regem.models.base import QuadraticModel
from regem.models.isotropic import IsotropicMissingCovariates
from regem.models.symmetric import SymmetricGaussianMixture, SymmetricMixedRegression
from regem.solvers.quadratic import DiagonalQuadratic, GramQuadratic, RowQuadratic

__all__ = [
    "DiagonalQuadratic",
    "GramQuadratic",
    "IsotropicMissingCovariates",
    "QuadraticModel",
    "RowQuadratic",
    "SymmetricGaussianMixture",
    "SymmetricMixedRegression",
]
