import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from regem.data.block import Block
from regem.engine.noise import NoiseRule
from regem.engine.predictive import Predictive
from regem.engine.tuning import Convex
from regem.families.choice import FAMILIES
from regem.regression.layout import Layout, Structure
from regem.regression.missing import marginalized, predictor_variance
from regem.regression.model import Parameters, RegressionMixture


@pytest.mark.parametrize("name", ["gaussian", "binomial", "poisson", "negative_binomial"])
def test_marginalizing_gives_the_mean_and_variance_over_the_missing_entries(name):
    family, block = FAMILIES[name], Block(trials=np.full(3, 20.0) if name == "binomial" else None)
    predictors, variance = np.array([[-1.0, 0.2, 1.5]]), np.array([[0.1, 0.2, 0.0]])
    dispersion = 0.25 if family.has_noise else 1.0
    draws = predictors + np.sqrt(variance) * stats.norm.ppf(np.linspace(0, 1, 20_001)[1:-1])[:, None]
    means, variances = family.moments(draws, dispersion, block)

    marginal = marginalized(Predictive(family, predictors, dispersion, np.ones(1)), variance, block)[0]
    mean, own = marginal.moments(block)
    assert_allclose(mean[0], means.mean(axis=0), rtol=0.01)
    total = np.broadcast_to(variances, means.shape).mean(axis=0) + means.var(axis=0)
    assert_allclose((own if family.has_noise else own * marginal.dispersion)[0], total, rtol=0.08)


def test_the_noise_step_settles_at_the_maximum_of_the_likelihood():
    rng = np.random.default_rng(0)
    coef, missing = np.array([[0, 2.0, -1.0]]), (rng.random((500, 3)) < 0.3) * rng.random((500, 3))
    added = predictor_variance(missing, coef)
    block = Block(np.zeros((500, 3)), rng.normal(0, np.sqrt(0.25 + added[0])), imputation_variance=missing)
    layout, noise = Layout.of(Structure(2), 1, None), NoiseRule(0, corrected=False)
    model = RegressionMixture(1, layout, noise, True, Convex())
    parameters = Parameters(coef, np.array([5.0]), np.ones(1), FAMILIES["gaussian"])
    for _ in range(15):
        parameters = model.update(parameters, model.statistics(parameters, block), coef[0])
    best = optimize.minimize_scalar(
        lambda s: -stats.norm(0, np.sqrt(s**2 + added)).logpdf(block.y).sum(), bounds=(0, 5)
    )
    assert parameters.noise_std[0] == pytest.approx(best.x, abs=2e-3)
