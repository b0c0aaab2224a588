"""Codes for no answer are asked about, and real values are not."""

import shlex

import numpy as np
import pandas as pd
import pytest

from regem.io.codes import find_codes
from regem.io.dataset import Input, read_for_fitting
from regem.io.layout import ReadOptions
from regem.io.recipe import Choices

LEVEL = 1e-4
COLUMNS = {
    "0-10": lambda rng, n: np.clip(np.round(rng.normal(5, 2, n)), 0, 10),
    "1-5": lambda rng, n: rng.integers(1, 6, n),
    "yes or no": lambda rng, n: rng.integers(2, size=n),
    "age": lambda rng, n: rng.integers(18, 86, n),
    "children": lambda rng, n: rng.poisson(1.5, n),
    "income": lambda rng, n: np.round(rng.lognormal(10, 0.6, n)),
    "weight": lambda rng, n: np.round(rng.normal(75, 12, n), 1),
    "normal": lambda rng, n: rng.normal(size=n),
}


@pytest.mark.parametrize(
    ("kind", "codes"),
    [
        *(("0-10", codes) for codes in ([77, 88, 99], [98, 99], [-1], [-2, -1], [-9], [255], [-8, -9, 99])),
        *(("1-5", codes) for codes in ([9], [8, 9], [7, 9], [-1], [-3, -2, -1], [66], [127])),
        *(("yes or no", codes) for codes in ([9], [-9], [-99, 99])),
        *(("age", codes) for codes in ([99], [999], [-1], [997, 998, 999], [255])),
        *(("income", codes) for codes in ([-1], [-9, -8], [999998, 999999], [2147483647])),
        *(("weight", codes) for codes in ([999.9], [9998], [-1], [-32768], [65535])),
        *(("normal", codes) for codes in ([-9], [-99], [999], [-9999, 9999], [-3.4028235e38])),
        ("children", [-1]),
    ],
)
def test_codes_are_found(kind, codes):
    rng = np.random.default_rng(0)
    values = COLUMNS[kind](rng, 500).astype(float)
    values[:40] = np.resize(codes, 40)
    assert find_codes(values, LEVEL).tolist() == sorted(codes)


REAL = {
    "ages to 99": lambda rng, n: np.minimum(np.round(rng.normal(75, 10, n)), 99),
    "marks": lambda rng, n: np.minimum(np.round(100 * rng.beta(6, 2, n)), 99),
    "top-coded income": lambda rng, n: np.minimum(np.round(rng.lognormal(10, 1, n)), 99999),
    "top-coded long tail": lambda rng, n: np.minimum(np.round(rng.pareto(1, n) * 10, 1), 999),
    "saturated pixels": lambda rng, n: np.clip(np.round(rng.normal(200, 50, n)), 0, 255),
    "counts": lambda rng, n: rng.negative_binomial(0.3, 0.25, n),
    "changes": lambda rng, n: np.round(rng.normal(3, 1.5, n)),
    "around zero": lambda rng, n: rng.choice([-3, -2, -1, 1, 2, 3], n),
    "doses": lambda rng, n: rng.choice([0, 1, 2, 4, 8], n),
    "cylinders": lambda rng, n: rng.choice([3, 4, 5, 6, 8], n),
    "days": lambda rng, n: rng.choice([0, 1, 2, 3, 7], n),
    "logarithms of counts": lambda rng, n: np.log2(rng.negative_binomial(0.5, 0.2, n) + 0.5),
}


@pytest.mark.parametrize("kind", REAL)
def test_real_values_are_not_suspected(kind):
    rng = np.random.default_rng(0)
    for n in [30, 300, 3000] * 30:
        assert not len(find_codes(REAL[kind](rng, n).astype(float), LEVEL))


def read(path, *missing):
    return read_for_fitting(Input(path, ReadOptions(missing=missing)), Choices({"target": "y"}))


def advice(path):
    with pytest.raises(ValueError, match="--missing") as refusal:
        read(path)
    return shlex.split(str(refusal.value).split(" pass ")[1].split(". If they")[0])[1::2]


def test_the_advice_spares_the_same_numbers_where_they_are_real(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 11, (200, 3)), columns=["item 1", "item 2, part b", "y"])
    frame["age"] = np.resize(np.arange(60, 100), 200)
    frame.loc[:29, "item 1"], frame.loc[50, "item 2, part b"], frame.loc[190:, "y"] = [77, 88, 99] * 10, 99, 99
    frame.to_csv(path := tmp_path / "survey.csv", index=False)
    data = read(path, *advice(path))
    assert data.X.isna().sum().tolist() == [30, 1, 0]
    assert len(data.y) == 190
    assert not read(path, "item*,y=none").X.isna().any(axis=None)


def test_codes_in_arrays(tmp_path):
    X = np.random.default_rng(0).integers(0, 100, (50, 3)).astype(np.int16)
    X[:5, 1] = -32768
    np.savez(path := tmp_path / "a.npz", X=X, y=np.r_[np.arange(47), [-999] * 3])
    with pytest.raises(ValueError, match=r"Column 'x2' has '-32768' at row 1.*--missing -32768"):
        read(path, *advice(path))
    data = read(path, "-999", "-32768")
    np.testing.assert_array_equal(data.X, np.where(X < 0, np.nan, X)[:47])
