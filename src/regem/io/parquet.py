"""Parquet files, and folders of them that make up one table."""

import re
from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from regem.errors import InputError
from regem.io import limits
from regem.io.numbers import blank_marked, parse_numbers
from regem.io.table import Table, quoted

SUFFIXES = (".parquet", ".pq")


# What pandas and Dask call an index that has no name.
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def _files(path: Path) -> list[Path]:
    """The file itself, or those in a folder and its subfolders, in natural order: part.2 before part.10.

    Hive writes its files without an ending. Names that start with a dot or an underscore are no data, as in Arrow.
    """
    if not path.is_dir():
        return [path]
    found = {file: file.relative_to(path).parts for file in path.rglob("*") if file.is_file()}
    shown = [file for file, parts in found.items() if not any(part.startswith((".", "_")) for part in parts)]
    files = [file for file in shown if file.suffix.lower() in SUFFIXES] or [file for file in shown if not file.suffix]
    if not files:
        raise InputError("The folder holds no .parquet files.")
    return sorted(files, key=lambda file: [re.sub(r"\d+", lambda run: run[0].zfill(30), part) for part in found[file]])


def _is_number(kind: pa.DataType) -> bool:
    return any(
        test(kind) for test in (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    )


def _is_flat(kind: pa.DataType) -> bool:
    """Whether a column has one number or text a row, and not lists, records or bytes."""
    kind = getattr(kind, "storage_type", kind)
    binary = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary)
    return not any(test(kind) for test in (pa.types.is_nested, *binary))


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column with its categories written out, and its durations in seconds, whichever unit they are stored in."""
    if pa.types.is_dictionary(column.type):
        return _plain(column.cast(column.type.value_type))
    if pa.types.is_duration(column.type):
        return pa.chunked_array([pa.array(column.to_numpy() / np.timedelta64(1, "s"), from_pandas=True)])
    return column


def _levels(column: pa.ChunkedArray) -> list[str]:
    """The levels of an ordered category, from the lowest."""
    return column.unify_dictionaries().chunk(0).dictionary.cast(pa.string()).to_pylist()


def table_from_arrow(source: pa.Table, missing: Sequence[str] = ()) -> Table:
    """Typed columns as a table. Text may still spell numbers."""
    columns, header = list(map(_plain, source.columns)), source.column_names
    kinds = [column.type for column in columns]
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
    blank_marked(numbers, missing)

    def spell(rows: np.ndarray, at: np.ndarray) -> list[str]:
        cells = np.empty(len(rows), object)
        for column in np.unique(at):
            cells[at == column] = spelled(column).take(rows[at == column]).to_pylist()
        return cells.tolist()

    return Table(header, numbers, words, spell, lambda row, _: f"row {row + 1}")


class ParquetTable:
    """A Parquet file, or a folder of them, whose rows have not been read yet.

    Folders named like site=north give a column of categories. The pandas metadata says which columns are the index,
    which identifies the rows, and which are categories.
    """

    def __init__(self, path: Path) -> None:
        path = path.resolve()
        dataset = ds.dataset(
            list(map(str, _files(path))),
            format="parquet",
            partitioning=ds.HivePartitioning.discover(infer_dictionary=True) if path.is_dir() else None,
            partition_base_dir=str(path),
        )
        self.files = list(dataset.get_fragments())
        schemas = [file.physical_schema for file in self.files]
        for file, schema in zip(self.files[1:], schemas[1:], strict=True):
            differing = set(schemas[0].names) ^ set(schema.names)
            if odd := sorted(name for name in differing if not _UNNAMED_INDEX.fullmatch(name)):
                raise InputError(f"{Path(file.path).name} and the files before it differ in the columns {quoted(odd)}.")
        limits.COLUMNS.check(len(dataset.schema), "The table")
        self.schema = pa.unify_schemas([dataset.schema, *schemas[1:]], promote_options="permissive")
        self.pandas = schemas[0].pandas_metadata or {}
        self.rows = [file.metadata.num_rows for file in self.files]

    def part(self, number: int) -> "ParquetTable":
        """The table of one of the files."""
        part = copy(self)
        part.files, part.rows = [self.files[number]], [self.rows[number]]
        return part

    def _with_ranges(self, file: ds.Fragment, table: pa.Table) -> pa.Table:
        """Pandas stores an index of evenly spaced numbers in the metadata alone."""
        for index in self.pandas.get("index_columns", []):
            if isinstance(index, dict) and index["name"] is not None and str(index["name"]) not in self.schema.names:
                own = file.physical_schema.pandas_metadata["index_columns"][0]
                values = np.arange(own["start"], own["stop"], own["step"])
                if len(values) == file.metadata.num_rows:
                    table = pa.table([values, *table.columns], [str(index["name"]), *table.column_names])
        return table

    def read(self, missing: Sequence[str] = (), only: Collection[str] | None = None) -> Table:
        """Read all columns, or `only` those with these headings. The index comes first."""
        index = [name if isinstance(name, str) else str(name["name"]) for name in self.pandas.get("index_columns", [])]
        kinds = dict(zip(self.schema.names, self.schema.types, strict=True))
        names = sorted((name for name in kinds if _is_flat(kinds[name])), key=lambda name: name not in index)
        left_out = [name for name in kinds if not _is_flat(kinds[name])]
        names = [name for name in names if only is None or name in only or name in index]
        limits.CELLS.check(sum(self.rows) * len(names), "The table")
        if not sum(self.rows):
            raise InputError("The file has no rows of data.")
        whole = pa.concat_tables(
            self._with_ranges(file, file.to_table(self.schema, columns=names, use_threads=False)) for file in self.files
        )
        headings = {name: "" if _UNNAMED_INDEX.fullmatch(name) else name for name in whole.column_names}
        declared = [
            each["field_name"] for each in self.pandas.get("columns", []) if each["pandas_type"] == "categorical"
        ]
        table = replace(
            table_from_arrow(whole.rename_columns([headings[name] for name in whole.column_names]), missing),
            identifying=frozenset(headings[name] for name in index if name in headings),
            categorical=frozenset([*declared, *(name for name in names if pa.types.is_dictionary(kinds[name]))]),
            orders={name: _levels(whole[name]) for name in names if getattr(kinds[name], "ordered", False)},
        )
        if durations := [name for name in names if pa.types.is_duration(kinds[name])]:
            table = table.noting(f"Durations were read in seconds: {quoted(durations)}.")
        return table.noting(f"Left out for holding lists, records or bytes: {quoted(left_out)}.") if left_out else table
