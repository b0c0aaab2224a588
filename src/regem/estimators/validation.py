"""Checks of the values that come with each row. Each failure names the argument and the place."""

from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from regem.arrays import Array
from regem.checks import refuse_rows
from regem.data.arithmetic import is_on_device, to_numpy
from regem.data.block import Block
from regem.errors import Argument, InputError


class RowArguments(NamedTuple):
    """What a regression takes beside X and y, as the user gave it."""

    sample_weight: Any = None
    groups: Any = None
    trials: Any = None
    offset: Any = None
    censored: Any = None


def validate_vector(name: str, values: Any, n_rows: int, negative: bool = True) -> Array:
    """One finite float a row. A single number stands for every row, except as y."""
    if isinstance(values, Real) and name != "y":
        values = np.full(n_rows, values)
    vector = _one_a_row(name, column_or_1d(to_numpy(values), warn=True) if name == "y" else to_numpy(values), n_rows)
    if vector.dtype.kind in "mM":
        raise InputError(Argument(name), " holds dates or durations. Convert them to numbers, such as days.")
    try:
        vector = (np.where(pd.isna(vector), np.nan, vector) if vector.dtype == object else vector).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(Argument(name), f" must be numeric: {error}.") from None
    refuse_rows(np.isnan(vector), name, "has NaN")
    refuse_rows(np.isinf(vector), name, "has infinity")
    if not negative:
        refuse_rows(vector < 0, name, "has a negative value")
    return vector


def _one_a_row(name: str, values: Array, n_rows: int) -> Array:
    if values.shape != (n_rows,):
        raise InputError(
            Argument(name), f" has shape {values.shape}, but X has {n_rows} rows: it needs one value a row."
        )
    return values


def require_aligned(X: Any, **arguments: Any) -> None:
    """Rows are paired by position. Refuse pandas objects whose labels say that the pairs would be wrong."""
    labelled = {
        name: value.index
        for name, value in {"X": X, **arguments}.items()
        if isinstance(value, pd.Series | pd.DataFrame)
    }
    for (first, ours), (second, theirs) in pairwise(labelled.items()):
        if len(ours) == len(theirs) and not ours.equals(theirs) and set(ours) == set(theirs):
            raise InputError(
                f"{second} has the row labels of {first} in another order, but rows are paired by position. Pass "
                f"{second}.loc[{first}.index] to pair them by label, or {second}.to_numpy() to keep their order."
            )


def validate_rows(n_rows: int, sample_weight: Any = None, groups: Any = None) -> Block:
    """The block of the rows' weights and group codes."""
    weights = codes = None
    if sample_weight is not None:
        weights = validate_vector("sample_weight", sample_weight, n_rows, negative=False)
        if not weights.any():
            raise InputError(
                Argument("sample_weight"), " is zero for every row: it needs at least one non-zero weight."
            )
    if groups is not None:
        labels = np.asarray(groups, dtype=object) if isinstance(groups, list | tuple) else to_numpy(groups)
        codes = pd.factorize(_one_a_row("groups", labels, n_rows))[0]
        refuse_rows(codes < 0, "groups", "has a missing value")
    return Block(weights=weights, groups=codes)


def validate_arguments(X: Any, n_rows: int, arguments: RowArguments) -> Block:
    """The block of all that a regression takes with the rows of X, apart from y."""
    require_aligned(X, **arguments._asdict())
    rows = validate_rows(n_rows, arguments.sample_weight, arguments.groups)
    if arguments.trials is not None:
        trials = validate_vector("trials", arguments.trials, n_rows, negative=False)
        refuse_rows(trials != np.round(trials), "trials", "must hold whole counts, but has a fraction")
        rows = rows._replace(trials=trials)
    if arguments.offset is not None:
        rows = rows._replace(offset=validate_vector("offset", arguments.offset, n_rows))
    if arguments.censored is not None:
        censored = validate_vector("censored", arguments.censored, n_rows)
        codes = "must be 0 for an exact y, 1 where the true value is above y and -1 where it is below, but is not"
        refuse_rows(~np.isin(censored, (-1, 0, 1)), "censored", codes)
        rows = rows._replace(censored=censored.astype(np.int8))
    return rows


def validate_response(
    X: Any, n_rows: int, y: Any, arguments: RowArguments, level_names: tuple[str, ...] | None = None
) -> Block:
    """The same block with y. If y has `level_names`, its values are their positions."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    require_aligned(X, y=y, **arguments._asdict())
    if level_names is not None:
        given = _one_a_row("y", np.asarray(y, dtype=object), n_rows)
        refuse_rows(pd.isna(given), "y", "has a missing value")
        y = pd.Index(level_names).get_indexer(given.astype(str))
        refuse_rows(y < 0, "y", f"is none of {', '.join(map(repr, level_names))}")
    y = validate_vector("y", y, n_rows)
    refuse_rows(np.abs(y) > 1e150, "y", "has a value too large to square")
    return validate_arguments(X, n_rows, arguments)._replace(y=y)


def level_names_of(y: Any) -> tuple[str, ...] | None:
    """The levels of a y that is an ordered categorical, or text with two values, in their order. Otherwise None.

    Two levels with no order of their own are sorted, so that "no" comes before "yes". Numbers stand for themselves.
    """
    kind = getattr(y, "dtype", None)
    if y is None or pd.api.types.is_numeric_dtype(kind) or is_on_device(y) or np.asarray(y).ndim != 1:
        return None
    values = pd.Series(np.asarray(y, dtype=object)).dropna()
    declared = getattr(kind, "categories", None)
    ordered = declared is not None and getattr(kind, "ordered", True)
    if not ordered and (values.nunique() != 2 or pd.to_numeric(values, errors="coerce").notna().any()):
        return None
    seen = set(values.astype(str))
    return tuple(sorted(seen, key=str.casefold) if declared is None else [str(v) for v in declared if str(v) in seen])


def validate_responsibilities(init: Any, n_rows: int, n_components: int) -> Array:
    """Responsibilities of shape (n, K), from a user's labels of shape (n,) or responsibilities."""
    values, name = to_numpy(init), Argument("init")
    if values.shape == (n_rows,):
        codes, levels = pd.factorize(values, sort=True)
        refuse_rows(codes < 0, "init", "has a missing label")
        if len(levels) != n_components:
            raise InputError(
                name, f" has {len(levels)} distinct labels, but ", Argument("n_components"), f" is {n_components}."
            )
        return np.eye(n_components)[codes]
    if values.shape != (n_rows, n_components):
        raise InputError(
            name,
            f" must be a fitted model, {n_rows} labels or responsibilities of shape {(n_rows, n_components)}; "
            f"got {f'shape {values.shape}' if values.ndim else repr(init)}.",
        )
    values = values.astype(np.float64)
    refuse_rows(
        (~np.isfinite(values) | (values < 0)).sum(axis=1) > 0, "init", "has a negative or missing responsibility"
    )
    refuse_rows(values.sum(axis=1) == 0, "init", "has only zeros")
    if not values.any(axis=0).all():
        raise InputError(name, f" gives no row to component {np.argmin(values.any(axis=0))}.")
    return values / values.sum(axis=1, keepdims=True)
