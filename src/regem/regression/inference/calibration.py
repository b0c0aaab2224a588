"""From the information's covariances to those that are reported, and their degrees of freedom."""

from itertools import chain

import numpy as np

from regem.arrays import Array
from regem.regression.inference.information import TINY, Information
from regem.regression.inference.one_step import Steps
from regem.regression.task import Task

# A component with as many coefficients as rows keeps this many degrees of freedom, which gives a Cauchy's tails.
LEAST_FREEDOM = 1.0
SLOPES = slice(1, None)


def calibrate(
    task: Task, information: Information, steps: Steps, penalised: bool, frequencies: bool, columns: slice = SLOPES
) -> tuple[Array, Array, Array]:
    """The covariances (p, K, K), the degrees of freedom (K, p), and the factors (K, p) by which the errors rose.

    The steps are those of the layout's `columns`, of which the first is the intercept.

    Maximum likelihood understates a noise variance by the share of the rows that the coefficients spend.

    In a penalised fit, and under relative weights, the sandwich counts wherever it is the larger, as it is under
    unequal noise or correlation within groups. Alone it would be too small for a column that few rows inform. Its
    excess e over the variance v is known only as well as the units allow, so by Satterthwaite's rule
    (v + e)²/ν = v²/ν_rows + e²/ν_units. The part of v that comes from random effects also rests on the units.
    """
    model = task.model
    index = model.layout.index[: model.n_components, columns]
    tied = index.T[:, :, None] == index.T[:, None, :]
    pooled = tied | (model.noise is not None and model.noise.equal)
    free = np.maximum(pooled @ (information.counts - information.sizes), LEAST_FREEDOM)
    spent = np.maximum(pooled @ information.counts / free, 1)

    plain = np.maximum(np.einsum("jkk->jk", steps.covariance), TINY)
    variance, row_freedom = plain, np.full(free.shape, np.inf)
    if not information.family.has_noise:
        variance = plain * (tied @ information.noise_std**2) / tied.sum(axis=2)
    elif penalised or model.exact:
        variance, row_freedom = plain if penalised else plain * spent, free
    sandwich, unit_freedom = steps.sandwich * spent, free
    if task.rows.groups is not None:
        unit_freedom = np.maximum(tied @ (information.unit_counts - information.unit_sizes), LEAST_FREEDOM)
        unit_spent = np.maximum(tied @ information.unit_counts / unit_freedom, 1)
        sandwich = steps.sandwich * unit_spent
    of_rows = variance
    if task.rows.random is not None:
        slabs = chain([np.ones((1, task.rows.n_rows))], task.design.slabs())
        between = np.vstack([information.subject_shares(slab) for slab in slabs])[columns]
        of_rows = (1 - between) * variance
        variance = of_rows + between * (variance if penalised else plain * unit_spent)
    total = np.maximum(variance, sandwich) if penalised or not frequencies else variance
    share, inflation = of_rows / total, np.sqrt(total / plain)
    freedom = 1 / np.maximum(share**2 / row_freedom + (1 - share) ** 2 / unit_freedom, TINY)
    return steps.covariance * inflation[:, :, None] * inflation[:, None, :], freedom.T, inflation.T
