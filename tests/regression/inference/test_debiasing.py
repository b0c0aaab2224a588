"""Small simulations: intervals cover, and q-values hold their false discovery rate."""

import numpy as np
import pytest

from regem import MissingCovariateRegression, SparseRegressionMixture, infer
from regem.datasets import make_missing_covariates, make_regression_mixture


def simulate(n_tables, estimator, draw):
    """The errors in standard errors, the q-values and a mask of the nonzero slopes, each with one row a table."""
    errors, q_values, real = [], [], []
    for seed in range(n_tables):
        data, rows = draw(seed)
        if getattr(estimator, "n_components", 1) > 1:
            estimator.set_params(init=data.labels)
        fit = estimator.fit(data.X, data.y, **rows)
        result = infer(fit, data.X, data.y, **rows)
        truth = min(data.coef, data.coef[::-1], key=lambda coef: np.abs(coef - fit.coef_).sum())
        errors.append(((result.estimate - truth) / result.std_error).ravel())
        q_values.append(result.q_value.ravel())
        real.append(truth.ravel() != 0)
    return np.array(errors), np.array(q_values), np.array(real)


def coverage(errors):
    return np.mean(np.abs(errors) < 1.96)


def false_discovery_rate(found, real):
    return np.mean((found & ~real).sum(axis=1) / np.maximum(found.sum(axis=1), 1))


def test_q_values_hold_their_rate_in_overlapping_components():
    def draw(seed):
        return make_regression_mixture(300, 200, signal=2.5, correlation=0.7, random_state=seed), {}

    errors, q_values, real = simulate(40, SparseRegressionMixture(2, penalty="mcp"), draw)
    assert 0.03 < false_discovery_rate(q_values <= 0.2, real) <= 0.2
    assert np.mean(q_values[real] <= 0.2) > 0.9
    assert 0.92 < coverage(errors[real]) < 0.99
    assert 0.94 < coverage(errors[~real]) < 0.98
    assert coverage(errors[np.roll(real, 1, axis=1) & ~real]) > 0.92


def test_a_dense_signal_is_freed_of_its_shrinkage():
    def draw(seed):
        return make_regression_mixture(150, 200, n_informative=40, weights=(1,), signal=5, random_state=seed), {}

    errors, _, real = simulate(8, SparseRegressionMixture(1, penalty="l1"), draw)
    assert 0.91 < coverage(errors[real]) < 0.99
    assert 0.93 < coverage(errors[~real]) < 0.98


@pytest.mark.parametrize("options", [{"correlation": 0.9}, {"correlation": 0, "n_factors": 3, "shared_variance": 0.8}])
def test_a_column_near_a_partly_missing_signal_is_no_discovery(options):
    def draw(seed):
        return make_missing_covariates(200, 100, missing=0.3, random_state=seed, **options), {}

    errors, q_values, real = simulate(15, MissingCovariateRegression(penalty="mcp"), draw)
    assert coverage(errors[np.roll(real, 1, axis=1) & ~real]) > 0.88
    assert 0.93 < coverage(errors[~real]) < 0.98
    assert false_discovery_rate(q_values <= 0.05, real) < 0.08


def test_a_poor_covariate_model_makes_no_discoveries_in_a_long_table():
    data = make_missing_covariates(5000, 12, n_informative=1, missing=0.3, correlation=0.8)
    fit = MissingCovariateRegression(covariate_model="independent").fit(data.X, data.y)
    result = infer(fit, data.X, data.y)
    assert np.abs((result.estimate - data.coef) / result.std_error).max() < 3


def test_rows_that_err_together_count_as_their_groups():
    def draw(seed):
        data, groups = make_regression_mixture(50, 100, weights=(1,), random_state=seed), np.arange(400) // 8
        noise = np.random.default_rng([seed, 1]).normal(0, 0.5, (400, 101))
        X = data.X[groups] + noise[:, 1:]
        return data._replace(X=X, y=data.y[groups] + noise[:, 1:] @ data.coef[0] + noise[:, 0]), {"groups": groups}

    errors, q_values, real = simulate(12, SparseRegressionMixture(1, penalty="mcp"), draw)
    assert coverage(errors[~real]) > 0.92
    assert false_discovery_rate(q_values <= 0.1, real) <= 0.12


def test_overdispersed_counts_widen_the_intervals():
    def draw(seed):
        data = make_regression_mixture(200, 100, n_informative=2, weights=(1,), signal=0.8, random_state=seed)
        generator = np.random.default_rng([seed, 1])
        return data._replace(
            y=generator.poisson(np.exp(1.5 + data.X @ data.coef[0]) * generator.gamma(4, 0.25, 200))
        ), {}

    errors, _, real = simulate(8, SparseRegressionMixture(1, family="poisson", penalty="mcp"), draw)
    assert 0.92 < coverage(errors[~real]) < 0.98
