"""Simulated mixtures of regressions on matrices."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regem.arrays import Array


class LowRankData(NamedTuple):
    """Matrices X (n, p1, p2), the response, the components' coefficients (K, p1, p2) and each row's component."""

    X: Array
    y: Array
    coef: Array
    labels: Array


def make_low_rank_mixture(
    n_samples: int = 600,
    shape: tuple[int, int] = (10, 14),
    n_components: int = 2,
    *,
    rank: int = 2,
    signal: float = 5.0,
    noise_std: float | Sequence[float] = 1.0,
    weights: Sequence[float] | None = None,
    intercepts: float | Sequence[float] = 0.0,
    symmetric: bool = False,
    correlation: float = 0.0,
    random_state: int | np.random.Generator | None = 0,
) -> LowRankData:
    """Draw y = b_k + ⟨X, B_k⟩ + noise, for Gaussian matrices X and a hidden component k.

    Parameters
    ----------
    n_samples : int
        The number of matrices.
    shape : (int, int)
        Their shape.
    n_components : int
        The number of components.
    rank : int
        The rank of each B_k. Its singular values are equal and its singular vectors random.
    signal : float
        The Frobenius norm of each B_k.
    noise_std, intercepts : float or sequence of float
        One value for all components, or one for each.
    weights : sequence of float, optional
        The components' relative sizes; equal by default.
    symmetric : bool
        Make B_2 = -B_1.
    correlation : float
        The correlation of neighbouring entries of X, along both rows and columns.
    random_state : int, Generator or None
        The seed.

    Returns
    -------
    LowRankData
        With the fields `X`, `y`, `coef` and `labels`.
    """
    if not 1 <= rank <= min(shape):
        raise ValueError(f"rank must lie between 1 and {min(shape)} for matrices of shape {shape}; got {rank}.")
    if symmetric and n_components != 2:
        raise ValueError(f"symmetric=True needs two components, but n_components is {n_components}.")
    if not -1 < correlation < 1:
        raise ValueError(f"correlation must lie strictly between -1 and 1; got {correlation}.")
    shares = np.ones(n_components) if weights is None else np.asarray(weights, dtype=float)
    if shares.shape != (n_components,):
        raise ValueError(f"weights needs one value for each of the {n_components} components.")
    rng = np.random.default_rng(random_state)
    left, right = (np.linalg.qr(rng.standard_normal((n_components, side, rank)))[0] for side in shape)
    coef = left @ right.mT * (signal / np.sqrt(rank))
    if symmetric:
        coef[1] = -coef[0]
    X = rng.standard_normal((n_samples, *shape))
    for view in (X, X.mT) if correlation else ():
        for j in range(1, view.shape[1]):
            view[:, j] = correlation * view[:, j - 1] + np.sqrt(1 - correlation**2) * view[:, j]
    labels = rng.choice(n_components, n_samples, p=shares / shares.sum())
    means = np.tensordot(X, coef, ((1, 2), (1, 2))) + np.asarray(intercepts)
    y = (means + np.asarray(noise_std) * rng.standard_normal((n_samples, 1)))[np.arange(n_samples), labels]
    return LowRankData(X, y, coef, labels)
