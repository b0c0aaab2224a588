"""What each column of a file is for. A recipe is learned from the training file and stored with the model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from regem.errors import InputError
from regem.io.encoding import MISSING_LEVEL, NOT_NUMBERS_ADVICE, Encoding, labels, level_codes, numbers
from regem.io.identifiers import find_identifiers, holds_measurements, names_features
from regem.io.response import learn_events, learn_levels, read_amounts, read_events
from regem.io.source import FileContent
from regem.io.table import LISTED_NAMES, Table, quoted, select
from regem.io.transforms import transform
from regem.summary.words import counted


@dataclass(frozen=True)
class Choices:
    """What the user said about the columns.

    `roles` maps an option that takes one column (target, event, offset, groups and so on) to its name.
    `required` maps an option to columns that must be among the features. `feature_names` name a matrix's columns.
    `levels` are those of the response from the lowest, and `events` the event column's values that mean the event.
    `for_clustering` keeps categories whole, and fits text only where it is most of the table.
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
    labels: Sequence[str] = ()
    ordinal: Sequence[str] = ()
    for_clustering: bool = False
    levels: Sequence[str] = ()
    events: Sequence[str] = ()
    floor: float | None = None
    cap: float | None = None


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
        The column of each of target, event, offset, trials, groups, weights, frequencies and init that the fit had.
    identifiers, annotations : list of str
        The columns that name the rows, and other text that is not fitted. Both are copied to the output.
    target_levels : list of str
        For a response of two words or of ordered levels, those that stand for 0, 1 and so on.
    named : bool
        False if the features came as a matrix, so that a new file's are matched by position.
    transpose, missing, block
        The reading options that describe the data, and not one file of it.
    events : dict or None
        For each value of the event column, whether it means the event.
    floor, cap : float or None
        A response at or beyond one of these is censored there.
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
    events: dict[str, bool] | None = None
    floor: float | None = None
    cap: float | None = None

    def carried(self) -> list[str]:
        """The columns that are copied to the output."""
        labelling = [self.roles[role] for role in ("groups", "target", "event") if role in self.roles]
        return list(dict.fromkeys([*self.identifiers, *self.annotations, *labelling]))

    def measured(self, table: Table) -> list[int]:
        """The table's columns whose numbers are fitted as amounts."""
        amounts = {*self.features.columns, *self.covariates.columns, self.roles.get("target")}
        amounts -= {*self.features.levels, *self.covariates.levels}
        return [column for column, name in enumerate(table.names) if name in amounts]

    def matrix(self, source: FileContent) -> Any:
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

    def response(self, table: Table) -> dict[str, np.ndarray]:
        """The "target", with NaN where a row has none, and "censored" if a row's true value can lie beyond it."""
        if "target" not in self.roles:
            return {}
        column = find_role(table, "target", self.roles["target"])
        if self.target_levels:
            return {"target": level_codes(table, column, self.target_levels)}
        events = (
            read_events(table, find_role(table, "event", self.roles["event"]), self.events) if self.events else None
        )
        return read_amounts(table, column, events, self.floor, self.cap)

    def vectors(self, table: Table) -> dict[str, np.ndarray]:
        """The response, and the column of each other role. Those may have no missing values."""
        vectors = self.response(table)
        for role in (role for role in self.roles if role not in ("target", "event")):
            column = find_role(table, role, self.roles[role])
            if (missing := table.missing(column)).any():
                place = table.locate(int(missing.argmax()), column)
                raise InputError(f"Column {table.names[column]!r}, given to --{role}, has no value at {place}.")
            if role in ("groups", "init"):
                vectors[role] = np.unique(labels(table, column), return_inverse=True)[1]
            else:
                vectors[role] = numbers(table, [column])[:, 0].astype(float)
        return vectors


