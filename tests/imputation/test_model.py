"""Conditioning, against the formulas for a Gaussian whose covariance is written out."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from regem.imputation.factors import Factors, no_factors
from regem.imputation.model import (
    CovariateModel,
    columns_needed,
    combination_moments,
    condition,
    independent_columns,
    stretched,
)
from regem.imputation.neighbours import Neighbours, no_neighbours

P = 6


def factor_model(rng):
    factors = Factors(rng.normal(size=P), rng.normal(size=(P, 2)), rng.uniform(0.1, 1, P))
    covariance = factors.loadings @ factors.loadings.T + np.diag(factors.uniqueness)
    return CovariateModel(factors, no_neighbours(factors.uniqueness)), covariance


def neighbour_model(rng):
    """Two unrelated cliques, of four columns and of two."""
    root = rng.normal(size=(P, 9))
    clique = np.arange(P) // 4
    covariance = root @ root.T * (clique[:, None] == clique)
    members = np.full((P, 4), -1)
    for j in range(P):
        group = [j] + [k for k in range(P) if k != j and clique[k] == clique[j]]
        members[j, : len(group)] = group
    groups = covariance[members[:, :, None], members[:, None, :]]
    mean = rng.normal(size=P)
    return CovariateModel(no_factors(P), Neighbours(members, mean[members], groups)), covariance


def independent_model(_):
    return independent_columns(P), np.eye(P)


def exact_conditional(mean, covariance, row):
    seen = ~np.isnan(row)
    gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen]).T
    return mean + gain @ (row - mean)[seen], covariance - gain @ covariance[seen]


@pytest.mark.parametrize("make", [factor_model, neighbour_model, independent_model])
@settings(max_examples=15, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10_000))
def test_conditioning_is_exact_where_the_model_is_one_gaussian(make, seed):
    rng = np.random.default_rng(seed)
    model, covariance = make(rng)
    X = np.where(rng.random((8, P)) < np.linspace(0, 1, 8)[:, None], np.nan, rng.normal(size=(8, P)))
    columns = rng.permutation(P)[: rng.integers(1, P + 1)]
    coef = rng.normal(size=(2, len(columns)))
    block = X[:, columns_needed(model, columns)]
    mean, variance = condition(model, block, columns)
    products, combined = combination_moments(model, block, columns, coef)
    center = model.factors.offset + model.neighbours.mean[:, 0]
    for i, row in enumerate(X):
        exact_mean, exact_covariance = exact_conditional(center, covariance, row)
        exact_covariance = exact_covariance[np.ix_(columns, columns)]
        assert_allclose(mean[i], exact_mean[columns], atol=1e-9)
        assert_allclose(variance[i], np.diag(exact_covariance), atol=1e-9)
        assert_allclose(products[:, i], coef @ exact_mean[columns], atol=1e-9)
        assert_allclose(combined[:, i], np.diag(coef @ exact_covariance @ coef.T), atol=1e-9)


def test_no_columns_need_no_work():
    model, _ = neighbour_model(np.random.default_rng(0))
    columns = np.array([], dtype=int)
    block = np.empty((3, len(columns_needed(model, columns))))
    assert condition(model, block, columns)[0].shape == (3, 0)
    assert_allclose(combination_moments(model, block, columns, np.empty((1, 0))), np.zeros((2, 1, 3)))


@pytest.mark.parametrize("make", [factor_model, neighbour_model])
def test_a_stretched_model_fills_stretched_columns(make):
    rng = np.random.default_rng(0)
    model, stretches = make(rng)[0], rng.uniform(1, 2, P)
    X = np.where(rng.random((20, P)) < 0.4, np.nan, rng.normal(size=(20, P)))
    mean, variance = condition(model, X, np.arange(P))
    expected = mean * stretches, variance * stretches**2
    assert_allclose(condition(stretched(model, stretches), X * stretches, np.arange(P)), expected, atol=1e-9)
