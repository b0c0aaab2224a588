"""What `validate_matrix` accepts, and what it refuses."""

import os
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator
from storages import STORAGES

from regem.estimators.matrix import count_threads, validate_matrix

X = np.arange(24.0).reshape(6, 4)


@pytest.mark.parametrize("name", ["c-order", "fortran", "float32", "frame", "memory-map", "strided"])
def test_a_numeric_array_is_not_copied(name, read, tmp_path):
    held = STORAGES[name](X, tmp_path)
    assert np.shares_memory(read(held).array, held)


def test_a_sparse_matrix_is_not_copied(read):
    held = sparse.csr_array(X)
    assert np.shares_memory(read(held).array.data, held.data)


@pytest.mark.parametrize("name", ["dask", "array-api", "torch"])
def test_an_array_that_is_held_elsewhere_is_checked_by_its_shape_and_type(name, read, tmp_path):
    def held(values):
        return STORAGES[name](values, tmp_path)

    with pytest.raises(ValueError, match=r"shape \(1, 4\)"):
        read(held(X[:1]))
    with pytest.raises(ValueError, match="two dimensions"):
        read(held(X.reshape(6, 2, 2)) if name != "dask" else held(X).reshape(6, 2, 2))
    with pytest.raises(ValueError, match="real numbers"):
        read(held(X + 1j))
    estimator = BaseEstimator()
    validate_matrix(estimator, X, reset=True)
    with pytest.raises(ValueError, match="X has 3 features"):
        validate_matrix(estimator, held(X[:, :3]), reset=False)


def test_a_dask_frame_keeps_its_names_and_its_missing_values():
    dd, estimator = pytest.importorskip("dask.dataframe"), BaseEstimator()
    frame = pd.DataFrame({"a": [1.5, 2, 3], "b": pd.array([1, None, 3], dtype="Int64"), "c": ["x", "y", "z"]})
    storage = validate_matrix(estimator, dd.from_pandas(frame[["a", "b"]], npartitions=3), reset=True)
    assert estimator.feature_names_in_.tolist() == ["a", "b"]
    np.testing.assert_array_equal(storage.take(None, None), [[1.5, 1], [2, np.nan], [3, 3]])
    with pytest.raises(ValueError, match="Column 'c' of X is not numeric"):
        validate_matrix(estimator, dd.from_pandas(frame, npartitions=1), reset=True)


def test_a_missing_extra_is_named_with_its_command(read, monkeypatch):
    held = pytest.importorskip("array_api_strict").asarray(X)
    monkeypatch.setitem(sys.modules, "array_api_compat", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[gpu\]"'):
        read(held)


def test_threads_stay_within_the_cores(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 4)
    assert [count_threads(n_jobs) for n_jobs in (None, 1, 3, 100, -1, -2, -100)] == [1, 1, 3, 4, 4, 3, 1]
    for wrong in 0, 1.5, "all", True:
        with pytest.raises(ValueError, match="n_jobs must be"):
            count_threads(wrong)


def test_joblib_tells_each_worker_its_share_of_the_cores(monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    workers = joblib.Parallel(n_jobs=2)
    assert workers([joblib.delayed(os.getenv)("NUMBA_NUM_THREADS")]) == [str(max(1, joblib.cpu_count() // 2))]


def test_a_masked_entry_is_missing(read):
    taken = read(np.ma.masked_equal(X.astype(int), 5)).take(None, None)
    np.testing.assert_array_equal(taken, np.where(X == 5, np.nan, X))


def test_a_sparse_frame_stays_sparse_or_is_refused_by_its_fill_value(read):
    assert read(pd.DataFrame(X).astype(pd.SparseDtype(float, 0))).kind == "a sparse matrix"
    incomplete = np.where(X % 2, X, np.nan)
    unclear = pd.DataFrame(incomplete).astype(pd.SparseDtype(float, np.nan))
    with pytest.raises(ValueError, match=r"zeros, .*to_dense\(\).fillna\(0\).*missing, pass X.sparse.to_dense\(\)"):
        read(unclear)
    np.testing.assert_array_equal(read(unclear.sparse.to_dense().fillna(0)).take(None, None), np.nan_to_num(incomplete))
    np.testing.assert_array_equal(read(unclear.sparse.to_dense()).take(None, None), incomplete)
    np.testing.assert_array_equal(read(pd.DataFrame(X).astype(pd.SparseDtype(float, 5))).take(None, None), X)


def test_tensors_that_numpy_has_no_form_for(read):
    torch = pytest.importorskip("torch")
    np.testing.assert_array_equal(read(torch.tensor(X, dtype=torch.bfloat16)).take(None, None), X)
    with pytest.raises(ValueError, match="sparse tensor"):
        read(torch.tensor(X).to_sparse())
