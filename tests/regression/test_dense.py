"""The choice between a sparse and a dense regression, and the average that a dense one is."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LassoCV, Ridge, RidgeCV

import regem
from regem.data.block import Block
from regem.data.storage import as_storage
from regem.datasets import make_regression_mixture
from regem.engine.tuning import SelfTuned
from regem.families import Gaussian
from regem.regression import ridge
from regem.regression.layout import Structure
from regem.regression.problem import Columns, Options, Problem


def task_of(X, rows):
    options = Options(Gaussian(), Structure(X.shape[1]), SelfTuned("auto"))
    return Problem.of(Columns.of(as_storage(X), rows, options), rows, options, Gaussian()).task(1)


@pytest.mark.parametrize("group_size", [None, 3])
@pytest.mark.parametrize("n_columns", [8, 70])
def test_the_ridge_and_its_held_out_predictions_are_those_of_refits(n_columns, group_size, monkeypatch):
    rng, groups = np.random.default_rng(0), np.arange(30) // (group_size or 1)
    X, y, weights = rng.choice([-1.0, 1], (30, n_columns)), rng.normal(size=30), rng.uniform(1, 2, 30)
    task = task_of(X, Block(y=y, groups=groups if group_size else None))
    monkeypatch.setattr(ridge, "STRENGTHS", np.array([0.5]))
    found, Z = ridge.best_ridge(task, np.arange(n_columns), y, weights), task.design.take(None, None)
    total = weights @ (Z - np.average(Z, axis=0, weights=weights)) ** 2
    refit = Ridge(0.5 * total.sum() / min(n_columns, 29))
    assert_allclose(found.coef[1:], refit.fit(Z, y, weights).coef_, atol=1e-9)
    for out in np.arange(4)[:, None] == groups:
        assert_allclose(found.held_out[out], refit.fit(Z[~out], y[~out], weights[~out]).predict(Z[out]), atol=1e-9)


def spectra(rng, n_rows):
    """Smooth curves, of which y depends on the wiggles that hold next to none of their variance."""
    waves = np.cos(np.outer(np.arange(25), np.linspace(0, np.pi, 80)))
    amounts = rng.normal(size=(n_rows, 25))
    y = 3 * amounts[:, 0] + amounts[:, 12:].sum(axis=1) / 3 + 0.3 * rng.normal(size=n_rows)
    return amounts * 0.6 ** np.arange(25) @ waves, y


def many_small_slopes(rng, n_rows):
    X = rng.normal(size=(n_rows, 6)) @ rng.normal(size=(6, 1500)) / 4 + rng.normal(size=(n_rows, 1500))
    signal = X @ rng.normal(size=1500)
    return X, 2 * signal / signal.std() + rng.normal(size=n_rows)


@pytest.mark.parametrize(("make", "n_rows"), [(spectra, 150), (many_small_slopes, 150)])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_dense_signal_is_predicted_as_well_as_by_a_tuned_ridge(make, n_rows):
    X, y = make(np.random.default_rng(0), n_rows + 1000)
    train, test = slice(n_rows), slice(n_rows, None)
    fit = regem.MissingCovariateRegression().fit(X[train], y[train])
    peers = RidgeCV(np.logspace(-12, 6, 40)), LassoCV(alphas=20, cv=3, max_iter=200)
    tuned_ridge, tuned_lasso = (peer.fit(X[train], y[train]).score(X[test], y[test]) for peer in peers)
    assert fit.score(X[test], y[test]) > tuned_ridge - 0.03 > tuned_lasso
    assert "includes a ridge regression" in " ".join(fit.summary().split())
    assert fit.fitted_.selected.sum() < fit.support_.sum()
    assert np.isfinite(regem.infer(fit, X[train], y[train]).estimate).all()


def test_a_dense_fit_of_counts_keeps_their_mean():
    data = make_regression_mixture(200, 60, n_informative=60, weights=(1,), signal=1, intercept=-0.5, family="poisson")
    fit = regem.SparseRegressionMixture(1, family="poisson").fit(data.X, data.y)
    assert fit.fitted_.beside_ridge is not None
    assert fit.predict(data.X).mean() == pytest.approx(data.y.mean(), rel=0.003)


def test_an_excluded_column_stays_out_of_the_ridge():
    X, y = spectra(np.random.default_rng(0), 150)
    fit = regem.MissingCovariateRegression(penalty_factors={3: np.inf}).fit(X, y)
    assert_array_equal(np.flatnonzero(~fit.support_), [3])


def test_a_column_with_heavy_tails_is_shrunk_more():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(100, 30)), np.arange(100) < 3]
    task = task_of(X, Block(y=rng.normal(size=100)))
    y = task.design.multiply(np.ones((1, 31)))[0] + 5 * rng.normal(size=100)
    slopes = ridge.best_ridge(task, np.arange(31), y, np.ones(100)).coef[1:]
    assert abs(slopes[-1]) < 0.6 * slopes[:-1].mean()


@pytest.mark.parametrize("binary", [False, True])
def test_a_sparse_signal_stays_sparse(binary):
    sizes = []
    for seed in range(8):
        data = make_regression_mixture(80, 300, n_informative=1, weights=(1,), signal=4, random_state=seed)
        sizes.append(regem.SparseRegressionMixture(1).fit(data.X, data.y > 0 if binary else data.y).support_.sum())
    assert sum(size > 3 for size in sizes) <= 1
