"""Which coefficients of a regression mixture are tied, grouped or free of the penalty.

The coefficients form a matrix with one row a linear predictor (the components, then their gates if there are any) and
one column for the intercept and each column of X. An index map sends each entry to a free coefficient, so that ties
and groups across components need no case of their own in the model or the solver.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from regem.arrays import Array, compiled
from regem.solvers.quadratic import GramQuadratic


class Structure(NamedTuple):
    """What the user asked of the columns. Arrays have one entry a column, and None means the default.

    factors: multiply the penalty in the regressions; 0 keeps a column in, and infinity out.
    groups: codes from 0; the columns of a group enter or leave together.
    shared: a mask of the columns whose coefficient is common to all components.
    gating: a mask of the columns on which membership may depend.
    free_gates: those columns were found by a test, and the gates have no penalty on them.
    symmetric: the second component's slopes are minus the first's.
    joint: a column enters all components or none.
    """

    n_columns: int
    factors: Array | None = None
    groups: Array | None = None
    shared: Array | None = None
    gating: Array | None = None
    symmetric: bool = False
    joint: bool = False
    free_gates: bool = False

    @property
    def kept(self) -> tuple[int, ...]:
        """The columns that have no penalty in the regressions."""
        return () if self.factors is None else tuple(np.flatnonzero(self.factors == 0).tolist())


@dataclass(frozen=True)
class Layout:
    """coef = signs ⊙ free[index]. `factors` and `groups` have one entry a free coefficient; groups are contiguous."""

    index: Array
    signs: Array
    factors: Array
    groups: Array | None

    @classmethod
    def of(cls, structure: Structure, n_components: int, strength: float | None) -> "Layout":
        """The layout on all columns.

        A group of g coefficients has its threshold raised by √g, or with a `strength` in standard errors by the ratio
        that lets noise pass it as rarely as it passes a single coefficient's.
        """
        width, gated = structure.n_columns + 1, structure.gating is not None and n_components > 1
        height = n_components * (2 if gated else 1)
        row, column = np.indices((height, width))
        is_gate = row >= n_components
        factors, signs = np.ones((height, width)), np.ones((height, width))
        tied = np.zeros(width, dtype=bool)
        if structure.factors is not None:
            factors[:n_components, 1:] = structure.factors
        if gated:
            assert structure.gating is not None
            factors[n_components:, 1:] = np.where(structure.gating, 0 if structure.free_gates else 1, np.inf)
        factors[:, 0] = 0
        if structure.symmetric and n_components == 2:
            tied[1:], signs[1, 1:] = True, -1
        if structure.shared is not None:
            tied[1:] |= structure.shared
            signs[:, 1:][:, structure.shared] = 1
        if not (tied.any() or structure.joint or structure.groups is not None):
            return cls(row * width + column, signs, factors.ravel(), None)

        owner = np.where(tied & ~is_gate, 0, row)
        column_group = column if structure.groups is None else np.r_[0, structure.groups + 1][column]
        group = column_group * height + (is_gate * n_components if structure.joint else owner)
        penalised = (factors > 0) & np.isfinite(factors)
        group = np.where(penalised, group, group.max() + 1 + column * height + owner)
        _, first, index = np.unique((group * width + column) * height + owner, return_index=True, return_inverse=True)
        _, groups, sizes = np.unique(group.ravel()[first], return_inverse=True, return_counts=True)
        raised = np.sqrt(
            sizes if strength is None else special.chdtri(sizes, special.chdtrc(1, strength**2)) / strength**2
        )
        free_factors = factors.ravel()[first] * raised[groups]
        return cls(index.reshape(height, width), signs, free_factors, groups if sizes.max() > 1 else None)

    def on(self, columns: Array) -> "Layout":
        """The layout of the intercept and the given columns."""
        kept = np.concatenate(([0], columns + 1))
        return self._of_entries(self.index[:, kept], self.signs.take(kept, axis=1))

    def tying(self, columns: Array, n_components: int) -> "Layout":
        """The layout in which all components take the first one's coefficients of the given columns."""
        index = self.index.copy()
        index[:n_components, columns + 1] = index[0, columns + 1]
        return self._of_entries(index, self.signs)

    def with_common_part(self, n_components: int) -> "Layout":
        """The layout of β_k = β_common + δ_k, on a table that has every column twice: first for β_common, then for δ.

        The gates, and the columns that have no penalty, use only their second copy.
        """
        common = self.tying(np.arange(self.index.shape[1] - 1), n_components)
        factors = np.where(common.factors == 0, np.inf, common.factors)
        factors[common.index[n_components:]] = np.inf
        groups = None
        if self.groups is not None and common.groups is not None:
            groups = np.r_[self.groups, self.groups[-1] + 1 + common.groups]
        index = np.hstack([self.index[:, :1], self.factors.size + common.index[:, 1:], self.index[:, 1:]])
        doubled = Layout(index, np.ones(index.shape), np.r_[self.factors, factors], groups)
        return doubled._of_entries(index, doubled.signs)

    def _of_entries(self, index: Array, signs: Array) -> "Layout":
        free, position = np.unique(index, return_inverse=True)
        groups = None if self.groups is None else self.groups[free]
        return Layout(position.reshape(index.shape), signs, self.factors[free], groups)

    def boundaries(self) -> Array | None:
        """Where each group of free coefficients begins, and the end of the last."""
        return None if self.groups is None else np.flatnonzero(np.diff(self.groups, prepend=-1, append=-1))

    def expand(self, free: Array) -> Array:
        """The matrix of coefficients."""
        return self.signs * free[self.index]

    def contract(self, coef: Array) -> Array:
        """The free coefficients of a matrix."""
        free = np.empty(self.factors.size)
        free[self.index] = self.signs * coef
        return free

    def collect(self, values: Array) -> Array:
        """For each free coefficient, the sum of a matrix over the entries that it feeds."""
        return np.bincount(self.index.ravel(), values.ravel(), self.factors.size)

    def spread(self, values: Array, shares: Array | None = None) -> Array:
        """For each free coefficient, the sum of one value a predictor over the predictors that it feeds.

        `shares` has the shape of the coefficients, and multiplies each one's value.
        """
        return self.collect(values.repeat(self.index.shape[1]) if shares is None else values[:, None] * shares)

    def quadratic(self, grams: Array, gradients: Array, coef: Array) -> GramQuadratic:
        """Σ_k ½·δ_kᵀG_kδ_k - ⟨g_k, δ_k⟩ with δ = β - coef, in the free coefficients of β."""
        return GramQuadratic(*_couple(grams, gradients, coef, self.index, self.signs, self.factors.size))


@compiled
def _couple(grams: Array, gradients: Array, coef: Array, index: Array, signs: Array, size: int) -> tuple[Array, Array]:
    gram, linear = np.zeros((size, size)), np.zeros(size)
    for k in range(index.shape[0]):
        for a in range(index.shape[1]):
            sign, term = signs[k, a], gradients[k, a]
            for b in range(index.shape[1]):
                gram[index[k, a], index[k, b]] += sign * signs[k, b] * grams[k, a, b]
                term += grams[k, a, b] * coef[k, b]
            linear[index[k, a]] += sign * term
    return gram, linear
