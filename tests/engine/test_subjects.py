"""The E-step of random effects, against dense matrices and plain sums over a grid."""

import numpy as np
import pytest
from scipy import special, stats

from regem.data.block import Block
from regem.engine.predictive import Predictive
from regem.engine.subjects.covariance import CovarianceSums
from regem.engine.subjects.posterior import Effects
from regem.families.choice import FAMILIES

RNG = np.random.default_rng(0)
SUBJECTS = RNG.permutation(np.repeat(np.arange(6), [1, 2, 3, 5, 8, 11]))
SAME = SUBJECTS[:, None] == SUBJECTS
DESIGN = np.vstack([np.ones(30), RNG.normal(size=(2, 30))])
PREDICTORS, NOISE = 0.5 * RNG.normal(size=(1, 30)), RNG.normal(size=30)


@pytest.mark.parametrize("rank", [0, 1, 3])
def test_a_gaussian_subject_has_the_density_and_information_of_its_full_covariance(rank):
    rng = np.random.default_rng(rank)
    root, variances = rng.normal(size=(3, 3)) * (np.arange(3) < rank), rng.uniform(0.5, 2, (1, 30))
    covariance = np.diag(variances[0]) + SAME * (DESIGN.T @ root @ root.T @ DESIGN)
    predictive = Predictive(FAMILIES["gaussian"], PREDICTORS, variances, np.ones(1), Effects(DESIGN, root))
    terms, inverse = predictive.row_terms(Block(y=NOISE, groups=SUBJECTS)), np.linalg.inv(covariance)
    assert terms.log_likelihood == pytest.approx(stats.multivariate_normal.logpdf(NOISE, PREDICTORS[0], covariance))
    np.testing.assert_allclose(terms.scores[0], inverse @ (NOISE - PREDICTORS[0]), atol=1e-10)
    np.testing.assert_allclose(terms.information_times(0, np.eye(30)), inverse, atol=1e-10)


@pytest.mark.parametrize("std", [0.05, 1.0, 3.0])
@pytest.mark.parametrize("name", ["poisson", "binomial", "negative_binomial", "weibull", "ordinal", "gaussian"])
def test_quadrature_gives_the_integral_and_its_derivatives(name, std):
    y = {"binomial": NOISE > 0, "weibull": np.exp(NOISE), "gaussian": NOISE}.get(name, np.round(np.abs(2 * NOISE)))
    rows = Block(y=y * 1.0, groups=SUBJECTS, censored=(NOISE > 0.5) * 1 if name == "gaussian" else None)
    family, grid = FAMILIES[name].adapted(rows), np.linspace(-8, 8, 1601)

    def exact(variance, shift=0.0):
        densities = family.terms(PREDICTORS + shift + np.sqrt(variance) * grid[:, None], 1.0, rows).log_density
        totals = densities @ np.eye(6)[SUBJECTS]
        return special.logsumexp(totals, b=special.softmax(-(grid**2) / 2)[:, None], axis=0).sum()

    effects = Effects(DESIGN[:1], np.full((1, 1), std))
    terms = Predictive(family, PREDICTORS, np.ones((1, 1)), np.ones(1), effects).row_terms(rows)
    variance, step = std**2, 1e-6
    assert terms.log_likelihood == pytest.approx(exact(variance), abs=0.01)
    slope = (exact(variance, step * DESIGN[1]) - exact(variance)) / step
    assert terms.scores[0] @ DESIGN[1] == pytest.approx(slope, abs=0.02)
    gradient = (exact(variance + step) - exact(variance)) / step
    if name != "weibull":  # Its stated curvature is right only on average, and with it this gradient.
        assert CovarianceSums.of(terms.subjects).gradient.item() / 2 == pytest.approx(gradient, rel=0.02, abs=0.002)


@pytest.mark.parametrize("spread", [0.0, 2.0])
def test_one_step_reaches_the_variance_of_a_balanced_panel_even_if_that_is_zero(spread):
    rng, subjects = np.random.default_rng(1), np.repeat(np.arange(50), 4)
    y = spread * rng.normal(size=50)[subjects] + 0.8 * rng.normal(size=200)
    effects = Effects(np.ones((1, 200)), np.ones((1, 1)))
    predictive = Predictive(FAMILIES["gaussian"], np.zeros((1, 200)), np.ones((1, 1)), np.ones(1), effects)
    root = CovarianceSums.of(predictive.row_terms(Block(y=y, groups=subjects)).subjects).step(effects.root)
    assert root.item() ** 2 == pytest.approx(max(np.mean(y.reshape(50, 4).mean(axis=1) ** 2) - 1 / 4, 0))
