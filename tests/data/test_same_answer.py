"""Every estimator gives the same answer from every storage."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from storages import STORAGES

import regem
from regem import datasets


def flattened(data):
    return data._replace(X=data.X.reshape(len(data.X), -1))


# The estimator, its data and the attribute that holds its answer.
JOBS = {
    "regression": (regem.SparseRegressionMixture, datasets.make_regression_mixture(200, 40, n_informative=3), "coef_"),
    "clustering": (regem.SparseGaussianMixture, datasets.make_sparse_clusters(120, 40), "means_"),
    "missing": (regem.MissingCovariateRegression, datasets.make_missing_covariates(150, 30), "coef_"),
    "low-rank": (
        lambda: regem.LowRankRegressionMixture(1, shape=(4, 5)),
        flattened(datasets.make_low_rank_mixture(150, (4, 5), 1, rank=1)),
        "coef_",
    ),
}


def answer(job, X):
    estimator, data, attribute = JOBS[job]
    fitted = estimator().fit(X, getattr(data, "y", None))
    return getattr(fitted, attribute), fitted.predict(X)


@cache
def reference(job):
    return answer(job, JOBS[job][1].X)


def assert_same(found, expected):
    for values, wanted in zip(found, expected, strict=True):
        assert type(values) is np.ndarray
        assert_allclose(values, wanted, atol=1e-3)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("job", JOBS)
def test_every_storage_gives_the_same_answer(job, storage, tmp_path):
    assert_same(answer(job, STORAGES[storage](JOBS[job][1].X, tmp_path)), reference(job))


@pytest.mark.parametrize("storage", ["array-api", "torch"])
def test_matrices_and_a_response_on_a_device_are_read(storage):
    data = JOBS["low-rank"][1]
    X, y = (STORAGES[storage](values, None) for values in (data.X.reshape(-1, 4, 5), data.y))
    assert_allclose(regem.LowRankRegressionMixture(1).fit(X, y).coef_, reference("low-rank")[0], atol=1e-3)


@pytest.mark.parametrize("storage", ["c-order", "fortran", "csr"])
@pytest.mark.parametrize("job", JOBS)
def test_the_paths_of_large_data_give_it_too(job, storage, tmp_path, request):
    expected = reference(job)
    request.getfixturevalue("tiny_limits")
    assert_same(answer(job, STORAGES[storage](JOBS[job][1].X, tmp_path)), expected)


@pytest.mark.parametrize("job", ["regression", "clustering", "missing"])
def test_a_wide_sparse_matrix_is_never_made_dense(job, monkeypatch):
    sizes, toarray = [], sparse.csr_array.toarray
    monkeypatch.setattr(sparse.csr_array, "toarray", lambda X: sizes.append(np.prod(X.shape)) or toarray(X))
    monkeypatch.setattr("regem.clustering.sample.SAMPLE_ENTRIES", 2**17)
    estimator, data, _ = JOBS[job]
    rare = sparse.random_array((len(data.X), 40_000), density=0.01, rng=np.random.default_rng(0))
    X = sparse.csr_array(sparse.hstack([getattr(data, "X_complete", data.X), rare]))
    assert estimator().fit(X, getattr(data, "y", None)).support_[: data.X.shape[1]].any()
    assert 0 < max(sizes) < np.prod(X.shape) / 4
