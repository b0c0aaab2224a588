"""Checks of the values that come with each row. Each failure is a ValueError that names the argument and the place."""

import math
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from regem.arrays import Array
from regem.data.arithmetic import to_numpy
from regem.data.block import Block


def validate_vector(name: str, values: Any, n_rows: int, least: float = -math.inf, whole: bool = False) -> Array:
    """One finite float a row. A single number stands for every row, except as y."""
    if values is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target {name} is None.")
    if isinstance(values, Real) and name != "y":
        values = np.full(n_rows, values)
    vector = to_numpy(values)
    if name == "y":
        vector = column_or_1d(vector, warn=True)
    if vector.shape != (n_rows,):
        raise ValueError(f"{name} has shape {vector.shape}, but X has {n_rows} rows: it needs one value a row.")
    if vector.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or durations. Convert them to numbers, such as days.")
    try:
        vector = (np.where(pd.isna(vector), np.nan, vector) if vector.dtype == object else vector).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numeric: {error}.") from None
    refuse_rows(np.isnan(vector), f"{name} has NaN")
    refuse_rows(np.isinf(vector), f"{name} has infinity")
    refuse_rows(vector < least, f"{name} has a negative value" if least == 0 else f"{name} has a value under {least}")
    if whole:
        refuse_rows(vector != np.round(vector), f"{name} must hold whole counts, but has a fraction")
    return vector


def refuse_rows(found: Array, what: str) -> None:
    if found.any():
        raise ValueError(f"{what} at row {np.argmax(found)} (counting from 0).")


def require_aligned(X: Any, **arguments: Any) -> None:
    """Rows are paired by position. Refuse pandas objects whose labels say that the pairs would be wrong."""
    labelled = {
        name: value.index
        for name, value in {"X": X, **arguments}.items()
        if isinstance(value, pd.Series | pd.DataFrame)
    }
    for (first, ours), (second, theirs) in pairwise(labelled.items()):
        if len(ours) == len(theirs) and not ours.equals(theirs) and set(ours) == set(theirs):
            raise ValueError(
                f"{second} has the row labels of {first} in another order, but rows are paired by position. Pass "
                f"{second}.loc[{first}.index] to pair them by label, or {second}.to_numpy() to keep their order."
            )


def validate_rows(n_rows: int, sample_weight: Any = None, groups: Any = None) -> Block:
    """The block of the rows' weights and group codes."""
    weights = codes = None
    if sample_weight is not None:
        weights = validate_vector("sample_weight", sample_weight, n_rows, least=0)
        if not weights.any():
            raise ValueError("sample_weight is zero for every row: it needs at least one non-zero weight.")
    if groups is not None:
        labels = np.asarray(groups, dtype=object) if isinstance(groups, list | tuple) else to_numpy(groups)
        if labels.shape != (n_rows,):
            raise ValueError(f"groups has shape {labels.shape}, but X has {n_rows} rows: it needs one value a row.")
        codes = pd.factorize(labels)[0]
        refuse_rows(codes < 0, "groups has a missing value")
    return Block(weights=weights, groups=codes)


def validate_response(
    X: Any,
    n_rows: int,
    y: Any,
    family: str,
    sample_weight: Any = None,
    groups: Any = None,
    trials: Any = None,
    offset: Any = None,
) -> Block:
    """The block of all that a regression takes with the rows of X. y is False where there is none to read."""
    require_aligned(X, y=y, sample_weight=sample_weight, groups=groups, trials=trials, offset=offset)
    rows = validate_rows(n_rows, sample_weight, groups)
    if trials is not None:
        if family != "binomial":
            raise ValueError(f"trials belongs to family='binomial', but the family is {family!r}.")
        rows = rows._replace(trials=validate_vector("trials", trials, n_rows, least=0, whole=True))
    if offset is not None:
        rows = rows._replace(offset=validate_vector("offset", offset, n_rows))
    if y is False:
        return rows
    counts = family != "gaussian"
    y = validate_vector("y", y, n_rows, least=0 if counts else -math.inf, whole=counts)
    refuse_rows(np.abs(y) > 1e150, "y has a value too large to square")
    if family == "binomial":
        what = "y has more successes than trials" + (", which are 1 unless given," if trials is None else "")
        refuse_rows(y > (1 if trials is None else rows.trials), what)
    return rows._replace(y=y)


def validate_memberships(init: Any, n_rows: int, n_components: int) -> Array:
    """A user's labels, of shape (n,), or responsibilities, of shape (n, K), as the latter."""
    values = to_numpy(init)
    if values.shape == (n_rows,):
        codes, levels = pd.factorize(values, sort=True)
        refuse_rows(codes < 0, "init has a missing label")
        if len(levels) != n_components:
            raise ValueError(f"init has {len(levels)} distinct labels, but n_components is {n_components}.")
        return np.eye(n_components)[codes]
    if values.shape != (n_rows, n_components):
        raise ValueError(
            f"init must be a fitted model, {n_rows} labels or responsibilities of shape {(n_rows, n_components)}; "
            f"got {f'shape {values.shape}' if values.ndim else repr(init)}."
        )
    values = values.astype(np.float64)
    refuse_rows((~np.isfinite(values) | (values < 0)).sum(axis=1) > 0, "init has a negative or missing responsibility")
    refuse_rows(values.sum(axis=1) == 0, "init has only zeros")
    if not values.any(axis=0).all():
        raise ValueError(f"init gives no row to component {np.argmin(values.any(axis=0))}.")
    return values / values.sum(axis=1, keepdims=True)


def tuning_rows(rows: Block, may_count: bool, copies: Array | None = None) -> Block:
    """The rows as a fit reads their weights: whole numbers count rows if they `may_count`, and others are relative.

    Relative weights are rescaled to sum to Kish's effective number of rows, (Σw)²/Σw². A self-tuned penalty needs the
    sampling noise of a weighted mean, which this number gives at any scale of w. Rows with the same code in `copies`
    count as one row of their total weight.
    """
    if copies is not None and rows.weights is None:
        rows = rows._replace(weights=np.ones(copies.size))
    if rows.weights is None or (may_count and (rows.weights == np.round(rows.weights)).all()):
        return rows
    relative = rows.weights / rows.weights.max()
    merged = relative if copies is None else np.bincount(copies, relative)
    return rows._replace(weights=relative * merged.sum() / (merged @ merged))
