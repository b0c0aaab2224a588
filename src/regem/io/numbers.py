"""Which cells of text are numbers, in either decimal convention. All cells are handled in a few Arrow calls."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regem.errors import InputError

MISSING_MARKS = ("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan", "null", "none", ".", "?")
NAMED_NUMBERS = {"true": 1.0, "false": 0.0, "inf": np.inf, "+inf": np.inf, "-inf": -np.inf, "infinity": np.inf}

_CURRENCY = r"^([(+-]?) ?[$€£¥] ?| ?[$€£¥]$"
_OTHER_MARK = {".": ",", ",": "."}


def _plain(mark: str) -> str:
    mark = re.escape(mark)
    return rf"^[+-]?(\d+{mark}?\d*|{mark}\d+)([eE][+-]?\d+)?$"


def _grouped(mark: str) -> str:
    """Thousands set apart by the other mark, a space or an apostrophe; in India, also hundreds of thousands."""
    gap = f"[{_OTHER_MARK[mark]} '’]"
    return rf"^[+-]?[1-9]\d{{0,2}}(({gap}\d{{3}})+|(,\d\d)+,\d{{3}})({re.escape(mark)}\d*)?$"


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


def occurs(character: str, cells: pa.Array) -> bool:
    """Whether an ASCII character may be in any cell. One look at all their bytes saves a look at each cell."""
    return bool((np.frombuffer(cells.buffers()[2] or b"", np.uint8) == ord(character)).any())


def _undress(cells: pa.Array) -> pa.Array:
    """Strip what a spreadsheet's number formats add: currency, percent, brackets for a minus, special spaces."""
    for pattern, replacement in [
        ("[\xa0\u2009\u202f]", " "),
        ("[−–]", "-"),
        (_CURRENCY, r"\1"),
        (r"^\((.+)\)$", r"-\1"),
    ]:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return pc.utf8_rtrim(cells, "% ")


def decimal_mark(cells: pa.Array, comma_is_usual: bool, locate: Callable[[int], str]) -> str:
    """The decimal mark that the cells bear out. A file where it could be either, as in 1,234, is refused."""
    if not comma_is_usual and not (occurs(",", cells) and _matches(cells, r"\d,\d").any()):
        return "."
    marked = np.flatnonzero(_matches(cells, r"[.,]\d"))
    candidates = cells.take(marked)
    if _matches(candidates, r"[^\d.,eE+-]").any():
        candidates = _undress(candidates)
    point, comma = (_matches(candidates, f"{_plain(mark)}|{_grouped(mark)}") for mark in ".,")
    points, commas = np.sum(point & ~comma), np.sum(comma & ~point)
    if points == commas == 0 and point.any():
        first = int(marked[point.argmax()])
        raise InputError(
            f"{cells[first].as_py()!r} at {locate(first)} has either a decimal mark or a thousands separator. "
            "Say which is the decimal mark, with --decimal point or --decimal comma."
        )
    return "," if commas > points else "."


def _cast(cells: pa.Array, mark: str) -> np.ndarray:
    with_points = cells if mark == "." else pc.replace_substring(cells, ",", ".")
    return with_points.cast(pa.float64()).to_numpy()


def _formatted_numbers(cells: pa.Array, mark: str) -> np.ndarray:
    bare = _undress(cells)
    ungrouped = pc.replace_substring_regex(bare, f"[{_OTHER_MARK[mark]} '’]", "")
    valid = _matches(bare, f"{_plain(mark)}|{_grouped(mark)}") & _matches(ungrouped, _plain(mark))
    numbers = np.full(len(cells), np.nan)
    numbers[valid] = _cast(ungrouped.filter(valid), mark)
    numbers[_matches(cells, "%$")] /= 100
    for name, value in NAMED_NUMBERS.items():
        numbers[pc.equal(cells, name).to_numpy(zero_copy_only=False)] = value
    return numbers


def parse_numbers(cells: pa.Array, mark: str = ".", missing: Sequence[str] = ()) -> tuple[np.ndarray, np.ndarray]:
    """The value of each trimmed cell, NaN where it has none, and whether it is a word: neither number nor missing."""
    plain = _matches(cells, _plain(mark))
    numbers, words = np.full(len(cells), np.nan), np.zeros(len(cells), bool)
    numbers[plain] = _cast(cells.filter(plain), mark)

    # What is left repeats itself a good deal, so each spelling is looked at once.
    others = cells.filter(~plain).dictionary_encode()
    spellings, codes = pc.utf8_lower(others.dictionary), others.indices.to_numpy()
    marks = pa.array([*MISSING_MARKS, *(word.lower() for word in missing)], cells.type)
    absent = pc.is_in(spellings, marks).to_numpy(zero_copy_only=False)
    values = np.where(absent, np.nan, _formatted_numbers(spellings, mark))
    numbers[~plain], words[~plain] = values[codes], (np.isnan(values) & ~absent)[codes]
    return numbers, words


def blank_marked(numbers: np.ndarray, missing: Sequence[str], mark: str = ".") -> None:
    """Put NaN wherever a number is one of the user's marks, however the file spells it: -999 or -999.0."""
    if missing:
        marks = parse_numbers(pa.array(missing, pa.string()), mark)[0]
        numbers[np.isin(numbers, marks.astype(numbers.dtype))] = np.nan
