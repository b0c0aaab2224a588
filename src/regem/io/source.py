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
from regem.io.blocks import one_block
from regem.io.codes import without_codes
from regem.io.delimited import read_delimited
from regem.io.identifiers import with_serial_numbers
from regem.io.layout import ReadOptions
from regem.io.samples import joined
from regem.io.summaries import without_subheadings, without_summaries
from regem.io.table import Table, select, unique_names
from regem.summary.words import counted

# Formats that users bring, and that would otherwise be taken for text in a wrong encoding.
FOREIGN_SUFFIXES = (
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
class FileContent:
    """A file's content.

    The first `n_own` columns of `table` are offered as features. Its other columns describe the samples, and are
    used only where an option names them. A file of arrays has no columns of its own, but a `matrix`.
    """

    table: Table
    n_own: int
    matrix: Any = None

    def take(self, rows: np.ndarray) -> "FileContent":
        """The rows at these increasing positions."""
        if len(rows) == len(self.table):
            return self
        return FileContent(self.table.take(rows), self.n_own, None if self.matrix is None else self.matrix[rows])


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


def _read_cells(path: Path, options: ReadOptions, wanted: Sequence[str] = ()) -> Table:
    suffix = path.suffix.lower()
    if path.is_dir() or suffix in parquet.SUFFIXES:
        return parquet.ParquetTable(path).read(options.missing)
    if suffix in workbook.SUFFIXES:
        return workbook.read_workbook(path, options, wanted)
    if suffix in FOREIGN_SUFFIXES:
        raise InputError(f"regem does not read {suffix} files. Unpack or export the table as CSV or Parquet.")
    return read_delimited(path, options)


def read_table(path: Path, options: ReadOptions, wanted: Sequence[str] = ()) -> Table:
    """Read a table in the format that its name says. `wanted` columns help to choose a workbook's sheet."""
    with reading(path):
        table = _read_cells(path, options, wanted)
        table = without_summaries(table if options.transpose else without_subheadings(table, wanted), wanted)
        if options.block is not None:
            table = one_block(table, options.block)
        if options.skip:
            table = table.take(columns=np.delete(np.arange(len(table.names)), select(table, options.skip, "skip")))
        if options.transpose:
            table = table if options.block is not None else one_block(table, None)
            table = without_summaries(table.transposed(), wanted)
        return with_serial_numbers(without_codes(table, options.missing))


def _table_beside(vectors: dict[str, np.ndarray], n_rows: int, missing: Sequence[str]) -> Table:
    """The arrays of an .npz file that have a value for each row."""
    columns = {name: array.ravel() for name, array in vectors.items() if array.size == n_rows and array.ndim}
    if "y" in vectors and "y" not in columns:
        raise InputError(f"X has {counted(n_rows, 'row')}, but y has shape {vectors['y'].shape}.")
    # The numbered column gives the table its length when there is no other.
    return parquet.table_from_arrow(pa.table([np.arange(n_rows), *columns.values()], ["", *columns]), missing).take(
        columns=np.arange(len(columns)) + 1
    )


def with_samples(
    source: FileContent, path: Path | None, options: ReadOptions, identifiers: Sequence[str] = ()
) -> FileContent:
    """Add the columns of a sample sheet, if there is one. `identifiers` is what the user gave to --id."""
    if path is None:
        return source
    sheet = read_table(path, ReadOptions(options.encoding, missing=options.missing))
    named = [table.names[j] for table in (source.table, sheet) for j in select(table, identifiers, "id", strict=False)]
    with reading(path):
        return replace(source, table=joined(source.table, sheet, named, options.by_position, source.matrix is not None))


def read_names(path: Path, encoding: str) -> list[str]:
    """The first field of each line of a file with no header."""
    delimiter = "," if ".csv" in path.name.lower() else "\t"
    with reading(path):
        return unique_names(_read_cells(path, ReadOptions(encoding, delimiter, decimal=".", header_row=0)).text(0))


def read_source(path: Path, options: ReadOptions, wanted: Sequence[str] = ()) -> FileContent:
    """Read a table or a file of arrays."""
    if not path.name.lower().endswith(arrays.SUFFIXES):
        table = read_table(path, options, wanted)
        return FileContent(table, len(table.names))
    with reading(path):
        if options.skip or options.block:
            raise InputError("--skip and --block apply to tables. A file of arrays is fitted as it is.")
        matrix, vectors = arrays.read_arrays(path, options.transpose)
        return FileContent(
            without_codes(_table_beside(vectors, matrix.shape[0], options.missing), options.missing), 0, matrix
        )
