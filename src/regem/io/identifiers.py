"""Which columns name the rows and measure nothing, and which text is really measurements."""

import re
from dataclasses import replace

import numpy as np

from regem.io.table import Table

# A gene called BID or ID1 is no identifier, so "id" must be a word of its own, or follow a lower-case word.
_IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|date)|id[ _.-].*|(sample|subject|patient|participant|record|row|case|obs|mouse|animal)"
    r"([ _.-]?(id|no|nr|number|name|code))?\.?|index|identifier|#|nr\.?|no\.|unnamed(: \d+)?|__index_level_\d+__)"
    r"|.*[a-z](ID|Id)|No"
)
_FEATURE_NAME = re.compile(r"(gene|probe(set)?|transcript|feature|hugo|ensembl)s?[ _.-]?(id|symbol|name)?|id_ref", re.I)
# What R calls the row numbers that it wrote and read back, and what a first column of row numbers is called.
_COUNTER_NAMES = ("X", "...1", "V1", "n", "N", "no", "NO", "number", "Number")
# With fewer rows, a true category may well have a different level in most of them.
FEWEST_LEVELS_OF_IDENTIFIER = 6

_MEASUREMENT = re.compile(r"[<>~≤≥]? ?[+-]?\d+(?:[.,]\d{3})*(?:[.,]\d+)? ?(-|[^\d\s.,:-]{0,8})")
# A dose such as "10 mg" takes a few values, and a weight such as "71 kg" takes many.
MOST_LEVELS_WITH_UNITS = 10
# Wells such as 1A to 12H end in many letters, and measurements in one unit or two.
MOST_UNITS = 2
_SERIAL_NUMBER = re.compile(r"([A-Z]*)\d+([A-Z]*)")


def _is_numbering(table: Table, column: int) -> bool:
    numbers = table.numbers[:, column]
    numbers = numbers[~np.isnan(numbers)]
    if not len(numbers) or not np.array_equal(numbers, numbers.round()):
        return False
    if _IDENTIFIER_NAME.fullmatch(table.names[column]):
        # A 0/1 column called "case" or "patient" is an indicator.
        return len(np.unique(numbers)) > 2 or len(numbers) <= 2
    counts_rows = np.array_equal(numbers, np.arange(len(table)) + 1)
    return counts_rows and table.names[column] in _COUNTER_NAMES and len(table.names) > 2


def _is_naming(table: Table, column: int) -> bool:
    cells = np.array(table.text(column), dtype=object)[~table.missing(column)]
    distinct = len(set(cells))
    if _IDENTIFIER_NAME.fullmatch(table.names[column]) and distinct == len(cells):
        return True
    return distinct >= FEWEST_LEVELS_OF_IDENTIFIER and 2 * distinct > len(cells)


def find_identifiers(table: Table) -> list[int]:
    """A stored index, text that differs in most rows, and whole numbers under a name such as 'id' or under none."""
    text = table.is_text
    return [
        column
        for column, name in enumerate(table.names)
        if table.header[column] in table.identifying
        or (
            _is_naming(table, column)
            if text[column]
            else (column == 0 or _IDENTIFIER_NAME.fullmatch(name)) and _is_numbering(table, column)
        )
    ]


def names_features(name: str) -> bool:
    """Whether a column of this name says that the rows are genes or the like."""
    return bool(_FEATURE_NAME.fullmatch(name))


def holds_measurements(table: Table, column: int) -> bool:
    """Whether a column of text is many different numbers, with a unit or among cells such as '<0.01' and 'ND'."""
    if _IDENTIFIER_NAME.fullmatch(table.names[column]) or table.header[column] in table.categorical:
        return False
    distinct = set(table.text(column))
    units = [match[1] for match in map(_MEASUREMENT.fullmatch, distinct) if match]
    return len(units) > max(MOST_LEVELS_WITH_UNITS, len(distinct) / 2) and len(set(units) - {""}) <= MOST_UNITS


def with_serial_numbers(table: Table) -> Table:
    """The table in which a column such as 309, 3497, 50810A and J1291 is known to hold labels, and no amounts.

    Its words mix digits with letters, and these are of more kinds than the units of a measurement would be.
    """
    labels = set()
    for column in np.flatnonzero(table.words.any(axis=0) & ~table.is_text).tolist():
        cells = np.array(table.text(column), object)[~table.missing(column)]
        matches = [_SERIAL_NUMBER.fullmatch(cell) for cell in set(cells)]
        if all(matches) and len({match.groups() for match in matches if match} - {("", "")}) > MOST_UNITS:
            labels.add(table.header[column])
    return replace(table, categorical=table.categorical | labels) if labels else table
