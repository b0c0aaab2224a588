"""Numbers such as -999 that stand for a missing value, and would ruin a fit if they were taken as measurements."""

from collections.abc import Sequence

import numpy as np

from regem.errors import InputError
from regem.io.table import Table

CODES = [-9, *(sign * nines for sign in (-1, 1) for nines in (99, 999, 999.9, 9999, 99999, 999999))]
# A code lies beyond the column's other values by this many times their whole range.
RANGES_APART = 2
# What a user gives to --missing to say that such numbers are real.
NO_CODES = "none"


def refuse_codes(table: Table, columns: Sequence[int]) -> None:
    """Ask about a run of nines that is repeated far from a column's other values. A lone one is just a wild row."""
    codes = np.array(CODES, table.numbers.dtype)
    for extreme in (np.fmin, np.fmax):
        ends = extreme.reduce(table.numbers, axis=0)
        for column in np.intersect1d(np.flatnonzero(np.isin(ends, codes)), columns):
            values, code = table.numbers[:, column], ends[column]
            coded, others = values == code, values[np.isfinite(values) & (values != code)]
            if coded.sum() > 1 and len(others) and 0 < RANGES_APART * np.ptp(others) < np.abs(others - code).min():
                raise InputError(
                    f"{table.describe(int(coded.argmax()), column)} and in {coded.sum() - 1:,} more of its cells, far "
                    f"from its other values ({others.min():g} to {others.max():g}). If that means no value, pass "
                    f"--missing {code:g}. If it is a real value, pass --missing {NO_CODES}."
                )
