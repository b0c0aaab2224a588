"""What a subject's other rows say of a missing entry.

A trait such as sex is the same in all of a subject's rows. Filled from its own row alone it would seem to change from
visit to visit while y does not, which is strong evidence against any effect of it.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from regem.arrays import Array
from regem.data.design import Design

# A column that never varies within a subject keeps this share of its variance there, so that precisions stay finite.
LEAST_WITHIN = 1e-8


def intraclass_correlations(design: Design, subjects: Array) -> Array:
    """The share of each standardised column's variance that lies between subjects.

    It is all of it for a column that is recorded only once for each subject.
    """
    within = []
    for columns in design.in_slabs(np.arange(design.shape[1])):
        values = design.take(None, columns)
        observed, values = ~np.isnan(values), np.nan_to_num(values, copy=False)
        counts, sums = _by_subject(observed * 1.0, subjects), _by_subject(values, subjects)
        squares = (values**2).sum(axis=0) - (sums**2 / np.maximum(counts, 1)).sum(axis=0)
        within.append(squares / np.maximum(np.maximum(counts - 1, 0).sum(axis=0), 1))
    return 1 - np.clip(np.concatenate(within), LEAST_WITHIN, 1)


class Pooling(NamedTuple):
    """Each row's subject, and each centred column's intraclass correlation and standard deviation."""

    subjects: Array
    correlations: Array
    spreads: Array

    def applied(self, mean: Array, variance: Array, columns: Array) -> tuple[Array, Array]:
        """The means and variances (n, m) of some columns given their own rows, updated by the subject's other rows.

        The two sources are taken as independent given the entry, so their precisions add, less the prior's.
        """
        subjects, between, prior = self.subjects, self.correlations[columns], self.spreads[columns] ** -2.0
        counts, sums = (_by_subject((variance == 0) * values, subjects) for values in (1.0, mean))
        gain = between / (1 - between + between * counts)
        precision = (prior / ((1 - between) * (1 + gain)))[subjects]
        total = 1 + variance * np.maximum(precision - prior, 0)
        return (mean + variance * precision * (gain * sums)[subjects]) / total, variance / total


def _by_subject(values: Array, subjects: Array) -> Array:
    members = sparse.csr_array((np.ones(subjects.size), (subjects, np.arange(subjects.size))))
    return members @ values
