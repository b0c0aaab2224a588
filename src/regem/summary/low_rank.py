"""A regression on matrices in words: each component's patterns."""

from collections.abc import Iterator

import numpy as np

from regem.arrays import Array
from regem.low_rank.fitted import FittedLowRank
from regem.penalties.nuclear import factorize
from regem.summary.base import NAMED, TABULATED, leading
from regem.summary.mixture import MixtureDescription
from regem.summary.subjects import random_effects
from regem.summary.words import Section, SummaryTable, counted, listed, number

# A matrix's row or column leads a pattern only if it has this share of the largest weight.
LEAST_WEIGHT = 0.4


class LowRankDescription(MixtureDescription[FittedLowRank]):
    def evidence(self) -> Iterator[str]:
        yield from super().evidence()
        yield f"Each row is a matrix of {self.fitted.shape[0]} by {self.fitted.shape[1]}."

    def sections(self) -> Iterator[Section]:
        for k in self.components:
            gist, table = self._patterns(k)
            yield Section(self._title(k), gist, self._figures(k), table, k)
        yield from random_effects(self.fitted, self.names, self.response.scale)

    def legend(self) -> Iterator[str]:
        yield (
            "A coefficient matrix of rank r is the sum of r patterns, each a weighting of the matrix's rows times a "
            "weighting of its columns. Both are counted from 1."
        )
        yield from super().legend()

    def _patterns(self, k: int) -> tuple[str, SummaryTable | None]:
        if not (rank := self.fitted.ranks[k]):
            return "No pattern in the matrices passed the threshold for selection (rank 0).", None
        left, values, right = factorize(self.fitted.matrices[k], rank)
        rows = [
            [str(r + 1), number(value), listed(_heaviest(left[:, r])), listed(_heaviest(right[:, r]))]
            for r, value in enumerate(values[:TABULATED])
        ]
        places = [
            f"their {side}{'s' * (at.size > 1)} {listed(at)}"
            for side, at in (("row", _heaviest(left[:, 0])), ("column", _heaviest(right[:, 0])))
        ]
        return (
            f"{self.target} follows {counted(rank, 'pattern')} in the matrices (rank {rank}). "
            f"{'It' if rank == 1 else 'The strongest'} weighs most on {', and on '.join(places)}.",
            SummaryTable(["pattern", "singular value", "leading rows", "leading columns"], rows),
        )


def _heaviest(factor: Array) -> Array:
    """The leading entries, counted from 1."""
    return leading(np.abs(factor) - LEAST_WEIGHT * np.abs(factor).max(), NAMED) + 1
