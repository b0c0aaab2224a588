"""The normal posterior of each subject's effects, and the information that the subject's rows then have left.

Arrays have the K components on their first axis, and the n rows or the G subjects on their last.
"""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.engine.subjects.kernels import along_rows, condition, product, subject_sums


class Effects(NamedTuple):
    """Z, of shape (q, n), whose first row is ones, and a square root Λ of the effects' covariance D = ΛΛᵀ."""

    design: Array
    root: Array

    @property
    def variance(self) -> Array:
        """zᵀDz: what the effects of an unknown subject add to the variance of each row's linear predictor."""
        return np.square(self.root.T @ self.design).sum(axis=0)


class Posterior(NamedTuple):
    """N(means, R·Rᵀ) for the effects of each subject in each component.

    Attributes
    ----------
    subjects : (n,)
        Each row's subject, from 0.
    design : (q, n)
    curvatures : (K, n)
        The diagonal of W.
    information : (K, q, q, G)
        ZᵀWZ.
    roots : (K, q, q, G)
        R.
    means, scores : (K, q, G)
        The posterior means b, and D⁻¹b, which is the sum of the rows' marginal scores times z.
    log_volume : (K, G)
        -½·bᵀD⁻¹b - ½·log|I + ZᵀWZD|, which takes the rows' log-density at b to the subject's marginal one.
    """

    subjects: Array
    design: Array
    curvatures: Array
    information: Array
    roots: Array
    means: Array
    scores: Array
    log_volume: Array

    @classmethod
    def of(cls, effects: Effects, subjects: Array, scores: Array, curvatures: Array) -> "Posterior":
        """The posterior if the rows' log-density is quadratic in ⟨z, b⟩, with these derivatives (K, n) at b = 0."""
        (design, root), size, n_subjects = effects, len(effects.root), int(subjects.max()) + 1
        information = subject_sums(curvatures, design, design, subjects, n_subjects)
        linear = subject_sums(scores, design, design[:1], subjects, n_subjects).reshape(len(scores), size, -1)
        roots, means, linear, determinants = condition(
            np.vstack([np.ascontiguousarray(root), np.eye(size)]), information, linear
        )
        log_volume = (np.square(means[:, size:]).sum(axis=1) + np.log(determinants)) / -2
        roots, means = np.ascontiguousarray(roots[:, :size]), np.ascontiguousarray(means[:, :size])
        return cls(subjects, design, curvatures, information, roots, means, linear, log_volume)

    @property
    def n_subjects(self) -> int:
        return self.means.shape[-1]

    def totals(self, values: Array) -> Array:
        """The sums of `values` (m, n) over each subject's rows."""
        return self.sums(values, self.design[:1])[:, 0]

    def sums(self, values: Array, design: Array | None = None) -> Array:
        """Zᵀ·values for each subject, from shape (m, n) to (m, q, G)."""
        ones, values = self.design[:1], np.ascontiguousarray(values)
        return subject_sums(ones, values, self.design if design is None else design, self.subjects, self.n_subjects)[0]

    def along_rows(self, values: Array) -> Array:
        """⟨z, values⟩ in each row, from shape (..., q, G) to (..., n)."""
        flat = np.ascontiguousarray(values).reshape(-1, *values.shape[-2:])
        return along_rows(flat, self.design, self.subjects).reshape(*values.shape[:-2], -1)

    @property
    def covariances(self) -> Array:
        """P, of shape (K, q, q, G)."""
        return product(self.roots, np.ascontiguousarray(self.roots.swapaxes(1, 2)))

    @property
    def variances(self) -> Array:
        """zᵀPz, the posterior variance of each row's linear predictor, of shape (K, n)."""
        loadings = self.along_rows(self.roots.swapaxes(1, 2))
        return np.einsum("kan,kan->kn", loadings, loadings)

    def crossed(self, columns: Array) -> Array:
        """xᵀWZ for `columns` (m, n), of shape (K, m, q, G)."""
        columns = np.ascontiguousarray(columns)
        return subject_sums(self.curvatures, columns, self.design, self.subjects, self.n_subjects)

    def marginal(self, crossed: Array) -> Array:
        """xᵀV⁻¹Z from xᵀWZ."""
        return crossed - product(crossed, product(self.covariances, self.information))


class Subjects(NamedTuple):
    """The E-step's result for the subjects.

    Attributes
    ----------
    posterior : Posterior
    weights : (K, G)
        Each subject's weight in each component's fit.
    information : (K, q, q, G)
        ZᵀV⁻¹Z.
    gradients : (K, q, q, G)
        Twice the derivative of each subject's log-likelihood in D.
    """

    posterior: Posterior
    weights: Array
    information: Array
    gradients: Array

    @property
    def effects(self) -> Array:
        """Each subject's expected effects, of shape (q, G)."""
        return np.einsum("kag,kg->ag", self.posterior.means, self.weights)

    def absorbed(self, crossed: Array) -> Array:
        """F of shape (K, m, q·G), from xᵀWZ. The effects take FFᵀ off each component's Gram matrix of the columns."""
        factors = product(crossed, self.posterior.roots * np.sqrt(self.weights)[:, None, None])
        return factors.reshape(*factors.shape[:2], -1)

    def absorbed_squares(self, columns: Array) -> Array:
        """What the effects take off the information of each of the `columns` (m, n), of shape (K, m)."""
        factors = self.absorbed(self.posterior.crossed(columns))
        return np.vecdot(factors, factors)

    def absorbed_rows(self, k: int, columns: Array) -> Array:
        """(W - V⁻¹)·x in component k for `columns` (m, n), with the subjects' weights. It has their shape."""
        posterior = self.posterior
        covariances, curvatures = posterior.covariances[k : k + 1] * self.weights[k], posterior.curvatures[k]
        return curvatures * posterior.along_rows(product(posterior.sums(columns * curvatures)[None], covariances)[0])
