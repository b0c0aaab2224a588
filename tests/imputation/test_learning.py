import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from regem.imputation.learning import learn_covariates
from regem.imputation.model import condition


def chain(rng, n, p):
    return rng.normal(size=(n, p)) @ np.linalg.cholesky(0.8 ** np.abs(np.subtract.outer(range(p), range(p)))).T


def factors(rng, n, p):
    return rng.normal(size=(n, 3)) @ rng.choice([-0.5, 0.5], (3, p)) + 0.5 * rng.normal(size=(n, p))


def spectra(rng, n, p):
    peaks = np.exp(-0.5 * ((np.linspace(0, 1, p) - np.linspace(0, 1, 12)[:, None]) / 0.08) ** 2)
    return rng.normal(size=(n, 12)) @ peaks + 0.02 * rng.normal(size=(n, p))


def noise(rng, n, p):
    return rng.normal(size=(n, p))


def with_missing(make, share, n=500, p=100):
    rng = np.random.default_rng(0)
    X = make(rng, n, p)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    return X, np.where(rng.random(X.shape) < share, np.nan, X)


def fill(training, rows):
    return condition(learn_covariates(training), rows, np.arange(rows.shape[1]))


@pytest.mark.parametrize(
    ("make", "share", "bound"), [(chain, 0.3, 0.33), (factors, 0.3, 0.28), (spectra, 0.45, 0.002), (noise, 0.3, 1.05)]
)
def test_new_rows_are_filled_nearly_as_well_as_can_be_and_the_variances_are_honest(make, share, bound):
    X, incomplete = with_missing(make, share)
    mean, variance = fill(incomplete[:350], incomplete[350:])
    missing = np.isnan(incomplete[350:])
    error = np.mean((mean - X[350:])[missing] ** 2)
    assert error < bound
    assert 0.7 < variance[missing].mean() / error < 1.4


@pytest.mark.parametrize(("make", "rank"), [(chain, 0), (noise, 0), (factors, 3)])
def test_factors_are_used_where_they_exist(make, rank):
    assert learn_covariates(with_missing(make, 0.3)[1]).factors.loadings.shape[1] == rank


@pytest.mark.parametrize("make", [chain, factors])
def test_order_of_rows_and_columns_does_not_matter(make):
    _, incomplete = with_missing(make, 0.3)
    rng = np.random.default_rng(1)
    order = np.ix_(rng.permutation(500), rng.permutation(100))
    assert_allclose(fill(incomplete[order], incomplete[order])[0], fill(incomplete, incomplete)[0][order], atol=1e-4)


@pytest.mark.parametrize("make", [chain, factors])
def test_degenerate_rows_and_columns(make):
    _, incomplete = with_missing(make, 0.2, n=300, p=40)
    incomplete[:, 0], incomplete[:, 1], incomplete[:, 2] = np.nan, 0, incomplete[:, 3]
    incomplete[3:, 4] = incomplete[5] = np.nan
    incomplete[::2, 6] = incomplete[1::2, 7] = np.nan
    mean, variance = fill(incomplete, incomplete)
    assert np.abs(mean).max() < 6
    assert 0 <= variance.min() < variance.max() < 3
    assert_allclose(mean[:, :2], 0)
    assert_allclose(mean[5], 0, atol=0.2)


def test_a_duplicate_column_fills_its_twin():
    X, incomplete = with_missing(lambda rng, n, p: np.repeat(noise(rng, n, p // 2), 2, axis=1), 0.2)
    has_twin = np.isnan(incomplete[:, 0]) & ~np.isnan(incomplete[:, 1])
    assert_allclose(fill(incomplete, incomplete)[0][has_twin, 0], X[has_twin, 0], atol=0.01)


def test_a_wide_table_builds_no_square_array():
    _, incomplete = with_missing(noise, 0.2, n=30, p=12_000)
    learn_covariates(incomplete[:, :50])
    tracemalloc.start()
    learn_covariates(incomplete)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12_000**2 * 4 / 10
