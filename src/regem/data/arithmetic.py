"""All that is ever computed on a block of X as it is stored: a NumPy array, a SciPy sparse one, or one on a device.

Below, d_ij = x_ij - center_j in float64, and 0 where x_ij is NaN. Every other argument and every result is a NumPy
array, and only those cross to and from a device.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from regem.arrays import Array
from regem.data import entries, lines
from regem.errors import InputError

# A dense piece and the temporaries made from it stay in the processor's cache.
PIECE_ENTRIES = 2**17
# Fewer rows than this make matrix products inefficient.
LEAST_ROWS = 16


def column_products(block: Any, vectors: Array, center: Array, squared: bool) -> Array:
    """Σ_i vectors_ki·d_ij, or the same of d²: shape (k, n) gives (k, p)."""
    if isinstance(block, np.ndarray):
        return lines.products(block, vectors, center, squared, of_columns=True)
    if sparse.issparse(block):
        return entries.products(block, vectors, center, squared, of_columns=True)
    return to_numpy(beside(block, vectors) @ _deviations(block, center, squared))


def row_products(block: Any, coef: Array, center: Array, squared: bool) -> Array:
    """Σ_j coef_kj·d_ij, or the same of d²: shape (k, p) gives (k, n)."""
    if isinstance(block, np.ndarray):
        return lines.products(block, coef, center, squared, of_columns=False)
    if sparse.issparse(block):
        return entries.products(block, coef, center, squared, of_columns=False)
    return to_numpy(beside(block, coef) @ _deviations(block, center, squared).T)


def moment_sums(block: Any, weights: Array, center: Array) -> Array:
    """Shape (5, p): each column's Σw·d, Σw·d², largest d² where w > 0, and the weight and the number of its NaN."""
    if isinstance(block, np.ndarray):
        return lines.moments(block, weights, center)
    if sparse.issparse(block):
        return entries.moments(block, weights, center)
    xp, w, deviations = namespace(block), beside(block, weights), _deviations(block, center)
    squares, missing = deviations**2, xp.astype(block != block, xp.float64)
    weighed = xp.where((w > 0)[:, None], squares, 0.0)
    return to_numpy(
        xp.stack([w @ deviations, w @ squares, xp.max(weighed, axis=0), w @ missing, xp.sum(missing, axis=0)])
    )


def cut(block: Any, rows: Array | None, columns: Array | None) -> Any:
    """The given rows and columns in the block's own kind of array; None means all."""
    if isinstance(block, np.ndarray) and rows is not None:
        if columns is not None:
            return block[np.ix_(rows, columns)]
        return block.T.take(rows, axis=1).T if block.flags.f_contiguous else block[rows]
    if isinstance(block, np.ndarray) or sparse.issparse(block):
        block = block if rows is None else block[rows]
        return block if columns is None else block[:, columns]
    for axis, chosen in enumerate((rows, columns)):
        if chosen is not None:
            block = namespace(block).take(block, beside(block, chosen), axis=axis)
    return block


def dense(block: Any, rows: Array | None = None, columns: Array | None = None) -> Array:
    """A new float64 NumPy array of the given rows and columns."""
    if sparse.issparse(block) and block.format == "csr" and columns is not None:
        return entries.columns_of_rows(cut(block, rows, None), columns)
    part = cut(block, rows, columns)
    if sparse.issparse(part):
        return part.toarray().astype(np.float64, copy=False)
    values = _in_main_memory(part)
    return values.astype(np.float64, copy=part is block or not values.flags.writeable)


def dense_pieces(block: Any, columns: Array | None) -> Iterator[tuple[Array, slice]]:
    """The given columns as new float64 NumPy arrays of a few rows each, with those rows."""
    if not isinstance(block, np.ndarray):
        part = cut(block, None, columns)
        block, columns = part.tocsr() if sparse.issparse(part) else _in_main_memory(part), None
    for rows in row_slices(block.shape[0], PIECE_ENTRIES, block.shape[1] if columns is None else columns.size):
        yield dense(block[rows], None, columns), rows


