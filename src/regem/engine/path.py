"""The search along a path of falling strengths for the one that predicts held-out rows best."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

# The path ends after this many strengths in a row that gain too little on the best.
PATIENCE = 3


class Scored(Protocol):
    @property
    def score(self) -> float:
        """The held-out log-likelihood."""


T = TypeVar("T", bound=Scored)


def best_on_path(path: Iterable[T], least_gain: float) -> T:
    """The fit of the best score. The path makes its fits one at a time, and is left once the score has turned."""
    fits = iter(path)
    best, idle = next(fits), 0
    for fit in fits:
        idle = 0 if fit.score > best.score + least_gain else idle + 1
        best = fit if fit.score > best.score else best
        if idle >= PATIENCE:
            break
    return best
