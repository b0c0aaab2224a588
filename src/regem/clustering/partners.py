"""Merits by which markers stand out when they neither vary more than other columns nor lead the components."""

import math

import numpy as np

from regem.arrays import Array
from regem.clustering.sample import SMALLEST_VARIANCE_SHARE, Sample
from regem.imputation.partners import COLUMNS_AT_ONCE, Partners, correlation_slabs

# A column's partners are at most this many, of those whose correlation with it passes three standard errors.
PARTNERS = 12
# Correlating all pairs takes time in proportion to n·p². Beyond this many multiplications, a few seconds' worth, a
# column is correlated only with those near it.
CORRELATION_BUDGET = 1e11


def partner_merits(sample: Sample) -> Array:
    """Three merits (3, p) of each column.

    The markers of a cluster correlate, so the first is the sum of a column's correlations, in their eighth power to
    keep chance out. That cannot tell markers from columns that share noise. But adding partners that are markers, or
    regressing out the nearest two if they share its noise, sharpens a marker's two groups and leaves noise as normal as
    it was. The other merits are how much like two groups the column then looks.
    """
    n_rows, n_columns = sample.values.shape
    strength, members = _correlations(sample.values)
    # Padding, -1, reads the column of zeros.
    lines, merits = np.vstack([sample.values.T, np.zeros(n_rows, dtype=np.float32)]), []
    for some in np.array_split(members, math.ceil(n_columns * PARTNERS / COLUMNS_AT_ONCE)):
        group = lines[some]
        products, nearest = group @ group[:, :1].mT, group[:, 1:3]
        gram = nearest @ nearest.mT + 1e-3 * n_rows * np.eye(2, dtype=np.float32)
        left = group[:, :1] - np.linalg.solve(gram, products[:, 1:3]).mT @ nearest
        merits.append(_two_groups(np.vstack([np.sign(products).mT @ group, left])[:, 0]).reshape(2, -1))
    return np.vstack([strength, np.hstack(merits) / (1 + 2 * np.pi * sample.grain)])


def _two_groups(lines: Array) -> Array:
    """1/(kurtosis - skewness²) of centred lines, which by Pearson's inequality is largest for one with two values."""
    squares = lines**2
    variance = np.maximum(squares.mean(axis=1), SMALLEST_VARIANCE_SHARE)
    third, fourth = (np.einsum("ji,ji->j", squares, other) / lines.shape[1] for other in (lines, squares))
    return (fourth > 0) / np.maximum(fourth / variance**2 - third**2 / variance**3, 1)


def _correlations(values: Array) -> tuple[Array, Array]:
    """For each column j: Σ_l r_jl⁸ over the other columns l, and the `members` of `Partners`."""
    n_rows, n_columns = values.shape
    strength, partners = np.zeros(n_columns), Partners(n_columns, PARTNERS, 3 / math.sqrt(n_rows))
    unit = values.T / np.float32(math.sqrt(n_rows))
    for first, slab in correlation_slabs(unit, int(CORRELATION_BUDGET // values.size)):
        partners.offer(first, slab)
        np.fill_diagonal(slab, 0)
        slab *= slab
        slab += np.float32(1e-4)  # keeps the powers clear of subnormal numbers, which are slow
        slab *= slab
        slab *= slab
        strength[first : first + len(slab)] += slab.sum(axis=1)
        strength[first + len(slab) : first + slab.shape[1]] += slab[:, len(slab) :].sum(axis=0)
    return strength, partners.members
