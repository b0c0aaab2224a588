"""The text and categorical columns of a data frame, as codes."""

import sys
from typing import Any

import numpy as np
import pandas as pd

from regem.arrays import Array
from regem.checks import refuse_rows
from regem.clustering.options import Category
from regem.errors import Argument, InputError


def as_pandas(X: Any) -> pd.DataFrame | None:
    """X as a pandas frame, if it is a frame in memory that may hold categories."""
    polars = sys.modules.get("polars")
    if polars and isinstance(X, polars.DataFrame):
        kinds = (polars.String, polars.Categorical, polars.Enum)
        return X.to_pandas() if any(kind in kinds for kind in X.dtypes) else None
    return X if isinstance(X, pd.DataFrame) else None


def learn_categories(X: Any) -> dict[int, Category]:
    """The columns that are categorical or hold words, by position, with the levels that occur."""
    frame, found = as_pandas(X), {}
    if frame is None:
        return {}
    for position, kind in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(kind) and _is_category(column := frame.iloc[:, position]):
            values = pd.Categorical(
                column if isinstance(kind, pd.CategoricalDtype) else column.map(level_name, "ignore")
            )
            levels = [level_name(level) for level in values.remove_unused_categories().categories]
            if len(levels) > max(2, len(frame) / 2):
                raise InputError(
                    f"Column {frame.columns[position]!r} of ",
                    Argument("X"),
                    f" has {len(levels)} different values in {len(frame)} rows, so it names rows and does not group "
                    "them. Leave it out.",
                )
            if levels:
                found[position] = Category(levels, bool(values.ordered))
    return found


def with_codes(X: Any, categories: dict[int, Category], names: Array | None = None) -> Any:
    """X with each category's values as their positions among its levels. `names` are the columns of the fit."""
    if not categories:
        return X
    frame = as_pandas(X)
    frame = (
        pd.DataFrame(X if not hasattr(X, "to_pandas") else X.to_pandas()) if frame is None else frame.copy(deep=False)
    )
    for position, category in categories.items():
        # A frame with other columns than the fit's is refused by their names afterwards.
        at = position if names is None or names[position] not in frame else list(frame.columns).index(names[position])
        if at < frame.shape[1]:
            frame.isetitem(at, level_codes(frame.iloc[:, at], category.levels, "X"))
    return frame


def with_levels(codes: Array, categories: dict[int, Category], names: Array | None) -> pd.DataFrame:
    """The inverse of `with_codes`."""
    frame = pd.DataFrame(codes, columns=names)
    for position, (levels, ordered) in categories.items():
        frame.isetitem(position, pd.Categorical.from_codes(codes[:, position].astype(int), levels, ordered))
    return frame


def level_name(value: Any) -> str:
    """A value's name, which is the same for 1 and 1.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def level_codes(column: pd.Series, levels: list[str], argument: str) -> Array:
    """Each value's position among the levels, and NaN where it is missing."""
    codes, values = pd.factorize(column)
    known = {level: code for code, level in enumerate(levels)}
    for code, name in enumerate(names := [level_name(value) for value in values.tolist()]):
        if name not in known:
            refuse_rows(
                codes == code, argument, f"has in column {column.name!r} the value {name!r}, unseen in the fit,"
            )
    return np.array([*(known[name] for name in names), np.nan])[codes]


def _is_category(column: pd.Series) -> bool:
    """Numbers that are held as text or as objects are numbers."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    words = [value for value in column.dropna().unique() if isinstance(value, str)]
    return bool(pd.to_numeric(pd.Series(words, dtype=object), errors="coerce").isna().any())
