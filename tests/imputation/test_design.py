"""A large table is conditioned as it is read, and must give what a small one does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from regem import MissingCovariateRegression
from regem.data.block import Block
from regem.data.design import Design
from regem.data.storage import as_storage
from regem.datasets import make_missing_covariates
from regem.imputation import design as filling
from regem.imputation.learning import learn_covariates
from regem.imputation.model import condition


@pytest.fixture(params=[0, 3], ids=["neighbours", "factors"])
def data(request):
    return make_missing_covariates(400, 60, n_factors=request.param)


@pytest.fixture(params=["small", "kept", "streamed"])
def _size(request, monkeypatch):
    if request.param != "small":
        monkeypatch.setattr(filling, "SMALL_ENTRIES", 0)
    if request.param == "streamed":
        monkeypatch.setattr(filling, "WORKING_ENTRIES", 0)
        monkeypatch.setattr(Design, "keeps", lambda *_: False)


@pytest.mark.usefixtures("_size")
def test_working_sets_and_subsets_hold_the_conditional_moments(data):
    model = learn_covariates(data.X)
    mean, variance = condition(model, data.X, np.arange(60))
    design = filling.fill(
        Design(as_storage(3 * data.X + 5), np.full(60, 5.0), np.full(60, 3.0), True), model, np.ones(60)
    )
    for columns in map(np.array, ([3, 9, 40], [0, 9, 40, 59], [9])):
        parts = list(design.restrict(Block(y=data.y), columns, intercept=True).map(lambda block: block))
        assert_allclose(np.vstack([part.X for part in parts]), np.c_[np.ones(400), mean[:, columns]], atol=1e-9)
        assert_allclose(
            np.vstack([part.imputation_variance for part in parts]), np.c_[np.zeros(400), variance[:, columns]]
        )
    rows, columns = np.arange(0, 400, 7), np.array([2, 30, 31])
    subset = design.subset(rows, columns)
    assert_allclose(subset.take(None, None), mean[np.ix_(rows, columns)], atol=1e-9)
    assert_allclose(subset.restrict(Block(), np.array([1])).imputation_variance[:, 0], variance[rows, 30])


@pytest.mark.usefixtures("_size")
def test_the_fit_solves_the_weighted_normal_equations(data):
    fit = MissingCovariateRegression(robust=False, tol=1e-12).fit(data.X, data.y)
    center, scale, _, model, _ = fit.covariates_
    mean, variance = condition(model, (data.X - center) / scale, np.arange(60))
    spread = np.sqrt(fit.noise_std_**2 + variance @ (fit.coef_ * scale) ** 2)
    support = data.coef != 0
    solution = np.linalg.lstsq(np.c_[np.ones(400), mean[:, support]] / spread[:, None], data.y / spread)[0]
    assert_allclose(fit.coef_[support] * scale[support], solution[1:], atol=1e-5)


def test_products_use_the_conditional_means_once_the_fit_is_dense(data, monkeypatch):
    monkeypatch.setattr(filling, "SMALL_ENTRIES", 5000)
    model, vectors = learn_covariates(data.X), data.y[None]
    design = filling.fill(Design(as_storage(data.X), np.zeros(60), np.ones(60), True), model, np.ones(60))
    assert_allclose(design.correlate(vectors), vectors @ np.nan_to_num(data.X))
    design.restrict(Block(), np.arange(55))
    assert_allclose(design.correlate(vectors), vectors @ condition(model, data.X, np.arange(60))[0], atol=1e-2)
