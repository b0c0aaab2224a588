"""What a clustering is told."""

import math
from typing import NamedTuple

from regem.engine.evidence import Weighting

# Markers are seldom three times the threshold, so the usual concavity would shrink most: the default is nearly hard.
CONCAVITIES: dict[str | None, float] = {"auto": 1.2, "mcp": 3.0, "group": math.inf, "l1": math.inf, None: math.inf}
DEFAULT_STARTS = 3
# The clusters share the first two kinds of covariance. Of the others each has its own.
SHARED_COVARIANCES, OWN_COVARIANCES = ("spherical", "diag"), ("varying", "full")

# For each known covariate's name, its categories (the first is the reference), or None for an amount.
Levels = dict[str, list[str] | None]


class Category(NamedTuple):
    """A column of X that holds the positions of its values among these levels."""

    levels: list[str]
    ordered: bool

    @property
    def width(self) -> int:
        """The number of 0/1 columns that stand for it."""
        return len(self.levels) if len(self.levels) > 2 else 1


class ClusterOptions(NamedTuple):
    """None leaves a choice to the data."""

    n_clusters: int | None
    concavity: float
    strength: float | None
    standardize: bool | None
    covariance_type: str | None
    n_factors: int | None
    counts: bool | None
    weighting: Weighting
    n_starts: int
    max_iter: int
    tol: float
    robust: bool
    categories: dict[int, Category]  # by position in X
    covariate_levels: Levels
