"""Sparse mixtures of regressions with known truth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from regem.arrays import Array
from regem.checks import check_choice
from regem.datasets.draws import chained_normals, sparse_vector


class RegressionSample(NamedTuple):
    """A simulated table and its truth: `coef` (K, p), `intercept` (K,), each row's component, and the gates (K, p)."""

    X: Array
    y: Array
    coef: Array
    intercept: Array
    labels: Array
    gating_coef: Array


def make_regression_mixture(
    n_rows: int = 300,
    n_features: int = 500,
    *,
    n_informative: int = 5,
    weights: Sequence[float] = (0.6, 0.4),
    signal: float = 5.0,
    noise_std: float | Sequence[float] = 1.0,
    intercept: float | Sequence[float] = 0.0,
    correlation: float = 0.0,
    symmetric: bool = False,
    same_support: bool = False,
    family: str = "gaussian",
    trials: int = 10,
    gating: float = 0.0,
    random_state: int | np.random.Generator | None = 0,
) -> RegressionSample:
    """Draw rows from a mixture of sparse regressions on standard normal columns.

    Parameters
    ----------
    n_rows, n_features : int
    n_informative : int
        The nonzero slopes of each component. Their sizes are within a factor of two, and their signs random.
    weights : sequence of float
        The components' shares of the rows. Its length is the number of components.
    signal : float
        The Euclidean norm of each component's slopes. About 1 suits counts.
    noise_std, intercept : float, or one a component
    correlation : float
        The correlation of neighbouring columns.
    symmetric : bool
        The second component's slopes are minus the first's.
    same_support : bool
        All components use the same columns.
    family : {"gaussian", "binomial", "poisson", "negative_binomial", "weibull", "ordinal"}
        Weibull times are not censored.
    trials : int
        The trials of each binomial row. An ordinal y has one level more than this, all equally common.
    gating : float
        If not 0, the log-odds of the first component rise by this much for each unit of the first column.
    random_state : int, Generator or None
    """
    check_choice("family", family, ("gaussian", "binomial", "poisson", "negative_binomial", "weibull", "ordinal"))
    generator, n_components = np.random.default_rng(random_state), len(weights)
    X = chained_normals(generator, n_rows, n_features, correlation)
    coef = np.array([sparse_vector(generator, n_features, n_informative, signal) for _ in weights])
    if same_support:
        coef[1:, coef[0] != 0], coef[1:, coef[0] == 0] = coef[1:][coef[1:] != 0].reshape(-1, n_informative), 0
    if symmetric:
        coef[1] = -coef[0]
    gating_coef = np.zeros(coef.shape)
    gating_coef[0, 0] = gating
    prior = softmax(np.log(weights) + X[:, :1] * gating_coef[:, 0], axis=1)
    labels = (generator.random((n_rows, 1)) > prior.cumsum(axis=1)[:, :-1]).sum(axis=1)
    intercepts = np.full(n_components, intercept, dtype=np.float64)
    predictor = intercepts[labels] + (X @ coef.T)[np.arange(n_rows), labels]
    noise = np.full(n_components, noise_std)[labels]
    return RegressionSample(
        X, _response(generator, family, predictor, noise, trials), coef, intercepts, labels, gating_coef
    )


def _response(generator: np.random.Generator, family: str, predictor: Array, noise_std: Array, trials: int) -> Array:
    match family:
        case "gaussian":
            return generator.normal(predictor, noise_std)
        case "binomial":
            return generator.binomial(trials, expit(predictor))
        case "poisson":
            return generator.poisson(np.exp(predictor))
        case "negative_binomial":
            return generator.poisson(generator.gamma(noise_std**-2, np.exp(predictor) * noise_std**2))
        case "weibull":
            return np.exp(predictor) * generator.weibull(1 / noise_std)
    latent = generator.logistic(predictor)
    return 1 + np.searchsorted(np.quantile(latent, np.linspace(0, 1, trials + 2)[1:-1]), latent)
