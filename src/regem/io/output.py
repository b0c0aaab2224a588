"""Writing results so that nothing is overwritten unasked, nothing is left half written, and text stays text."""

import csv
import itertools
import math
import os
import re
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from regem.errors import InputError
from regem.io.table import quoted

Columns = Mapping[str, Sequence[Any] | np.ndarray]

# A spreadsheet runs a cell that starts with one of these, unless it is just a number. Where the list separator
# is a semicolon or a tab, a cell also starts after each of those.
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@＝＋－＠])")
_SIGNED_NUMBER = re.compile(r"[+-]\d*\.?\d+([eE][+-]?\d+)?")


# Each file that a command can write, and a pattern that the start of its content matches. Only a file that matches
# is taken for an earlier result, so that a user's own file of the same name is never lost.
Signatures = Mapping[str, bytes]
SIGNATURE_BYTES = 2**20
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def _unwinding_when_terminated() -> Iterator[None]:
    """Make a request to terminate raise SystemExit, so that what is half done is undone first."""
    is_main = threading.current_thread() is threading.main_thread()
    unhandled = [number for number in _ENDING_SIGNALS if is_main and signal.getsignal(number) is signal.SIG_DFL]
    try:
        for number in unhandled:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
        yield
    finally:
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def _staging(folder: Path, destination: Path) -> Iterator[Path]:
    """A temporary folder within `folder`, from which a rename is atomic. A failure names the `destination`."""
    try:
        with _unwinding_when_terminated(), tempfile.TemporaryDirectory(prefix=".regem-", dir=folder) as name:
            yield Path(name)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(destination)) from error


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """A place to write, which becomes `path` only if the block ends well."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(path.parent)!r} to write {path.name!r} in.")
    with _staging(path.parent, path) as staging:
        yield staging / path.name
        if path.is_file():
            shutil.copymode(path, staging / path.name)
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


def _is_result(path: Path, signature: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.match(signature, file.read(SIGNATURE_BYTES), re.DOTALL))


def check_folder(
    folder: Path, signatures: Signatures, names: Collection[str], overwrite: bool, inputs: Collection[Path] = ()
) -> list[str]:
    """The earlier results in a folder. Refuses one in which the files called `names` cannot or must not be written."""
    existing = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not existing.is_dir():
        raise InputError(f"--out needs a folder, but {str(existing)!r} is a file.")
    with _staging(existing, folder):
        earlier = [name for name, signature in signatures.items() if _is_result(folder / name, signature)]
    for name in [*names, *earlier]:
        _spare(inputs, folder / name)
    present = [name for name in signatures if name in earlier or (name in names and os.path.lexists(folder / name))]
    if present and not overwrite:
        raise InputError(f"{str(folder)!r} already holds {quoted(present)}. Choose another --out, or pass --overwrite.")
    return earlier


def _free_name(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}-kept{number if number > 1 else ''}") for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def _move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Move each file to its place, which is free by then. If any move fails, all are undone."""
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(begun):
            if not os.path.lexists(source):
                shutil.move(target, source)
        raise


@contextmanager
def atomic_folder(
    folder: Path, signatures: Signatures, overwrite: bool, tell: Callable[[str], object], inputs: Collection[Path] = ()
) -> Iterator[Path]:
    """A place to write several results, which all take the place of those in `folder`, or else none does.

    A user's own file that has the name of a result is given another name, which `tell` announces.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with _staging(folder, folder) as staging:
        yield staging
        names = sorted(file.name for file in staging.iterdir())
        earlier = check_folder(folder, signatures, names, overwrite, inputs)
        for name in set(names) & set(earlier):
            shutil.copymode(folder / name, staging / name)
        own = [folder / name for name in names if name not in earlier and os.path.lexists(folder / name)]
        kept = [(path, _free_name(path)) for path in own]
        # Unlike the staging folder, this one stays if the earlier results cannot be put back.
        aside = Path(tempfile.mkdtemp(prefix="earlier-results-", dir=folder))
        try:
            old = [(folder / name, aside / name) for name in earlier]
            _move_all([*old, *kept, *((staging / name, folder / name) for name in names)])
            shutil.rmtree(aside)
        finally:
            with suppress(OSError):
                aside.rmdir()
    for path, new in kept:
        tell(f"{path} was not written by regem, and has been kept as {new.name}.")


def as_text(cell: str) -> str:
    """Put an apostrophe before whatever a spreadsheet would run as a formula."""
    return cell if _SIGNED_NUMBER.fullmatch(cell) else _FORMULA_START.sub(r"\1'", cell)


def write_csv(file: IO[str], columns: Columns, delimiter: str = ",") -> None:
    """Write columns as CSV. Numbers keep every digit, and None, NaN and infinity become empty cells."""

    def cells(column: Sequence[Any] | np.ndarray) -> list[Any]:
        values = column.tolist() if isinstance(column, np.ndarray) else column
        return [
            as_text(value) if isinstance(value, str) else None if value is None or not math.isfinite(value) else value
            for value in values
        ]

    writer = csv.writer(file, delimiter=delimiter)
    writer.writerow(map(as_text, columns))
    writer.writerows(zip(*map(cells, columns.values()), strict=True))


def save_csv(path: Path, columns: Columns) -> None:
    """Write columns to a UTF-8 CSV file, with tabs if its name ends in .tsv."""
    with path.open("w", encoding="utf-8", newline="") as file:
        write_csv(file, columns, "\t" if path.suffix.lower() == ".tsv" else ",")
