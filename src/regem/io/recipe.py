"""What each column of a file is for. A recipe is learned from the training file and stored with the model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from regem.errors import InputError
from regem.io.encoding import MISSING_LEVEL, NOT_NUMBERS_ADVICE, Encoding, labels, level_codes, numbers
from regem.io.identifiers import find_identifiers, holds_measurements, names_features
from regem.io.source import Source
from regem.io.table import LISTED_NAMES, Table, quoted, select
from regem.io.transforms import transform
from regem.summary.words import counted


@dataclass(frozen=True)
class Choices:
    """What the user said about the columns.

    `roles` maps an option that takes one column (target, offset, trials, groups, weights, init) to its name.
    `required` maps an option to columns that must be among the features. `feature_names` name a matrix's columns.
    """

    roles: Mapping[str, str] = field(default_factory=dict)
    required: Mapping[str, Sequence[str]] = field(default_factory=dict)
    columns: Sequence[str] = ()
    drop: Sequence[str] = ()
    identifiers: Sequence[str] = ()
    categorical: Sequence[str] = ()
    adjust: Sequence[str] = ()
    transforms: Sequence[str] = ()
    feature_names: Sequence[str] = ()
    text_as_features: bool = True


def find_role(table: Table, role: str, name: str) -> int:
    """The one column that plays a role."""
    column = table.find(name, f"--{role}")
    if table.names[column] in table.repeated:
        raise InputError(f"More than one column is named {table.names[column]!r}. Rename or delete the others.")
    return column


class Recipe(NamedTuple):
    """All that is needed to prepare a new file as the training file was.

    Attributes
    ----------
    features, covariates : Encoding
        The columns that are fitted, and those that clusters are adjusted for.
    roles : dict
        The column of each of target, offset, trials, groups, weights and init that the fit had.
    identifiers, annotations : list of str
        The columns that name the rows, and other text that is not fitted. Both are copied to the output.
    target_levels : list of str
        For a response of two words, those that stand for 0 and 1.
    named : bool
        False if the features came as a matrix, so that a new file's are matched by position.
    transpose, missing, block
        The reading options that describe the data, and not one file of it.
    """

    features: Encoding
    covariates: Encoding
    roles: dict[str, str]
    identifiers: list[str]
    annotations: list[str]
    target_levels: list[str]
    named: bool = True
    transpose: bool = False
    missing: tuple[str, ...] = ()
    block: str | None = None

    def carried(self) -> list[str]:
        """The columns that are copied to the output."""
        labelling = [self.roles[role] for role in ("groups", "target") if role in self.roles]
        return list(dict.fromkeys([*self.identifiers, *self.annotations, *labelling]))

    def measured(self, table: Table) -> list[int]:
        """The table's columns whose numbers are fitted as amounts."""
        amounts = {*self.features.columns, *self.covariates.columns, self.roles.get("target")}
        amounts -= {*self.features.levels, *self.covariates.levels}
        return [column for column, name in enumerate(table.names) if name in amounts]

    def matrix(self, source: Source) -> Any:
        """The features of every row."""
        if source.matrix is None:
            return self.features.apply(source.table)
        names, shape = self.features.columns, source.matrix.shape
        if self.named or math.prod(shape[1:]) != len(names):
            needs = f"a table with the columns {quoted(names)}" if self.named else counted(len(names), "column")
            raise InputError(f"The model needs {needs}, but the file holds a matrix of shape {shape}.")
        return transform(
            source.matrix,
            self.features.transforms,
            lambda row, column: f"Column {names[column]!r} has too low a value at row {row + 1}",
        )

    def vector(self, table: Table, role: str) -> np.ndarray:
        """The column of a role. Only the target may have missing values."""
        column = find_role(table, role, self.roles[role])
        if role != "target" and (missing := table.missing(column)).any():
            place = table.locate(int(missing.argmax()), column)
            raise InputError(f"Column {table.names[column]!r}, given to --{role}, has no value at {place}.")
        if role in ("groups", "init"):
            return np.unique(labels(table, column), return_inverse=True)[1]
        if role == "target" and self.target_levels:
            return level_codes(table, column, self.target_levels)
        return numbers(table, [column])[:, 0].astype(float)


def matrix_names(shape: Sequence[int]) -> list[str]:
    """Names for features that have none, counted from 1: x1, x2 or x1_1, x1_2."""
    return ["x" + "_".join(str(i + 1) for i in index) for index in np.ndindex(*shape)]


