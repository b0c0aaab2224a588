import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from regem.estimators.known_covariates import encode_covariates, learn_levels, term_names

TABLE = {"site": ["b", "a"] * 6, "batch": [1, 2, 7] * 4, "age": list(range(30, 42)), "smoker": [True, False, False] * 4}


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, lambda table: np.array(pd.DataFrame(table))])
def test_text_and_codes_become_indicators_and_amounts_stay(container):
    levels = learn_levels(pd.DataFrame(TABLE), 12)
    assert term_names(levels) == ["site=b", "batch=2", "batch=7", "age", "smoker"]
    encoded = encode_covariates(container(TABLE), levels, 12)
    np.testing.assert_array_equal(encoded[:3], [[1, 0, 0, 30, 1], [0, 1, 0, 31, 0], [1, 0, 1, 32, 0]])


def test_columns_are_matched_by_name_and_codes_by_value():
    frame = pd.DataFrame(TABLE)
    levels = learn_levels(frame, 12)
    other = frame.astype({"batch": float}).iloc[:, ::-1]
    np.testing.assert_array_equal(encode_covariates(other, levels, 12), encode_covariates(frame, levels, 12))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"site": "c"}, "in column 'site' the value 'c', unseen in the fit, at row 0"),
        ({"age": np.nan}, "missing value in column 'age' at row 0"),
        ({"age": np.inf}, "infinity in column 'age'"),
        ({"age": "old"}, "'age' was numeric"),
    ],
)
def test_bad_values_are_named(change, message):
    frame = pd.DataFrame(TABLE)
    with pytest.raises(ValueError, match=message):
        encode_covariates(frame.assign(**change), learn_levels(frame, 12), 12)


def test_bad_tables_are_refused():
    with pytest.raises(ValueError, match="has 3 rows, but X has 12"):
        learn_levels([1, 2, 3], 12)
    with pytest.raises(ValueError, match="starting with 'name'"):
        learn_levels(pd.DataFrame({"age": range(12), "name": list("abcdefghijkl")}), 12)
    with pytest.raises(ValueError, match="fitted without any"):
        encode_covariates(np.ones(12), {}, 12)


@pytest.mark.parametrize("form", ["int64[pyarrow]", "decimals", "dask"])
def test_arrow_and_dask_columns_are_read_as_plain_ones(form):
    frame = pd.DataFrame(TABLE)
    if form == "dask":
        other = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=2)
    else:
        kind = pd.ArrowDtype(pa.decimal128(21, 2)) if form == "decimals" else form
        other = frame.astype({"batch": kind, "age": kind})
    levels = learn_levels(other, 12)
    assert levels == learn_levels(frame, 12)
    np.testing.assert_array_equal(encode_covariates(other, levels, 12), encode_covariates(frame, levels, 12))
