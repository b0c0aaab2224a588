from types import SimpleNamespace

import matplotlib
import numpy as np
import pandas as pd
import pytest

import regem

matplotlib.use("agg")


@pytest.fixture(scope="package")
def lines():
    """y = 3·dose + age/1000 in 120 rows and y = -2·$x$ in 80. Age is in small units, and has the largest effect."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 6)), columns=["dose", "age", "$x$", "<b>x", "e", "f"])
    X["age"] *= 5000
    first = np.arange(200) < 120
    y = np.where(first, 3 * X["dose"] + X["age"] / 1000, -2 * X["$x$"] + X["<b>x"]) + rng.normal(0, 0.1, 200)
    y[7] = 1000
    fitted = regem.SparseRegressionMixture("auto").fit(X, y)
    return SimpleNamespace(X=X, y=y, first=first, fitted=fitted, inference=regem.infer(fitted, X, y))


@pytest.fixture(scope="package")
def blobs():
    """Clusters of 60 and 40 rows. The second is high in g0 and g1 and low in g2, and g5 has ten missing values."""
    X = pd.DataFrame(np.random.default_rng(0).normal(20, 1, (100, 12)), columns=[f"g{j}" for j in range(12)])
    X.iloc[60:, :3] += [8, 5, -6]
    X.iloc[:10, 5] = np.nan
    return SimpleNamespace(X=X, fitted=regem.SparseGaussianMixture("auto").fit(X))


@pytest.fixture(scope="package")
def matrices():
    data = regem.datasets.make_low_rank_mixture(400, shape=(6, 8), rank=1)
    return SimpleNamespace(X=data.X, y=data.y, fitted=regem.LowRankRegressionMixture().fit(data.X, data.y))


@pytest.fixture(scope="package")
def noise():
    rng = np.random.default_rng(1)
    return SimpleNamespace(X=rng.normal(size=(80, 30)), y=rng.normal(size=80))
