"""A table as it was read: which cells are numbers, how each is spelled, and where it stands in the file.

Cells are held as whole matrices, never column by column, so 20,000 columns cost no more than 20,000 rows.
"""

import difflib
import fnmatch
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from regem.errors import InputError
from regem.io import limits
from regem.summary.words import counted

# How many names a message lists before it counts the rest.
LISTED_NAMES = 5
QUOTED_CHARACTERS = 60

# Colour codes and other controls, which a terminal would obey, and spaces of no width.
_INVISIBLE = re.compile("\x1b\\[[\\d;]*m|[\x00-\x1f\x7f-\x9f\u200b\ufeff]")
# Columns of numbers that describe a gene or a protein, as featureCounts, Salmon, RSEM, BED files, cBioPortal, MaxQuant,
# DESeq2 and limma name them.
_DESCRIPTION = re.compile(
    r"((gene|transcript|sequence|eff(ective)?)[ _.]?)?(chr(om(osome)?)?|start|end|stop|strand|pos(ition)?|length|width)"
    r"|entrez.*|gene[ _.]?id|gc([ _.]?content)?|score|mol\. weight.*|basemean|log2?(fc|foldchange)|lfcse|stat|aveexpr"
    r"|(adj\.)?[pq][ ._-]?val(ue)?|padj|fdr",
    re.IGNORECASE,
)
_NUMBERING = re.compile(r"id$|index|gene|probe|feature|entrez|unnamed|^(#|x|no\.?|nr\.?)$", re.IGNORECASE)


def quoted(names: Iterable[str]) -> str:
    """The first few names for a message, each in quotes and on one line."""
    names = list(names)
    shown = ", ".join(repr(str(name)[:QUOTED_CHARACTERS]) for name in names[:LISTED_NAMES])
    return shown if len(names) <= LISTED_NAMES else f"{shown} and {len(names) - LISTED_NAMES:,} more"


def tidy(text: str) -> str:
    """Text without the differences that nobody sees: stray or special spaces, and decomposed accents."""
    if text.isidentifier() and text.isascii():
        return text
    return _INVISIBLE.sub("", " ".join(unicodedata.normalize("NFC", text).split())).strip()


def _loose(name: str) -> str:
    return tidy(name.replace("_", " ")).casefold()


def unique_names(header: Sequence[str]) -> list[str]:
    """Name the unnamed columns 'unnamed', and number the repeats: 'a', 'a (2)'."""
    given = [tidy(name) or "unnamed" for name in header]
    taken, seen, names = set(given), Counter[str](), []
    for name in given:
        seen[name] += 1
        if seen[name] > 1:
            while f"{name} ({seen[name]})" in taken:
                seen[name] += 1
            name = f"{name} ({seen[name]})"
        names.append(name)
    return names


