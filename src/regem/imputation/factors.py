"""Factor analysis of a standardised table with missing entries: x = μ + Λf + e, f ~ N(0, I), e_j ~ N(0, ψ_j)."""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array, compiled
from regem.engine.linear_algebra import SPARE_DIRECTIONS, factor_information, masked_sums, principal_components

MAX_FACTORS = 32  # The work on a row grows with the square; neighbours pick up the structure beyond.
ROWS_PER_FACTOR = 5  # With fewer observed entries for each loading, its noise outweighs what it predicts.
SCARCE_ROWS = 10  # With fewer observed entries for each loading, a column's loadings are shrunk.
PROMINENCE = 2.0  # A factor's eigenvalue is at least this many times a late one. That of mere noise is not.
MIN_UNIQUENESS = 1e-4  # Keeps a duplicated column from pinning a factor with infinite precision.
MAX_SWEEPS = 12
SETTLED = 0.02  # Stop when a sweep lowers the mean log uniqueness by less.


class Factors(NamedTuple):
    """The parameters μ (p,), Λ (p, r) and ψ (p,). With r = 0 the columns are independent."""

    offset: Array
    loadings: Array
    uniqueness: Array


def no_factors(n_columns: int) -> Factors:
    """Independent columns of mean 0 and variance 1."""
    return Factors(np.zeros(n_columns), np.zeros((n_columns, 0)), np.ones(n_columns))


def factor_posterior(factors: Factors, values: Array, observed: Array) -> tuple[Array, Array]:
    """Each row's scores f_i (n, r) and their covariance S_i (n, r, r), given its observed entries.

    S_i = (I + Σ_j λ_jλ_jᵀ/ψ_j)⁻¹ and f_i = S_i·Σ_j λ_j(x_ij - μ_j)/ψ_j, with sums over the observed j.
    `values` holds zeros where the 0/1 array `observed` does.
    """
    weighted = factors.loadings / factors.uniqueness[:, None]
    covariance = np.linalg.inv(factor_information(factors.loadings, 1 / factors.uniqueness, observed))
    evidence = values @ weighted - observed @ (weighted * factors.offset[:, None])
    return np.matmul(covariance, evidence[:, :, None])[:, :, 0], covariance


def split_missing(block: Array, dtype: type = np.float64) -> tuple[Array, Array]:
    """The block with zeros for its missing entries, and its 0/1 array of observed entries."""
    values: Array = np.array(block, dtype=dtype, order="C")
    return values, _zero_missing(values.ravel()).reshape(values.shape)


def unit_columns(table: Array) -> Array:
    """The table's columns as float32 rows (p, n) of length 1, with zeros for the missing entries."""
    unit, _ = split_missing(table.T, np.float32)
    unit /= np.maximum(np.sqrt(np.einsum("ji,ji->j", unit, unit)), np.finfo(np.float32).tiny)[:, None]
    return unit


