"""Known covariates, such as batch, age or sex, as the columns of a linear adjustment."""

from typing import Any

import numpy as np
import pandas as pd

from regem.arrays import Array
from regem.checks import refuse_rows
from regem.clustering.fitted import Levels
from regem.errors import Argument, InputError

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
        levels[name] = None if is_amount else sorted(set(_as_text(column)))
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
        raise ValueError("covariates were given, but the model was fitted without any.")
    if not hasattr(covariates, "columns") and len(columns) == len(levels):
        columns = dict(zip(levels, columns.values(), strict=True))
    terms = [np.empty((n_rows, 0))]
    for name, values in levels.items():
        if name not in columns:
            raise ValueError(f"The model was fitted with the covariate {name!r}: pass it in covariates.")
        terms.append(_amount(name, columns[name]) if values is None else _indicators(name, columns[name], values))
    return np.column_stack(terms)


def _columns(covariates: Any, n_rows: int) -> dict[str, pd.Series]:
    if covariates is None:
        return {}
    if hasattr(covariates, "columns") and not isinstance(covariates, pd.DataFrame):
        covariates = {name: np.asarray(covariates[name]) for name in covariates.columns}
    try:
        frame = pd.DataFrame(covariates).infer_objects()
    except ValueError as error:
        raise ValueError(f"covariates must be a table or one value a row: {error}") from None
    if len(frame) != n_rows:
        raise ValueError(f"covariates has {len(frame)} rows, but X has {n_rows}.")
    columns = {str(name): column for name, column in frame.items()}
    if len(columns) < frame.shape[1]:
        raise ValueError("covariates has two columns of the same name.")
    for name, column in columns.items():
        refuse_rows(column.isna().to_numpy(), "covariates", f"has a missing value in column {name!r}")
    return columns


def _is_numeric(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column.dtype)


def _as_text(column: pd.Series) -> Array:
    """Each value's name, which is the same for 1 and 1.0."""
    codes, values = pd.factorize(column)
    return np.array([str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in values.tolist()])[codes]


def _amount(name: str, column: pd.Series) -> Array:
    if not _is_numeric(column):
        raise ValueError(f"The covariate {name!r} was numeric when the model was fitted, and is not now.")
    values = column.to_numpy(dtype=np.float64)
    refuse_rows(np.isinf(values), "covariates", f"has infinity in column {name!r}")
    return values


def _indicators(name: str, column: pd.Series, values: list[str]) -> Array:
    text = _as_text(column)
    matches = text[:, None] == np.array(values)
    unseen = ~matches.any(axis=1)
    refuse_rows(
        unseen, "covariates", f"has in column {name!r} the value {str(text[unseen.argmax()])!r}, unseen in the fit,"
    )
    return matches[:, 1:].astype(np.float64)
