"""Higher thresholds for columns whose variance lies in a few rows, such as rare mutations.

The usual threshold takes a column's gradient to be normal. If only m rows carry the column, its gradient is the sum
of their m residuals, and has the residuals' own tails. The threshold is raised until noise passes it as rarely as a
normal gradient passes the usual one.
"""

import math

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.data.design import Design
from regem.data.moments import Moments

# Beyond this many standard deviations a column's largest entry says enough about its kurtosis, and it is not read.
RARE_REACH = 7.0
# The bound of `skewed_factors` is minimised over these tilts, and computed at these numbers of carriers.
TILTS = np.geomspace(0.05, 8, 24)
CARRIERS = np.geomspace(1, 4096, 25)


def count_carriers(design: Design, moments: Moments, rows: Block) -> Array | None:
    """Each column's effective number of carriers, n/(kurtosis - 3), or None if no column has heavy tails.

    A 0/1 column with few ones has about as many carriers as ones. A normal column has infinitely many.
    """
    peaks = (moments.reach * design.inverse_scale) ** 2
    kurtosis = np.where(peaks > RARE_REACH**2, peaks, 0)
    doubtful = np.flatnonzero((peaks > 2 * math.log(max(rows.total_weight, 1))) & (kurtosis == 0))
    if doubtful.size:
        source = design.stream(Block(weights=rows.row_weights), doubtful)
        fourth = source.sum(lambda block: block.weights @ np.square(np.square(np.nan_to_num(block.X, copy=False))))
        kurtosis[doubtful] = fourth / moments.observed[doubtful]
    carriers = np.divide(moments.observed, kurtosis - 3, out=np.full(peaks.size, np.inf), where=kurtosis > 3)
    return carriers if carriers.min() < CARRIERS[-1] else None


def skewed_factors(carriers: Array, scores: Array, strength: float) -> Array:
    """The thresholds, over the usual one, for residuals that are distributed as the given scores.

    By Chernoff's bound, the sum of m residuals passes min_t (m·K(t) + L²/2)/t with a probability under exp(-L²/2),
    where K is their cumulant generating function. For normal residuals that is L·√m, the usual threshold.
    """
    standardised = (scores - scores.mean()) / (scores.std() or 1)
    cumulants = np.maximum(_cumulants(standardised), _cumulants(-standardised))
    bounds = ((CARRIERS[:, None] * cumulants + strength**2 / 2) / TILTS).min(axis=1)
    factors = np.maximum(bounds / (strength * np.sqrt(CARRIERS)), 1)
    return np.interp(carriers, CARRIERS, factors, right=1)


def mixture_factors(carriers: Array, n_components: int, strength: float) -> Array:
    """The thresholds in a mixture, over the usual one.

    If all m carriers fall in a component of weight π, the column's variance there is 1/π. Weighing that against its
    chance raises L² by the factor 1 + (1/π - 1)·L²/(4m), and at most by 1/π. A small component has π = 1/(K + 1).
    """
    return np.sqrt(1 + n_components * np.minimum(1, strength**2 / (4 * carriers)))


def _cumulants(values: Array) -> Array:
    top = values.max()
    return np.array([tilt * top + math.log(np.exp(tilt * (values - top)).mean()) for tilt in TILTS])
