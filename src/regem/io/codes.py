"""Numbers such as -999 that stand for a missing value, and would ruin a fit if they were taken as measurements.

A number is suspected for two reasons together: it is a customary code, and the column's other values do not lead up
to it. The second reason keeps real ages, marks, top-coded values and long tails from being suspected.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from regem.errors import InputError
from regem.io import limits
from regem.io.numbers import blank_marked, parse_numbers
from regem.io.table import Table, quoted, select

# Runs of one digit (77, 888), the numbers just below a run of nines (97, 9998), and nines with decimals (999.9).
_RUNS = [
    *(int(digit * length) for digit in "56789" for length in range(2, 11)),
    *(10**length - below for length in range(2, 11) for below in range(2, 10)),
    *(10**length - below for length in range(2, 7) for below in (0.1, 0.01)),
]
# The ends of the integer types, and the fill values of netCDF and GIS files.
_EXTREMES = [
    *(end for bits in (8, 16, 32, 64) for end in (2 ** (bits - 1) - 1, 2 ** (bits - 1), 2**bits - 1)),
    *(1e20, 1e30, 9.96921e36, 9.969209968386869e36, 3.4e38, 3.4028235e38, float(np.finfo(np.float32).max)),
]
CODES = np.array([7, 8, 9, *_RUNS, *_EXTREMES, *(-code for code in [*range(1, 10), *_RUNS, *_EXTREMES])], float)

# The chance that a table without codes is asked about. It is shared out among the columns.
FALSE_ALARMS = 1e-3
# This many of the outermost values show how fast a column's tail thins out.
TAIL_VALUES = 10
# A repeated code that lies beyond the other values by this many times their range does such harm that it is asked
# about already at this chance, however many columns there are.
RANGES_APART, FAR_LEVEL = 2, 0.01
# Among fractions, a small negative code lies at least this many of their steps below them.
STEPS_APART = 4
# Values that reach this many times further above zero than below it are no scale around zero.
LOPSIDED = 4
# A matrix may be larger than memory, so only this many of its values are searched.
SEARCHED_VALUES = 2**23
# What a user gives to --missing to say that such numbers are real.
NO_CODES = "none"


def _chance_of_gap(values: np.ndarray, counts: np.ndarray, n_real: int) -> float:
    """The chance that a real tail leaves so wide a gap after the first `n_real` of these increasing values.

    The tail is taken to follow a power law, which is longer than most real tails. The logarithms of the r outermost
    real values are then exponential, and the m cells beyond the gap count as censored, just as top-coded ones are. If
    all of them together spend a distance s in the tail before the gap, its chance is (s / (s + m·gap))^r.
    """
    step, n_coded = np.diff(values[:n_real]).min(), counts[n_real:].sum()
    # A rounded value stands for the half step on either side of it.
    distance = values - values[0] + step
    first = max(1, n_real - 1 - int(np.searchsorted(np.cumsum(counts[:n_real][::-1]), TAIL_VALUES)))
    start, end = np.log(distance[first] - step / 2), np.log(distance[n_real - 1] + step / 2)
    spent = counts[first:n_real] @ (np.log(distance[first:n_real]) - start) + n_coded * (end - start)
    gap = max(np.log(distance[n_real] - step / 2) - end, 0)
    return (spent / (spent + n_coded * gap)) ** counts[first:n_real].sum()


def _chance_of_edge(values: np.ndarray, counts: np.ndarray) -> float:
    """The chance that no cell lies one step beyond the last value, if the counts go on falling as they do."""
    inside = counts[values == values[-1] - 1].sum()
    return np.exp(-counts[-1] * min(1, counts[-1] / max(inside, 1)))


def _are_codes(values: np.ndarray, counts: np.ndarray, n_real: int, sign: int, level: float) -> bool:
    """Whether all but the first `n_real` values are codes. The values increase, and `sign` restores them."""
    real, codes = values[:n_real], values[n_real:]
    gap, whole = codes[0] - real[-1], np.array_equal(real, real.round())
    if codes[-1] >= 10:
        if counts[n_real:].max() > 1 and gap > RANGES_APART * np.ptp(real):
            level = FAR_LEVEL
    elif sign > 0:
        # Doses of 1, 2, 4 and 8, and engines of 3 to 8 cylinders, are no items that are numbered from 0 or 1.
        if not (real[0] in (0, 1) and (np.diff(real) == 1).all() and codes[-1] > 7):
            return False
    else:
        is_positive, is_symmetric = real[-1] <= 0, codes[-1] == -real[0]
        # The logarithm of a count plus a half is -1 for every zero, and its next values are about as far apart.
        is_floor = not whole and gap < STEPS_APART * (real[-1] - real[-2])
        if is_symmetric or is_floor or not (is_positive or codes[-1] == 9):
            return False
        # No gap parts -1 from 0. But a real value that is so frequent would have -2 beside it.
        if is_positive and -real[0] >= LOPSIDED * codes[-1] and _chance_of_edge(values, counts) < level:
            return True
    return counts[n_real:].sum() > 1 and _chance_of_gap(values, counts, n_real) < level


def find_codes(column: np.ndarray, level: float) -> np.ndarray:
    """The values at either end of a column that seem to be codes. A lone cell is left to the fit, as an outlier."""
    values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    customary = np.isin(values, CODES.astype(values.dtype))
    found = np.zeros(len(values), bool)
    for sign in (1, -1):
        # Codes at the other end must not count towards the column's range.
        other_end = np.logical_and.accumulate((customary & (sign * values < 0))[::sign])[::sign]
        at = np.flatnonzero(~(other_end if sign > 0 else found))[::sign]
        outward = sign * values[at].astype(float)
        n_customary = np.logical_and.accumulate((customary[at] & (outward > 0))[::-1]).sum()
        for n_real in range(max(2, len(at) - n_customary), len(at)):
            if _are_codes(outward, counts[at], n_real, sign, level):
                found[at[n_real:]] = True
                break
    return values[found]


def _spelled(codes: np.ndarray) -> list[str]:
    return [code.removesuffix(".0") for code in codes.astype(str)]


def _advice(table: Table, found: dict[int, np.ndarray]) -> str:
    """The options that make the codes missing. They name the columns where a code may be a real value in others."""
    codes = np.unique(np.concatenate(list(found.values())))
    is_code = np.isin(table.numbers, codes)
    columns: dict[tuple[str, str], list[str]] = {}
    everywhere = True
    for column in np.flatnonzero(is_code.any(axis=0)).tolist():
        held, others = np.unique(table.numbers[is_code[:, column], column]), table.numbers[~is_code[:, column], column]
        far = np.abs(held) > RANGES_APART * np.nanmax(np.abs(others), initial=0)
        coded = far | np.isin(held, found.get(column, []))
        everywhere &= bool(coded.all())
        if coded.any():
            # A name with a comma in it cannot stand in a list.
            name = table.names[column]
            columns.setdefault((",".join(_spelled(held[coded])), name if "," in name else ""), []).append(name)
    if everywhere:
        return " ".join(f"--missing {code}" for code in _spelled(codes))
    return " ".join(f'--missing "{",".join(names)}={listed}"' for (listed, _), names in columns.items())


def _by_column(table: Table, missing: Sequence[str]) -> list[tuple[list[int], list[str]]]:
    """The entries of --missing that have the form COLUMNS=MARKS, for those columns that the table has."""
    entries = []
    for entry in missing:
        names, _, marks = entry.rpartition("=")
        if columns := select(table, [names], "missing", strict=False) if names else []:
            entries.append((columns, [mark.strip() for mark in marks.split(",")]))
    return entries


def without_codes(table: Table, missing: Sequence[str]) -> Table:
    """The table without the values that the user has called missing in some columns only."""
    entries = _by_column(table, missing)
    if not entries:
        return table
    numbers, words = table.numbers.copy("K"), table.words.copy("K")
    for columns, marks in entries:
        codes = parse_numbers(pa.array(marks))[0].astype(numbers.dtype)
        for column in columns:
            numbers[np.isin(numbers[:, column], codes), column] = np.nan
            if words[:, column].any():
                words[np.isin(table.text(column), marks), column] = False
    return replace(table, numbers=numbers, words=words)


def refuse_codes(table: Table, columns: Sequence[int], missing: Sequence[str]) -> None:
    """Ask about the numbers in these columns that seem to be codes, unless `missing` says that they are real."""
    if NO_CODES in missing or not len(table):
        return
    real = [column for named, marks in _by_column(table, missing) if NO_CODES in marks for column in named]
    ends = np.array([extreme.reduce(table.numbers, axis=0) for extreme in (np.fmin, np.fmax)])
    suspects = np.intersect1d(np.flatnonzero(np.isin(ends, CODES.astype(ends.dtype)).any(axis=0)), columns)
    found = {
        column: codes
        for column in np.setdiff1d(suspects, real).tolist()
        if len(codes := find_codes(table.numbers[:, column], FALSE_ALARMS / len(columns)))
    }
    if not found:
        return
    first, *others = found
    values = table.numbers[:, first]
    coded = np.isin(values, found[first])
    also = f" So it is with {quoted(table.names[column] for column in others)}." if others else ""
    raise InputError(
        f"{table.describe(int(coded.argmax()), first)} and {'' if len(found[first]) == 1 else 'such numbers '}in "
        f"{coded.sum() - 1:,} more of its cells, apart from its other values ({np.nanmin(values[~coded]):g} to "
        f"{np.nanmax(values[~coded]):g}).{also} If these mean no value, pass {_advice(table, found)}. If they are "
        f"real values, pass --missing {NO_CODES}."
    )


def without_matrix_codes(matrix: Any, names: list[str], missing: Sequence[str]) -> Any:
    """A matrix with NaN for the user's marks. Codes that remain in its first rows are refused, as in a table."""
    if scipy.sparse.issparse(matrix):
        if set(missing) - {NO_CODES}:
            matrix = matrix.astype(float)
            blank_marked(matrix.data, missing)
        return matrix
    if math.prod(matrix.shape[1:]) != len(names):
        return matrix

    def as_table(rows: np.ndarray) -> Table:
        numbers = np.array(rows, np.result_type(rows.dtype, np.float32)).reshape(len(rows), -1)
        blank_marked(numbers, missing)
        words = np.broadcast_to(False, numbers.shape)
        table = Table(names, numbers, words, lambda i, j: _spelled(numbers[i, j]), lambda i, _: f"row {i + 1}")
        return without_codes(table, missing)

    refuse_codes(as_table(matrix[: max(1, SEARCHED_VALUES // len(names))]), range(len(names)), missing)
    if not set(missing) - {NO_CODES}:
        return matrix
    limits.CELLS.check(matrix.size, "With --missing, the matrix")
    return as_table(matrix).numbers.reshape(matrix.shape)
