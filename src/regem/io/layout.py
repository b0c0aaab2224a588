"""Where the table is in a sheet of cells: its header, and the titles, empty rows and footnotes around it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regem.errors import InputError
from regem.io.numbers import blank_marked, decimal_mark, parse_numbers
from regem.io.table import Table, quoted

# The header is looked for in this many rows. Instruments write a few dozen lines about themselves.
HEAD_ROWS = 200
# Chance puts this many measurements in order once in 20,000 rows, so they are labels, such as wavelengths.
ORDERED_LABELS = 8

_NUMBER = re.compile(r"\s*[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?\s*", re.ASCII)
_SUMMARY_ROW = re.compile(r"(grand )?(totals?|sum|summe|gesamt|mean|average)\W*", re.IGNORECASE)
# SD is also a state and MAX a gene, so these are summaries only beside one of those above.
_FURTHER_SUMMARY = re.compile(r"(n|count|median|min(imum)?|max(imum)?|s\.?d|se|sem|cv|st(d|dev|d\.? ?dev))\W*", re.I)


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
    # An upper quartile, so that neither one overlong row nor rows with holes set the table's width.
    width = np.quantile([count for count in filled if count], 0.75, method="higher")
    wide = [i for i, count in enumerate(filled) if count and 2 * (count + (not head[i][0].strip())) > width]
    header = wide[0]
    for following in wide[1:]:
        # A comment, or a line such as "Exported, 5 May", gives way to a later row of names.
        corner = head[header][0].strip()
        is_fuller = filled[following] > filled[header] + (not corner)
        if not (is_fuller or corner.startswith("#")) or len(numbers_in(head[following])):
            break
        header = following
    if _looks_like_data(head[header]):
        raise InputError(
            f"Row {header + 1} holds numbers where column names are expected. Pass --header-row 0 if the file "
            f"has no header, or --header-row {header + 1} if these are the names."
        )
    return header


def _end_of_data(table: Table, filled: np.ndarray, rows: np.ndarray) -> int:
    """How many of `rows` are left without the footnotes and totals below the data."""
    end, footnotes, certain = len(rows), len(rows), False
    while end > 1:
        row = rows[end - 1]
        first = int(filled[row].argmax())
        if not table.words[row, first]:
            break
        lone = filled[row].sum() == 1 and filled.shape[1] > 1
        label = table.spell(np.array([row]), np.array([first]))[0]
        # "Average" is no summary where it is a grade that other rows have too.
        plainly = bool(_SUMMARY_ROW.fullmatch(label))
        if (plainly or _FURTHER_SUMMARY.fullmatch(label)) and table.text(first).count(label) == 1:
            certain |= plainly
        elif lone and " " in label:
            footnotes -= footnotes == end
        else:
            break
        end -= 1
    return end if certain else footnotes


def table_from_cells(
    header: Sequence[str] | None,
    cells: pa.Array,
    lines: np.ndarray,
    options: ReadOptions,
    *,
    line_word: str,
    comma_is_usual: bool = False,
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
    mark = options.decimal or decimal_mark(typed, comma_is_usual, lambda at: f"{line_word} {lines[at % n_rows]}")
    numbers, words = parse_numbers(typed, mark, options.missing)
    if stored_numbers is not None:
        numbers = np.where(np.isnan(stored_numbers), numbers, stored_numbers)
    blank_marked(numbers, options.missing, mark)
    filled = (pc.binary_length(cells).to_numpy() > 0).reshape(-1, n_rows).T
    table = Table(
        [f"x{column + 1}" for column in range(filled.shape[1])] if header is None else list(header),
        numbers.reshape(-1, n_rows).T,
        words.reshape(-1, n_rows).T,
        lambda rows, columns: cells.take(columns * n_rows + rows).to_pylist(),
        lambda row, _: f"{line_word} {lines[row]}",
    )

    rows = np.flatnonzero(filled.any(axis=1))
    if len(rows) == 0:
        raise InputError("The file has no rows of data.")
    end = _end_of_data(table, filled, rows)
    if end < len(rows):
        labels = table.spell(rows[end:], filled[rows[end:]].argmax(axis=1))
        table = table.noting(f"Left out as totals or notes, from {line_word} {lines[rows[end]]}: {quoted(labels)}.")
    named = np.array([header is not None and bool(name.strip()) for name in table.header])
    return table.take(rows[:end], np.flatnonzero(named | filled[rows[:end]].any(axis=0)))
