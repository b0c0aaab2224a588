"""What is each column's own: its residual given the columns that could be mistaken for it.

A debiased estimate moves β_j along z_j = x_j - X_{-j}·γ_j, the residual of a regression of x_j on the other columns.
Here that regression may use the table's prominent principal components and the column's few closest neighbours, so it
has a fixed number of terms and no penalty to tune.
"""

from dataclasses import dataclass

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.data.design import Design
from regem.imputation.factors import most_factors, prominent_scores
from regem.imputation.neighbours import SEARCH_ROWS, nearest_columns, renumbered
from regem.imputation.table import SAMPLE_ENTRIES

LEAST_SAMPLE_ROWS = 200
# Neighbours come from a sample of rows and, in a very wide table, from nearby columns. A near copy that was overlooked
# would make a selected column's interval too narrow. So each selected column gets up to this many more neighbours from
# a search of the whole table, if they explain this share of its variance.
RIVALS = 2
RIVAL_SHARE = 0.5
# Added to the neighbours' Gram matrix, whose diagonal is at most about 1, so that duplicates leave it invertible.
JITTER = 1e-12


def read_columns(design: Design, columns: Array) -> Array:
    """Standardised columns as the rows of an array (m, n), with conditional means for their missing entries."""
    return np.concatenate(list(design.restrict(Block(), columns).map(lambda block: block.X))).T


@dataclass(frozen=True)
class Directions:
    """`factors` (r, n) = constant + `loadings`·Zᵀ are orthonormal under the row `weights`, which sum to 1.

    Row j of `members` is j and then its neighbours, padded with -1.
    """

    design: Design
    weights: Array
    factors: Array
    loadings: Array
    members: Array

    @classmethod
    def learn(cls, design: Design, weights: Array, usable: Array, selected: Array) -> "Directions":
        """`weights` is each row's information, and `usable` masks the columns that may explain others."""
        weights = weights / weights.sum()
        size = int(np.clip(SAMPLE_ENTRIES / design.shape[1], LEAST_SAMPLE_ROWS, SEARCH_ROWS))
        informative = np.flatnonzero(weights > JITTER * weights.max())
        rows = np.sort(np.random.default_rng(0).permutation(informative)[:size])
        sample = np.nan_to_num(design.take(rows, None).astype(np.float32), copy=False)
        sample -= sample.mean(axis=0)
        sample *= usable
        scores = prominent_scores(sample, most_factors(*sample.shape)).astype(np.float32)
        loadings = scores.T @ sample / rows.size
        sample -= scores @ loadings
        rivals = np.full((design.shape[1], RIVALS), -1)
        rivals[selected] = closest(design, weights, usable, selected, RIVALS, RIVAL_SHARE)
        members = np.hstack([nearest_columns(sample), rivals])
        return cls(design, weights, *_orthonormal(design, weights, loadings.astype(np.float64)), members)

    @property
    def width(self) -> int:
        """The number of columns that are read for one direction."""
        return self.members.shape[1]

    def of(self, columns: Array) -> Array:
        """The z_j (m, n) of the given columns.

        Among the combinations of x_j, its neighbours and the factors in which x_j has the weight 1, z_j is the
        shortest: G⁻¹a/(aᵀG⁻¹a), with G their Gram matrix and a the weight of x_j in each. The factors count in a.
        """
        members = self.members[columns]
        members = members[:, (members >= 0).any(axis=0)]
        needed, positions = renumbered(members)
        values = np.vstack([read_columns(self.design, needed), np.zeros(self.weights.size)])
        exposures = values @ (self.factors * self.weights).T
        values -= exposures @ self.factors
        residuals, in_factors = values[positions], self.loadings.T[columns]
        gram = (residuals * self.weights) @ residuals.mT + JITTER * np.eye(members.shape[1])
        shares = np.eye(members.shape[1])[0] - np.vecdot(exposures[positions], in_factors[:, None])
        solution = np.linalg.solve(gram, shares[..., None])
        length = np.vecdot(shares, solution[..., 0]) + np.vecdot(in_factors, in_factors)
        return ((solution.mT @ residuals)[:, 0] + in_factors @ self.factors) / length[:, None]


def _orthonormal(design: Design, weights: Array, loadings: Array) -> tuple[Array, Array]:
    """A constant and the given combinations of the columns, recombined to be orthonormal, and their new loadings."""
    factors = design.multiply(loadings) if len(loadings) else np.zeros((0, weights.size))
    factors -= (factors @ weights)[:, None]
    values, vectors = np.linalg.eigh((factors * weights) @ factors.T)
    kept = values > JITTER * values.max(initial=0)
    whiten = (vectors[:, kept] / np.sqrt(values[kept])).T
    return np.vstack([np.ones(weights.size), whiten @ factors]), np.vstack(
        [np.zeros(design.shape[1]), whiten @ loadings]
    )


def closest(design: Design, weights: Array, usable: Array, columns: Array, count: int, least: float) -> Array:
    """For each of some columns, the `count` others that share most of its variance; -1 for one under the share `least`.

    It reads the whole table. The row `weights` sum to 1.
    """
    found = np.full((columns.size, count), -1)
    if not columns.size:
        return found
    own = read_columns(design, columns)
    own = own - (own @ weights)[:, None]
    products = design.correlate(np.vstack([weights, own * weights]))
    variances = design.correlate(weights[None], squared=True)[0] - products[0] ** 2
    shared = products[1:] ** 2 * usable / np.maximum(np.outer(own**2 @ weights, variances), JITTER)
    shared[np.arange(columns.size), columns] = 0
    best = np.argsort(-shared, axis=1)[:, :count]
    found[:, : best.shape[1]] = np.where(np.take_along_axis(shared, best, axis=1) > least, best, -1)
    return found
