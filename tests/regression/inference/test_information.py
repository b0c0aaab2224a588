"""Unpenalised fits against statsmodels, and against the numerical Hessian of a likelihood written out here."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.tools.numdiff import approx_hess

from regem import SparseRegressionMixture, infer
from regem.datasets import make_regression_mixture

N_ROWS, N_COLUMNS = 400, 3
UNITS = np.array([1.0, 20.0, 0.05])


def one_regression(family):
    data = make_regression_mixture(60, 6, n_informative=2, weights=(1,), signal=0.7, family=family, correlation=0.6)
    return data.X * np.arange(1, 7) + 3, data.y


def fitted(X, y, family="gaussian", **rows):
    return infer(
        SparseRegressionMixture(1, penalty=None, family=family, tol=1e-13).fit(X, y, **rows), X, y, 0.9, **rows
    )


def assert_same(result, reference):
    assert_allclose(result.estimate[0], reference.params[1:], rtol=1e-5)
    assert_allclose(result.std_error[0], reference.bse[1:], rtol=1e-5)
    assert_allclose(result.p_value[0], reference.pvalues[1:], rtol=1e-3)
    assert_allclose(np.c_[result.lower[0], result.upper[0]], reference.conf_int(0.1)[1:], rtol=1e-4)


def test_one_gaussian_component_is_least_squares():
    X, y = one_regression("gaussian")
    assert_same(fitted(X, y), sm.OLS(y, sm.add_constant(X)).fit())


def test_one_poisson_component_with_an_offset_and_frequencies():
    (X, y), offset, weights = one_regression("poisson"), np.linspace(-1, 1, 60), 1 + np.arange(60) % 3
    reference = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), offset=offset, freq_weights=weights).fit()
    assert_same(fitted(X, y, "poisson", offset=offset, sample_weight=weights), reference)


def test_one_binomial_component():
    X, y = one_regression("binomial")
    reference = sm.GLM(np.c_[y, 10 - y], sm.add_constant(X), sm.families.Binomial()).fit()
    assert_same(fitted(X, y, "binomial", trials=10), reference)


def hessian_covariance(fit, X, y, groups):
    """The slopes' covariance (2p, 2p). Ties enter as a linear map from the free parameters to all of them."""
    gates = np.r_[np.log(fit.weights_[0] / fit.weights_[1]), 0]
    if fit.gating_coef_ is not None:
        gates = -np.diff(np.c_[fit.gating_intercept_, fit.gating_coef_[:, 0]], axis=0)[0]
    point = np.r_[fit.coef_.ravel(), fit.intercept_, np.log(fit.noise_std_), gates]
    free = np.diag(np.r_[np.tile(1 / UNITS, 2), np.ones(6)])
    ties = [(j, j + N_COLUMNS, -1) for j in range(N_COLUMNS) if fit.symmetric]
    ties += [(j, j + N_COLUMNS, 1) for j in fit.shared_features or []] + [(8, 9, 1)] * fit.equal_noise
    for first, second, sign in ties:
        free[:, first] += sign * free[:, second]
    fixed = [second for _, second, _ in ties] + [8, 9] * (fit.family != "gaussian") + [11] * (fit.gating_coef_ is None)
    free = np.delete(free, fixed, axis=1)

    def log_likelihood(step):
        slopes, intercepts, log_noise, gate = np.split(point + free @ step, [6, 8, 10])
        predictors = slopes.reshape(2, -1) @ X.T + intercepts[:, None]
        if fit.family == "gaussian":
            densities = stats.norm.logpdf(y, predictors, np.exp(log_noise)[:, None])
        elif fit.family == "poisson":
            densities = stats.poisson.logpmf(y, np.exp(predictors))
        else:
            densities = stats.binom.logpmf(y, 10, special.expit(predictors))
        priors = special.log_expit(np.outer([1, -1], gate[0] + gate[1] * X[:, 0])) / np.bincount(groups)[groups]
        return np.logaddexp(*(np.bincount(groups, terms) for terms in densities + priors)).sum()

    assert log_likelihood(np.zeros(free.shape[1])) == pytest.approx(fit.log_likelihood_)
    hessian = approx_hess(np.zeros(free.shape[1]), log_likelihood, epsilon=1e-4)
    return (free @ np.linalg.inv(-hessian) @ free.T)[:6, :6]


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"equal_noise": True},
        {"symmetric": True},
        {"shared_features": [1]},
        {"gating_features": [0]},
        {"family": "poisson"},
        {"family": "binomial"},
    ],
    ids=str,
)
def test_mixtures_have_the_inverse_hessian(options, grouped):
    family, symmetric = options.get("family", "gaussian"), "symmetric" in options
    data = make_regression_mixture(
        N_ROWS, N_COLUMNS, n_informative=2, signal=1, intercept=(1, 0), family=family, symmetric=symmetric, gating=1
    )
    X, groups = data.X * UNITS, np.arange(N_ROWS)
    if grouped:
        groups[np.argsort(data.labels)] = np.arange(N_ROWS) // 2
    rows = {"groups": groups if grouped else None, "trials": 10 if family == "binomial" else None}
    fit = SparseRegressionMixture(2, penalty=None, init=data.labels, tol=1e-13, max_iter=5000, **options)
    result = infer(fit.fit(X, data.y, **rows), X, data.y, **rows)
    covariance = hessian_covariance(fit, X, data.y, groups)

    # A Gaussian's errors are larger by the degrees of freedom that its noise levels lose, about 1% here.
    low, high = (1.002, 1.02) if family == "gaussian" else (0.999, 1.001)
    ratios = result.std_error.ravel() / np.sqrt(covariance.diagonal())
    assert low < ratios.min() <= ratios.max() < high
    contrast = np.hstack([np.eye(N_COLUMNS), -np.eye(N_COLUMNS)])
    expected = np.sqrt(np.abs(np.diag(contrast @ covariance @ contrast.T)))
    assert_allclose(result.difference().std_error, expected, rtol=high - 1, atol=1e-8)
    assert_allclose(result.estimate, fit.coef_, atol=1e-3 * result.std_error.max())
