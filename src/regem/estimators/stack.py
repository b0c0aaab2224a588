"""From the matrices that a user passes to a storage with one flattened matrix a row."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from regem.data.arithmetic import is_on_device, namespace, unlabelled
from regem.data.design import SMALL_ENTRIES
from regem.data.matrices import StackStorage
from regem.data.moments import require_finite
from regem.data.storage import Storage
from regem.errors import Argument, InputError
from regem.estimators.matrix import validate_matrix


def validate_stack(
    estimator: BaseEstimator, X: Any, expected: tuple[int, int] | None, reset: bool
) -> tuple[Storage, tuple[int, int]]:
    """X's storage and the shape of its matrices, which must be the expected one if there is any."""
    X = stacked(X)
    found = tuple(np.shape(X)[1:])
    if len(found) > 2:
        raise InputError(
            Argument("X"),
            f" has shape {np.shape(X)}, but it must be (n, p1, p2), or (n, p1·p2) with ",
            Argument("shape"),
            ".",
        )
    # At prediction, column vectors of the wrong length get scikit-learn's usual message.
    if expected and (len(found) == 2 or reset or expected[1] > 1):
        _require_shape(found, expected, (Argument("shape"), " is") if reset else ("the model was fitted on",))
    if len(found) == 2:
        return _flattened(estimator, X, reset), found
    storage = validate_matrix(estimator, X, reset)
    return storage, expected or (storage.shape[1], 1)


def require_complete(storage: Storage, shape: tuple[int, int]) -> None:
    try:
        require_finite(storage, allow_nan=False)
    except InputError as error:
        raise InputError(
            error,
            f" Columns count the entries of a {shape} matrix row by row. A low-rank fit needs complete, "
            "finite matrices: correct that entry, or leave its matrix out.",
        ) from None


def stacked(X: Any) -> Any:
    """X, with a sequence of matrices or of rows made one array."""
    X = unlabelled(X)
    if hasattr(X, "shape") and getattr(X, "ndim", 2) != 1:
        return X
    if not isinstance(X, list | tuple) and getattr(X, "dtype", None) != np.dtype(object):
        return np.asarray(X)
    items = list(X)
    try:
        shapes = [np.shape(item) for item in items]
    except ValueError:
        raise InputError("X is ragged: the rows of one of its matrices differ in length.") from None
    for row, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise InputError(f"X is ragged: item 0 has shape {shapes[0]}, but item {row} has shape {shape}.")
    return np.array(items)


def checked_shape(shape: Any) -> tuple[int, int] | None:
    if shape is None:
        return None
    if np.shape(shape) != (2,) or not all(isinstance(side, Integral) and int(side) > 0 for side in shape):
        raise InputError(Argument("shape"), f" must be two positive integers, such as (8, 16); got {shape!r}.")
    return int(shape[0]), int(shape[1])


def _require_shape(found: tuple[int, ...], expected: tuple[int, int], source: tuple[Argument | str, ...]) -> None:
    size = expected[0] * expected[1]
    if len(found) == 2 and found != tuple(expected):
        raise InputError(Argument("X"), f" has matrices of shape {found}, but ", *source, f" {tuple(expected)}.")
    if len(found) == 1 and found[0] != size:
        raise InputError(
            Argument("X"), f" has {found[0]} columns, but ", *source, f" {tuple(expected)}, which needs {size}."
        )


def _flattened(estimator: BaseEstimator, X: Any, reset: bool) -> Storage:
    """A large array is not reshaped if that would copy it."""
    n_rows, height, width = X.shape
    scattered = isinstance(X, np.ndarray) and X.strides[1] != width * X.strides[2] and min(height, width) > 1
    if scattered and X.size > SMALL_ENTRIES and X.dtype.kind in "biuf":
        validate_data(estimator, X[:1].reshape(1, -1), reset=reset, skip_check_array=True)
        return StackStorage(X)
    shape = (n_rows, height * width)
    return validate_matrix(estimator, namespace(X).reshape(X, shape) if is_on_device(X) else X.reshape(shape), reset)
