"""Known covariates, such as batch, age or sex, as the columns of a linear adjustment."""

from typing import Any

import numpy as np
import pandas as pd

from regem.arrays import Array
from regem.checks import refuse_rows
from regem.clustering.options import Levels
from regem.data.arithmetic import is_dask
from regem.data.categories import indicators
from regem.errors import Argument, InputError
from regem.estimators.categorical import level_codes, level_name

# Whole numbers that take few values, each on several rows, are codes such as batch numbers. Giving each value its own
# effect is right for codes, and loses little if they were amounts after all.
MOST_CODES = 20
FEWEST_ROWS_PER_CODE = 3


def learn_levels(covariates: Any, n_rows: int) -> Levels:
    """Decide which of the covariates are categories, and list their values."""
    levels: Levels = {}
    for name, column in _columns(covariates, n_rows).items():
        counts = column.value_counts()
        is_amount = _is_numeric(column) and not (
            2 < len(counts) <= MOST_CODES and counts.min() >= FEWEST_ROWS_PER_CODE and (column % 1 == 0).all()
        )
        levels[name] = None if is_amount else sorted({level_name(value) for value in column.unique().tolist()})
    n_terms = len(term_names(levels))
    if n_terms > n_rows / 2:
        widest = max(levels, key=lambda name: len(levels[name] or ()))
        raise InputError(
            Argument("covariates"),
            f" would make {n_terms} terms, too many to estimate from {n_rows} rows. "
            f"Leave some out, starting with {widest!r}.",
        )
    return levels


def term_names(levels: Levels) -> list[str]:
    """The names of the encoded columns: an amount's own, and name=value for each category after the first."""
    return [
        term
        for name, values in levels.items()
        for term in ([name] if values is None else [f"{name}={value}" for value in values[1:]])
    ]


def encode_covariates(covariates: Any, levels: Levels, n_rows: int) -> Array:
    """The covariates as an array of shape (n, number of terms). A table's columns are matched by name."""
    columns = _columns(covariates, n_rows)
    if not levels and columns:
        raise InputError("The model was fitted without any ", Argument("covariates"), ".")
    if not hasattr(covariates, "columns") and len(columns) == len(levels):
        columns = dict(zip(levels, columns.values(), strict=True))
    terms = [np.empty((n_rows, 0))]
    for name, values in levels.items():
        if name not in columns:
            raise InputError(
                f"The model was fitted with the covariate {name!r}: pass it in ", Argument("covariates"), "."
            )
        if values is None:
            terms.append(_amount(name, columns[name]))
        else:
            terms.append(indicators(level_codes(columns[name], values, "covariates"), len(values)))
    return np.column_stack(terms)


def _columns(covariates: Any, n_rows: int) -> dict[str, pd.Series]:
    if covariates is None:
        return {}
    if is_dask(covariates):
        covariates = covariates.compute()
    if hasattr(covariates, "columns") and not isinstance(covariates, pd.DataFrame):
        covariates = {name: np.asarray(covariates[name]) for name in covariates.columns}
    try:
        frame = pd.DataFrame(covariates).infer_objects()
    except ValueError as error:
        raise InputError(Argument("covariates"), f" must be a table or one value a row: {error}") from None
    if len(frame) != n_rows:
        raise InputError(Argument("covariates"), f" has {len(frame)} rows, but X has {n_rows}.")
    columns = {str(name): _with_plain_numbers(column).rename(str(name)) for name, column in frame.items()}
    if len(columns) < frame.shape[1]:
        raise InputError(Argument("covariates"), " has two columns of the same name.")
    for name, column in columns.items():
        refuse_rows(column.isna().to_numpy(), "covariates", f"has a missing value in column {name!r}")
    return columns


def _is_numeric(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column.dtype)


def _with_plain_numbers(column: pd.Series) -> pd.Series:
    """Numbers as floats, also where they are Arrow's or Python's decimals. Booleans stay as they are."""
    kind = pd.api.types.infer_dtype(column)
    is_number = kind == "decimal" or (_is_numeric(column) and kind != "boolean")
    return column.astype(object).where(column.notna()).astype(np.float64) if is_number else column


def _amount(name: str, column: pd.Series) -> Array:
    if not _is_numeric(column):
        raise InputError(f"The covariate {name!r} was numeric when the model was fitted, and is not now.")
    values = column.to_numpy(dtype=np.float64)
    refuse_rows(np.isinf(values), "covariates", f"has infinity in column {name!r}")
    return values
