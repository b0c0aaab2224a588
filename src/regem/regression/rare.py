"""A higher threshold, in a mixture, for columns whose variance lies in a few rows.

The usual threshold takes a column to have unit variance in every component. If all its m carriers fall in a component
of weight π, its variance there is 1/π, and noise passes with ease. Weighing that gain against its chance raises the
squared threshold L² by about 1 + (1/π - 1)·L²/(4m), and at most by 1/π.
"""

import numpy as np

from regem.arrays import Array
from regem.data.moments import Moments
from regem.regression.layout import Structure

# A column is rare if an entry is this many standard deviations out: a 0/1 column with under 2% of ones, and no normal
# column of any length that fits in memory.
RARE_REACH = 7.0


def carriers(moments: Moments) -> Array | None:
    """Each rare column's sum of squares over its largest square, and infinity for the others. None if none is rare."""
    rare = (moments.std > 0) & (moments.reach > RARE_REACH * moments.std)
    if not rare.any():
        return None
    return np.divide(moments.observed * moments.std**2, moments.reach**2, out=np.full(rare.size, np.inf), where=rare)


def with_rare_columns(structure: Structure, carriers: Array | None, n_components: int, level: float) -> Structure:
    """The structure with those penalty factors, for a smaller component of weight 1/(K + 1).

    The columns of a group share one threshold, which is left as it is.
    """
    if carriers is None or n_components == 1 or structure.symmetric:
        return structure
    factors = np.sqrt(1 + n_components * np.minimum(1, level**2 / (4 * carriers)))
    if structure.groups is not None:
        factors[np.bincount(structure.groups)[structure.groups] > 1] = 1
    if structure.shared is not None:
        factors[structure.shared] = 1
    return structure._replace(factors=factors if structure.factors is None else factors * structure.factors)
