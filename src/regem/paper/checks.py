"""Checks of what users pass to `regularized_em`. Each failure is a ValueError that names the argument."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from regem.arrays import Array
from regem.checks import check_flag, check_number
from regem.data.block import Block
from regem.engine.schedule import Schedule
from regem.models.base import KnownNoiseModel, QuadraticModel
from regem.penalties import Nuclear, Penalty, SparsePenalty
from regem.solvers.quadratic import Quadratic


def check_problem(model: Any, X: Any, y: Any, penalty: Any, start: Any) -> tuple[Block, Array]:
    """The rows and the start as float64 arrays, once they are known to fit the model and the penalty."""
    if isinstance(model, type) or not isinstance(model, QuadraticModel):
        raise ValueError(
            f"model must be an object with a method quadratic(coef, X, y), such as SymmetricMixedRegression(); "
            f"got {model!r}."
        )
    known = isinstance(model, KnownNoiseModel)
    X = _numbers("X", X, missing=not isinstance(model, KnownNoiseModel) or model.takes_missing)
    y, start = None if y is None else _numbers("y", y, missing=not known), _numbers("start", start)
    if y is not None and (len(y) != len(X) or (known and y.ndim > 1)):
        raise ValueError(f"y has shape {y.shape}, but X has {len(X)} rows: it needs one value a row.")
    if isinstance(model, KnownNoiseModel):
        _check_shapes(model, X, y, start)
    _check_penalty(penalty, start, known)
    return Block(X, y), start


def check_steps(schedule: Any, n_iter: Any, resample: Any, n_rows: int) -> None:
    if not isinstance(schedule, Schedule):
        raise ValueError(f"schedule must be a Schedule(initial, kappa, delta); got {schedule!r}.")
    check_number("n_iter", n_iter, 1, integer=True)
    check_flag("resample", resample)
    if resample and n_iter > n_rows:
        raise ValueError(f"resample=True needs n_iter={n_iter} batches of at least one row, but X has {n_rows} rows.")


def check_quadratic(quadratic: Any, model: QuadraticModel, coef: Array) -> Quadratic:
    """An E-step's answer, once it is known to be a finite quadratic in β."""
    source = f"{type(model).__name__}.quadratic"
    if not (hasattr(quadratic, "linear") and hasattr(quadratic, "product")):
        raise ValueError(f"{source} must return a quadratic, such as a RowQuadratic; got {type(quadratic).__name__}.")
    if np.shape(quadratic.linear) != coef.shape:
        raise ValueError(f"{source} gave c of shape {np.shape(quadratic.linear)}, but start has shape {coef.shape}.")
    if not np.isfinite(quadratic.linear).all():
        raise ValueError(f"{source} gave a c that is not finite. X holds NaN, or X, y or the iterate is too large.")
    return quadratic


def _as_floats(name: str, values: Any) -> Array:
    """A float64 array, with no copy of one. Masked entries become NaN."""
    if type(values) is np.ndarray and values.dtype == np.float64 and values.ndim and values.size:
        return values
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    try:
        return check_array(values, dtype=np.float64, ensure_all_finite=False, ensure_2d=False, allow_nd=True)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a dense array of numbers. {error}") from None


def _numbers(name: str, values: Any, missing: bool = False) -> Array:
    """Finite floats, or NaN too if `missing`."""
    array = _as_floats(name, values)
    allowed = ~np.isinf(array) if missing else np.isfinite(array)
    if not allowed.all():
        place = [int(index) for index in np.unravel_index(allowed.argmin(), array.shape)]
        what = "NaN" if np.isnan(array[tuple(place)]) else "infinity"
        hint = " IsotropicMissingCovariates is the model for missing entries." if (name, what) == ("X", "NaN") else ""
        raise ValueError(f"{name} has {what} at {name}{place}.{hint}")
    return array


def _check_shapes(model: KnownNoiseModel, X: Array, y: Array | None, start: Array) -> None:
    name = type(model).__name__
    if model.takes_response != (y is not None):
        raise ValueError(f"{name} needs y." if model.takes_response else f"{name} takes no y.")
    if X.ndim != 2 and not (X.ndim == 3 and model.takes_matrices):
        shapes = "(n, p) or (n, p1, p2)" if model.takes_matrices else "(n, p)"
        raise ValueError(f"{name} needs X of shape {shapes}; got {X.shape}.")
    if start.shape != X.shape[1:]:
        raise ValueError(f"start has shape {start.shape}, but must have that of a row of X, {X.shape[1:]}.")


def _check_penalty(penalty: Any, start: Array, known: bool) -> None:
    if isinstance(penalty, type) or not isinstance(penalty, Penalty):
        raise ValueError(f"penalty must be an object with the methods value and prox, such as L1(); got {penalty!r}.")
    if isinstance(penalty, Nuclear):
        _check_nuclear(penalty, start)
    if isinstance(penalty, SparsePenalty):
        if known and start.ndim > 1:
            raise ValueError(
                f"The penalty {type(penalty).__name__} needs a vector, but start has shape {start.shape}. "
                "Use Nuclear() for a matrix, or flatten the start and the rows of X."
            )
        _check_sparse(penalty, start)


def _check_nuclear(penalty: Nuclear, start: Array) -> None:
    if start.ndim < 2:
        raise ValueError(f"The penalty Nuclear needs a matrix, but start has shape {start.shape}. Use L1() instead.")
    factors, n_values = np.atleast_1d(penalty.factors), min(start.shape[-2:])
    if factors.shape[-1] not in (1, n_values) or not (np.diff(factors, prepend=0) >= 0).all():
        raise ValueError(f"The penalty's factors must be one number or {n_values}, neither negative nor falling.")


def _check_sparse(penalty: SparsePenalty, start: Array) -> None:
    factors, edges = np.asarray(penalty.factors), np.asarray(penalty.edges(start.size))
    if (factors.ndim and factors.size != start.size) or not (factors >= 0).all():
        raise ValueError(f"The penalty's factors must be one number or {start.size}, and none of them negative.")
    if edges[0] != 0 or edges[-1] != start.size or (np.diff(edges) <= 0).any():
        raise ValueError(f"The penalty's boundaries must rise from 0 to {start.size}.")
    if not (penalty.concavity > 1 and penalty.ridge >= 0):
        raise ValueError("The penalty's concavity must be above 1, and its ridge must not be negative.")
