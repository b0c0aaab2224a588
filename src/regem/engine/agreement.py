"""Subsamples of the rows, and how the labellings of those subsamples agree with that of the whole table.

Everything comes from each subsample's table of counts against the reference, so no n×n array is needed and components
are never matched. In a labelling, LEFT_OUT marks the rows that the subsample did not hold.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from regem.arrays import Array

LEFT_OUT = -1


class Agreement(NamedTuple):
    """rows (n,): the mean Jaccard overlap of a row's companions in a subsample with those in the reference.

    together (K, K): the share of pairs of rows, one of reference component k and one of l, that are put together.
    subsamples (B,): each subsample's adjusted Rand index with the reference.
    """

    rows: Array
    together: Array
    subsamples: Array


def subsamples(units: Array, size: int, count: int, generator: np.random.Generator) -> Iterator[Array]:
    """Masks of the rows of `size` units each. The units drawn least so far go first, so all are drawn about equally."""
    drawn = np.zeros(units.max() + 1)
    for _ in range(count):
        chosen = np.zeros(drawn.size, dtype=bool)
        chosen[np.argsort(drawn + generator.random(drawn.size))[:size]] = True
        drawn += chosen
        yield chosen[units]


def agreement(reference: Array, labellings: Array, n_components: int) -> Agreement:
    """Compare the labellings (B, n) with the reference (n,). A share of no cases is NaN."""
    overlaps, indices = np.zeros(reference.size), []
    joined, pairs = np.zeros((2, n_components, n_components))
    for labels in labellings:
        held = labels != LEFT_OUT
        table = np.zeros((n_components, labels.max() + 1))
        np.add.at(table, (reference[held], labels[held]), 1)
        sizes = table.sum(axis=1)
        union = sizes[:, None] + table.sum(axis=0) - table
        overlaps[held] += np.where(union > 1, (table - 1) / np.maximum(union - 1, 1), 1)[reference[held], labels[held]]
        joined += table @ table.T - np.diag(sizes)
        pairs += np.outer(sizes, sizes) - np.diag(sizes)
        indices.append(adjusted_rand_index(table))
    return Agreement(_share(overlaps, (labellings != LEFT_OUT).sum(axis=0)), _share(joined, pairs), np.array(indices))


def adjusted_rand_index(table: Array) -> float:
    """(both - chance)/(mean of the two - chance), in pairs of rows that the labellings of a table put together."""
    both, first, second, every = (np.sum(n * (n - 1)) for n in (table, table.sum(1), table.sum(0), table.sum()))
    if first == second == both:
        return 1.0
    chance = first * second / every
    return float((both - chance) / ((first + second) / 2 - chance))


def co_membership(labellings: Array) -> Array:
    """For labellings (B, m): of the subsamples that hold both of two rows, the share that puts them together (m, m)."""
    held = (labellings != LEFT_OUT).astype(np.float32)
    members = np.concatenate([labellings == k for k in range(max(labellings.max(), 0) + 1)], dtype=np.float32)
    return _share(members.T @ members, held.T @ held)


def _share(part: Array, whole: Array) -> Array:
    return np.divide(part, whole, out=np.full(part.shape, np.nan), where=whole > 0, dtype=np.float64)
