"""A model and a penalty of one's own: a sparse, non-negative regression whose response is cut off at zero."""

import numpy as np
from scipy.stats import norm

from regem import Schedule, regularized_em
from regem.models import RowQuadratic


class CensoredRegression:
    """y = max(⟨x, β⟩ + N(0, 1), 0). What is hidden is the response before the cut."""

    def quadratic(self, coef, X, y):
        """c = mean of E[uncut response]·x, and G = mean of xxᵀ."""
        mean = X @ coef
        uncut = np.where(y > 0, y, mean - np.exp(norm.logpdf(mean) - norm.logsf(mean)))
        weights = np.full(len(X), 1 / len(X))
        return RowQuadratic(X, weights, (weights * uncut) @ X)


class NonNegativeL1:
    """R(β) = Σ_j β_j, where no β_j is negative."""

    def value(self, coef):
        return coef.sum() if (coef >= 0).all() else np.inf

    def prox(self, coef, strength):
        return np.maximum(coef - strength, 0)


rng = np.random.default_rng(0)
X, truth = rng.normal(size=(400, 600)), np.r_[2.0, 2.0, 2.0, np.zeros(597)]
y = np.maximum(X @ truth + rng.normal(size=400), 0)

schedule = Schedule(initial=1.0, kappa=0.7, delta=0.04)
result = regularized_em(
    CensoredRegression(), X, y, penalty=NonNegativeL1(), start=np.zeros(600), schedule=schedule, n_iter=40
)
print("selected:", np.flatnonzero(result.coef), "estimates:", result.coef[result.coef > 0].round(2))
