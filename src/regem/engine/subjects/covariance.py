"""The M-step of the effects' covariance D.

Plain EM crawls, above all where a variance is truly 0. This is Fisher's scoring instead, kept among the covariance
matrices by projection. With B = ZᵀV⁻¹Z and a = D⁻¹b for each subject, the gradient in D is ½·Σ (aaᵀ - B) and the
information is ½·Σ B⊗B. In a balanced panel one step reaches the maximum, also where that is at 0.
"""

import math
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.engine.subjects.posterior import Subjects

# A direction with under this share of the largest information is one that the subjects say nothing about.
UNSEEN = 1e-12
# The effects start with this standard deviation, in the natural unit of the linear predictor.
FIRST_STD = 0.5
# A Poisson count of mean B has a square whose variance is 2B² + B. The term in B counts this many times against the
# first, since the intercept's step corrects the same mean.
KURTOSIS = 1.5


def first_root(n_effects: int, unit: float) -> Array:
    return FIRST_STD * unit * np.eye(n_effects)


def root_of(covariance: Array) -> Array:
    """A square root of the nearest covariance matrix."""
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(values, 0))


class CovarianceSums(NamedTuple):
    """Sums over the subjects: of their weights (K,), and of aaᵀ - B, B and B⊗B."""

    counts: Array
    gradient: Array
    first: Array
    second: Array

    @classmethod
    def of(cls, subjects: Subjects) -> "CovarianceSums":
        _, weights, information, gradients = subjects
        size = information.shape[1]
        flat = information.reshape(len(weights), size**2, -1)
        weighted = flat * weights[:, None]
        second = (weighted @ flat.mT).sum(axis=0).reshape(size, size, size, size).swapaxes(1, 2)
        gradient, first = np.einsum("kabg,kg->ab", gradients, weights), weighted.sum(axis=(0, 2))
        return cls(weights.sum(axis=1), gradient, first.reshape(size, size), second.reshape(size**2, size**2))

    def step(
        self, root: Array, spent: Array | float = 0.0, noise_change: float = 0.0, coarseness: float = 0.0
    ) -> Array:
        """The root of the next D.

        `spent` is what fitting the coefficients takes out of Σ aaᵀ. Adding it back gives restricted maximum likelihood.
        `noise_change` is the relative change of σ² in the same step, whose part of the variance D must not take too.
        `coarseness` is 0 for a Gaussian response, and otherwise the information of one event, such as a count of 1.
        """
        covariance, (whiten, restore) = root @ root.T, self._whitening
        overlap = self.first - (self.second @ covariance.ravel()).reshape(covariance.shape)
        gradient = self.gradient + spent - noise_change * overlap
        # Under the metric of the mean B the information is near a multiple of I, and its largest value bounds the step.
        both = (whiten[:, None, :, None] * whiten[None, :, None, :]).reshape(self.second.shape)
        largest = max(np.linalg.eigvalsh(both.T @ self.second @ both)[-1], UNSEEN)
        if coarseness:
            # A subject with few events has a score far from normal, whose square varies more than B⊗B says.
            unknown = max(overlap[0, 0], 0) / max(self.first[0, 0], UNSEEN * coarseness)
            largest *= 1 + KURTOSIS * coarseness * unknown**2 * self.first[0, 0] / (self.second[0, 0] + math.ulp(0))
        return whiten @ root_of(restore.T @ covariance @ restore + whiten.T @ gradient @ whiten / largest)

    @property
    def per_parameter(self) -> float:
        """BIC's charge for one parameter of D, of which each subject is one observation."""
        return math.log(max(self.counts.sum(), 2)) / 2

    def price(self, root: Array) -> float:
        """The criterion's charge for D. A direction in which subjects hardly differ costs no more than it gains.

        A direction that has the share ρ of the variance of the subjects' own estimates gains about
        ½·G·(ρ/(1 - ρ) + log(1 - ρ)), and the j-th largest of q has q - j + 1 parameters.
        """
        n_subjects = self.counts.sum()
        shares = np.clip(np.linalg.eigvalsh(root.T @ self.first @ root) / max(n_subjects, 1), 0, 1 - UNSEEN)
        gains = n_subjects / 2 * (shares / (1 - shares) + np.log1p(-shares))
        return float(np.minimum(gains, self.per_parameter * np.arange(1, len(root) + 1)).sum())

    @property
    def _whitening(self) -> tuple[Array, Array]:
        """U with Uᵀ(ΣB)U = I, and U⁻ᵀ."""
        values, vectors = np.linalg.eigh(self.first)
        sizes = np.sqrt(np.maximum(values, max(UNSEEN * values[-1], math.ulp(0) ** 0.5)))
        return vectors / sizes, vectors * sizes


def spent_by_columns(subjects: Subjects, crossed: Array, information: Array) -> Array:
    """What one coefficient takes out of Σ aaᵀ, for each component and column: Σ_g ZᵀV⁻¹x·xᵀV⁻¹Z over xᵀV⁻¹x.

    Its inner product with D is the share of the coefficient's degree of freedom that comes from the subjects: near 1
    for a column that is constant within them. `crossed` is xᵀWZ, and the result has shape (K, m, q, q).
    """
    marginal = subjects.posterior.marginal(crossed) * subjects.weights[:, None, None]
    return marginal @ marginal.mT / np.maximum(information, np.finfo(float).tiny)[:, :, None, None]
