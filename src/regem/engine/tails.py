"""Whether the far residuals of a regression are wild rows, or the tail of its noise."""

import math

import numpy as np
from scipy.special import ndtr

from regem.arrays import Array
from regem.data.block import Block
from regem.regression.model import Parameters
from regem.regression.task import Task

# If the background takes more than this share of the rows, they are not wild: the noise is just not the family's.
MOST_WILD_SHARE = 0.1
# The shoulder of the noise, in standard deviations: rare for a normal, and short of where the background takes over.
SHOULDER = (2.8, 4.5)
# The shoulder is crowded if it holds this many standard errors more rows than normal noise would put there.
CROWDED = 3.0
# Under heavy tails the background's log-density falls by this much, so that a row is wild from about 10 standard
# deviations on. Trimming at 4.5 would cut off the rows that a regression for the mean most needs.
HEAVY_TAIL_FAINTNESS = 40.0


def too_many_wild(counts: Array, rows: Block) -> bool:
    """Whether components that hold `counts` of the rows leave the background more than its share."""
    return bool(counts.sum() < (1 - MOST_WILD_SHARE) * rows.total_weight)


def has_heavy_tails(task: Task, columns: Array, parameters: Parameters) -> bool:
    """Whether the shoulder of a one-component Gaussian fit is crowded. Wild rows alone leave it nearly empty."""
    model = task.model.on(columns)

    def counts(block: Block) -> Array:
        terms = model.row_terms(parameters, block._replace(distrust=None))
        squares = terms.deviances if terms.discounts is None else terms.deviances * terms.discounts
        return shoulder_counts(squares[0] / parameters.noise_std[0] ** 2, terms.rows[0])

    return is_crowded(task.source(columns).sum(counts))


def shoulder_counts(squares: Array, weights: Array) -> Array:
    """The rows on the shoulder and all rows, from the squared residuals in standard deviations. They add up."""
    sizes = np.sqrt(squares)
    return np.array([weights @ ((sizes > SHOULDER[0]) & (sizes < SHOULDER[1])), weights.sum()])


def is_crowded(counts: Array) -> bool:
    found, n_rows = counts
    expected = 2 * ndtr(-SHOULDER[0]) * n_rows
    return bool(found > expected + CROWDED * math.sqrt(expected))
