"""Parquet files, and folders of them that make up one table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from regem.errors import InputError
from regem.io import limits
from regem.io.numbers import blank_marked, parse_numbers
from regem.io.table import Table, quoted

SUFFIXES = (".parquet", ".pq")


def parquet_files(path: Path) -> list[Path]:
    """The file itself, or a folder's Parquet files in natural order: part.2 before part.10."""
    if not path.is_dir():
        return [path]
    files = [
        file for file in path.iterdir() if file.suffix.lower() in SUFFIXES and not file.name.startswith((".", "_"))
    ]
    if not files:
        raise InputError("The folder holds no .parquet files.")
    return sorted(files, key=lambda file: (len(file.name), file.name))


def _is_number(kind: pa.DataType) -> bool:
    return any(
        test(kind) for test in (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    )


def table_from_arrow(source: pa.Table, missing: Sequence[str] = ()) -> Table:
    """Typed columns as a table. Text may still spell numbers, unless it is declared a category."""
    columns, header = source.columns, source.column_names
    kinds = source.schema.types
    floats = {kind for kind in set(kinds) if pa.types.is_floating(kind)}
    single = floats == {pa.float32()} and all(
        np.abs(column.to_numpy(), dtype=float).max(initial=0) <= 2**24
        for column, kind in zip(columns, kinds, strict=True)
        if pa.types.is_integer(kind)
    )
    numbers = np.empty((len(source), len(header)), np.float32 if single else float, order="F")
    words = np.zeros(numbers.shape, bool, order="F")

    def spelled(column: int) -> pa.Array:
        try:
            return pc.utf8_trim_whitespace(columns[column].cast(pa.string()).fill_null("")).combine_chunks()
        except pa.ArrowException as error:
            raise InputError(f"Column {header[column]!r} holds {kinds[column]}, not numbers or text.") from error

    numeric = {kind: _is_number(kind) for kind in set(kinds)}
    for j, kind in enumerate(kinds):
        if numeric[kind]:
            numbers[:, j] = (columns[j] if kind in floats else columns[j].cast(pa.float64(), safe=False)).to_numpy()
            continue
        numbers[:, j], words[:, j] = parse_numbers(spelled(j), missing=missing)
        if pa.types.is_dictionary(kind):
            words[:, j] |= ~np.isnan(numbers[:, j])
            numbers[:, j] = np.nan
    blank_marked(numbers, missing)

    def spell(rows: np.ndarray, at: np.ndarray) -> list[str]:
        cells = np.empty(len(rows), object)
        for column in np.unique(at):
            cells[at == column] = spelled(column).take(rows[at == column]).to_pylist()
        return cells.tolist()

    return Table(header, numbers, words, spell, lambda row, _: f"row {row + 1}")


def read_parquet(path: Path, missing: Sequence[str] = (), columns: Sequence[str] | None = None) -> Table:
    """Read a Parquet file or a folder of them, with all columns or the given ones."""
    parts: list[pa.Table] = []
    cells = 0
    for file in parquet_files(path):
        with pq.ParquetFile(file) as part:
            width = part.metadata.num_columns if columns is None else len(columns)
            cells += part.metadata.num_rows * width
            limits.COLUMNS.check(width, "The table")
            limits.CELLS.check(cells, "The table")
            parts.append(part.read(columns, use_threads=False))
        if len(parts) > 1 and (odd := set(parts[0].column_names) ^ set(parts[-1].column_names)):
            raise InputError(f"{file.name} and the files before it differ in the columns {quoted(sorted(odd))}.")
    whole = parts[0] if len(parts) == 1 else pa.concat_tables(parts, promote_options="permissive")
    if cells == 0 and columns is None:
        raise InputError("The file has no rows of data.")
    return table_from_arrow(whole, missing)
