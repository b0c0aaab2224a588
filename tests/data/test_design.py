"""Every operation on every storage, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from storages import STORAGES

from regem.data import arithmetic
from regem.data.block import Block
from regem.data.design import Design
from regem.data.moments import column_moments, require_finite
from regem.data.storage import DenseStorage, SparseStorage, as_storage


def awkward_matrix(has_missing):
    """Half zeros, with a column far from 0, a constant one and an empty one. Each value is exact in float32."""
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(75, 13)) * (rng.random((75, 13)) < 0.5) * 64).round() / 64
    X[:, 1] += 10_000
    X[:, 2], X[:, 3] = 7, 0
    if has_missing:
        X[rng.random(X.shape) < 0.1] = np.nan
    return X


def design_of(storage):
    moments = column_moments(storage)
    return Design(storage, moments.mean, moments.std, bool(moments.n_missing.any()))


@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("name", STORAGES)
def test_every_operation_agrees_with_numpy(name, has_missing, read, tmp_path, tiny_limits):
    X, rng = awkward_matrix(has_missing), np.random.default_rng(1)
    storage = read(STORAGES[name](X, tmp_path))
    weights = rng.integers(3, size=75)
    moments, repeated = column_moments(storage, weights), np.repeat(X, weights, axis=0)
    assert_allclose(moments.mean, np.nanmean(repeated, axis=0), rtol=1e-12)
    assert_allclose(moments.std, np.nanstd(repeated, axis=0), rtol=1e-10)
    assert_array_equal(moments.observed, np.isfinite(repeated).sum(axis=0))
    assert_array_equal(moments.n_missing, np.isnan(X).sum(axis=0))
    spans = np.nanmax(repeated, axis=0) - np.nanmin(repeated, axis=0)
    assert ((spans / 2 <= moments.reach) & (moments.reach <= spans)).all()

    design = Design(storage, moments.mean, moments.std, has_missing)
    Z = (X - moments.mean) / np.where(moments.std > 0, moments.std, np.inf)
    vectors, coef, filled = rng.normal(size=(3, 75)), rng.normal(size=(3, 13)), np.nan_to_num(Z)
    assert_allclose(design.correlate(vectors), vectors @ filled, atol=1e-10)
    assert_allclose(design.correlate(vectors, squared=True), vectors @ filled**2, atol=1e-10)
    assert_allclose(design.multiply(coef), coef @ filled.T, atol=1e-10)
    assert_allclose(design.multiply(coef, squared=True), coef @ filled.T**2, atol=1e-10)

    rows, columns = np.array([70, 3, 3, 41]), np.array([9, 1, 4, 2, 12])
    assert_allclose(design.take(rows, columns), Z[rows][:, columns])
    assert_allclose(design.take(rows, None), Z[rows])
    assert_allclose(design.subset(rows, None).multiply(coef), coef @ filled[rows].T, atol=1e-10)
    assert_allclose(design.subset(None, columns).correlate(vectors), vectors @ filled[:, columns], atol=1e-10)

    y = Block(y=vectors[0])
    for chosen in columns[:0], columns[:2], columns[1:4], columns:  # The last one is streamed.
        source = design.restrict(y, chosen, intercept=True)
        assert_allclose(np.vstack(list(source.map(lambda block: block.X))), np.c_[np.ones(75), Z[:, chosen]])
    assert not isinstance(source, Block)
    assert_allclose(design.stream(y).sum(lambda block: block.y @ np.nan_to_num(block.X)), y.y @ filled, atol=1e-10)
    assert_allclose(np.vstack(list(design.stream(y, columns).map(lambda block: block.X))), Z[:, columns])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 9), st.sampled_from([1, 2, 5, 8200]), st.integers(1, 5), st.booleans(), st.sampled_from("CF"))
def test_the_loops_reach_every_edge(short, long, n_vectors, tall, order):
    rng = np.random.default_rng(short)
    n_rows, n_columns = (long, short) if tall else (short, long)
    X = np.where(rng.random((n_rows, n_columns)) < 0.2, np.nan, rng.normal(size=(n_rows, n_columns)))
    center, w = rng.normal(size=n_columns), rng.random(n_rows)
    vectors, coef = rng.normal(size=(n_vectors, n_rows)), rng.normal(size=(n_vectors, n_columns))
    d, missing = np.nan_to_num(X - center), np.isnan(X)
    for block in np.array(X, order=order), sparse.csr_array(X):
        assert_allclose(arithmetic.column_products(block, vectors, center, False), vectors @ d, atol=1e-10)
        assert_allclose(arithmetic.row_products(block, coef, center, True), coef @ d.T**2, atol=1e-10)
        expected = [w @ d, w @ d**2, (d**2).max(axis=0), w @ missing, missing.sum(axis=0)]
        assert_allclose(arithmetic.moment_sums(block, w, center), expected, atol=1e-10)


@pytest.mark.parametrize("name", ["c-order", "fortran", "csr", "dask", "array-api"])
def test_a_bad_entry_is_named_by_its_place(name, read, tmp_path, tiny_limits):
    def storage(value):
        X = awkward_matrix(has_missing=False)
        X[61, 5] = value
        return read(STORAGES[name](X, tmp_path))

    with pytest.raises(ValueError, match="infinity at row 61, column 5"):
        column_moments(storage(-np.inf), np.arange(75) < 50)
    with pytest.raises(ValueError, match="too large to square in column 5"):
        column_moments(storage(1e200))
    with pytest.raises(ValueError, match="NaN at row 61, column 5"):
        require_finite(storage(np.nan), allow_nan=False)
    assert require_finite(storage(np.nan), allow_nan=True)
    assert not require_finite(storage(0), allow_nan=True)


@pytest.mark.parametrize("name", ["c-order", "fortran", "csr", "array-api"])
def test_a_row_without_weight_has_no_reach(name, read):
    X = STORAGES[name](np.array([[1.0, 2], [1000, 1000], [1, 4], [2, 4]]), None)
    assert_allclose(column_moments(read(X), np.array([1, 0, 1, 1])).reach, [1, 2])


def test_the_moments_spare_a_later_check_its_pass(monkeypatch):
    storage = DenseStorage(awkward_matrix(has_missing=True))
    column_moments(storage)
    monkeypatch.setattr(storage, "map", None)
    assert require_finite(storage, allow_nan=True)


def test_a_column_far_from_zero_and_seldom_observed_keeps_its_spread():
    X = np.full((90, 3), np.nan)
    X[1:6, 0], X[1:6, 1] = 1e9 + np.arange(5), 0.1
    moments = column_moments(DenseStorage(X))
    assert_allclose(moments.std, [np.sqrt(2), 0, 0])
    assert_array_equal(moments.observed, [5, 5, 0])


def test_threads_change_no_bit(tiny_limits):
    X, vectors = np.random.default_rng(0).normal(size=(300, 20)), np.random.default_rng(1).normal(size=(2, 300))
    one, three = (design_of(DenseStorage(X, threads)) for threads in (1, 3))
    assert_array_equal(one.correlate(vectors), three.correlate(vectors))
    assert_array_equal(one.multiply(X[:2]), three.multiply(X[:2]))


def test_repeated_sparse_entries_add_up_and_the_input_is_untouched():
    X = sparse.csr_array(([1, 2, 3, 4], [1, 0, 1, 0], [0, 3, 4, 4]), shape=(3, 2))
    assert_allclose(column_moments(as_storage(X)).std, np.std([[2, 4], [4, 0], [0, 0]], axis=0))
    assert X.indices.tolist() == [1, 0, 1, 0]


def test_a_subset_of_a_sparse_design_stays_sparse():
    design = design_of(as_storage(sparse.csr_array(awkward_matrix(has_missing=False))))
    assert isinstance(design.subset(np.arange(20), None).storage, SparseStorage)


def test_groups_that_would_make_a_large_matrix_dense_are_refused(monkeypatch):
    monkeypatch.setattr("regem.data.design.WORKING_ENTRIES", 100)
    X, rows = awkward_matrix(has_missing=False), Block(groups=np.arange(75) // 5)
    assert isinstance(design_of(as_storage(X)).restrict(rows, np.arange(5)), Block)
    with pytest.raises(ValueError, match=r"groups needs .* a sparse matrix"):
        design_of(as_storage(sparse.csr_array(X))).restrict(rows, np.arange(5))
