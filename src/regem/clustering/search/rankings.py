"""Merits by which columns that carry clusters stand out, before any cluster is known."""

import math
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.clustering.search.sample import SMALLEST_VARIANCE_SHARE, Sample
from regem.clustering.search.views import View
from regem.imputation.partners import Partners, correlation_slabs

# A column's partners are at most this many, of those whose correlation with it passes this many standard errors.
PARTNERS = 12
PARTNER_ERRORS = 3.0
# Noise that a column shares with its neighbours is mostly gone once the nearest this many are regressed out.
NEAREST = 2
# Partners may be copies of each other, or padding. This much ridge keeps their regression defined.
RIDGE = 1e-3
# The partners of this many columns are gathered at a time, which keeps them in the processor's cache.
GATHERED = 32


class Correlations(NamedTuple):
    """For each column j: Σ_l r_jl⁸ over the other columns l, and the `members` of `Partners`."""

    strength: Array
    members: Array


def shape_rankings(view: View) -> tuple[Array, Array]:
    """Two merits from a standardised column's skewness s and kurtosis k, both 0 for a 0/1 or constant column.

    Jarque and Bera's s²/6 + (k - 3)²/24 is raised by a small subgroup far out. The second is `_two_groups`.
    """
    skewness, kurtosis = _shapes(view.values)
    return (skewness**2 / 6 + (kurtosis - 3) ** 2 / 24) * view.graded, _two_groups(skewness, kurtosis) * view.graded


def partner_rankings(view: View, members: Array) -> Array:
    """Two merits (2, p): how much like two groups each column looks with its partners added, and regressed out.

    Correlation alone cannot tell markers from columns that share noise. But adding partners that are markers, or
    regressing out those that share its noise, sharpens a marker's two groups, and leaves noise as normal as it was.
    """
    n_rows = len(view.values)
    # Padding, -1, reads the column of zeros.
    columns, merits = np.vstack([view.values.T, np.zeros(n_rows, dtype=np.float32)]), []
    for first in range(0, len(members), GATHERED):
        group = columns[members[first : first + GATHERED]]
        products, nearest = group @ group[:, :1].mT, group[:, 1 : NEAREST + 1]
        gram = nearest @ nearest.mT + RIDGE * n_rows * np.eye(NEAREST, dtype=np.float32)
        left = group[:, :1] - np.linalg.solve(gram, products[:, 1 : NEAREST + 1]).mT @ nearest
        both = np.vstack([np.sign(products).mT @ group, left])[:, 0].T
        merits.append(_two_groups(*_shapes(both)).reshape(2, -1))
    return np.hstack(merits) * view.graded


def _shapes(values: Array) -> tuple[Array, Array]:
    """The skewness and kurtosis of centred columns."""
    squares = values**2
    variance = np.maximum(squares.mean(axis=0), SMALLEST_VARIANCE_SHARE)
    third, fourth = (np.einsum("ij,ij->j", squares, other) / len(values) for other in (values, squares))
    return third / variance**1.5, fourth / variance**2


def _two_groups(skewness: Array, kurtosis: Array) -> Array:
    """1/(k - s²), which by Pearson's inequality is largest for a column that takes two values."""
    return (kurtosis > 0) / np.maximum(kurtosis - skewness**2, 1)


def spread_left(view: View, sample: Sample) -> Array:
    """Each column's spread in its own units, without what the view took out."""
    return np.einsum("ij,ij->j", view.values, sample.values) / len(view.values) * sample.spread


def correlations(view: View) -> Correlations:
    """The markers of a cluster correlate, and the eighth power keeps chance out of their strength."""
    n_rows, n_columns = view.values.shape
    strength, partners = np.zeros(n_columns), Partners(n_columns, PARTNERS, PARTNER_ERRORS / math.sqrt(n_rows))
    for first, slab in correlation_slabs(view.values.T / np.float32(math.sqrt(n_rows)), n_columns):
        partners.offer(first, slab)
        np.fill_diagonal(slab, 0)
        slab *= slab
        slab += np.float32(1e-4)  # keeps the powers clear of subnormal numbers, which are slow
        slab *= slab
        slab *= slab
        strength[first : first + len(slab)] += slab.sum(axis=1)
        strength[first + len(slab) :] += slab[:, len(slab) :].sum(axis=0)
    return Correlations(strength, partners.members)
