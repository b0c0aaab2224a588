"""Principal components and the posterior of hidden factors, which clustering and imputation both need."""

import numpy as np
import scipy.linalg

from regem.arrays import Array

# A subspace iteration carries this many directions beside the wanted ones, which makes those converge faster.
SPARE_DIRECTIONS = 8
# Up to this side a matrix's eigenvectors cost less than an iteration.
LARGEST_EXACT = 150
POWER_STEPS = 3


def principal_components(values: Array, n_components: int, spare: int = SPARE_DIRECTIONS) -> tuple[Array, Array]:
    """The leading left singular vectors (n, ≤ `n_components`) of centred `values`, and the squared singular values.

    The subspace iteration starts from the longest rows and not from random vectors, so that the answer does not depend
    on a seed or on the order of the rows or columns.
    """
    n_rows, n_columns = values.shape
    if n_rows <= LARGEST_EXACT and n_rows <= n_columns:
        return leading_eigenvectors(values @ values.T, n_components)
    if n_columns > LARGEST_EXACT:
        longest = np.argsort(-np.einsum("ij,ij->i", values, values))[: n_components + spare]
        directions = values[longest].T
        for _ in range(POWER_STEPS):
            basis = scipy.linalg.qr(values @ directions, mode="economic", check_finite=False)[0]
            directions = values.T @ basis
        rotation, squares = leading_eigenvectors(directions.T @ directions, n_components)
        return basis @ rotation, squares
    directions, squares = leading_eigenvectors(values.T @ values, n_components)
    return values @ (directions / np.sqrt(squares)), squares


def leading_eigenvectors(gram: Array, count: int) -> tuple[Array, Array]:
    """Largest first, without those whose eigenvalue is only rounding."""
    squares, vectors = np.linalg.eigh(gram)
    count = min(count, int(np.count_nonzero(squares > 10 * np.finfo(gram.dtype).eps * squares[-1])))
    return vectors[:, ::-1][:, :count], squares[::-1][:count]


def count_spikes(squares: Array, total: float, n_rows: int, n_columns: int) -> int:
    """How many of the leading squared singular values are larger than independent columns can make them.

    Each is held against the Marchenko–Pastur edge, σ²(√n + √p + 1)², where σ² is the variance that it and the later
    ones leave of the `total` sum of squares. The 1 allows for the edge's own fluctuation.
    """
    before = np.arange(min(len(squares), n_rows - 2, n_columns - 1))
    squares = squares[: len(before)]
    noise = (total - np.cumsum(squares) + squares) / ((n_rows - 1 - before) * (n_columns - before))
    return int(np.cumprod(squares > noise * (np.sqrt(n_rows - before) + np.sqrt(n_columns - before) + 1) ** 2).sum())


def factor_information(loadings: Array, precision: Array, observed: Array | None) -> Array:
    """The inverse covariance of the factors given a row: I + Σ_j λ_jλ_jᵀ/ψ_j over the row's observed columns.

    `loadings` has shape (p, q) and `precision` is 1/ψ. The result has shape (n, q, q) for a 0/1 array `observed`
    (n, p), and (1, q, q) if nothing is missing.
    """
    weighted, identity = loadings * precision[:, None], np.eye(loadings.shape[1])
    if observed is None:
        return (identity + weighted.T @ loadings)[None]
    return identity + masked_sums(observed, weighted[:, :, None] * loadings[:, None, :])


def masked_sums(mask: Array, symmetric: Array) -> Array:
    """Σ_b mask[a, b]·symmetric[b] for each a, as one matrix product over the lower triangles."""
    size = symmetric.shape[1]
    lower, upper = np.tril_indices(size)
    position = np.empty((size, size), dtype=np.intp)
    position[lower, upper] = position[upper, lower] = np.arange(len(lower))
    return (mask @ symmetric[:, lower, upper])[:, position]
