"""Opening whatever file a user names, together with a sheet that describes its samples."""

import csv
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError

from regem.errors import InputError
from regem.io import arrays, parquet, workbook
from regem.io.delimited import read_delimited
from regem.io.identifiers import find_identifiers
from regem.io.layout import ReadOptions
from regem.io.table import Table, counted, quoted, select, unique_names

# Formats that users bring, and that would otherwise be taken for text in a wrong encoding.
_FOREIGN_SUFFIXES = (
    ".bz2",
    ".dta",
    ".feather",
    ".h5",
    ".h5ad",
    ".json",
    ".mat",
    ".pkl",
    ".rda",
    ".rdata",
    ".rds",
    ".sas7bdat",
    ".sav",
    ".xz",
    ".zip",
)
# What the parsers raise for a file that is cut off, or is not what its name says.
_DAMAGE = (EOFError, OSError, csv.Error, zlib.error, zipfile.BadZipFile, CalamineError, pa.ArrowException)


@dataclass(frozen=True)
class Source:
    """A file's content.

    The first `n_own` columns of `table` are offered as features. Its other columns describe the samples, and are
    used only where an option names them. A file of arrays has no columns of its own, but a `matrix`.
    """

    table: Table
    n_own: int
    matrix: Any = None

    def take(self, rows: np.ndarray) -> "Source":
        """The rows at these increasing positions."""
        if len(rows) == len(self.table):
            return self
        return Source(self.table.take(rows), self.n_own, None if self.matrix is None else self.matrix[rows])


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn every failure to read `path` into an InputError that names it."""
    try:
        yield
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{path}: {error.strerror or error}.") from error
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged, or is not the kind of file that its name says ({error}).") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def read_table(path: Path, options: ReadOptions, wanted: Sequence[str] = ()) -> Table:
    """Read a table in the format that its name says. `wanted` columns help to choose a workbook's sheet."""
    suffix = path.suffix.lower()
    with reading(path):
        if path.is_dir() or suffix in parquet.SUFFIXES:
            table = parquet.read_parquet(path, options.missing)
        elif suffix in workbook.SUFFIXES:
            table = workbook.read_workbook(path, options, wanted)
        elif suffix in _FOREIGN_SUFFIXES:
            raise InputError(f"regem does not read {suffix} files. Unpack or export the table as CSV or Parquet.")
        else:
            table = read_delimited(path, options)
        if options.skip:
            table = table.take(columns=np.delete(np.arange(len(table.names)), select(table, options.skip, "skip")))
        return table.transposed() if options.transpose else table


def _table_beside(vectors: dict[str, np.ndarray], n_rows: int) -> Table:
    """The arrays of an .npz file that have a value for each row."""
    columns = {name: array.ravel() for name, array in vectors.items() if array.size == n_rows and array.ndim}
    if "y" in vectors and "y" not in columns:
        raise InputError(f"X has {counted(n_rows, 'row')}, but y has shape {vectors['y'].shape}.")
    # The numbered column gives the table its length when there is no other.
    return parquet.table_from_arrow(pa.table([np.arange(n_rows), *columns.values()], ["", *columns])).take(
        columns=np.arange(len(columns)) + 1
    )


def _aligned(table: Table, samples: Table) -> Table:
    """The sample sheet in the table's order of rows: by identifier, or as it is where the table has none."""
    own = find_identifiers(table)
    names = [column for column in own if table.names[column] != "unnamed" or table.is_text[column]]
    for column in names:
        wanted = table.text(column)
        for key in sorted(range(len(samples.names)), key=lambda j: samples.names[j] != table.names[column]):
            rows = {name: row for row, name in enumerate(samples.text(key))}
            absent = [name for name in wanted if name not in rows]
            if 2 * len(absent) >= len(wanted):
                continue
            if absent:
                raise InputError(f"It has no row for the samples {quoted(absent)}.")
            if len(rows) < len(samples):
                raise InputError(f"Its column {samples.names[key]!r} lists a sample more than once.")
            others = np.delete(np.arange(len(samples.names)), key)
            note = f"The sample sheet was matched to the data by its column {samples.names[key]!r}."
            return samples.take(np.array([rows[name] for name in wanted]), others).noting(note)
    if names and find_identifiers(samples):
        raise InputError(f"None of its columns holds the data's sample names, {quoted(table.text(names[0]))}.")
    if len(samples) != len(table):
        raise InputError(f"It has {counted(len(samples), 'row')}, and the data has {len(table):,}.")
    return samples.noting("The sample sheet was matched to the data by the order of its rows.")


def with_samples(source: Source, path: Path | None, options: ReadOptions) -> Source:
    """Add the columns of a sample sheet, if there is one."""
    if path is None:
        return source
    samples = read_table(path, ReadOptions(options.encoding, missing=options.missing))
    with reading(path):
        return replace(source, table=source.table.beside(_aligned(source.table, samples)))


def read_names(path: Path, encoding: str) -> list[str]:
    """The first field of each line of a file with no header."""
    delimiter = "," if ".csv" in path.name.lower() else "\t"
    return unique_names(read_table(path, ReadOptions(encoding, delimiter, decimal=".", header_row=0)).text(0))


def read_source(path: Path, options: ReadOptions, wanted: Sequence[str] = ()) -> Source:
    """Read a table or a file of arrays."""
    if not path.name.lower().endswith(arrays.SUFFIXES):
        table = read_table(path, options, wanted)
        return Source(table, len(table.names))
    with reading(path):
        if options.missing:
            raise InputError("--missing applies to tables. In an array, NaN marks a missing value.")
        if options.skip:
            raise InputError("--skip applies to tables. A file of arrays is fitted as it is.")
        matrix, vectors = arrays.read_arrays(path, options.transpose)
        return Source(_table_beside(vectors, matrix.shape[0]), 0, matrix)
