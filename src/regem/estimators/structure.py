"""From the options that name columns to the structure of a regression mixture's coefficients."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from regem.arrays import Array
from regem.data.arithmetic import is_on_device, to_numpy
from regem.engine.subjects.request import INTERCEPT_ONLY, MOST_SLOPES, RandomChoice
from regem.errors import Argument, InputError, Place
from regem.regression.layout import Structure


def read_structure(estimator: Any) -> Structure:
    """The structure that a validated estimator's options describe."""
    return Structure(
        estimator.n_features_in_,
        factors=_factors(estimator),
        groups=_groups(estimator),
        shared=_mask(estimator, "shared_features"),
        gating=None if finds_gates(estimator) else _mask(estimator, "gating_features"),
        symmetric=getattr(estimator, "symmetric", False),
        joint=estimator.penalty == "group",
    )


def finds_gates(estimator: Any) -> bool:
    """Whether the gates are left to the data. A column that is named "auto" must be given in a list."""
    given = getattr(estimator, "gating_features", None)
    return isinstance(given, str) and given == "auto"


def read_random_effects(estimator: Any, slopes_allowed: bool = True) -> RandomChoice:
    """The estimator's `random_effects`. A column that is named "auto" or "intercept" must be given in a list."""
    given, name = _in_main_memory(estimator.random_effects), "random_effects"
    if given is None or (isinstance(given, str) and given in ("auto", "intercept")):
        return RandomChoice(INTERCEPT_ONLY if given == "intercept" else None, automatic=given == "auto")
    if not slopes_allowed or isinstance(given, bool):
        columns = ", or a list of columns" if slopes_allowed else ""
        raise InputError(Argument(name), f" must be 'auto', 'intercept' or None{columns}; got {given!r}.")
    slopes = pd.unique(column_positions(name, given, estimator))
    if slopes.size > MOST_SLOPES:
        raise InputError(Argument(name), f" names {slopes.size} columns, and the limit is {MOST_SLOPES}.")
    return RandomChoice(slopes)


def _in_main_memory(option: Any) -> Any:
    """An option that is given as an array on a device, as a NumPy array. Any other stays as it is."""
    return to_numpy(option) if is_on_device(option) else option


def _mask(estimator: Any, name: str) -> Array | None:
    columns = _in_main_memory(getattr(estimator, name, None))
    if columns is None:
        return None
    mask = np.zeros(estimator.n_features_in_, dtype=bool)
    mask[column_positions(name, columns, estimator)] = True
    return mask if mask.any() else None


def _factors(estimator: Any) -> Array | None:
    """From one number a column, or from a mapping of some columns to theirs."""
    given, n_columns = _in_main_memory(estimator.penalty_factors), estimator.n_features_in_
    if given is None:
        return None
    if isinstance(given, pd.Series) and not isinstance(given.index, pd.RangeIndex):
        given = given.to_dict()
    if isinstance(given, Mapping):
        factors = np.ones(n_columns)
        factors[column_positions("penalty_factors", list(given), estimator)] = list(given.values())
    else:
        factors = np.array(given, dtype=np.float64)
    if factors.shape != (n_columns,):
        raise InputError(Argument("penalty_factors"), f" has shape {factors.shape}, but X has {n_columns} columns.")
    if not (factors >= 0).all():
        place = Place(column=int(np.argmin(factors >= 0)))
        raise InputError(Argument("penalty_factors"), " is negative or NaN for ", place, ".")
    return factors


def _groups(estimator: Any) -> Array | None:
    """From one label a column, or from lists of columns. A column in no list stands alone."""
    given, n_columns = _in_main_memory(estimator.feature_groups), estimator.n_features_in_
    if given is None:
        return None
    lists = list(map(_in_main_memory, given.values() if isinstance(given, Mapping) else given))
    if not all(np.ndim(item) for item in lists):
        if len(lists) != n_columns:
            raise InputError(Argument("feature_groups"), f" has {len(lists)} labels, but X has {n_columns} columns.")
        return pd.factorize(np.array(lists, dtype=object), use_na_sentinel=False)[0]
    labels = np.arange(n_columns)
    for number, columns in enumerate(lists):
        positions = column_positions("feature_groups", columns, estimator)
        if (labels[positions] >= n_columns).any():
            raise InputError(Argument("feature_groups"), f" puts a column of {list(columns)} in two groups.")
        labels[positions] = n_columns + number
    return pd.factorize(labels)[0]


def column_positions(name: str, columns: Any, estimator: Any) -> Array:
    """The positions of columns that an option gives by name, by position or as a mask."""
    n_columns = estimator.n_features_in_
    known = {column: j for j, column in enumerate(getattr(estimator, "feature_names_in_", []))}
    listed = list(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]
    if len(listed) == n_columns and all(isinstance(column, bool | np.bool_) for column in listed):
        return np.flatnonzero(listed)
    positions = []
    for column in listed:
        if isinstance(column, str) and column in known:
            positions.append(known[column])
        elif isinstance(column, int | np.integer) and not isinstance(column, bool) and -n_columns <= column < n_columns:
            positions.append(int(column) % n_columns)
        else:
            reason = "X has no column names" if isinstance(column, str) and not known else "X has no such column"
            raise InputError(Argument(name), f" names the column {column!r}, but {reason}.")
    return np.array(positions, dtype=np.intp)