def row_slices(n_rows: int, most_entries: int, width: int, least_rows: int = LEAST_ROWS) -> list[slice]:
    """Consecutive slices of rows of the given width, each of about `most_entries` entries."""
    step = max(least_rows, most_entries // max(width, 1))
    return [slice(first, min(first + step, n_rows)) for first in range(0, n_rows, step)]


def is_on_device(values: Any) -> bool:
    """Whether it is an array of PyTorch, CuPy, JAX or another library that follows the array API."""
    return hasattr(values, "__dlpack__") and hasattr(values, "device") and not isinstance(values, np.ndarray)


def has_float64(values: Any) -> bool:
    """Whether the array's device computes in float64. Apple's GPUs do not, and JAX only if it is told to."""
    return "float64" in namespace(values).__array_namespace_info__().dtypes(device=values.device)


def unlabelled(values: Any) -> Any:
    """The NumPy or Dask array that an xarray.DataArray holds. Anything else stays as it is."""
    return values.data if type(values).__module__.startswith("xarray.") and hasattr(values, "dtype") else values


def is_dask(values: Any) -> bool:
    return hasattr(values, "__dask_graph__")


def in_fixed_order(values: Any) -> Any:
    """A Dask collection as an array whose rows come in the same order whenever it is computed.

    After a merge, a sort or a new index, Dask by default gives a partition's rows in the order in which they happen to
    arrive. X would then differ from pass to pass, and from y. Its shuffle by tasks keeps one order.
    """
    import dask

    with dask.config.set({"dataframe.shuffle.method": "tasks"}):
        array = values.to_dask_array() if hasattr(values, "to_dask_array") else values
    graph = array.__dask_graph__()
    if any("diskshuffle" in name or "shuffle-barrier" in name for name in map(dask.utils.key_split, graph)):
        raise InputError(
            "This Dask collection shuffles its rows anew whenever it is computed, so that X and y would not be paired. "
            "Call table = table.persist() on the data frame first, and take X, y and the rest from that."
        )
    return array


def to_numpy(values: Any) -> Array:
    """The array in main memory, which it may share with its source. A masked entry becomes NaN."""
    values = unlabelled(values)
    if is_dask(values):
        values = in_fixed_order(values).compute()
    if is_on_device(values):
        # PyTorch before 2.9 and early releases of CuPy 13 cannot be asked through DLPack for a copy in main memory.
        if hasattr(values, "cpu"):
            return detached(values).cpu().numpy()
        return values.get() if hasattr(values, "get") else np.from_dlpack(values, device="cpu")
    return values.astype(np.float64).filled(np.nan) if np.ma.is_masked(values) else np.asarray(values)


def detached(values: Any) -> Any:
    """The array without PyTorch's record of gradients, with which it cannot be exported."""
    return values.detach() if hasattr(values, "detach") else values


def namespace(block: Any) -> Any:
    """The array API of the block's library."""
    try:
        from array_api_compat import array_namespace
    except ImportError:
        raise ImportError(
            f'X is a {type(block).__module__} array, which needs the gpu extra: run pip install ".[gpu]" in a clone '
            "of regem."
        ) from None
    return array_namespace(block)


def beside(block: Any, values: Array) -> Any:
    """A copy of the values on the block's device."""
    return namespace(block).asarray(np.array(values), device=block.device)


def _in_main_memory(part: Any) -> Array:
    """NumPy lacks some of a device's types, such as bfloat16, so they are widened there."""
    return part if isinstance(part, np.ndarray) else to_numpy(_widened(part))


def _widened(block: Any) -> Any:
    xp = namespace(block)
    return xp.astype(block, xp.float64, copy=False)


def _deviations(block: Any, center: Array, squared: bool = False) -> Any:
    xp = namespace(block)
    deviations = _widened(block) - beside(block, center)
    return xp.where(xp.isnan(deviations), 0.0, deviations**2 if squared else deviations)
