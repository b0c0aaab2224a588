"""Compiled loops over the rows and the subjects. Subjects lie along the last axis, so that the loops vectorise.

Row i belongs to the subject `subjects[i]`, and `design` is Z, of shape (q, n).
"""

import numpy as np

from regem.arrays import Array, compiled


@compiled
def subject_sums(weights: Array, columns: Array, design: Array, subjects: Array, n_subjects: int) -> Array:
    """Σ_i weights_ki·columns_ji·design_ai over each subject's rows, of shape (K, m, q, G)."""
    sums = np.zeros((weights.shape[0], columns.shape[0], design.shape[0], n_subjects))
    weighted = np.empty(subjects.size)
    for k in range(weights.shape[0]):
        for a in range(design.shape[0]):
            for i in range(subjects.size):
                weighted[i] = weights[k, i] * design[a, i]
            # Neighbouring rows add to the same total and wait for each other, so two columns share a loop.
            for j in range(0, columns.shape[0] - 1, 2):
                first, second, firsts, seconds = columns[j], columns[j + 1], sums[k, j, a], sums[k, j + 1, a]
                for i in range(subjects.size):
                    g = np.uint64(subjects[i])
                    firsts[g] += weighted[i] * first[i]
                    seconds[g] += weighted[i] * second[i]
            if columns.shape[0] % 2:
                last, lasts = columns[-1], sums[k, -1, a]
                for i in range(subjects.size):
                    lasts[np.uint64(subjects[i])] += weighted[i] * last[i]
    return sums


@compiled
def along_rows(values: Array, design: Array, subjects: Array) -> Array:
    """⟨z_i, values of row i's subject⟩, from shape (m, q, G) to (m, n)."""
    products = np.zeros((values.shape[0], subjects.size))
    for j in range(values.shape[0]):
        for a in range(design.shape[0]):
            own, z, totals = values[j, a], design[a], products[j]
            for i in range(subjects.size):
                totals[i] += own[np.uint64(subjects[i])] * z[i]
    return products


@compiled
def product(left: Array, right: Array) -> Array:
    """Each subject's product of two matrices, from shapes (K, a, b, G) and (K, b, c, G) to (K, a, c, G)."""
    products = np.zeros((left.shape[0], left.shape[1], right.shape[2], left.shape[3]))
    for k in range(left.shape[0]):
        for a in range(left.shape[1]):
            for b in range(left.shape[2]):
                for c in range(right.shape[2]):
                    first, second, totals = left[k, a, b], right[k, b, c], products[k, a, c]
                    for g in range(totals.size):
                        totals[g] += first[g] * second[g]
    return products


@compiled
def condition(root: Array, information: Array, linear: Array) -> tuple[Array, Array, Array, Array]:
    """The posterior of b ~ N(0, ΛΛᵀ) under the log-likelihood ⟨c, b⟩ - ½·bᵀAb, for each component and subject.

    Returns a root R of its covariance, its mean, c - A·mean, and |I + ΛᵀAΛ|. The columns of R are those of Λ, made
    orthonormal under the posterior precision by Gram and Schmidt's method, so D need not have an inverse. `root` is Λ
    above the identity, so R and the mean of b come above those of u = Λ⁻¹b.
    """
    n_components, size, _, n_subjects = information.shape
    roots, means = np.empty((n_components, 2 * size, size, n_subjects)), np.zeros((n_components, 2 * size, n_subjects))
    left = linear.copy()
    determinants, images = np.ones((n_components, n_subjects)), np.empty((size, size, n_subjects))
    scales, overlaps = np.empty(n_subjects), np.empty(n_subjects)
    for k in range(n_components):
        for j in range(size):
            # images[j] is A·R_j, so that the overlap of Λ_j with an earlier column l is ⟨Λ_j, images[l]⟩.
            images[j] = 0.0
            for a in range(2 * size):
                roots[k, a, j] = root[a, j]
            for a in range(size):
                for b in range(size):
                    for g in range(n_subjects):
                        images[j, a, g] += information[k, a, b, g] * root[b, j]
            for earlier in range(j + 1):
                overlaps[:] = 0.0
                for a in range(size):
                    for g in range(n_subjects):
                        overlaps[g] += root[a, j] * images[earlier, a, g]
                if earlier < j:
                    _add(roots[k, :, j], -1.0, overlaps, roots[k, :, earlier])
                    _add(images[j], -1.0, overlaps, images[earlier])
            for g in range(n_subjects):
                square = 1 + max(overlaps[g], 0.0)
                determinants[k, g] *= square
                scales[g], overlaps[g] = 1 / np.sqrt(square), 0.0
            for a in range(2 * size):
                for g in range(n_subjects):
                    roots[k, a, j, g] *= scales[g]
            for a in range(size):
                for g in range(n_subjects):
                    images[j, a, g] *= scales[g]
                    overlaps[g] += roots[k, a, j, g] * linear[k, a, g]
            _add(means[k], 1.0, overlaps, roots[k, :, j])
            _add(left[k], -1.0, overlaps, images[j])
    return roots, means, left, determinants


@compiled
def _add(vectors: Array, sign: float, factors: Array, others: Array) -> None:
    """vectors += sign·factors·others, in place, for one vector and one factor a subject."""
    for a in range(vectors.shape[0]):
        for g in range(factors.size):
            vectors[a, g] += sign * factors[g] * others[a, g]
