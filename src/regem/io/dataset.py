"""From a file to what an estimator takes: the features, the response, and the other values of each row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from regem.errors import InputError
from regem.io import limits, parquet
from regem.io.codes import refuse_codes, without_matrix_codes
from regem.io.encoding import NOT_NUMBERS_ADVICE, Encoding, level_codes, numbers, respelled
from regem.io.identifiers import find_identifiers
from regem.io.layout import ReadOptions
from regem.io.partitions import Partitions, with_all_levels
from regem.io.recipe import Choices, Recipe, describe, learn_recipe
from regem.io.source import FileContent, read_source, with_samples
from regem.io.table import Table, quoted, select
from regem.summary.words import counted

# The argument of `fit` that each of a data set's vectors fills.
ARGUMENTS = {
    "weights": "sample_weight",
    "frequencies": "sample_weight",
    "censored": "censored",
    "groups": "groups",
    "trials": "trials",
    "offset": "offset",
}
# Missing values are counted in blocks of rows with about this many values.
BLOCK_VALUES = 2**22
DASK_INSTALL = "Install it with: pip install 'dask[array,distributed]'"


@dataclass(frozen=True)
class Input:
    """The files to read, and how.

    `on_workers` leaves a folder's measurements to Dask. `identifiers` are the columns by which to join `samples`.
    """

    path: Path
    options: ReadOptions
    samples: Path | None = None
    on_workers: bool = False
    identifiers: Sequence[str] = ()


@dataclass(frozen=True)
class Dataset:
    """The usable rows of a file.

    Attributes
    ----------
    X : data frame, array, sparse matrix or Dask array
    vectors : dict of ndarray
        The values of each role that the file has a column for. An event column has become "censored".
    covariates : data frame or None
    used : boolean ndarray
        Which rows of the file are here.
    carried : dict of list of str
        The text that is copied to the output, for all rows of the file.
    described : dict of ndarray
        The copied columns that have no role in the fit, for the rows of X: as numbers, or as text with None if missing.
    notes : list of str
        How the table was prepared, in sentences.
    locate : callable
        Says where in the files a row of X is, in the column of a given name if there is one.
    singled_out : dict of boolean ndarray
        For each option that requires columns, which features come from them.
    """

    X: Any
    vectors: dict[str, np.ndarray]
    covariates: pd.DataFrame | None
    used: np.ndarray
    carried: dict[str, list[str]]
    described: dict[str, np.ndarray]
    recipe: Recipe
    notes: list[str]
    locate: Callable[[int, str | None], str]
    singled_out: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def y(self) -> Any:
        """The response, as numbers or as an ordered categorical, or None."""
        y, levels = self.vectors.get("target"), self.recipe.target_levels
        if y is None or not levels:
            return y
        return pd.Categorical.from_codes(np.nan_to_num(y, nan=-1).astype(int), levels, ordered=True)

    @cached_property
    def n_missing(self) -> int:
        """How many values of X are missing, counted without a copy of it."""
        if scipy.sparse.issparse(self.X):
            return int(np.isnan(self.X.data).sum())
        if hasattr(self.X, "compute"):
            return int(np.isnan(self.X).sum().compute())
        if self.recipe.features.whole:
            return int(self.X.isna().to_numpy().sum())
        values = np.asarray(self.X)
        return sum(int(np.isnan(block).sum()) for block in np.array_split(values, 1 + values.size // BLOCK_VALUES))

    @property
    def row_arguments(self) -> dict[str, Any]:
        """What `fit` takes besides X and y."""
        arguments = {argument: self.vectors[role] for role, argument in ARGUMENTS.items() if role in self.vectors}
        if (weights := self.vectors.get("weights")) is not None:
            # Some fits read whole numbers as frequencies, and shares are relative to all of them.
            arguments["sample_weight"] = weights / (np.abs(weights).sum() or 1)
        return arguments if self.covariates is None else arguments | {"covariates": self.covariates}


def _frame(values: np.ndarray, encoding: Encoding) -> pd.DataFrame:
    frame = pd.DataFrame(values, columns=pd.Index(encoding.feature_names(), dtype=object), copy=False)
    for at, name in enumerate(encoding.columns if encoding.whole else []):
        if name in encoding.levels:
            codes = np.nan_to_num(values[:, at], nan=-1).astype(int)
            frame.isetitem(at, pd.Categorical.from_codes(codes, encoding.levels[name], name in encoding.ordered))
    return frame


def _partitions(given: Input) -> Partitions | None:
    """The input as partitions, if the user has workers for it or it would not fit in memory."""
    is_parquet = given.path.is_dir() or given.path.suffix.lower() in parquet.SUFFIXES
    if not is_parquet or given.options.transpose or given.options.skip or given.samples:
        if given.on_workers:
            raise InputError("--scheduler needs a folder of Parquet files, and no --transpose, --skip or --samples.")
        return None
    if not (given.on_workers or given.path.is_dir()):
        return None
    partitions = Partitions(given.path, given.options.missing)
    if not given.on_workers and partitions.cells <= limits.CELLS.most:
        return None
    if find_spec("dask") is None:
        limits.CELLS._replace(advice=f"Dask reads it in parts. {DASK_INSTALL}").check(partitions.cells, "The folder")
    return partitions


def _rows_with_response(table: Table, recipe: Recipe) -> np.ndarray:
    if "target" not in recipe.roles:
        return np.ones(len(table), bool)
    used = ~np.isnan(recipe.response(table)["target"])
    if not used.any():
        raise InputError(f"The response {recipe.roles['target']!r} has no values.")
    return used


def _covariates(table: Table, encoding: Encoding) -> pd.DataFrame | None:
    """The known covariates as numbers and labels, which the estimator encodes."""
    columns: dict[str, Any] = {}
    for name in encoding.columns:
        column = table.find(name, "--adjust")
        if name in encoding.levels:
            columns[name] = (
                pd.Series(encoding.levels[name]).reindex(level_codes(table, column, encoding.levels[name])).array
            )
        else:
            columns[name] = numbers(table, [column], NOT_NUMBERS_ADVICE)[:, 0].astype(float)
    return pd.DataFrame(columns) if columns else None


def _carried(table: Table, recipe: Recipe) -> dict[str, list[str]]:
    """Text as it is spelled, and the response as a number in the output's form, whatever the file's was."""
    carried = {name: table.text(column) for name in recipe.carried() if (column := table.position(name)) is not None}
    if (target := recipe.roles.get("target")) in carried and not recipe.target_levels:
        column = table.find(target, "--target")
        cells = ["" if cell == "nan" else cell.removesuffix(".0") for cell in table.numbers[:, column].astype(str)]
        carried[target] = np.where(table.words[:, column], carried[target], cells).tolist()
    return carried


def _described(table: Table, recipe: Recipe) -> dict[str, np.ndarray]:
    columns = {name: table.position(name) for name in [*recipe.identifiers, *recipe.annotations]}
    return {
        name: np.where(table.missing(column), np.array(None), np.array(table.text(column), dtype=object))
        if table.is_text[column]
        else table.numbers[:, column]
        for name, column in columns.items()
        if column is not None and name not in recipe.roles.values()
    }


def _notes(table: Table, recipe: Recipe, used: np.ndarray) -> list[str]:
    notes = list(table.notes)
    if table.repeated:
        notes.append(f"Repeated column names were numbered, as in '{table.repeated[0]} (2)': {quoted(table.repeated)}.")
    for name in [*recipe.features.levels, *recipe.covariates.levels, *filter(None, [recipe.roles.get("groups")])]:
        if (column := table.position(name)) is not None and (spellings := respelled(table, column)):
            notes.append(f"In {name!r}, other spellings of a value were counted with it: {quoted(spellings)}.")
    if not used.all():
        notes.append(f"Left out of the fit for having no response: {counted(int((~used).sum()), 'row')}.")
    return notes


def _read(given: Input, wanted: list[str], recipe_for: Callable[[FileContent], Recipe], training: bool) -> Dataset:
    partitions = _partitions(given)
    if partitions is None:
        source = with_samples(
            read_source(given.path, given.options, wanted), given.samples, given.options, given.identifiers
        )
        recipe = recipe_for(source)
    else:
        first = partitions.first()
        recipe = recipe_for(first)
        source = FileContent(partitions.describing_columns(recipe, first.table), 0)
        if training:
            features, covariates = (
                with_all_levels(part, source.table) for part in (recipe.features, recipe.covariates)
            )
            # A Dask array holds only numbers, so there a category is fitted as 0/1 columns.
            recipe = recipe._replace(features=features._replace(whole=False), covariates=covariates)
        elif recipe.features.whole:
            raise InputError("A model with categories cannot be applied in parts. Give it one file at a time.")

    table = source.table
    measured = table if partitions is None else first.table
    refuse_codes(measured, recipe.measured(measured), given.options.missing)
    if source.matrix is not None:
        source = replace(
            source, matrix=without_matrix_codes(source.matrix, recipe.features.columns, given.options.missing)
        )
    used = _rows_with_response(table, recipe) if training else np.ones(len(table), bool)
    kept = source.take(np.flatnonzero(used))
    if partitions is not None:
        X = partitions.matrix(recipe.features, used, first.table.numbers.dtype)
        # Workers keep what they have read, on their disks if need be, so that each file is parsed once.
        X = X.persist() if given.on_workers else X
    elif source.matrix is None:
        X = _frame(recipe.matrix(kept), recipe.features)
    else:
        X = recipe.matrix(kept)

    return Dataset(
        X,
        recipe.vectors(kept.table),
        _covariates(kept.table, recipe.covariates),
        used,
        _carried(table, recipe),
        _described(kept.table, recipe) if training else {},
        recipe,
        _notes(table, recipe, used),
        lambda row, name: kept.table.locate(row, (name and kept.table.position(name)) or 0),
    )


def read_for_fitting(given: Input, choices: Choices) -> Dataset:
    """Read a file, and learn from it what each column is for."""

    required: dict[str, set[str]] = {}

    def recipe_for(source: FileContent) -> Recipe:
        for option, entries in choices.required.items():
            required[option] = {source.table.names[column] for column in select(source.table, entries, option)}
        options = given.options
        return learn_recipe(source, choices)._replace(
            transpose=options.transpose, missing=options.missing, block=options.block
        )

    data = _read(given, [] if given.samples else list(choices.roles.values()), recipe_for, training=True)
    if data.X.shape[0] < 2:
        raise InputError("Only one row can be fitted, and a fit needs several. If the file has more, see --transpose.")
    features = data.recipe.features
    masks = {option: np.isin(features.columns, list(names))[features.owners()] for option, names in required.items()}
    return replace(data, notes=data.notes + describe(data.recipe), singled_out=masks)


def read_for_prediction(given: Input, recipe: Recipe) -> Dataset:
    """Read a file as the training file was read. Of its other columns, only an offset and trials are required."""

    def recipe_for(source: FileContent) -> Recipe:
        table = source.table
        # A time says nothing without its event column, so the two are used together or not at all.
        response: dict[str, str] = {role: recipe.roles[role] for role in ("target", "event") if role in recipe.roles}
        roles = response if all(table.position(name) is not None for name in response.values()) else {}
        for role, name in recipe.roles.items():
            if role in ("offset", "trials") or (role == "groups" and table.position(name) is not None):
                roles[role] = name
        found = {table.names[column] for column in find_identifiers(table)} - set(recipe.features.columns)
        identifiers = list(dict.fromkeys([*recipe.identifiers, *(name for name in table.names if name in found)]))
        features = recipe.features
        if not recipe.named and source.matrix is None and set(features.columns).isdisjoint(table.names):
            others = {table.position(name) for name in [*identifiers, *recipe.annotations, *recipe.covariates.columns]}
            others |= {table.position(name) for name in recipe.roles.values()}
            columns = [table.names[column] for column in range(source.n_own) if column not in others]
            if len(columns) != len(features.columns):
                raise InputError(
                    f"The model's {counted(len(features.columns), 'feature')} have no names, and are matched by "
                    f"position. The file has {len(columns):,}."
                )
            features = features._replace(columns=columns)
        return recipe._replace(features=features, roles=roles, identifiers=identifiers)

    return _read(given, recipe.features.columns[:1], recipe_for, training=False)
