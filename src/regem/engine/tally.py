"""What a summary says of the training rows. The fitted value keeps these counts, and not the rows."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.evidence import Weighting, share_one_response


@dataclass(frozen=True, eq=False)
class Tally:
    """Counts of the training rows. A row of no weight is not counted.

    Attributes
    ----------
    n_copies : int
        The rows that repeat another, and were no further evidence.
    n_samples : int or None
        If rows were replicate measurements with one y between them, the number of samples that they measure.
    n_observations : float or None
        If the weights were frequencies, their sum.
    two_valued : bool
        Whether y takes two values, and has no trials.
    constants : dict
        For each component whose rows all have the same y, that value.
    subjects : dict
        If the rows came in groups, the number of those in each component that has any.
    censoring : array of shape (K, 3), or None
        If any row is censored or at a limit, each component's rows whose true value is below, at and above their y.
    """

    n_copies: int = 0
    n_samples: int | None = None
    n_observations: float | None = None
    two_valued: bool = False
    constants: dict[int, float] = field(default_factory=dict)
    subjects: dict[int, int] = field(default_factory=dict)
    censoring: Array | None = None

    @classmethod
    def of(cls, rows: Block, evidence: Block, weighting: Weighting) -> Self:
        """How the given rows were counted, where `evidence` is the same rows as the fit saw them."""
        if weighting is not Weighting.RELATIVE:
            return cls(n_observations=rows.total_weight if weighting is Weighting.FREQUENCIES else None)
        kept, groups = evidence.row_weights > 0, evidence.groups
        n_copies = int(np.count_nonzero(rows.row_weights) - kept.sum())
        if groups is not None and evidence.y is not None and share_one_response(groups, evidence):
            return cls(n_copies, np.unique(groups[kept]).size)
        return cls(n_copies)

    def with_responses(self, rows: Block, censoring: Array | None, labels: Array, n_components: int) -> Self:
        """The tally with what each component's rows have as y. `censoring` has -1, 0 or 1 for each row."""
        counted = rows.row_weights > 0
        y, labels, counts = rows.y[counted], labels[counted], None
        responses = {k: y[labels == k] for k in range(n_components)}
        if censoring is not None and censoring[counted].any():
            counts = np.bincount(3 * labels + censoring[counted] + 1, minlength=3 * n_components).reshape(-1, 3)
        members = [] if rows.groups is None else labels[np.unique(rows.groups[counted], return_index=True)[1]].tolist()
        return replace(
            self,
            two_valued=rows.trials is None and np.unique(y).size == 2,
            constants={k: float(own[0]) for k, own in responses.items() if own.size > 1 and not np.ptp(own)},
            subjects=dict(Counter(members)),
            censoring=counts,
        )