def most_factors(n_rows: int, n_columns: int) -> int:
    """The largest rank to try. The square root keeps the (p, r, r) sums about as large as the sample."""
    return min(MAX_FACTORS, n_rows // ROWS_PER_FACTOR, n_columns // 2, int(1.5 * np.sqrt(n_rows)))


def prominent_scores(table: Array, most: int) -> Array:
    """Scores (n, ≤ most) on the principal components of a table with NaN that stand clear of the later ones."""
    size = min(most + SPARE_DIRECTIONS, len(table))
    basis, eigenvalues = principal_components(unit_columns(table).T, size, spare=0)
    # The late eigenvalue lies three quarters of the way down, and is 0 if the table's rank ends before that.
    late = max(eigenvalues[size - 1 - size // 4 :].max(initial=0), MIN_UNIQUENESS)
    rank = min(most, int(np.count_nonzero(eigenvalues > PROMINENCE * late)))
    return basis[:, :rank].astype(np.float64) * np.sqrt(len(table))


def fit_factors(sample: Array, scores: Array) -> Factors:
    """Fit a standardised sample with NaN by alternating regressions, from a guess (n, r) at its scores."""
    values, observed = split_missing(sample)
    factors = _regress_columns(values, observed, scores, np.zeros((*scores.shape, scores.shape[1])))
    for _ in range(MAX_SWEEPS):
        previous = factors
        factors = _regress_columns(values, observed, *factor_posterior(factors, values, observed))
        if np.log(previous.uniqueness / factors.uniqueness).mean() < SETTLED:
            break
    return factors


def take_out(factors: Factors, sample: Array) -> tuple[Array, Array]:
    """The sample's scores (n, r), and its residuals x - μ - Λf below r extra rows.

    Scores that were fitted to a row shrink its residuals and make them oppose each other, by λ_jᵀSλ_k. The extra
    rows put that back into any covariance computed from the residuals.
    """
    values, observed = split_missing(sample)
    scores, covariance = factor_posterior(factors, values, observed)
    counts = observed.sum(axis=0)
    mean_covariance = masked_sums(observed.T, covariance) / np.maximum(counts, 1)[:, None, None]
    root = np.linalg.cholesky(mean_covariance + 1e-12 * np.eye(scores.shape[1]))
    absorbed = np.einsum("jab,ja->bj", root, factors.loadings) * counts / np.sqrt(len(sample))
    residuals = np.concatenate([absorbed, sample], dtype=np.float32)
    residuals[len(absorbed) :] -= np.column_stack([scores, np.ones(len(sample))]) @ np.vstack(
        [factors.loadings.T, factors.offset]
    )
    return scores, residuals


def _regress_columns(values: Array, observed: Array, scores: Array, covariance: Array) -> Factors:
    """Regress each column on g = (f, 1): (λ_j, μ_j) = (Σ_i E[g_i g_iᵀ])⁻¹·Σ_i x_ij·g_i over its observed rows.

    The scores are whitened first, which spares the many sweeps that their scale would otherwise take to settle.
    A column with few observed entries takes the spread of all columns' loadings as a prior, and one with hardly any
    stays independent of the factors.
    """
    n_rows, rank = scores.shape
    scores = scores - scores.mean(axis=0)
    whiten = np.linalg.inv(np.linalg.cholesky(scores.T @ scores / n_rows + covariance.mean(axis=0)))
    design = np.column_stack([scores @ whiten.T, np.ones(n_rows)])
    moments = design[:, :, None] * design[:, None, :]
    moments[:, :rank, :rank] += whiten @ covariance @ whiten.T
    gram, cross = masked_sums(observed.T, moments), values.T @ design
    counts, squares = gram[:, rank, rank], np.einsum("ij,ij->j", values, values)
    fitted = (counts > 2 * (rank + 1)) & (squares > 0)
    solution, uniqueness = np.zeros_like(cross), np.ones(len(cross))
    solution[fitted] = np.linalg.solve(gram[fitted] + MIN_UNIQUENESS * np.eye(rank + 1), cross[fitted, :, None])[..., 0]
    uniqueness[fitted] = (squares - np.einsum("jk,jk->j", solution, cross))[fitted] / (counts[fitted] - rank - 1)
    uniqueness = np.maximum(uniqueness, MIN_UNIQUENESS)
    if (scarce := fitted & (counts < SCARCE_ROWS * (rank + 1))).any():
        loadings, prior = solution[fitted, :rank], np.zeros((rank + 1, rank + 1))
        prior[:rank, :rank] = np.linalg.inv(loadings.T @ loadings / len(loadings) + MIN_UNIQUENESS * np.eye(rank))
        ridged = gram[scarce] + uniqueness[scarce, None, None] * prior
        solution[scarce] = np.linalg.solve(ridged, cross[scarce, :, None])[..., 0]
    return Factors(solution[:, rank].copy(), solution[:, :rank].copy(), uniqueness)


@compiled
def _zero_missing(values: Array) -> Array:
    """Zero the NaN in place and return the 0/1 array of observed entries. A branch here would often be mispredicted."""
    observed = np.empty_like(values)
    for i in range(len(values)):
        present = values[i] == values[i]
        observed[i], values[i] = present, values[i] if present else 0
    return observed
