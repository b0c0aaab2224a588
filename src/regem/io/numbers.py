"""Which cells of text are numbers, in either decimal convention. All cells are handled in a few Arrow calls."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regem.errors import InputError

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!")
MISSING_MARKS = ("", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "none", ".", "?", *_SPREADSHEET_ERRORS)
NAMED_NUMBERS = {"true": 1.0, "false": 0.0, "inf": np.inf, "+inf": np.inf, "-inf": -np.inf, "infinity": np.inf}

SAMPLED_CELLS = 10_000

_CURRENCY = r"^([(+-]?) ?[$€£¥] ?| ?[$€£¥]$"
_OTHER_MARK = {".": ",", ",": "."}
# The answer to a question of which several options, numbered from 1, can each be ticked once.
_TICKED = r"^([1-9]|[12]\d)(, ?([1-9]|[12]\d))+$"
_TICKED_TWICE = "|".join(f"^{option},{option}$" for option in range(1, 10))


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


def _is_multiple_choice(cells: pa.Array) -> bool:
    """Whether cells such as 1,3 list the options that were ticked: some list three, or each option also comes first."""
    lists = [cell.replace(" ", "").split(",") for cell in cells.unique().to_pylist() if cell[:1].isdigit()]
    if not all(option.isdigit() and len(option) < 3 for ticked in lists for option in ticked):
        return False
    several = [ticked for ticked in lists if len(ticked) > 1]
    later = {option for ticked in several for option in ticked[1:]}
    return max(map(len, lists)) > 2 or (len(several) > 1 and later <= {ticked[0] for ticked in lists})


def _has_only_points(cells: pa.Array) -> bool:
    """Whether a quick look settles that all numbers have decimal points, as it does for most files."""
    if occurs(",", cells) and _matches(cells, r"\d, ?\d").any():
        return False
    sample = cells.take(np.arange(0, len(cells), 1 + len(cells) // SAMPLED_CELLS))
    return (
        not occurs(".", cells) or (_matches(sample, _plain(".")) & ~_matches(sample, _grouped(",") + r"|^[^.]*$")).any()
    )


def decimal_commas(
    cells: pa.Array, n_rows: int, delimiter: str | None, describe: Callable[[int], str], points_only: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Which columns have decimal commas, and which hold lists of ticked options. `cells` runs column after column.

    A column's own numbers decide, where they can. Otherwise it follows the rest of the file, with two exceptions:
    cells that could be lists, such as 1,3, say nothing about other columns, and 3.125 is read as 3125 only between
    semicolons. What is still open is refused, unless the user has said that there are `points_only`.
    """
    width = len(cells) // n_rows
    if delimiter != ";" and _has_only_points(cells):
        return np.zeros(width, bool), np.zeros(width, bool)
    marked = np.flatnonzero(_matches(cells, r"[.,] ?\d"))
    candidates, columns = cells.take(marked), marked // n_rows
    if _matches(candidates, r"[^\d.,eE+-]").any():
        candidates = _undress(candidates)

    def count(found: np.ndarray) -> np.ndarray:
        return np.bincount(columns[found], minlength=width)

    point, comma = (_matches(candidates, f"{_plain(mark)}|{_grouped(mark)}") for mark in ".,")
    listed = _matches(candidates, _TICKED) & ~_matches(candidates, _TICKED_TWICE)
    points, commas = count(point & ~comma), count(comma & ~point)
    maybe_lists = (count(listed) > 0) & (count(~listed & (point | comma)) == 0)
    lists = np.array(
        [could and _is_multiple_choice(cells[j * n_rows :][:n_rows]) for j, could in enumerate(maybe_lists)]
    )
    if points_only:
        return np.zeros(width, bool), lists
    decided = (points + commas > 0) & ~maybe_lists
    file_points, file_commas = points[decided].sum(), commas[decided].sum()

    unclear = point & comma & ~decided[columns]
    dotted = unclear & _matches(candidates, r"\.")
    if file_points == file_commas == 0:
        # With no sign of decimal commas, 3.125 is what it seems, unless it stands among numbers such as 980.
        has_hundreds = np.bincount(np.flatnonzero(_matches(cells, r"^-?\d{3}$")) // n_rows, minlength=width) > 0
        refused = unclear if delimiter == ";" else unclear & (~dotted | has_hundreds[columns])
        usual_comma = delimiter == ";" or not (dotted.any() or lists.any() or delimiter == ",")
    else:
        usual_comma = file_commas > file_points
        refused = dotted & (usual_comma and (delimiter != ";" or file_points > 0))
    if refused.any():
        witnesses = np.flatnonzero(comma & ~point)[: int(usual_comma)]
        raise InputError(
            f"{describe(int(marked[refused.argmax()]))}, with either a decimal mark or a thousands separator. "
            + "".join(f"{describe(int(marked[at]))}, which does not settle that. " for at in witnesses)
            + "Say which is the decimal mark, with --decimal point or --decimal comma."
        )
    has_comma = np.where(decided, commas > points, usual_comma)
    return has_comma, lists & (~has_comma | (count(listed & ~comma) > 0))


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
        spellings = pa.array(missing, pa.string())
        plain, others = parse_numbers(spellings)[0], parse_numbers(spellings, mark)[0]
        marks = np.where(np.isnan(others), plain, others)
        numbers[np.isin(numbers, marks.astype(numbers.dtype))] = np.nan
