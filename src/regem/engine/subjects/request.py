"""The random effects that a user asks for, and whether the rows can identify them."""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.evidence import share_one_response
from regem.errors import Argument, InputError, Setting
from regem.families import Family

# The covariance of this many slopes and the intercept has 45 parameters.
MOST_SLOPES = 8


class RandomChoice(NamedTuple):
    """`slopes` are the columns that get a random slope beside the intercept, and None means no random effects.

    If the choice is `automatic`, the data decide.
    """

    slopes: Array | None = None
    automatic: bool = False

    def first(self, rows: Block, family: Family, self_tuned: bool) -> Array | None:
        """The slopes of the first fit. An automatic choice starts from the intercept, where a fit can have one."""
        if self.automatic:
            return INTERCEPT_ONLY if self_tuned and not _obstacle(rows, True) else None
        # A count's own variance is known, so one row a subject shows what the subjects add to it.
        if self.slopes is not None and (cause := _obstacle(rows, family.has_noise or not family.can_disperse(rows))):
            raise InputError(
                Argument("random_effects"), *cause, " Otherwise use ", Setting("random_effects", None), "."
            )
        return self.slopes


NO_EFFECTS = RandomChoice()
INTERCEPT_ONLY = np.empty(0, dtype=np.intp)


def _obstacle(rows: Block, needs_repeats: bool) -> tuple[str | Argument, ...]:
    """Why the rows cannot have random effects, as the parts of a message. It is empty if they can."""
    groups = Argument("groups")
    if rows.groups is None:
        return " needs ", groups, ", which says whose rows are whose."
    sizes = np.bincount(rows.groups, rows.row_weights > 0)
    if np.count_nonzero(sizes) < 2:
        return " describes how subjects differ, but ", groups, " names only one subject. It needs several."
    if needs_repeats and sizes.max() < 2:
        return " cannot be told from the noise, since ", groups, " gives every subject one row. Some need several."
    if share_one_response(rows.groups, rows):
        return " cannot be told from the noise, since all rows of a subject have the same ", Argument("y"), "."
    return ()
