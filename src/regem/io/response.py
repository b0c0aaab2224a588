"""The response of a regression as a file has it: numbers, levels, cells such as <0.01, and a column of events."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from regem.errors import InputError
from regem.io.encoding import MISSING_LEVEL, labels, level_codes, numbers
from regem.io.numbers import parse_numbers
from regem.io.table import Table, quoted

_BOUND = re.compile(r"([<≤]|[>≥])=? *(.+)")
# A value of an event column names the event if it has one of these words, and none of those that deny it.
_EVENT = re.compile(
    r"\b(dead|deceased|death|died|expired|event|fail(ed|ure)|observed|uncensored|relapsed?|recurre(d|nce)|progress(ed|ion))\b"
)
_DENIAL = re.compile(r"\b(no|not|non|free|without)\b")
_ANSWERS = {"no": 0, "n": 0, "f": 0, "yes": 1, "y": 1, "t": 1}
# Under such a heading, 1 or yes marks the event in some files and its absence in others.
_INVERTED_NAME = re.compile(r"cens|cnsr|alive|living|surviv(ed|or)", re.IGNORECASE)


def _bounds(table: Table, column: int) -> tuple[np.ndarray, np.ndarray]:
    """The column's numbers, also in cells such as <0.01 and >100, and -1 or 1 for each cell of those two kinds."""
    values, sides = table.numbers[:, column].astype(float), np.zeros(len(table), np.int8)
    if not table.words[:, column].any():
        return values, sides
    cells = table.text(column)
    found = {row: match for row in np.flatnonzero(table.words[:, column]) if (match := _BOUND.fullmatch(cells[row]))}
    limits = pa.array([match[2] for match in found.values()], pa.string())
    point, comma = (parse_numbers(limits, mark)[0] for mark in ".,")
    # A limit such as 1,500 has the decimal mark of the column's other numbers.
    has_commas = not np.allclose(parse_numbers(pa.array(cells))[0][~np.isnan(values)], values[~np.isnan(values)])
    usual, other = (comma, point) if has_commas else (point, comma)
    values[list(found)] = np.where(np.isnan(usual), other, usual)
    sides[list(found)] = [-1 if match[1] in "<≤" else 1 for match in found.values()]
    return values, sides * np.isfinite(values)


def learn_levels(table: Table, column: int, given: Sequence[str]) -> list[str]:
    """The levels of a response from the lowest, or none if it is a number.

    Their order is the `given` one or the file's. Two words are otherwise sorted, as R has them: no before yes.
    """
    name, order = table.names[column], list(given) or table.orders.get(table.header[column])
    if not order and (_bounds(table, column)[1].any() or not (table.is_text[column] and table.words[:, column].any())):
        return []
    found = sorted(set(labels(table, column)) - {MISSING_LEVEL}, key=str.casefold)
    if order:
        try:
            codes = level_codes(table, column, order)
        except InputError:
            raise InputError(f"--levels must list every value of the response {name!r}: {quoted(found)}.") from None
        return [order[int(code)] for code in np.unique(codes[~np.isnan(codes)])]
    if len(found) != 2:
        raise InputError(
            f"The response {name!r} holds text ({quoted(found)}). It must hold numbers. If these are ordered levels, "
            "list them from the lowest with --levels."
        )
    return found


def _event_among(values: list[str], name: str) -> str | None:
    """Which of one or two values is the event, by their words or else by the customs 0/1 and 1/2. '' for neither."""
    words = [re.sub(r"[\W_]+", " ", value.casefold()) for value in values]
    named = [value for value, own in zip(values, words, strict=True) if _EVENT.search(own) and not _DENIAL.search(own)]
    if named:
        return named[0] if len(named) == 1 else None
    heads = pa.array([value.partition(":")[0].replace(",", ".") for value in values], pa.string())
    codes = [_ANSWERS.get(own, code) for own, code in zip(words, parse_numbers(heads)[0], strict=True)]
    if _INVERTED_NAME.search(name) or sorted(codes) not in ([0], [1], [0, 1], [1, 2]):
        return None
    return values[int(np.argmax(codes))] if max(codes) else ""


def learn_events(table: Table, column: int, given: Sequence[str]) -> dict[str, bool]:
    """For each value of an event column, whether it means the event. `given` are those that the user says do."""
    name, values = table.names[column], sorted(set(labels(table, column)) - {MISSING_LEVEL})
    if not values:
        raise InputError(f"Column {name!r}, given to --event, has no values.")
    advice = f'Name the value that means the event, as in --event "{name}={values[-1]}".'
    if given:
        spellings = {_plain(value): value for value in values}
        if absent := [value for value in given if _plain(value) not in spellings]:
            raise InputError(f"Column {name!r} has no value {quoted(absent)} for --event. It has {quoted(values)}.")
        return {value: _plain(value) in map(_plain, given) for value in values}
    if len(values) > 2:
        raise InputError(
            f"Column {name!r} (--event) must have two values, but has {len(values):,}: {quoted(values)}. {advice}"
        )
    if (event := _event_among(values, name)) is None:
        raise InputError(f"Column {name!r} has {quoted(values)}, and it is not clear which is the event. {advice}")
    return {value: value == event for value in values}


def _plain(value: str) -> str:
    return value.strip().casefold().removesuffix(".0")


def read_events(table: Table, column: int, events: dict[str, bool]) -> np.ndarray:
    """1 for each row that had the event, 0 for a censored one, and NaN where that is not known."""
    codes = level_codes(table, column, list(events))
    return np.where(np.isnan(codes), np.nan, np.isin(codes, np.flatnonzero(list(events.values()))))


def read_amounts(
    table: Table, column: int, events: np.ndarray | None, floor: float | None, cap: float | None
) -> dict[str, np.ndarray]:
    """A numeric response as "target", and as "censored" the side on which its true value lies, if any can be censored.

    A value beyond the floor or the cap is moved to it. A row whose event is not known has no response.
    """
    values, sides = _bounds(table, column)
    numbers(table.take(np.flatnonzero(sides == 0), np.array([column])), [0])
    if events is None and floor is None and cap is None and not sides.any():
        return {"target": values}
    least, largest = -math.inf if floor is None else floor, math.inf if cap is None else cap
    below, above = (sides < 0) | (values <= least), (sides > 0) | (values >= largest)
    if events is not None:
        above, values = above | (events == 0), np.where(np.isnan(events), np.nan, values)
    if (both := below & above).any():
        raise InputError(
            f"{table.describe(int(both.argmax()), column)}, which is censored from both sides and says nothing. "
            "Correct it, or see --floor, --cap and --event."
        )
    return {"target": np.clip(values, least, largest), "censored": above.astype(np.int8) - below}
