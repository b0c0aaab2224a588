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


def sparse_vector(generator: np.random.Generator, size: int, n_nonzero: int, norm: float) -> Array:
    """A vector of the given norm, whose nonzeros have random places and signs, and sizes within a factor of two."""
    if not 1 <= n_nonzero <= size:
        raise ValueError(f"The number of informative features must be from 1 to {size}; got {n_nonzero}.")
    values = generator.uniform(1, 2, n_nonzero) * generator.choice([-1, 1], n_nonzero)
    vector = np.zeros(size)
    vector[generator.choice(size, n_nonzero, replace=False)] = norm * values / np.linalg.norm(values)
    return vector
