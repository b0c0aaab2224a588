"""The likelihood of categorical columns, which are independent within a cluster: latent class analysis.

A variable with two levels is one 0/1 column, and any other has a 0/1 column for each level. A cluster's mean of such a
column is the probability of that level, so the statistics are the same sums as for a numeric column.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from regem.arrays import Array

# Newton steps for the shifts of an ordered variable.
SHIFT_STEPS = 12


class Categories(NamedTuple):
    """The categorical columns among those of a model. The columns of one variable are neighbours."""

    columns: Array  # (m,) their positions, rising
    variables: Array  # (m,) a code for each one's variable, rising
    ordered: Array  # (m,) whether that variable's levels have an order

    @classmethod
    def none(cls) -> "Categories":
        return cls(np.empty(0, dtype=np.intp), np.empty(0, dtype=np.intp), np.empty(0, dtype=bool))

    def on(self, columns: Array) -> "Categories":
        """Those among some sorted columns, which hold each variable whole or not at all."""
        kept = np.isin(self.columns, columns)
        return Categories(np.searchsorted(columns, self.columns[kept]), self.variables[kept], self.ordered[kept])

    def completed(self, columns: Array) -> Array:
        """The columns together with the others of their variables, sorted."""
        touched = self.variables[np.isin(self.columns, columns)]
        return np.union1d(columns, self.columns[np.isin(self.variables, touched)])

    def total(self, values: Array) -> Array:
        """For each column, the sum of `values` (..., m) over the columns of its variable."""
        starts = np.flatnonzero(np.diff(self.variables, prepend=-1))
        return np.repeat(np.add.reduceat(values, starts, axis=-1), np.diff(starts, append=len(self.columns)), axis=-1)

    @property
    def widths(self) -> Array:
        """For each column, the number of columns of its variable."""
        return np.bincount(self.variables)[self.variables]

    @property
    def freedom(self) -> Array:
        """For each column, the parameters by which one cluster's distribution of its variable can differ."""
        return np.where(self.ordered, 1, np.maximum(self.widths - 1, 1))

    def log_terms(self, probabilities: Array) -> tuple[Array, Array]:
        """a and b, both (K, m), such that a row's log-probability is Σ_j a_j·x_j + b_j over its observed columns."""
        rest = np.where(self.widths == 1, np.log(np.maximum(1 - probabilities, 1e-12)), 0)
        return np.log(np.maximum(probabilities, 1e-12)) - rest, rest

    def estimate(self, counts: Array, sizes: Array) -> tuple[Array, Array, Array]:
        """From the weight (K, m) of each cluster's ones and of its observed rows: the probabilities in each cluster,
        those in all rows together, and twice the log-likelihood that separate ones gain for each column's variable.

        Each cluster borrows one row from the pooled distribution, so that no level is impossible in it.
        """
        counts = np.clip(counts, 0, sizes)
        pooled = counts.sum(axis=0) / np.maximum(sizes.sum(axis=0), 1e-12)
        separate = (counts + pooled) / (sizes + 1)
        if self.ordered.any():
            own = Categories(*(field[self.ordered] for field in self))
            separate[:, self.ordered] = own._shifted((counts + pooled)[:, self.ordered])
        rests = (sizes - counts) * (self.widths == 1)
        gains = [
            xlogy(counts, np.maximum(p, 1e-12)) + xlogy(rests, np.maximum(1 - p, 1e-12)) for p in (separate, pooled)
        ]
        return separate, pooled, np.maximum(2 * self.total((gains[0] - gains[1]).sum(axis=0)), 0)

    def _shifted(self, counts: Array) -> Array:
        """The adjacent-category model p_kl ∝ π_l·exp(θ_k·l), in which a cluster differs by one shift θ_k."""
        ranks = np.arange(len(self.columns)) - np.searchsorted(self.variables, self.variables)
        sizes = np.maximum(self.total(counts), 1e-12)
        target, fitted = self.total(counts * ranks) / sizes, np.ones_like(counts)
        for _ in range(SHIFT_STEPS):
            fitted *= counts.sum(axis=0) / np.maximum((fitted * sizes).sum(axis=0), 1e-300)
            fitted /= np.maximum(self.total(fitted), 1e-300)
            deviations = ranks - self.total(fitted * ranks)
            step = (target - ranks + deviations) / np.maximum(self.total(fitted * deviations**2), 1e-12)
            fitted *= np.exp(np.clip(step, -2 / self.widths, 2 / self.widths) * deviations)
            fitted /= np.maximum(self.total(fitted), 1e-300)
        return fitted