@dataclass(frozen=True)
class Table:
    """Rows by columns. A cell is a number, a word, or missing.

    Attributes
    ----------
    header : list of str
        The column names as the file has them, perhaps empty or repeated.
    numbers : ndarray of shape (n, p)
        NaN where a cell is missing or a word.
    words : boolean ndarray of shape (n, p)
    spell : callable
        Gives the text of the cells at an array of rows and an equally long array of columns.
    locate : callable
        Says where the cell at a row and a column is, for a message.
    notes : tuple of str
        What the reader did to the file that its owner should know.
    identifying, categorical : frozenset of str
        The headings of the columns that are known, without a guess, to name the rows or to be categories.
    is_transposed : bool
    orders : dict
        By their headings, the levels of the columns that the file declares to be ordered categories.
    """

    header: list[str]
    numbers: np.ndarray
    words: np.ndarray
    spell: Callable[[np.ndarray, np.ndarray], list[str]]
    locate: Callable[[int, int], str]
    notes: tuple[str, ...] = ()
    identifying: frozenset[str] = frozenset()
    categorical: frozenset[str] = frozenset()
    is_transposed: bool = False
    orders: dict[str, list[str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def names(self) -> list[str]:
        """The column names, all different."""
        return unique_names(self.header)

    @cached_property
    def repeated(self) -> list[str]:
        """The names that the file gives to more than one column."""
        return [name for name, count in Counter(map(tidy, self.header)).items() if count > 1 and name]

    @cached_property
    def is_text(self) -> np.ndarray:
        """Which columns are known as categories or have more words than numbers. In others, a word is a mistake."""
        wordy = self.words.sum(axis=0) > len(self) - np.isnan(self.numbers).sum(axis=0)
        return wordy | np.array([name in self.categorical for name in self.header], bool)

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.names)}

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            columns.setdefault(_loose(name), []).append(column)
        return columns

    def position(self, name: str) -> int | None:
        """The column of that name or, failing that, the only one that differs in letter case or spacing."""
        if name in self._exact:
            return self._exact[name]
        columns = self._loose.get(_loose(name), [])
        if len(columns) > 1:
            raise InputError(f"{name!r} could be any of the columns {quoted(self.names[j] for j in columns)}.")
        return columns[0] if columns else None

    def find(self, name: str, purpose: str) -> int:
        """The position of a column that the user named for `purpose`."""
        column = self.position(name)
        if column is None:
            if self.names and name in self.text(0):
                raise InputError(f"{name!r}, for {purpose}, names a row. {self.row_advice}")
            if len(self) and name in self.spell(np.zeros(len(self.names), int), np.arange(len(self.names))):
                raise InputError(
                    f"{name!r}, for {purpose}, is not in the header but at {self.locate(0, 0)}. "
                    "If the column names are there, say so with --header-row."
                )
            close = difflib.get_close_matches(name, self.names, n=3)
            hint = f"Did you mean {quoted(close)}?" if close else f"The columns are {quoted(self.names) or 'unnamed'}."
            raise InputError(f"There is no column {name!r} for {purpose}. {hint}")
        return column

    @property
    def row_advice(self) -> str:
        """What to do about a name that was given for a column, and belongs to a row."""
        if self.is_transposed:
            return "--transpose has made the file's columns rows. To leave one of them out, use --skip."
        return "If samples are in the columns, pass --transpose."

    def text(self, column: int) -> list[str]:
        """A column as it is spelled in the file."""
        return self.spell(np.arange(len(self)), np.full(len(self), column))

    def missing(self, column: int) -> np.ndarray:
        """Which cells of a column are empty or hold a mark such as NA."""
        return np.isnan(self.numbers[:, column]) & ~self.words[:, column]

    def describe(self, row: int, column: int) -> str:
        """The start of a message about one cell."""
        content = quoted(self.spell(np.array([row]), np.array([column])))
        return f"Column {quoted([self.names[column]])} has {content} at {self.locate(row, column)}"

    def take(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> "Table":
        """The table of the rows and columns at these positions; None takes all."""
        kept_rows = np.arange(len(self)) if rows is None else rows
        kept = np.arange(len(self.header)) if columns is None else columns
        whole = np.array_equal(kept_rows, np.arange(len(self))) and np.array_equal(kept, np.arange(len(self.header)))
        if whole:
            return self
        cells, spell, locate = np.ix_(kept_rows, kept), self.spell, self.locate
        return replace(
            self,
            header=[self.header[column] for column in kept],
            numbers=self.numbers[cells],
            words=self.words[cells],
            spell=lambda i, j: spell(kept_rows[i], kept[j]),
            locate=lambda i, j: locate(kept_rows[i], kept[j]),
        )

    def beside(self, other: "Table") -> "Table":
        """This table with another's columns to its right."""
        width, spell_left, locate_left = len(self.header), self.spell, self.locate

        def spell(rows: np.ndarray, columns: np.ndarray) -> list[str]:
            cells, left = np.empty(len(rows), object), columns < width
            cells[left] = spell_left(rows[left], columns[left])
            cells[~left] = other.spell(rows[~left], columns[~left] - width)
            return cells.tolist()

        return Table(
            self.header + other.header,
            np.hstack([self.numbers, other.numbers]),
            np.hstack([self.words, other.words]),
            spell,
            lambda i, j: locate_left(i, j) if j < width else f"{other.locate(i, j - width)} of the --samples file",
            self.notes + other.notes,
            self.identifying | other.identifying,
            self.categorical | other.categorical,
            self.is_transposed,
            self.orders | other.orders,
        )

    def noting(self, *notes: str) -> "Table":
        """The same table with further notes."""
        return replace(self, notes=self.notes + notes)

    def row_labels(self) -> int | None:
        """The column that names the features of a table with one in each row: its first text, or numbers before it."""
        first, text = self.numbers[:, 0], int(self.is_text.argmax()) if self.is_text.any() else None
        # A sample's counts may all differ too, so before text that comes later the heading must say what they are.
        may_name = text in (None, 1) or _NUMBERING.search(self.names[0])
        return 0 if may_name and np.array_equal(first, first.round()) and len(set(first)) == len(self) else text

    def transposed(self) -> "Table":
        """Turn a table with a feature in each row."""
        limits.COLUMNS.check(len(self), "The transposed table")
        is_text, labels = self.is_text.copy(), self.row_labels()
        notes = [f"The table was transposed: {counted(len(self), 'row')} of the file became columns."]
        if labels is None:
            features = [f"row {row + 1}" for row in range(len(self))]
        else:
            features = self.text(labels)
            is_text |= np.isnan(self.numbers).all(axis=0) | [bool(_DESCRIPTION.fullmatch(name)) for name in self.names]
            annotations = [self.names[j] for j in np.flatnonzero(is_text) if j != labels]
            notes += [f"Left out as descriptions, not samples: {quoted(annotations)}."] if annotations else []
            is_text[labels] = True
        samples = np.flatnonzero(~is_text)
        names, spell, locate = np.array(self.names, dtype=object)[samples], self.spell, self.locate

        def spell_turned(rows: np.ndarray, columns: np.ndarray) -> list[str]:
            cells = spell(np.maximum(columns - 1, 0), samples[rows])
            return np.where(columns == 0, names[rows], np.array(cells, dtype=object)).tolist()

        return Table(
            ["sample", *features],
            np.column_stack([np.full(len(samples), np.nan, self.numbers.dtype), self.numbers[:, samples].T]),
            np.column_stack([np.ones(len(samples), bool), self.words[:, samples].T]),
            spell_turned,
            lambda i, j: f"{locate(max(j - 1, 0), samples[i])}, under {names[i]!r}",
            (*self.notes, *notes),
            is_transposed=True,
        )


def select(table: Table, entries: Sequence[str], option: str, strict: bool = True) -> list[int]:
    """The columns that an option names. An entry is a name, or a comma-separated list of names and patterns.

    Unless `strict`, names that the table lacks are passed over.
    """
    columns = []
    for entry in entries:
        parts = [entry] if table.position(entry) is not None else [part.strip() for part in entry.split(",")]
        for part in filter(None, parts):
            is_pattern = "*" in part and table.position(part) is None
            matches = fnmatch.filter(table.names, part.replace("[", "[[]")) if is_pattern else []
            if strict or matches or table.position(part) is not None:
                columns += [table.find(name, f"--{option}") for name in matches or [part]]
    return list(dict.fromkeys(columns))
