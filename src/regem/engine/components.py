"""The choice of the number of components of a regression mixture."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from regem.arrays import Array

T = TypeVar("T")

# "auto" looks no further than this.
MOST_COMPONENTS = 10
# Two regressions may fit three subgroups no better than one does, so this many are always tried.
ALWAYS_TRIED = 3
# Skewed or curved data raise the score with every component. To save time, the search ends after this many numbers in
# a row whose components were not distinct.
MOST_INDISTINCT = 4


class ScoredFit(NamedTuple, Generic[T]):
    """The best fit with some number of components. `score` is an information criterion, higher being better.

    `distinct` tests whether its components are real subgroups. The test is slow, so only a fit that would win takes it.
    """

    fit: T
    score: float
    distinct: Callable[[], bool]


def choose(fits: Iterable[ScoredFit[T]], margin: float = 0.0) -> tuple[T, dict[str, Array]]:
    """The fit of the best score among those with distinct components, and the record of every number tried.

    The fits have 1, 2, 3, ... components, and are made one at a time until the score stops rising. A fit replaces a
    smaller one only if it gains `margin`.
    """
    scores: list[float] = []
    distinct: list[bool] = []
    best = None
    for fit in islice(fits, MOST_COMPONENTS):
        distinct.append(best is None or (fit.score > best.score + margin and fit.distinct()))
        best = fit if distinct[-1] else best
        rising = fit.score > max(scores, default=-np.inf)
        scores.append(fit.score)
        if (not rising and len(scores) >= ALWAYS_TRIED) or not any(distinct[-MOST_INDISTINCT:]):
            break
    assert best is not None
    record = {"n_components": np.arange(1, len(scores) + 1), "score": np.array(scores), "distinct": np.array(distinct)}
    return best.fit, record
