"""A fitted mixture of regressions on matrices, in the units of the user's data."""

from dataclasses import dataclass

from regem.arrays import Array
from regem.engine.mixture import FittedMixture


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedLowRank(FittedMixture):
    """Each row of `slopes` is a matrix of the given `shape`, read row by row.

    `penalty` is that of the final fit: "mcp", "nuclear" or None. `support` is shaped like one observation of X.
    """

    shape: tuple[int, int]
    ranks: Array
    penalty: str | None

    @property
    def matrices(self) -> Array:
        """The coefficient matrices, of shape (K, p1, p2)."""
        return self.slopes.reshape(-1, *self.shape)
