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
# Skewed or curved data raise the score with every component. The search ends after this many that were not distinct.
MOST_INDISTINCT = 4


class Rung(NamedTuple, Generic[T]):
    """A fit with one component more than the last. `score` is an information criterion, higher being better.

    `distinct` is asked, only of a rung that would win, whether its components are real subgroups.
    """

    fit: T
    score: float
    distinct: Callable[[], bool]


def choose(rungs: Iterable[Rung[T]], margin: float = 0.0) -> tuple[T, dict[str, Array]]:
    """The fit of the best score among those with distinct components, and the record of every number tried.

    Rungs are made one at a time, from one component on, until the score stops rising. One must gain `margin` to win.
    """
    scores: list[float] = []
    distinct: list[bool] = []
    best = None
    for rung in islice(rungs, MOST_COMPONENTS):
        distinct.append(best is None or (rung.score > best.score + margin and rung.distinct()))
        best = rung if distinct[-1] else best
        rising = rung.score > max(scores, default=-np.inf)
        scores.append(rung.score)
        if (not rising and len(scores) >= ALWAYS_TRIED) or not any(distinct[-MOST_INDISTINCT:]):
            break
    assert best is not None
    record = {"n_components": np.arange(1, len(scores) + 1), "score": np.array(scores), "distinct": np.array(distinct)}
    return best.fit, record
