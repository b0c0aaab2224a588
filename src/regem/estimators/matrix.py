"""From the X that a user passes to its storage, without a copy, a dense form or a transfer."""

import sys
from numbers import Integral
from typing import Any

import joblib
import numba
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from regem.data.arithmetic import (
    detached,
    has_float64,
    in_fixed_order,
    is_dask,
    is_on_device,
    namespace,
    to_numpy,
    unlabelled,
)
from regem.data.storage import DeviceStorage, Storage, as_storage
from regem.errors import Argument, InputError


def validate_matrix(estimator: BaseEstimator, X: Any, reset: bool) -> Storage:
    """X's storage, which has the estimator's `n_jobs`. Records or checks the column names. NaN and infinity pass."""
    threads = count_threads(getattr(estimator, "n_jobs", None))
    least_rows = 2 if reset else 1
    X = unlabelled(X)
    if is_dask(X):
        return _dask_storage(estimator, X, reset, least_rows)
    if is_on_device(X):
        return _device_storage(estimator, X, reset, least_rows)
    options = {"accept_sparse": ("csc", "csr"), "ensure_all_finite": False, "ensure_min_samples": least_rows}
    return as_storage(validate_data(estimator, _with_nan(X), reset=reset, estimator="regem", **options), threads)


def _with_nan(X: Any) -> Any:
    """X in a form that scikit-learn reads as numbers, with NaN for every kind of missing value."""
    if isinstance(X, np.matrix):
        return np.asarray(X)
    if np.ma.is_masked(X):
        return to_numpy(X)
    if isinstance(X, np.ndarray) and X.dtype == object:
        return np.where(pd.isna(X), np.nan, X)
    if isinstance(X, pd.DataFrame):
        return _numeric_frame(X)
    polars = sys.modules.get("polars")
    if polars and isinstance(X, polars.DataFrame):
        for name, kind in X.schema.items():
            if not (kind.is_numeric() or kind in (polars.Boolean, polars.Null) or X[name].null_count() == len(X)):
                raise _not_numeric(name)
    return X


def _not_numeric(column: Any) -> InputError:
    return InputError(
        f"Column {column!r} of X is not numeric. Drop it, or encode it with pandas.get_dummies(X, drop_first=True)."
    )


def count_threads(n_jobs: Any) -> int:
    """The threads that `n_jobs` asks for, within the cores of this process.

    joblib tells each worker of a parallel cross-validation its share of the cores through NUMBA_NUM_THREADS.
    """
    if n_jobs is None:
        return 1
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(Argument("n_jobs"), f" must be a number of threads, or -1 for all cores; got {n_jobs!r}.")
    cores = min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    return min(int(n_jobs), cores) if int(n_jobs) > 0 else max(1, cores + 1 + int(n_jobs))


def _device_storage(estimator: BaseEstimator, X: Any, reset: bool, least_rows: int) -> Storage:
    if "sparse" in str(getattr(X, "layout", "")):
        raise InputError("X is a sparse tensor, which regem cannot read. Pass a SciPy sparse matrix.")
    _check_unread(estimator, X, reset, least_rows, namespace(X).isdtype(X.dtype, ("bool", "integral", "real floating")))
    if has_float64(X):
        return DeviceStorage(detached(X))
    xp = namespace(X)
    return as_storage(to_numpy(xp.astype(X, xp.float32, copy=False) if xp.isdtype(X.dtype, "real floating") else X))


def _dask_storage(estimator: BaseEstimator, X: Any, reset: bool, least_rows: int) -> Storage:
    from regem.data.chunked import DaskStorage

    header = None
    if hasattr(X, "columns"):
        header = _numeric_frame(X._meta)
        X = X.map_partitions(_numeric_frame, meta=header).astype(np.float64)
    X = in_fixed_order(X)
    if np.isnan(X.shape).any():
        X = X.copy().compute_chunk_sizes()
    _check_unread(estimator, X, reset, least_rows, X.dtype.kind in "biuf", header)
    return DaskStorage(X)


def _check_unread(
    estimator: BaseEstimator, X: Any, reset: bool, least_rows: int, real: bool, header: pd.DataFrame | None = None
) -> None:
    """Check an array by its shape and type alone, since scikit-learn's checks would bring it into main memory."""
    if X.ndim != 2 or X.shape[0] < least_rows or X.shape[1] < 1:
        raise InputError(
            Argument("X"),
            f" has shape {tuple(X.shape)}, but it needs two dimensions, {least_rows} or more rows and a column.",
        )
    if not real:
        raise InputError(Argument("X"), f" must hold real numbers, but its type is {X.dtype}.")
    validate_data(
        estimator, np.empty((1, X.shape[1])) if header is None else header, reset=reset, skip_check_array=True
    )


def _numeric_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with its columns of decimals or Python objects, which may hold pd.NA or None, as floats."""
    kinds = frame.dtypes.to_numpy()
    sparse = {kind for kind in set(kinds) if isinstance(kind, pd.SparseDtype)}
    filled = {kind for kind in sparse if pd.isna(kind.fill_value) or kind.fill_value}
    if sparse == set(kinds) and any(pd.isna(kind.fill_value) for kind in filled):
        raise InputError(
            "X is a sparse data frame whose fill value is NaN, which pandas 3.0 also gives to the zeros of a SciPy "
            "matrix. If the entries that are not stored are zeros, pass the SciPy matrix or "
            "X.sparse.to_dense().fillna(0). If they are missing, pass X.sparse.to_dense()."
        )
    other = filled | {kind for kind in set(kinds) if not pd.api.types.is_numeric_dtype(kind) or kind.kind == "O"}
    if not other:
        return frame
    frame = frame.copy(deep=False)
    for position in (j for j, kind in enumerate(kinds) if kind in other):
        try:
            frame.isetitem(position, frame.iloc[:, position].astype(object).astype("Float64").astype(np.float64))
        except (TypeError, ValueError):
            raise _not_numeric(frame.columns[position]) from None
    return frame
