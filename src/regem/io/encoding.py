"""From a table's columns to a matrix of features, in a form that is stored with a model and repeated on new rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from regem.data.categories import indicators
from regem.errors import InputError
from regem.io import limits
from regem.io.table import Table, quoted, tidy, unique_names
from regem.io.transforms import transform

# A category's missing values are a level of their own. That is also right where NA stood for North America.
MISSING_LEVEL = "(missing)"
NOT_NUMBERS_ADVICE = " If the column is no measurement, name it in --categorical, --id or --drop."

# In genotypes such as Aa and AA, letter case is the meaning.
_GENOTYPE = re.compile(r"(([a-z])\W?\2\W?)+", re.IGNORECASE)


def _key(label: str) -> str:
    """What is left of a label without the differences that typing makes."""
    return label if _GENOTYPE.fullmatch(label) else unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def labels(table: Table, column: int) -> list[str]:
    """A column as categories, each in its commonest spelling."""
    # Among words, "none" is an answer.
    cells = [
        MISSING_LEVEL if absent and cell.lower() != "none" else cell
        for cell, absent in zip(table.text(column), table.missing(column).tolist(), strict=True)
    ]
    usual: dict[str, str] = {}
    counts = sorted(Counter(cells).items(), key=lambda item: (-item[1], item[0]))
    spelling = {cell: usual.setdefault(_key(tidy(cell)), tidy(cell)) for cell, _ in counts}
    return [spelling[cell] for cell in cells]


def respelled(table: Table, column: int) -> list[str]:
    """The spellings in a column of labels that were read as another."""
    pairs = set(zip(table.text(column), labels(table, column), strict=True))
    return sorted(cell for cell, label in pairs if label not in (MISSING_LEVEL, tidy(cell)))


def numbers(table: Table, columns: Sequence[int], advice: str = "") -> np.ndarray:
    """The values of columns that must hold only finite or missing numbers. Neighbouring columns are not copied."""
    at = np.asarray(columns, int)
    index = slice(at[0], at[-1] + 1) if len(at) and (np.diff(at) == 1).all() else at
    values, words = table.numbers[:, index], table.words[:, index]
    if words.any():
        row, column = np.unravel_index(words.argmax(), words.shape)
        count = words[:, column].sum()
        others = f" ({count:,} of its cells are not)" if count > 1 else ""
        raise InputError(
            f"{table.describe(int(row), at[column])}, which is not a number{others}. "
            f"Correct it, or pass it to --missing if it means no value.{advice}"
        )
    if (infinite := np.isinf(values)).any():
        row, column = np.unravel_index(infinite.argmax(), infinite.shape)
        raise InputError(f"{table.describe(int(row), at[column])}, which is not finite. Correct it or leave it empty.")
    return values


def level_codes(table: Table, column: int, levels: Sequence[str]) -> np.ndarray:
    """Each row's position in `levels`, and NaN for a missing value where the levels have none."""
    codes: dict[str, float] = {MISSING_LEVEL: np.nan} | {_key(level): code for code, level in enumerate(levels)}
    cells = labels(table, column)
    found = {}
    for label in dict.fromkeys(cells):
        # One program writes 1.0 where another writes 1.
        spellings = (_key(label), label.removesuffix(".0"), f"{label}.0")
        code = next((codes[spelling] for spelling in spellings if spelling in codes), None)
        if code is None:
            raise InputError(
                f"{table.describe(cells.index(label), column)}, a category that the model has not seen. "
                f"It knows {quoted(levels)}. Correct it or leave it empty."
            )
        found[label] = code
    return np.array([found[label] for label in cells], float)


class Encoding(NamedTuple):
    """How named columns become features.

    A number column is one feature, after `transforms`. A category is one 0/1 feature for each of its `levels` but
    the first, which is the commonest and serves as the reference. If it is `whole`, as for clustering, it is one
    feature that holds the position of its level, and its empty cells are missing. The `ordered` ones' levels rise.
    """

    columns: list[str]
    levels: dict[str, list[str]]
    transforms: list[str]
    whole: bool = False
    ordered: tuple[str, ...] = ()

    @classmethod
    def learn(
        cls, table: Table, columns: Sequence[int], categorical: Collection[int] = (), transforms: Sequence[str] = ()
    ) -> "Encoding":
        """The encoding of these columns, in which text and the `categorical` ones are categories."""
        levels = {}
        for column in columns:
            if table.is_text[column] or column in categorical:
                counts = Counter(labels(table, column))
                limits.LEVELS.check(len(counts), f"Column {table.names[column]!r}")
                reference = min(counts, key=lambda level: (level == MISSING_LEVEL, -counts[level], level))
                levels[table.names[column]] = [reference, *sorted(counts.keys() - {reference})]
        return cls([table.names[column] for column in columns], levels, list(transforms))

    def kept_whole(self, ordered: Sequence[str]) -> "Encoding":
        """The same with each category as one feature. The `ordered` ones must hold numbers."""
        levels = {name: sorted(set(own) - {MISSING_LEVEL}) or own for name, own in self.levels.items()}
        levels |= {name: sorted(levels[name], key=lambda level: float(level.replace(",", "."))) for name in ordered}
        return self._replace(levels=levels, whole=True, ordered=tuple(ordered))

    def owners(self) -> np.ndarray:
        """For each feature, the position in `columns` of the column that it comes from."""
        widths = [len(self.levels[name]) - 1 if name in self.levels and not self.whole else 1 for name in self.columns]
        return np.repeat(np.arange(len(widths)), widths)

    def feature_names(self) -> list[str]:
        """A number column's name, or 'column=level'."""
        if self.whole:
            return unique_names(self.columns)
        names = []
        for name in self.columns:
            names += [f"{name}={level}" for level in self.levels[name][1:]] if name in self.levels else [name]
        return unique_names(names)

    def _positions(self, table: Table) -> np.ndarray:
        # A column that the model knows by its exact name never stands in for another that differs in letter case.
        known = set(self.columns)
        found = [table.position(name) for name in self.columns]
        absent = [
            name
            for name, column in zip(self.columns, found, strict=True)
            if column is None or (table.names[column] != name and table.names[column] in known)
        ]
        if absent:
            raise InputError(f"The model needs columns that the file lacks: {quoted(absent)}.")
        if twice := [name for name in table.repeated if name in known and f"{name} (2)" not in known]:
            raise InputError(f"The file has more than one column named {quoted(twice)}. Rename or delete the others.")
        return np.array(found, int)

    def apply(self, table: Table) -> np.ndarray:
        """The features of a table that has these columns, in any order."""
        positions, owners = self._positions(table), self.owners()
        limits.CELLS.check(len(table) * len(owners), "The table, with a column for each level of a category,")
        is_number = np.array([name not in self.levels for name in self.columns], bool)
        measured = positions[is_number]
        values = numbers(table, measured.tolist(), NOT_NUMBERS_ADVICE)
        values = transform(values, self.transforms, lambda row, column: table.describe(row, measured[column]))
        if not self.levels:
            return values
        features = np.empty((len(table), len(owners)), values.dtype, order="F")
        features[:, is_number[owners]] = values
        for at in np.flatnonzero(~is_number):
            levels = self.levels[self.columns[at]]
            codes = level_codes(table, positions[at], levels)
            features[:, owners == at] = codes[:, None] if self.whole else indicators(codes, len(levels))
        return features
