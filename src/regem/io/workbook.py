"""Excel and OpenDocument workbooks, read by calamine."""

import re
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from regem.errors import InputError
from regem.io import limits
from regem.io.layout import HEAD_ROWS, ReadOptions, find_header, numbers_in, table_from_cells
from regem.io.table import Table, quoted

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

# A sheet states its extent at the top of its XML. That includes cells that are only formatted.
_EXTENT = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')
_EXTENT_BYTES = 4096
_FILLED_CELL = re.compile(rb'<c\b[^>]*? r="([A-Z]+)(\d+)"[^>]*(?<!/)><(?:v|is|f)\b')


def _corner(cells: Iterable[re.Match[bytes]]) -> tuple[str, int]:
    """The last cell of the rectangle from A1 that holds these cells, and how many cells it has."""
    column, row = b"A", 1
    for cell in cells:
        column, row = max(column, cell[1], key=lambda letters: (len(letters), letters)), max(row, int(cell[2]))
    width = sum((letter - ord("A") + 1) * 26**i for i, letter in enumerate(reversed(column)))
    return f"{column.decode()}{row}", width * row


def _check_size(path: Path) -> None:
    """Calamine fills the whole rectangle around a sheet's values, so one stray value far away could take all memory."""
    if not zipfile.is_zipfile(path):
        limits.TEXT_BYTES.check(path.stat().st_size, "The workbook")
        return
    with zipfile.ZipFile(path) as archive:
        limits.TEXT_BYTES.check(sum(part.file_size for part in archive.infolist()), "The unpacked workbook")
        for name in archive.namelist():
            with archive.open(name) as part:
                stated = _corner(_EXTENT.finditer(part.read(_EXTENT_BYTES)))[1]
            if stated > limits.SHEET_CELLS.most:
                corner, n_cells = _corner(_FILLED_CELL.finditer(archive.read(name)))
                limits.SHEET_CELLS.check(n_cells, f"A sheet that reaches to cell {corner}")


def _spell(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _rows(book: CalamineWorkbook, name: str, most: int | None = None) -> list[list[Any]]:
    return book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False, nrows=most)


def _merged_rows(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    """The rows of a sheet, in which a cell that is merged down a column gives its value to each row that has others."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    rows = sheet.to_python(skip_empty_area=False)
    used = [any(value != "" for value in row) for row in rows]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for row in range(top + 1, min(bottom + 1, len(rows))):
            if used[row] and left < len(rows[row]):
                rows[row][left] = rows[top][left]
    return rows


def _head(rows: list[list[Any]]) -> list[list[str]]:
    return [[_spell(value) for value in row] for row in rows[:HEAD_ROWS]]


def _table(rows: list[list[Any]], options: ReadOptions) -> Table:
    head = _head(rows)
    position = find_header(head, options.header_row)
    start = 0 if position is None else position + 1
    values = [value for column in zip(*rows[start:], strict=True) for value in column]
    return table_from_cells(
        None if position is None else head[position],
        pa.array([_spell(value) for value in values], pa.string()),
        np.arange(start, len(rows)) + 1,
        options,
        line_word="row",
        stored_numbers=np.array([value if isinstance(value, int | float) else np.nan for value in values], float),
    )


def _promise(head: list[list[str]], wanted: Sequence[str]) -> tuple[bool, bool, bool]:
    """Ranks a sheet: it is not empty, it mentions the wanted columns, and it has numbers, unlike a page of notes."""
    cells = {cell.strip().casefold() for row in head for cell in row} - {""}
    has_numbers = sum(len(numbers_in(row)) > 1 for row in head) > 1
    return bool(cells), {name.casefold() for name in wanted} <= cells, has_numbers


def _choose_sheet(book: CalamineWorkbook, asked: str | None, wanted: Sequence[str]) -> str:
    if asked is not None:
        names = [name for name in book.sheet_names if name.casefold().strip() == asked.casefold().strip()]
        if not names:
            raise InputError(f"There is no sheet {asked!r}. The sheets are {quoted(book.sheet_names)}.")
        return names[0]
    names = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    if len(names) > 1:
        promise = {name: _promise(_head(_rows(book, name, HEAD_ROWS)), wanted) for name in names}
        names = [name for name in names if promise[name] == max(promise.values())]
    if len(names) != 1:
        raise InputError(f"The table could be on any of the sheets {quoted(names or book.sheet_names)}. Pass --sheet.")
    return names[0]


def read_workbook(path: Path, options: ReadOptions, wanted: Sequence[str] = ()) -> Table:
    """Read the sheet that the user names, or else the only one with a table of numbers and the `wanted` columns."""
    _check_size(path)
    with CalamineWorkbook.from_path(path) as book:
        name = _choose_sheet(book, options.sheet, wanted)
        # Calamine knows no merged cells in OpenDocument files.
        table = _table((_rows if path.suffix.lower() == ".ods" else _merged_rows)(book, name), options)
        return table.noting(f"The table is sheet {name!r} of the workbook.") if len(book.sheet_names) > 1 else table
