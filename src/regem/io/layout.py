"""Where the table is in a sheet of cells: its header, and the titles, empty rows and footnotes around it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regem.errors import InputError
from regem.io.numbers import blank_marked, decimal_commas, parse_numbers
from regem.io.summaries import without_footnotes
from regem.io.table import Table

# The header is looked for in this many rows. Instruments write a few dozen lines about themselves.
HEAD_ROWS = 200
# Chance puts this many measurements in order once in 20,000 rows, so they are labels, such as wavelengths.
ORDERED_LABELS = 8

_NUMBER = re.compile(r"\s*[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?\s*", re.ASCII)
_COMMENT_MARKS = ("#", "%", "!", "//")


@dataclass(frozen=True)
class ReadOptions:
    """What a user may say about a file. None leaves a choice to the file's content."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    missing: tuple[str, ...] = ()
    transpose: bool = False
    skip: tuple[str, ...] = ()
    block: str | None = None
    by_position: bool = False


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, row)))


def numbers_in(row: Sequence[str]) -> np.ndarray:
    """The cells of one row that are plainly numbers, whichever the decimal mark."""
    return np.array([float(cell.replace(",", ".")) for cell in row if _NUMBER.fullmatch(cell)])


def _looks_like_data(row: Sequence[str]) -> bool:
    """Mostly numbers, and not a run of labels such as years, wavelengths or 0, 1, 2."""
    numbers = numbers_in(row)
    if 2 * len(numbers) <= _filled(row) or not row[0].strip():
        return False
    with np.errstate(invalid="ignore"):
        steps = np.diff(numbers)
    ordered = len(numbers) > 2 and ((steps > 0).all() or (steps < 0).all())
    return not (ordered and (len(numbers) >= ORDERED_LABELS or (steps == steps[0]).all()))


def _is_comment(row: Sequence[str]) -> bool:
    return row[0].lstrip().startswith(_COMMENT_MARKS)


def _recurs(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a cell comes again further down its column, as a value may and a column's name does not."""
    return any(cell.strip() and cell == other for later in below for cell, other in zip(row, later, strict=False))


def find_header(head: Sequence[Sequence[str]], header_row: int | None) -> int | None:
    """The position of the header among the first rows, or None if the user says that there is none."""
    if header_row == 0:
        return None
    if header_row is not None:
        if header_row > len(head):
            raise InputError(f"--header-row {header_row} is beyond the {len(head)} rows where a header can be.")
        return header_row - 1
    filled = [_filled(row) for row in head]
    if not any(filled):
        raise InputError("The file is empty.")
    # An upper quartile, so that neither one overlong row nor rows with empty cells set the table's width.
    width = np.quantile([count for count in filled if count], 0.75, method="higher")
    wide = [i for i, count in enumerate(filled) if count and 2 * (count + (not head[i][0].strip())) > width]
    header = wide[0]
    for following in wide[1:]:
        # A comment, or a line such as "Exported, 5 May", gives way to a later row of names.
        if _is_comment(head[header]) and _is_comment(head[following]) and not _is_comment(head[wide[-1]]):
            header = following
            continue
        is_fuller = filled[following] > filled[header] + (not head[header][0].strip())
        # A header may itself begin as a comment does, as '#SampleID' does.
        gives_way = is_fuller or (_is_comment(head[header]) and not _recurs(head[following], head[following + 1 :]))
        if not gives_way or len(numbers_in(head[following])):
            break
        header = following
    if _looks_like_data(head[header]):
        raise InputError(
            f"Row {header + 1} holds numbers where column names are expected. Pass --header-row 0 if the file "
            f"has no header, or --header-row {header + 1} if these are the names."
        )
    return header


def _parse_columns(cells: pa.Array, has_comma: np.ndarray, missing: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The numbers and the words among the cells, with each column read by its own decimal mark."""
    numbers, words = np.empty(len(cells)), np.empty(len(cells), bool)
    for mark, columns in (".", ~has_comma), (",", has_comma):
        if columns.any():
            own = np.repeat(columns, len(cells) // len(columns))
            numbers[own], words[own] = parse_numbers(cells if columns.all() else cells.filter(own), mark, missing)
    return numbers, words


def table_from_cells(
    header: Sequence[str] | None,
    cells: pa.Array,
    lines: np.ndarray,
    options: ReadOptions,
    *,
    line_word: str,
    delimiter: str | None = None,
    stored_numbers: np.ndarray | None = None,
) -> Table:
    """Make a table of the text below a header.

    `cells` runs down one column after another, and `lines` numbers its rows as the file does. `stored_numbers`,
    laid out likewise, has the cells that a workbook holds as numbers, which no decimal mark concerns.
    """
    n_rows = len(lines)
    if n_rows == 0:
        raise InputError("The file has no rows of data.")
    cells = pc.utf8_trim_whitespace(cells)
    typed = cells if stored_numbers is None else pc.if_else(np.isnan(stored_numbers), cells, "")
    names = [f"x{column + 1}" for column in range(len(cells) // n_rows)] if header is None else list(header)

    def describe(at: int) -> str:
        return f"Column {names[at // n_rows]!r} has {cells[at].as_py()!r} at {line_word} {lines[at % n_rows]}"

    if options.decimal == ",":
        has_comma, lists = np.ones(len(names), bool), np.zeros(len(names), bool)
    else:
        has_comma, lists = decimal_commas(typed, n_rows, delimiter, describe, points_only=options.decimal == ".")
    numbers, words = _parse_columns(typed, has_comma, options.missing)
    if stored_numbers is not None:
        numbers = np.where(np.isnan(stored_numbers), numbers, stored_numbers)
    blank_marked(numbers, options.missing, "," if has_comma.any() else ".")
    filled = (pc.binary_length(cells).to_numpy() > 0).reshape(-1, n_rows).T
    table = Table(
        names,
        numbers.reshape(-1, n_rows).T,
        words.reshape(-1, n_rows).T,
        lambda rows, columns: cells.take(columns * n_rows + rows).to_pylist(),
        lambda row, _: f"{line_word} {lines[row]}",
        categorical=frozenset(name for name, is_list in zip(names, lists, strict=True) if is_list),
    )

    rows = np.flatnonzero(filled.any(axis=1))
    if len(rows) == 0:
        raise InputError("The file has no rows of data.")
    table = without_footnotes(table.take(rows), filled[rows])
    named = np.array([header is not None and bool(name.strip()) for name in table.header])
    return table.take(columns=np.flatnonzero(named | filled[rows[: len(table)]].any(axis=0)))
