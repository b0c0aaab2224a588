"""Merits by which columns that carry clusters stand out, before any cluster is known."""

import numpy as np

from regem.arrays import Array
from regem.starts.clusters.sample import Sample
from regem.starts.clusters.views import View

# Correlations are computed for this many columns at a time, so that no p×p array is built.
CORRELATION_BAND = 256


def shape_rankings(view: View) -> tuple[Array, Array]:
    """Two merits from a standardised column's skewness s and kurtosis k, both 0 for a 0/1 or constant column.

    Jarque and Bera's s²/6 + (k - 3)²/24 is raised by a small subgroup far out. 1/(k - s²) is largest, by Pearson's
    inequality, for a column that takes two values.
    """
    squares = view.values**2
    skewness = np.einsum("ij,ij->j", squares, view.values) / len(squares)
    kurtosis = np.einsum("ij,ij->j", squares, squares) / len(squares)
    graded = view.step**2 < view.variance
    return (skewness**2 / 6 + (kurtosis - 3) ** 2 / 24) * graded, graded / np.maximum(kurtosis - skewness**2, 1)


def spread_left(view: View, sample: Sample) -> Array:
    """Each column's spread in its own units, without what the view took out."""
    return np.einsum("ij,ij->j", view.values, sample.values) / len(view.values) * sample.spread


def strong_correlations(view: View) -> Array:
    """Σ_l r_jl⁸ over the other columns l: the markers of a cluster correlate, and the power keeps chance out."""
    n_rows, n_columns = view.values.shape
    strength = np.zeros(n_columns)
    for first in range(0, n_columns, CORRELATION_BAND):
        band = (view.values[:, first : first + CORRELATION_BAND].T / np.float32(n_rows)) @ view.values[:, first:]
        np.fill_diagonal(band, 0)
        band *= band
        band += np.float32(1e-4)  # keeps the powers clear of subnormal numbers, which are slow
        band *= band
        band *= band
        strength[first : first + len(band)] += band.sum(axis=1)
        strength[first + len(band) :] += band[:, len(band) :].sum(axis=0)
    return strength
