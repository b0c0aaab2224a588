"""A sparse regression with known truth, on a table with missing values."""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.datasets.draws import add_factors, chained_normals, sparse_vector


class MissingSample(NamedTuple):
    """X with NaN for its missing entries, y, the true slopes (p,), and X as it was before entries were removed."""

    X: Array
    y: Array
    coef: Array
    X_complete: Array


def make_missing_covariates(
    n_rows: int = 300,
    n_features: int = 500,
    *,
    n_informative: int = 5,
    missing: float = 0.2,
    signal: float = 4.0,
    noise_std: float = 1.0,
    correlation: float = 0.7,
    n_factors: int = 0,
    shared_variance: float = 0.6,
    random_state: int | np.random.Generator | None = 0,
) -> MissingSample:
    """Draw y = ⟨x, β⟩ + noise on standard normal columns, and then remove entries of X completely at random.

    Parameters
    ----------
    n_rows, n_features : int
    n_informative : int
        The nonzero slopes. Their sizes are within a factor of two, and their signs random.
    missing : float
        The probability that an entry is missing.
    signal : float
        The Euclidean norm of the slopes.
    noise_std : float
    correlation : float
        The correlation of neighbouring columns, apart from the factors.
    n_factors : int
        The number of hidden factors that all columns share.
    shared_variance : float
        The share of each column's variance that the factors hold.
    random_state : int, Generator or None

    Returns
    -------
    MissingSample
        With the fields `X`, `y`, `coef` and `X_complete`.
    """
    if not 0 <= missing <= 1:
        raise ValueError(f"missing must be a probability, from 0 to 1; got {missing!r}.")
    generator = np.random.default_rng(random_state)
    X = chained_normals(generator, n_rows, n_features, correlation)
    if n_factors:
        add_factors(generator, X, n_factors, shared_variance)
    coef = sparse_vector(generator, n_features, n_informative, signal)
    y = generator.normal(X @ coef, noise_std)
    return MissingSample(np.where(generator.random(X.shape) < missing, np.nan, X), y, coef, X)
