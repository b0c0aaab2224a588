from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.integrate import trapezoid

from regem.clustering.categories import Categories
from regem.clustering.covariances import OwnCovariances
from regem.clustering.density import Clusters, evaluate_block
from regem.clustering.model import SparseClusters, assigned_sums
from regem.data.block import Block, add
from regem.datasets import make_sparse_clusters
from regem.engine.loop import run_em
from regem.engine.schedule import Schedule
from regem.penalties import L1

MODEL = SparseClusters(np.full(12, 1e-6), None, Categories.none(), n_covariates=1, n_columns=12, robust=False)


def problem(missing):
    """Rows with one covariate and a missing share, and parameters with two factors from random responsibilities."""
    rng = np.random.default_rng(0)
    X = make_sparse_clusters(150, 12, 3, n_markers=2, n_factors=2).X
    X[rng.random(X.shape) < missing] = np.nan
    causes = rng.normal(size=(150, 3))
    sums = assigned_sums(Block(X, responsibilities=rng.dirichlet(np.ones(3), 150), covariates=causes))
    return Block(X, covariates=causes[:, :1]), MODEL.maximize(sums, L1(), 0.0)


@pytest.mark.parametrize("missing", [0, 0.3])
def test_the_likelihood_never_falls_without_a_penalty(missing):
    block, start = problem(missing)
    steps = np.diff(run_em(MODEL, [block], L1(), start, Schedule.toward(0), 40).log_likelihoods)
    assert steps.min() > -1e-8
    assert steps.sum() > 50


def test_statistics_add_up_over_blocks_with_and_without_missing_values():
    block, start = problem(0)
    block.X[:20, 3] = np.nan
    step = partial(MODEL.statistics, start)
    for whole, parts in zip(
        step(block), add(step(block.rows(slice(50))), step(block.rows(slice(50, None)))), strict=True
    ):
        np.testing.assert_allclose(whole, parts, atol=1e-9)


def test_the_m_step_is_least_squares_on_the_observed_rows():
    rng = np.random.default_rng(0)
    X, members, age = rng.normal(size=(80, 12)), np.eye(2)[rng.integers(2, size=80)], rng.normal(size=(80, 1))
    X[:30, 0] = np.nan
    fitted = MODEL.maximize(assigned_sums(Block(X, responsibilities=members, covariates=age)), L1(), 0.0)
    coef, squares = np.linalg.lstsq(np.c_[members, age][30:], X[30:, 0])[:2]
    np.testing.assert_allclose(np.r_[fitted.means[:, 0], fitted.effects[:, 0]], coef)
    assert fitted.variances[0, 0] == pytest.approx(squares[0] / 50)


def test_the_background_is_a_density():
    one = Clusters(
        np.ones(1), np.zeros((1, 1)), np.zeros((0, 1)), np.zeros((1, 0, 1)), np.full((1, 1), 2.0), np.zeros(1)
    )
    grid = np.sinh(np.linspace(-15, 15, 5001))
    background = evaluate_block(one, Categories.none(), Block(grid[:, None]))[0].background
    assert trapezoid(np.exp(background), grid) == pytest.approx(1, abs=1e-3)


def test_a_full_covariance_is_recovered_from_rows_with_missing_values():
    rng, covariance = np.random.default_rng(0), 0.8 ** np.abs(np.arange(12) - np.arange(12)[:, None])
    X = rng.multivariate_normal(np.zeros(12), covariance, 2000)
    X[rng.random(X.shape) < 0.3] = np.nan
    shared, block = replace(MODEL, n_covariates=0), Block(X, covariates=np.empty((2000, 0)))
    start = shared.maximize(assigned_sums(block._replace(responsibilities=np.ones((2000, 1)))), L1(), 0.0)
    fitted = run_em(OwnCovariances(shared, full=True), [block], L1(), start, Schedule.toward(0), 20).parameters
    np.testing.assert_allclose(fitted.loadings[0].T @ fitted.loadings[0], covariance, atol=0.1)
