"""Writing results so that nothing is overwritten unasked, nothing is left half written, and text stays text."""

import csv
import math
import re
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from regem.errors import InputError
from regem.io.table import quoted

# A spreadsheet runs a cell that starts with one of these, unless it is just a number. Where the list separator
# is a semicolon or a tab, a cell also starts after each of those.
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@＝＋－＠])")
_SIGNED_NUMBER = re.compile(r"[+-]\d*\.?\d+([eE][+-]?\d+)?")


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """A temporary folder on the same disk as `folder`, from which a rename is atomic."""
    try:
        staging = tempfile.TemporaryDirectory(prefix=".regem-", dir=folder)
    except OSError as error:
        raise OSError(error.errno, f"Cannot write in this folder ({error.strerror})", str(folder)) from error
    with staging as name:
        yield Path(name)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """A place to write, which becomes `path` only if the block ends well."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(path.parent)!r} to write {path.name!r} in.")
    with _staging(path.parent) as staging:
        yield staging / path.name
        (staging / path.name).replace(path)


def _spare(inputs: Collection[Path], path: Path) -> None:
    if path.exists() and any(path.samefile(source) for source in inputs):
        raise InputError(f"--out would replace the input {str(path)!r}. Choose another --out.")


def check_file(path: Path, overwrite: bool, inputs: Collection[Path] = ()) -> None:
    """Refuse, before the work, to replace a file unasked, or an input at all."""
    _spare(inputs, path)
    if path.exists() and not path.is_file():
        raise InputError(f"--out needs the name of a file, such as predictions.csv, but {str(path)!r} is none.")
    if path.exists() and not overwrite:
        raise InputError(f"{str(path)!r} already exists. Choose another --out, or pass --overwrite.")


def check_folder(folder: Path, names: Collection[str], overwrite: bool, inputs: Collection[Path] = ()) -> None:
    """Refuse, before the work, a folder that cannot be written or that holds results under these names."""
    for name in names:
        _spare(inputs, folder / name)
    existing = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not existing.is_dir():
        raise InputError(f"--out needs a folder, but {str(existing)!r} is a file.")
    with _staging(existing):
        earlier = [name for name in names if (folder / name).exists() or (folder / name).is_symlink()]
    if earlier and not overwrite:
        raise InputError(f"{str(folder)!r} already holds {quoted(earlier)}. Choose another --out, or pass --overwrite.")


@contextmanager
def atomic_folder(folder: Path, names: Collection[str], overwrite: bool) -> Iterator[Path]:
    """A place to write several results, which move into `folder` once all are complete.

    `names` lists every file that a run can write. Those left by an earlier run go, so that two runs never mix.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with _staging(folder) as staging:
        yield staging
        check_folder(folder, names, overwrite)
        for name in names:
            if (staging / name).exists():
                (staging / name).replace(folder / name)
            else:
                (folder / name).unlink(missing_ok=True)


def as_text(cell: str) -> str:
    """Put an apostrophe before whatever a spreadsheet would run as a formula."""
    return cell if _SIGNED_NUMBER.fullmatch(cell) else _FORMULA_START.sub(r"\1'", cell)


def write_csv(file: IO[str], columns: Mapping[str, Sequence[Any] | np.ndarray]) -> None:
    """Write columns as CSV. Numbers keep every digit, and None, NaN and infinity become empty cells."""

    def cells(column: Sequence[Any] | np.ndarray) -> list[Any]:
        values = column.tolist() if isinstance(column, np.ndarray) else column
        return [
            as_text(value) if isinstance(value, str) else None if value is None or not math.isfinite(value) else value
            for value in values
        ]

    writer = csv.writer(file)
    writer.writerow(map(as_text, columns))
    writer.writerows(zip(*map(cells, columns.values()), strict=True))


def save_csv(path: Path, columns: Mapping[str, Sequence[Any] | np.ndarray]) -> None:
    """Write columns to a UTF-8 CSV file."""
    with path.open("w", encoding="utf-8", newline="") as file:
        write_csv(file, columns)
