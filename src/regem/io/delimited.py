"""CSV and its relatives. The `csv` module reads the first rows to find the layout, and Arrow reads the rest."""

import csv
import gzip
import io
import itertools
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from regem.errors import InputError
from regem.io import limits
from regem.io.layout import HEAD_ROWS, ReadOptions, find_header, numbers_in, table_from_cells
from regem.io.numbers import occurs
from regem.io.table import Table
from regem.summary.words import counted

# Where two split the rows equally well the earlier is taken: in "1,5;2,5" the comma is a decimal mark.
DELIMITERS = "\t;,| "
# Finding the layout stops after this many characters, once it has a few rows of even the widest table.
HEAD_CHARACTERS = 300_000
FEWEST_HEAD_ROWS = 6

# GEO's series matrices describe the study in lines above and below the table.
_GEO_LINE = re.compile(rb"^!(Series|Sample|series_matrix)_[^\r\n]*", re.MULTILINE)
_PADDING = re.compile(rb"^ +| +(?=[ \r\n]|\Z)", re.MULTILINE)


def _read_bytes(path: Path) -> bytes:
    limit = limits.TEXT_BYTES
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        if not file.seekable():
            return file.read(limit.most + 1)
        # A gzip file does not say how large it is. Seeking finds out, and holds nothing in memory.
        file.seek(limit.most)
        limit.check(limit.most + len(file.read(1)), "The file")
        file.seek(0)
        return file.read()


def _read_text(path: Path, encoding: str) -> bytes:
    """The file's text, as UTF-8."""
    content = _read_bytes(path)
    limits.TEXT_BYTES.check(len(content), "The file")
    try:
        return content.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        raise InputError(
            f"The file is not {encoding} text. Name its encoding with --encoding: Excel on Windows saves "
            "CSV as cp1252, and 'Unicode Text' as utf-16."
        ) from error
    except LookupError as error:
        raise InputError(f"--encoding {encoding} is not a known text encoding.") from error


def _head(text: bytes, delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the offset of each in the text with the end of the last."""
    rows: list[list[str]] = []
    offsets = [0]
    lines, copies = itertools.tee(io.TextIOWrapper(io.BytesIO(text), "utf-8", newline=""))
    reader, counted_lines = csv.reader(lines, delimiter=delimiter), 0
    for row in itertools.islice(reader, HEAD_ROWS):
        rows.append(row or [""])
        offsets.append(offsets[-1] + len("".join(itertools.islice(copies, reader.line_num - counted_lines)).encode()))
        counted_lines = reader.line_num
        if offsets[-1] > HEAD_CHARACTERS and sum(len(row) > 2 for row in rows) >= FEWEST_HEAD_ROWS:
            break
    return rows, offsets


def _is_padded(text: bytes) -> bool:
    """Whether runs of spaces line the columns up, as in a printed table. There they stand for no empty cells."""
    head = text[:HEAD_CHARACTERS]
    if b"  " not in head or any(delimiter.encode() in head for delimiter in DELIMITERS.strip(" ")):
        return False
    header, *widths = [len(line.split()) for line in head.splitlines()[:-1] if line.strip()] or [0]
    return len(set(widths)) == 1 and widths[0] - header in (0, 1)


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The commonest number of fields in the rows that have several, and how many rows have it."""
    widths = Counter(len(row) for row in rows if len(row) > 1 and any(cell.strip() for cell in row))
    return max(widths.items(), key=lambda item: item[::-1], default=(1, 0))


def _find_delimiter(text: bytes) -> str:
    """The delimiter that splits most of the first rows into equally many fields."""
    agreeing: dict[str, int] = {}
    for delimiter in DELIMITERS:
        try:
            rows, _ = _head(text, delimiter)
        except csv.Error:  # A wide row is one overlong field under the wrong delimiter.
            continue
        count, filled = _usual_width(rows)[1], sum(any(row) for row in rows)
        # One column of numbers with decimal commas is not two columns.
        if delimiter == "," and len(rows[0]) == 1 and len(numbers_in([",".join(row) for row in rows])) == filled - 1:
            return "\t"
        # Spaces are everywhere, so they count only where nothing else splits the rows.
        if delimiter == " " and (2 * count <= filled or any(agreeing.values())):
            break
        if count >= filled:
            return delimiter
        agreeing[delimiter] = count
    return max(agreeing, key=agreeing.__getitem__) if any(agreeing.values()) else ","


def _split(body: pa.Buffer, delimiter: str, width: int) -> tuple[pa.Array, dict[int, str]]:
    """The cells of the rows with `width` fields, column after column, and the other rows' text by position."""
    irregular: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        irregular[row.number - 1] = row.text
        return "skip"

    names = [str(column) for column in range(width)]
    table = pyarrow.csv.read_csv(
        body,
        # One block, so that a row of any length fits; one thread, so that rows are numbered.
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=body.size + 1),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    chunks = [chunk for column in table.columns for chunk in column.chunks]
    return pa.concat_arrays(chunks or [pa.array([], pa.string())]), irregular


def _fit_row(text: str, delimiter: str, width: int, line: int, is_below_data: bool) -> list[str]:
    """A row with the wrong number of fields, where it can only mean one thing."""
    fields = next(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter), [])
    if not any(field.strip() for field in fields[width if len(fields) > width else 0 :]):
        # Spare delimiters after an empty last field could as well hide a field that has moved.
        if len(fields) < width or fields[width - 1].strip() or not text.strip(delimiter + " "):
            return (fields + [""] * width)[:width]
    elif is_below_data and len(fields) < width and " " in fields[0].strip() and not len(numbers_in(fields)):
        return [text] + [""] * (width - 1)
    cause = "A field that holds the delimiter needs quotes." if len(fields) > width else "Is a field or a quote lost?"
    raise InputError(f"Line {line} has {counted(len(fields), 'field')}, but the table has {width:,} columns. {cause}")


