"""Numbers and names as people read them, and the outline that both the text summary and the page are made from."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

# A longer name loses its middle, since names that are alike mostly differ at one end.
LONGEST_NAME = 60
LONGEST_TEXT = 200
# A difference that takes more digits than this to show is rounding.
MOST_DIGITS = 9
# Tail probabilities from a normal approximation mean little beyond this.
LEAST_P_VALUE = 1e-6

# A terminal would obey these characters or reorder the line for them, and XML forbids some.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class SummaryTable(NamedTuple):
    """Cells of text. The first column names the rows."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Section(NamedTuple):
    """A component, the kept columns or the gates. Its `gist` is in plain words, and `facts` is a line of figures."""

    title: str
    gist: str
    facts: str = ""
    table: SummaryTable | None = None
    component: int | None = None


class Outline(NamedTuple):
    """All that a summary says. `cautions` qualify the finding, `legend` explains the tables, `notes` the rest."""

    headline: str
    evidence: list[str]
    cautions: list[str]
    sections: list[Section]
    legend: str
    notes: list[str]


def shown(name: object, longest: int = LONGEST_NAME) -> str:
    """A user's text on one line, of at most `longest` characters."""
    text = _CONTROLS.sub(" ", str(name))
    end = (longest - 1) // 2
    return text if len(text) <= longest else f"{text[: longest - 1 - end]}…{text[-end:]}"


def all_shown(names: Sequence[object], longest: int = LONGEST_NAME) -> list[str]:
    """The same for several names. Those that would come to look alike stay longer."""
    short = [shown(name, longest) for name in names]
    counts = Counter(short)
    return [text if counts[text] == 1 else shown(name, LONGEST_TEXT) for name, text in zip(names, short, strict=True)]


def number(value: float, signed: bool = False) -> str:
    """Three significant digits, and all the digits of a number from a hundred to a billion."""
    sign = "+" if signed else ""
    if value == 0:
        return "0"
    return f"{value:{sign},.0f}" if 99.95 <= abs(value) < 1e9 else f"{value:{sign}#.3g}"


def side_by_side(first: float, second: float) -> tuple[str, str]:
    """Two numbers to compare, with more digits if three would hide their difference."""
    gap, size = abs(first - second), max(abs(first), abs(second))
    if not 0 < gap < size / 20:
        return number(first), number(second)
    digits = min(2 + math.floor(math.log10(size)) - math.floor(math.log10(gap)), MOST_DIGITS)
    return f"{first:#,.{digits}g}".rstrip("."), f"{second:#,.{digits}g}".rstrip(".")


def interval(lower: float, upper: float) -> str:
    """'1.2 to 3.4'."""
    return " to ".join(side_by_side(lower, upper)) if math.isfinite(upper - lower) else "not identified"


def probability(value: float) -> str:
    """A p-value or a q-value, to two significant digits."""
    if value < LEAST_P_VALUE:
        return f"< {LEAST_P_VALUE:f}"
    return np.format_float_positional(value, 2, fractional=False, trim="-")


def ratio(value: float) -> str:
    """A ratio with enough digits to show how it differs from 1."""
    return side_by_side(value, 1)[0]


def percent(share: float) -> str:
    """A share that is never rounded to none or to all."""
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.999 < share < 1:
        return "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    """'1 row', '2 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[object]) -> str:
    """'a', 'a and b', 'a, b and c'."""
    *first, last = map(str, items)
    return f"{', '.join(first)} and {last}" if first else last
