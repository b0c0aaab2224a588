"""The usual preparations of measurements. None learns from other rows, so a new row is prepared as the old were."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from regem.errors import InputError
from regem.io import limits

# Each logarithm, and the value that its argument must exceed.
_LOGARITHMS = {"log": (np.log, 0), "log2": (np.log2, 0), "log1p": (np.log1p, -1)}

# Intensities show in a table this wide, whose largest hundredth lies this many times above its median.
FEWEST_INTENSITIES = 100
SKEW_OF_INTENSITIES = 10
SAMPLED_ROWS = 20


def wants_logarithm(matrix: Any) -> bool:
    """Whether many columns hold fractions that are never negative and span orders of magnitude, as intensities do."""
    if matrix.shape[1] < FEWEST_INTENSITIES:
        return False
    sample = matrix[:SAMPLED_ROWS]
    values = sample.data if scipy.sparse.issparse(sample) else np.asarray(sample)
    positive = values[values > 0]
    if (values < 0).any() or not (positive % 1).any():
        return False
    return bool(np.quantile(positive, 0.99) > SKEW_OF_INTENSITIES * np.median(positive))


def _check_domain(values: np.ndarray, name: str, describe: Callable[..., str]) -> None:
    bound = _LOGARITHMS[name][1]
    outside = values <= bound
    if outside.any():
        hint = (
            " For counts with zeros, use log1p. If 0 means not measured, pass --missing 0."
            if np.nanmin(values) == 0
            else ""
        )
        place = describe(*np.unravel_index(outside.argmax(), values.shape))
        raise InputError(f"{place}, but --transform {name} needs values above {bound}.{hint}")


def _transform_sparse(matrix: Any, name: str, describe: Callable[[int, int], str]) -> Any:
    if name != "log1p":
        raise InputError(f"--transform {name} would make a sparse matrix dense. Only log1p keeps its zeros.")
    _check_domain(matrix.data, name, lambda at: describe(matrix.tocoo().row[at], matrix.indices[at]))
    return matrix.astype(np.result_type(matrix.dtype, np.float32)).log1p()


def transform(matrix: Any, names: Sequence[str], describe: Callable[[int, int], str]) -> Any:
    """Apply the named transforms in order, to a copy. `describe` starts a message about a cell."""
    for name in names:
        if scipy.sparse.issparse(matrix):
            matrix = _transform_sparse(matrix, name, describe)
            continue
        limits.CELLS.check(matrix.size, "The transformed matrix")
        rows = np.asarray(matrix, np.result_type(matrix.dtype, np.float32)).reshape(len(matrix), -1)
        if name in _LOGARITHMS:
            _check_domain(rows, name, describe)
            rows = _LOGARITHMS[name][0](rows)
        else:
            observed = np.maximum((rows == rows).sum(axis=1), 1)
            rows = rows - (np.nansum(rows, axis=1, dtype=float) / observed).astype(rows.dtype)[:, None]
        matrix = rows.reshape(matrix.shape)
    return matrix