def _line_numbers(cells: pa.Array, regular: np.ndarray, width: int, first_line: int, delimiter: str) -> np.ndarray:
    """The line on which each row starts, given that a quoted field may span lines."""
    if not occurs("\n", cells):
        return first_line + np.arange(len(regular))
    breaks = np.zeros(len(regular), int)
    in_cells = pc.count_substring(cells, "\n").to_numpy()
    breaks[regular] = in_cells.reshape(width, -1).sum(axis=0)
    lines = first_line + np.arange(len(regular)) + np.cumsum(breaks) - breaks
    for at in np.flatnonzero(in_cells):
        swallowed = [line for line in cells[at].as_py().splitlines()[1:] if line]
        if swallowed and all(line.count(delimiter) >= width - 1 for line in swallowed[:-1] or swallowed):
            raise InputError(f"A quote opens at line {lines[regular][at % regular.sum()]} and swallows the next rows.")
    return lines


def _full_header(header: list[str], below: list[list[str]]) -> list[str]:
    """The header, with an empty name for each column that the rows below have and it lacks."""
    width = _usual_width(below)[0]
    if width <= len(header):
        return header if any(header[width:]) else header[:width]
    if not any(row[-1].strip() for row in below if len(row) == width):
        return header + [""] * (width - len(header))
    if width == len(header) + 1 and all(len(row) != len(header) for row in below):
        return ["", *header]  # R's write.table gives the row names no heading.
    return header


def read_delimited(path: Path, options: ReadOptions) -> Table:
    """Read a table of delimited text, which may be gzipped."""
    text = _read_text(path, options.encoding)
    if b"\0" in text[:HEAD_CHARACTERS]:
        raise InputError(f"The file is not {options.encoding} text. If it is text, name its encoding with --encoding.")
    if text.startswith(b"!Series_"):
        text = _GEO_LINE.sub(b"", text)
    elif _is_padded(text):
        text = _PADDING.sub(b"", text)
    delimiter = options.delimiter or _find_delimiter(text)
    head, offsets = _head(text, delimiter)
    position = find_header(head, options.header_row)
    start = 0 if position is None else position + 1
    if not any(any(row) for row in head[start:]):
        raise InputError("The file has no rows of data.")
    header = None if position is None else _full_header(head[position], head[start:])
    width = _usual_width(head)[0] if header is None else len(header)
    limits.COLUMNS.check(width, "The table")
    limits.CELLS.check(width * max(text.count(b"\n"), text.count(b"\r")), "The table")

    cells, irregular = _split(pa.py_buffer(text)[offsets[start] :], delimiter, width)
    regular = np.ones(len(cells) // width + len(irregular), bool)
    regular[list(irregular)] = False
    first_line = len(text[: offsets[start]].splitlines()) + 1
    lines = _line_numbers(cells, regular, width, first_line, delimiter)
    if irregular:
        data_rows = np.flatnonzero(regular)[pc.binary_length(cells).to_numpy().reshape(width, -1).any(axis=0)]
        last = data_rows[-1] if len(data_rows) else len(regular)
        fitted = [_fit_row(row, delimiter, width, lines[at], at > last) for at, row in irregular.items()]
        order = np.empty((width, len(regular)), int)
        order[:, regular] = np.arange(len(cells)).reshape(width, -1)
        order[:, ~regular] = len(cells) + np.arange(width * len(fitted)).reshape(-1, width).T
        cells = pa.concat_arrays([cells, pa.array(fitted, pa.list_(pa.string())).flatten()]).take(order.ravel())
    return table_from_cells(header, cells, lines, options, line_word="line", delimiter=delimiter)
