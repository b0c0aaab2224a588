"""Every way of holding a matrix, by name."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse


def memory_map(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def dask_array(X, _):
    return pytest.importorskip("dask.array").from_array(X, chunks=(-(-len(X) // 3), -(-X.shape[1] // 2)))


def dask_frame(X, _):
    return pytest.importorskip("dask.dataframe").from_pandas(pd.DataFrame(X).add_prefix("x"), npartitions=2)


def strict_array(X, _):
    """On a device that NumPy cannot read, as a GPU's is."""
    pytest.importorskip("array_api_compat")
    xp = pytest.importorskip("array_api_strict")
    return xp.asarray(X, device=xp.Device("device1"))


def torch_tensor(X, _):
    pytest.importorskip("array_api_compat")
    torch = pytest.importorskip("torch")
    return torch.tensor(X, device="cuda" if torch.cuda.is_available() else "cpu", requires_grad=True)


STORAGES = {
    "c-order": lambda X, _: X,
    "fortran": lambda X, _: np.asfortranarray(X),
    "column-slice": lambda X, _: np.hstack([X, X])[:, : X.shape[1]],
    "strided": lambda X, _: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X, _: X[::-1].copy()[::-1],
    "big-endian": lambda X, _: X.astype(">f8"),
    "float32": lambda X, _: X.astype(np.float32),
    "frame": lambda X, _: pd.DataFrame(X),
    "memory-map": memory_map,
    "csr": lambda X, _: sparse.csr_array(X),
    "csc-matrix": lambda X, _: sparse.csc_matrix(X),
    "coo": lambda X, _: sparse.coo_array(X),
    "dask": dask_array,
    "dask-frame": dask_frame,
    "array-api": strict_array,
    "torch": torch_tensor,
}
