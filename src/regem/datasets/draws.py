"""Random columns and coefficients that several simulators use."""

import numpy as np

from regem.arrays import Array


def chained_normals(generator: np.random.Generator, n_rows: int, n_columns: int, correlation: float) -> Array:
    """Standard normal columns, of which those d apart have the correlation `correlation`**d."""
    X = generator.standard_normal((n_rows, n_columns))
    if correlation:
        for column in range(1, n_columns):
            X[:, column] = correlation * X[:, column - 1] + np.sqrt(1 - correlation**2) * X[:, column]
    return X


def add_factors(generator: np.random.Generator, X: Array, n_factors: int, shared_variance: float) -> None:
    """Give that share of the variance of X's standard normal columns to common factors, in place."""
    loadings = generator.standard_normal((n_factors, X.shape[1]))
    loadings *= np.sqrt(shared_variance / (loadings**2).sum(axis=0))
    X *= np.sqrt(1 - shared_variance)
    X += generator.standard_normal((len(X), n_factors)) @ loadings


def sparse_vector(generator: np.random.Generator, size: int, n_nonzero: int, norm: float) -> Array:
    """A vector of the given norm, whose nonzeros have random places and signs, and sizes within a factor of two."""
    if not 1 <= n_nonzero <= size:
        raise ValueError(f"The number of informative features must be from 1 to {size}; got {n_nonzero}.")
    values = generator.uniform(1, 2, n_nonzero) * generator.choice([-1, 1], n_nonzero)
    vector = np.zeros(size)
    vector[generator.choice(size, n_nonzero, replace=False)] = norm * values / np.linalg.norm(values)
    return vector
