"""Matrices without column names: NumPy's .npy and .npz, SciPy's sparse .npz, and Matrix Market."""

import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from regem.errors import InputError
from regem.io import limits
from regem.io.table import quoted

SUFFIXES = (".npy", ".npz", ".mtx", ".mtx.gz")

_HEADER_READERS = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}


def read_member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """One array of an .npz file. NumPy allocates what a header claims, so the claim is first held to the content."""
    with archive.open(name) as member:
        read_header = _HEADER_READERS.get(np.lib.format.read_magic(member))
        if read_header is None:
            raise InputError(f"Array {name!r} is in an unknown version of NumPy's format.")
        shape, _, dtype = read_header(member)
        if dtype.hasobject:
            raise InputError(f"Array {name!r} is ragged or holds Python objects. Save numbers or text of one shape.")
        # Only a member that is read to its end has its checksum tested.
        if member.tell() + math.prod(shape) * max(dtype.itemsize, 1) != archive.getinfo(name).file_size:
            raise InputError(f"Array {name!r} is cut off or damaged.")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def _read_npz(path: Path) -> tuple[Any, dict[str, np.ndarray]]:
    with zipfile.ZipFile(path) as archive:
        limits.ARRAY_BYTES.check(sum(member.file_size for member in archive.infolist()), "The unpacked file")
        if {"format.npy", "shape.npy", "data.npy"} <= set(archive.namelist()):
            _check_shape(tuple(read_member(archive, "shape.npy")))
            return scipy.sparse.load_npz(path), {}
        arrays = {name.removesuffix(".npy"): read_member(archive, name) for name in archive.namelist()}
    matrices = [name for name in arrays if name in ("X", "x")] or [name for name in arrays if arrays[name].ndim > 1]
    if len(matrices) != 1:
        raise InputError(f"The file needs one matrix, or one named X. It holds {quoted(arrays) or 'nothing'}.")
    return arrays.pop(matrices[0]), arrays


def _check_shape(shape: tuple[int, ...]) -> None:
    limits.ROWS.check(max(shape, default=0), "The matrix")


def read_arrays(path: Path, transpose: bool) -> tuple[Any, dict[str, np.ndarray]]:
    """The matrix in a file (sparse stays sparse, and .npy stays on disk), and the arrays stored beside it."""
    beside: dict[str, np.ndarray] = {}
    if path.suffix.lower() == ".npz":
        matrix, beside = _read_npz(path)
    elif path.suffix.lower() == ".npy":
        matrix = np.lib.format.open_memmap(path, mode="r")
    else:
        n_rows, n_columns, entries = scipy.io.mminfo(path)[:3]
        _check_shape((n_rows, n_columns))
        limits.CELLS.check(entries, "The matrix")
        matrix = scipy.io.mmread(path)
    if matrix.ndim not in (2, 3) or matrix.dtype.kind not in "biuf" or 0 in matrix.shape:
        raise InputError(f"X must hold real numbers in 2 or 3 dimensions, not {matrix.dtype} of shape {matrix.shape}.")
    if transpose:
        matrix = matrix.T if matrix.ndim == 2 else np.moveaxis(matrix, -1, 0)
    _check_shape(matrix.shape)
    limits.COLUMNS.check(math.prod(matrix.shape[1:]), "The matrix")
    if scipy.sparse.issparse(matrix):
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        matrix = scipy.sparse.csr_array(matrix)
    return matrix, beside
