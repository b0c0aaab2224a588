"""Joining a sample sheet to the data, by the column of each that names the samples."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain, product, takewhile
from typing import NamedTuple

import numpy as np

from regem.errors import InputError
from regem.io.identifiers import find_identifiers
from regem.io.table import Table, quoted
from regem.summary.words import counted

_ALIGNMENT_FILE = re.compile(r".*[/\\]|\.(bam|sam|cram)$", re.IGNORECASE)
# R puts an X before a name that starts with a digit, and spreadsheets drop leading zeros and add ".0".
_NUMBER_DRESS = re.compile(r"^X?0*(?=\d)|(?<=\d)\.0$")


def _loose(name: str) -> str:
    """A name without what programs change: R, for one, turns every sign into a dot."""
    return re.sub(r"[\W_]", ".", _NUMBER_DRESS.sub("", _ALIGNMENT_FILE.sub("", name))).casefold()


def _cores(names: list[str]) -> Iterator[list[str]]:
    """Loose names without ever more of the words that all start or end with, as in 'Intensity A' and 'A_sorted'."""
    words = [name.split(".") for name in names]
    places = (zip(*(each[::step] for each in words), strict=False) for step in (1, -1))
    n_first, n_last = (len(list(takewhile(lambda place: len(set(place)) == 1, inwards))) for inwards in places)
    for start, end in product(range(n_first + 1), range(n_last + 1)):
        yield [_loose(".".join(each[start : len(each) - end])) for each in words]


def _spellings(ours: list[str], theirs: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """The two lists of names in ever looser forms, as long as a form keeps different names apart."""
    yield ours, theirs
    left, right = list(map(_loose, ours)), list(map(_loose, theirs))
    for first, second in chain(product(_cores(left), [right]), product([left], _cores(right))):
        if len(set(first)) == len(set(ours)) and len(set(second)) == len(set(theirs)):
            yield first, second


def _rows_of(ours: list[str], theirs: list[str], loosely: bool) -> np.ndarray:
    """For each of our names its row among theirs, or -1."""
    matches = []
    for left, right in _spellings(ours, theirs) if loosely else [(ours, theirs)]:
        rows = {name: row for row, name in enumerate(right) if name}
        matches.append(np.array([rows.get(name, -1) for name in left]))
        if matches[-1].min() >= 0:
            break
    return max(matches, key=lambda found: (found >= 0).sum())


def _is_sequence(cells: list[str]) -> bool:
    return any(cells == [str(first + row) for row in range(len(cells))] for first in (0, 1))


def _counts_rows(table: Table, column: int) -> bool:
    """Whether a column is only the row numbers that R or pandas wrote, in a file or in its header."""
    if table.names[column] == "sample" and table.is_transposed:
        return _is_sequence([cell.removeprefix("V").removeprefix("x") for cell in table.text(column)])
    return table.names[column] in ("unnamed", "Unnamed: 0") and _is_sequence(table.text(column))


def _identifiers(table: Table, named: Collection[str]) -> list[int]:
    """The columns that name a table's rows, beginning with those that the user has named."""
    chosen = [column for column in map(table.position, named) if column is not None]
    return list(dict.fromkeys(chosen + [j for j in find_identifiers(table) if not _counts_rows(table, j)]))


def _could_be_key(table: Table, column: int) -> bool:
    """Whether a column has a different word or whole number in every row."""
    numbers = table.numbers[:, column]
    whole = table.is_text[column] or np.array_equal(numbers, numbers.round())
    return bool(whole) and len(set(table.text(column))) == len(table)


def _pairs(table: Table, sheet: Table, ours: list[int], theirs: list[int]) -> Iterator[tuple[int, int, bool]]:
    """Each column of the data and of the sheet that could hold the same names, and whether they have one heading."""
    for key, name in enumerate(sheet.names):
        twin = table.position(name)
        is_key = twin is not None and (twin in ours or _could_be_key(sheet, key))
        if twin is not None and is_key and not (_counts_rows(table, twin) and _counts_rows(sheet, key)):
            yield twin, key, name != "unnamed"
        if key in theirs or (_could_be_key(sheet, key) and not _counts_rows(sheet, key)):
            yield from ((column, key, False) for column in ours if column != twin)
        if key in theirs and not ours and table.names and _could_be_key(table, 0) and not _counts_rows(table, 0):
            yield 0, key, False


class _Match(NamedTuple):
    """A way to join the files. The fields come in the order in which they decide between two."""

    is_chosen: bool
    is_unique: bool
    # Two files that both number their rows 1, 2, 3 agree in that, whichever samples they hold.
    is_telling: bool
    same_heading: bool
    is_identifier: bool
    n_found: int
    column: int
    key: int
    rows: np.ndarray


def _matches(table: Table, sheet: Table, named: Collection[str]) -> Iterator[_Match]:
    """The ways to join the files that find most of the data's rows in the sheet."""
    ours, theirs = _identifiers(table, named), _identifiers(sheet, named)
    for column, key, same_heading in _pairs(table, sheet, ours, theirs):
        names, keys = table.text(column), sheet.text(key)
        rows = _rows_of(names, keys, loosely=same_heading or key in theirs or key == 0)
        if 2 * (n_found := int((rows >= 0).sum())) > len(table):
            is_chosen, is_unique = column in map(table.position, named), len(set(keys)) == len(keys)
            is_telling = not (_is_sequence(names) and _is_sequence(keys))
            yield _Match(is_chosen, is_unique, is_telling, same_heading, key in theirs, n_found, column, key, rows)


def _by_position(table: Table, sheet: Table) -> Table:
    if len(sheet) != len(table):
        raise InputError(f"It has {counted(len(sheet), 'row')}, and the data has {len(table):,}.")
    return table.beside(sheet.noting("The sample sheet was matched to the data by the order of its rows."))


def _by_identifier(table: Table, sheet: Table, match: _Match) -> Table:
    heading = sheet.names[match.key]
    if (match.rows < 0).any():
        absent = np.array(table.text(match.column), object)[match.rows < 0]
        advice = " Add them, or leave them out with --skip." if table.is_transposed else ""
        raise InputError(f"It has no row for the samples {quoted(absent)}.{advice}")
    if not match.is_unique:
        raise InputError(f"Its column {heading!r} lists a sample more than once.")
    kept = np.delete(np.arange(len(sheet.names)), [match.key] if match.same_heading or heading == "unnamed" else [])
    sheet = sheet.take(match.rows, kept).noting(f"The sample sheet was matched to the data by its column {heading!r}.")
    return replace(table, identifying=table.identifying | {table.header[match.column]}).beside(sheet)


def joined(table: Table, sheet: Table, named: Collection[str], by_position: bool, is_matrix: bool) -> Table:
    """The data with the sheet's columns. `named` are the columns that the user has called identifiers."""
    if by_position:
        return _by_position(table, sheet)
    if match := max(_matches(table, sheet, named), key=lambda match: match[:-3], default=None):
        return _by_identifier(table, sheet, match)
    if ours := _identifiers(table, named):
        problem = f"None of its columns holds the data's sample names, {quoted(table.text(ours[0]))}"
    elif not is_matrix and (theirs := _identifiers(sheet, named)):
        problem = f"No column of the data holds the sample names of its column {sheet.names[theirs[0]]!r}"
    else:
        # A matrix has no place for names, so its sheet is what gives them.
        return _by_position(table, sheet)
    raise InputError(f"{problem}. If both files list the samples in the same order, pass --by-position.")
