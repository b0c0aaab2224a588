"""Arrays and frames of other libraries give the NumPy answer."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from storages import STORAGES

from regem import LowRankRegressionMixture, SparseRegressionMixture
from regem.data.arithmetic import dense, to_numpy

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4)).astype(np.float32)
Y = 2 * X[:, 0] + RNG.normal(0, 0.3, 300)


def coef(X, y=Y, **options):
    return SparseRegressionMixture(1, **options).fit(X, y).coef_


def test_the_rows_of_a_dask_merge_stay_paired():
    dd = pytest.importorskip("dask.dataframe")
    left, right = (dd.from_pandas(pd.DataFrame(part).reset_index(), npartitions=4) for part in (X, {"y": Y}))
    merged = left.merge(right, on="index")
    np.testing.assert_allclose(coef(merged[[0, 1, 2, 3]], merged["y"]), coef(X), atol=0.01)
    merged = left.merge(right, on="index", shuffle_method="disk")
    with pytest.raises(ValueError, match=r"table.persist\(\)"):
        coef(merged[[0, 1, 2, 3]], merged["y"])
    merged = merged.persist()
    np.testing.assert_allclose(coef(merged[[0, 1, 2, 3]], merged["y"]), coef(X), atol=0.01)


def test_a_dask_array_keeps_its_mask(read):
    da = pytest.importorskip("dask.array")
    masked = da.ma.masked_greater(da.from_array(X, (100, 2)), 1)
    np.testing.assert_array_equal(read(masked).take(None, None), np.where(X > 1, np.nan, X))
    np.testing.assert_array_equal(to_numpy(masked[:, 0]), np.where(X > 1, np.nan, X)[:, 0])


def test_arrow_decimals_with_a_missing_value(read):
    column = pd.array([Decimal("1.25"), None], pd.ArrowDtype(pa.decimal128(5, 2)))
    np.testing.assert_array_equal(read(pd.DataFrame({"a": column})).take(None, None), [[1.25], [np.nan]])


def test_xarray():
    xr = pytest.importorskip("xarray")
    for held in xr.DataArray(X), xr.DataArray(X).chunk(100):
        np.testing.assert_allclose(coef(held, xr.DataArray(Y)), coef(X), atol=1e-6)
    fits = [LowRankRegressionMixture(1).fit(held(X.reshape(-1, 2, 2)), Y) for held in (xr.DataArray, np.asarray)]
    np.testing.assert_array_equal(fits[0].coef_, fits[1].coef_)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("x64", [False, True])
def test_jax(x64):
    jax = pytest.importorskip("jax")
    with jax.enable_x64(x64):
        np.testing.assert_allclose(coef(jax.numpy.asarray(X), jax.numpy.asarray(Y)), coef(X), atol=1e-6)
        assert dense(jax.numpy.asarray(X) if x64 else X, np.arange(3)).flags.writeable


@pytest.mark.parametrize("name", ["array-api", "torch"])
def test_options_on_a_device(name):
    factors, groups = np.array([1.0, 0, 1, 1]), np.array([0.0, 1, 0, 2])
    held = {"penalty_factors": STORAGES[name](factors, None), "feature_groups": STORAGES[name](groups, None)}
    np.testing.assert_array_equal(coef(X, **held), coef(X, penalty_factors=factors, feature_groups=groups))


@pytest.mark.parametrize("method", ["cpu", "get"])
def test_a_library_whose_dlpack_cannot_copy_to_main_memory(method):
    """PyTorch 2.8 has `cpu` and CuPy 13.0 has `get`, and the `__dlpack__` of both takes only a stream."""
    copy = X if method == "get" else type("Tensor", (), {"numpy": lambda _: X})()
    old = type("Old", (), {"device": "gpu", "__dlpack__": lambda _, stream=None: None, method: lambda _: copy})
    assert to_numpy(old()) is X