def _target_levels(table: Table, column: int) -> list[str]:
    """The words for 0 and 1, in alphabetical order as R has them: no before yes, alive before dead."""
    if not (table.is_text[column] and table.words[:, column].any()):
        return []
    levels = sorted(set(labels(table, column)) - {MISSING_LEVEL}, key=str.casefold)
    if len(levels) != 2:
        raise InputError(f"The response {table.names[column]!r} holds text ({quoted(levels)}). It must hold numbers.")
    return levels


def _category_notes(encoding: Encoding) -> list[str]:
    if len(encoding.levels) > LISTED_NAMES:
        return [f"Categories, each level compared with the commonest: {quoted(encoding.levels)}."]
    return [
        f"{name!r} is a category with {counted(len(levels), 'level')}, each compared with {levels[0]!r}."
        + (" Its empty cells count as a level." if MISSING_LEVEL in levels else "")
        for name, levels in encoding.levels.items()
    ]


def describe(recipe: Recipe) -> list[str]:
    """Sentences that tell the user what became of the columns."""
    notes = []
    if recipe.identifiers:
        notes.append(f"Set aside as identifiers, and copied to the output: {quoted(recipe.identifiers)}.")
    if genes := [name for name in recipe.identifiers + recipe.annotations if names_features(name)]:
        notes.append(
            f"Each row seems to be a feature ({genes[0]!r}). If the samples are the columns, pass --transpose."
        )
    if recipe.annotations:
        notes.append(f"Text that is not fitted, only copied to the output: {quoted(recipe.annotations)}.")
    notes += _category_notes(recipe.features)
    if recipe.features.transforms:
        notes.append(f"The measurements were transformed by {', then '.join(recipe.features.transforms)}.")
    if recipe.target_levels:
        notes.append(f"The response is 1 for {recipe.target_levels[1]!r} and 0 for {recipe.target_levels[0]!r}.")
    return notes


def _required(table: Table, choices: Choices, taken: set[int]) -> set[int]:
    required = set()
    for option, entries in choices.required.items():
        required.update(columns := select(table, entries, option))
        if clash := [table.names[column] for column in columns if column in taken]:
            raise InputError(f"--{option} names {quoted(clash)}, which another option takes out of the features.")
    return required


def _features(source: Source, columns: set[int], categorical: set[int], choices: Choices) -> Encoding:
    if source.matrix is not None:
        if columns or choices.drop:
            raise InputError("A file of arrays is fitted as it is. To choose or add columns, save it as a table.")
        names = matrix_names(source.matrix.shape[1:])
        if choices.feature_names and len(choices.feature_names) != len(names):
            raise InputError(
                f"--names has {counted(len(choices.feature_names), 'line')}, but the matrix has {len(names):,} "
                "features. If its features are in the rows, pass --transpose."
            )
        return Encoding(list(choices.feature_names or names), {}, list(choices.transforms))
    if choices.feature_names:
        raise InputError("--names is for a file of arrays. A table's names are in its header.")
    features = Encoding.learn(source.table, sorted(columns), categorical, choices.transforms)
    if not len(features.owners()):
        raise InputError(
            f"No column is left to fit. The file's columns were read as {quoted(source.table.names)}; "
            "if that is wrong, see --delimiter, --header-row and --columns."
        )
    return features


def learn_recipe(source: Source, choices: Choices) -> Recipe:
    """Decide what each column is for. Nothing is guessed about a column that an option names."""
    table, names = source.table, source.table.names
    roles = {role: find_role(table, role, name) for role, name in choices.roles.items()}
    adjust, identifiers = select(table, choices.adjust, "adjust"), select(table, choices.identifiers, "id")
    listed, categorical = select(table, choices.columns, "columns"), select(table, choices.categorical, "categorical")
    taken = {*roles.values(), *adjust, *identifiers, *select(table, choices.drop, "drop")}
    features = {*(listed or categorical), *_required(table, choices, taken)} - taken

    free = set(range(len(names))) - taken - features
    offered = set() if listed else {column for column in free if column < source.n_own}
    text = {column for column in free if table.is_text[column]}
    numbers(table, [j for j in sorted(offered & text) if holds_measurements(table, j)], NOT_NUMBERS_ADVICE)
    identifiers += [column for column in find_identifiers(table) if column in free]
    offered -= {*identifiers, *(() if choices.text_as_features else text)}

    return Recipe(
        _features(source, features | offered, set(categorical), choices),
        Encoding.learn(table, adjust, set(categorical)),
        {role: names[column] for role, column in roles.items()},
        [names[column] for column in sorted(identifiers)],
        [names[column] for column in sorted(text - offered - set(identifiers))],
        _target_levels(table, roles["target"]) if "target" in roles else [],
        named=source.matrix is None,
    )
