"""Simulators of the paper's four models. The defaults are the settings of `regem paper`."""

from typing import NamedTuple, TypeAlias

import numpy as np

from regem.arrays import Array
from regem.datasets.draws import sparse_vector
from regem.datasets.low_rank import make_low_rank_mixture
from regem.datasets.missing import make_missing_covariates
from regem.datasets.regression import make_regression_mixture

Seed: TypeAlias = int | np.random.Generator | None


class PaperData(NamedTuple):
    """X, the response (None for the Gaussian mixture) and β*, which has the shape of a row of X."""

    X: Array
    y: Array | None
    coef: Array


def make_symmetric_clusters(
    n_samples: int = 500,
    n_features: int = 800,
    *,
    n_informative: int = 5,
    signal: float = 5.0,
    noise_std: float = 1.0,
    random_state: Seed = 0,
) -> PaperData:
    """Draw x = ±β* + N(0, σ²I), the data of `SymmetricGaussianMixture`.

    Parameters
    ----------
    n_samples, n_features : int
        n and p.
    n_informative : int
        The number of nonzero entries of β*. They have random places and signs, and sizes within a factor of two.
    signal, noise_std : float
        ‖β*‖ and σ.
    random_state : int, Generator or None
        The seed.

    Returns
    -------
    PaperData
        With the fields `X`, `y` (None) and `coef`.
    """
    rng = np.random.default_rng(random_state)
    coef = sparse_vector(rng, n_features, n_informative, signal)
    return PaperData(rng.normal(np.outer(rng.choice([-1.0, 1.0], n_samples), coef), noise_std), None, coef)


def make_symmetric_regression(
    n_samples: int = 500,
    n_features: int = 800,
    *,
    n_informative: int = 5,
    signal: float = 5.0,
    noise_std: float = 1.0,
    random_state: Seed = 0,
) -> PaperData:
    """Draw y = ±⟨x, β*⟩ + N(0, σ²) with x ~ N(0, I), the sparse data of `SymmetricMixedRegression`.

    The parameters are those of `make_symmetric_clusters`.
    """
    X, y, coef, *_ = make_regression_mixture(
        n_samples,
        n_features,
        n_informative=n_informative,
        weights=(0.5, 0.5),
        signal=signal,
        noise_std=noise_std,
        symmetric=True,
        random_state=random_state,
    )
    return PaperData(X, y, coef[0])


def make_symmetric_low_rank(
    n_samples: int = 600,
    shape: tuple[int, int] = (30, 30),
    *,
    rank: int = 3,
    signal: float = 5.0,
    noise_std: float = 1.0,
    random_state: Seed = 0,
) -> PaperData:
    """Draw y = ±⟨X, β*⟩ + N(0, σ²) for Gaussian matrices X, the low-rank data of `SymmetricMixedRegression`.

    The parameters are those of `make_low_rank_mixture`, whose symmetric case this is.
    """
    X, y, coef, _ = make_low_rank_mixture(
        n_samples, shape, rank=rank, signal=signal, noise_std=noise_std, symmetric=True, random_state=random_state
    )
    return PaperData(X, y, coef[0])


def make_isotropic_missing(
    n_samples: int = 500,
    n_features: int = 800,
    *,
    n_informative: int = 5,
    signal: float = 0.5,
    noise_std: float = 1.0,
    missing: float = 0.2,
    random_state: Seed = 0,
) -> PaperData:
    """Draw y = ⟨x, β*⟩ + N(0, σ²) with x ~ N(0, I) and drop entries of x: the data of `IsotropicMissingCovariates`.

    Each entry becomes NaN with the probability `missing`. The other parameters are those of `make_symmetric_clusters`.
    """
    X, y, coef, _ = make_missing_covariates(
        n_samples,
        n_features,
        n_informative=n_informative,
        missing=missing,
        signal=signal,
        noise_std=noise_std,
        correlation=0.0,
        random_state=random_state,
    )
    return PaperData(X, y, coef)