def matrix_names(shape: Sequence[int]) -> list[str]:
    """Names for features that have none, counted from 1: x1, x2 or x1_1, x1_2."""
    return ["x" + "_".join(str(i + 1) for i in index) for index in np.ndindex(*shape)]


def _category_notes(encoding: Encoding) -> list[str]:
    if encoding.whole:
        return ["If a category is a known label that should check the clusters and not make them, name it in --label."]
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
        notes.append(f"Not fitted, only copied to the output: {quoted(recipe.annotations)}.")
    notes += _category_notes(recipe.features)
    if recipe.features.transforms:
        notes.append(f"The measurements were transformed by {', then '.join(recipe.features.transforms)}.")
    if recipe.events:
        events, others = ([value for value, own in recipe.events.items() if own is kind] for kind in (True, False))
        readings = [
            f"{quoted(values)} as {what}" for values, what in ((events, "the event"), (others, "censored")) if values
        ]
        notes.insert(0, f"Column {recipe.roles['event']!r} was read with {' and '.join(readings)}.")
    return notes


def _required(table: Table, choices: Choices, taken: set[int]) -> set[int]:
    required = set()
    for option, entries in choices.required.items():
        required.update(columns := select(table, entries, option))
        if clash := [table.names[column] for column in columns if column in taken]:
            raise InputError(f"--{option} names {quoted(clash)}, which another option takes out of the features.")
    return required


def _features(source: FileContent, columns: set[int], categorical: set[int], choices: Choices) -> Encoding:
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


def learn_recipe(source: FileContent, choices: Choices) -> Recipe:
    """Decide what each column is for. Nothing is guessed about a column that an option names."""
    table, names = source.table, source.table.names
    roles = {role: find_role(table, role, name) for role, name in choices.roles.items()}
    if "event" in roles and roles["event"] == roles["target"]:
        raise InputError("--target and --event name the same column. --target is the time until the event.")
    adjust, identifiers = select(table, choices.adjust, "adjust"), select(table, choices.identifiers, "id")
    listed, categorical = select(table, choices.columns, "columns"), select(table, choices.categorical, "categorical")
    known, ordinal = select(table, choices.labels, "label"), select(table, choices.ordinal, "ordinal")
    numbers(table, ordinal, " --ordinal takes columns whose levels are numbers.")
    categorical = [*categorical, *ordinal]
    taken = {*roles.values(), *known, *adjust, *identifiers, *select(table, choices.drop, "drop")}
    features = {*(listed or categorical), *_required(table, choices, taken)} - taken

    free = set(range(len(names))) - taken - features
    offered = set() if listed else {column for column in free if column < source.n_own}
    text = {column for column in free if table.is_text[column]}
    numbers(table, [j for j in sorted(offered & text) if holds_measurements(table, j)], NOT_NUMBERS_ADVICE)
    identifiers += [column for column in find_identifiers(table) if column in free]
    offered -= set(identifiers)
    if choices.for_clustering and 2 * len(offered & text) <= len(offered | features):
        offered -= text
    encoding = _features(source, features | offered, set(categorical), choices)
    if choices.for_clustering and encoding.levels:
        encoding = encoding.kept_whole([names[column] for column in ordinal if names[column] in encoding.levels])

    levels = learn_levels(table, roles["target"], choices.levels) if "target" in roles else []
    if levels and ("event" in roles or (choices.floor, choices.cap) != (None, None)):
        raise InputError(
            f"--event, --floor and --cap need numbers, but {names[roles['target']]!r} holds {quoted(levels)}."
        )
    return Recipe(
        encoding,
        Encoding.learn(table, adjust, set(categorical)),
        {role: names[column] for role, column in roles.items()},
        [names[column] for column in sorted(identifiers)],
        [names[column] for column in sorted({*known, *(text - offered - set(identifiers))})],
        levels,
        named=source.matrix is None,
        events=learn_events(table, roles["event"], choices.events) if "event" in roles else None,
        floor=choices.floor,
        cap=choices.cap,
    )
