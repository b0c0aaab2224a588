"""Rows of a table that are no part of its data: totals, footnotes, units, and tools' counters."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np

from regem.io.table import Table, quoted

_SUMMARY = re.compile(r"(grand |sub-?)?(totals?|sum|summe|gesamt|mean|average)\W*", re.IGNORECASE)
# SD is also a state and MAX a gene, so these are summaries only beside one of those above.
_FURTHER_SUMMARY = re.compile(r"(n|count|median|min(imum)?|max(imum)?|s\.?d|se|sem|cv|st(d|dev|d\.? ?dev))\W*", re.I)
_HTSEQ = "no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique"
# The reads that belong to no gene in HTSeq (R adds the X), STAR, featureCounts, HUMAnN and samtools idxstats, and
# MaxQuant's decoys and contaminants.
_COUNTER = re.compile(
    rf"X?__({_HTSEQ})|N_(unmapped|multimapping|noFeature|ambiguous)|Assigned|Unassigned_\w+"
    r"|UNMAPPED|UNINTEGRATED|UNGROUPED|\*|(REV|CON)__.+"
)
# A row that is the sum of this many others, in most columns, is a total whatever it is called.
FEWEST_SUMMED_ROWS = 4
# Qualtrics writes two rows below its header.
MOST_SUBHEADINGS = 2
# A total may have been rounded.
ROUNDING = 1e-3


def _counters(names: list[str]) -> np.ndarray:
    """Which names are counters. Early versions of HTSeq wrote theirs without the underscores."""
    pattern = re.compile(f"{_COUNTER.pattern}|{_HTSEQ}") if "no_feature" in names else _COUNTER
    return np.array([bool(pattern.fullmatch(name)) for name in names], bool)


def _count_summaries(table: Table, filled: np.ndarray, rows: np.ndarray, footnotes: bool) -> int:
    """How many of `rows`, which run from an edge of the table inwards, are labelled as summaries or are footnotes."""
    count, n_footnotes, certain = 0, 0, False
    for row in rows[:-1]:
        first = int(filled[row].argmax())
        if not table.words[row, first]:
            break
        label = table.spell(np.array([row]), np.array([first]))[0]
        # "Average" is no summary where it is a grade that other rows have too.
        plainly = bool(_SUMMARY.fullmatch(label))
        if (plainly or _FURTHER_SUMMARY.fullmatch(label)) and table.text(first).count(label) == 1:
            certain |= plainly
        elif footnotes and filled[row].sum() == 1 and filled.shape[1] > 1 and " " in label:
            n_footnotes += n_footnotes == count
        else:
            break
        count += 1
    return count if certain else n_footnotes


def _leaving_out(table: Table, filled: np.ndarray, rows: np.ndarray, what: str) -> Table:
    if not len(rows):
        return table
    labels = table.spell(rows, filled[rows].argmax(axis=1))
    note = f"Left out as {what}, from {table.locate(rows[0], 0)}: {quoted(labels)}."
    return table.take(np.delete(np.arange(len(table)), rows)).noting(note)


def without_footnotes(table: Table, filled: np.ndarray) -> Table:
    """A sheet without the footnotes and summaries below its data. `filled` says which cells hold anything."""
    rows = np.arange(len(table))
    count = _count_summaries(table, filled, rows[::-1], footnotes=True)
    return _leaving_out(table, filled, rows[len(rows) - count :], "totals or notes")


def _is_total(table: Table, row: int) -> bool:
    values = table.numbers[row]
    telling = np.isfinite(values) & (values != 0)
    if len(table) <= FEWEST_SUMMED_ROWS or telling.sum() < 2:
        return False
    with np.errstate(invalid="ignore", over="ignore"):
        present = ~np.isnan(table.numbers)
        others = np.sum(table.numbers, axis=0, dtype=float, where=present) - values
        # In a column of mostly zeros, two equal cells would each be the sum of the rest.
        summed = np.count_nonzero(present & (table.numbers != 0), axis=0) > FEWEST_SUMMED_ROWS
        return 2 * (np.isclose(values, others, ROUNDING, 0) & summed)[telling].sum() > telling.sum()


def _without_totals(table: Table, spared: Collection[str]) -> Table:
    filled, rows = table.words | ~np.isnan(table.numbers), np.arange(len(table))
    totals: set[int] = set()
    for inwards in (rows, rows[::-1]):
        count = _count_summaries(table, filled, inwards, footnotes=False) or _is_total(table, inwards[0])
        totals.update(inwards[: int(count)].tolist())
    found = np.array(sorted(totals), int)
    labels = table.spell(found, filled[found].argmax(axis=1))
    found = found[[label.casefold() not in spared for label in labels]]
    return _leaving_out(table, filled, found, "totals") if len(found) < len(table) else table


def without_subheadings(table: Table, wanted: Collection[str]) -> Table:
    """The table without the rows of units or questions below its header. These have words where numbers belong."""
    measured, spared, count = np.flatnonzero(~table.is_text), {name.casefold() for name in wanted}, 0
    for row in range(min(MOST_SUBHEADINGS, len(table) - 1)):
        worded = measured[table.words[row, measured]]
        if 2 * len(worded) <= len(measured) or not np.isnan(table.numbers[row]).all():
            break
        # One word such as ND after a name marks a failed sample. A wanted name marks the true header.
        words = {word.casefold() for word in table.spell(np.full(len(worded), row), worded)}
        is_named = table.words[row, table.is_text].any() or not table.is_text.any()
        if (len(words) < 2 and is_named) or words & spared:
            break
        count += 1
    return _leaving_out(table, table.words, np.arange(count), "units or further headings")


def without_summaries(table: Table, wanted: Collection[str] = ()) -> Table:
    """The table without totals at its top or bottom, and without counters, be they rows or columns.

    What the user has named among the `wanted` stays.
    """
    spared = {name.casefold() for name in wanted}

    def unwanted(names: list[str]) -> np.ndarray:
        counts = Counter(names)
        found = np.flatnonzero(_counters(names))
        return found[[counts[names[at]] == 1 and names[at].casefold() not in spared for at in found]]

    table = _without_totals(table, spared) if table.numbers.size else table
    what = "what a tool writes beside its measurements"
    if table.is_text.any() and len(rows := unwanted(table.text(int(table.is_text.argmax())))):
        table = _without_totals(_leaving_out(table, table.words, rows, what), spared)
    if len(columns := unwanted(table.names)):
        note = f"Left out as {what}: {quoted(table.names[column] for column in columns)}."
        table = table.take(columns=np.delete(np.arange(len(table.names)), columns)).noting(note)
    return table
