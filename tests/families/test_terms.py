"""Every family's terms agree with its own density, and its density with its moments and its distribution function."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from regem.data.block import Block
from regem.families import Binomial, Gaussian, NegativeBinomial, Ordinal, Poisson, Weibull

PREDICTOR, DISPERSION = np.array([[0.3, 1.1, -0.4, 2.0, 0.9], [1.5, -0.2, 0.8, 0.1, 1.7]]), np.array([[0.5], [1.3]])
Y, CENSORED = np.array([1.0, 3, 2, 4, 1]), np.array([0, 1, -1, 0, 1], dtype=np.int8)
RATING = Ordinal((1.0, 2.0, 3.0, 4.0), (-0.5, 0.7, 2.0))
CASES = {
    "gaussian": (Gaussian(), Block(y=Y)),
    "censored": (Gaussian(), Block(y=Y, censored=CENSORED)),
    "rounded, floor and cap": (Gaussian(1.0, 1.0, 4.0), Block(y=Y)),
    "poisson": (Poisson(), Block(y=Y)),
    "binomial": (Binomial(), Block(y=Y, trials=np.full(5, 6.0))),
    "negative binomial": (NegativeBinomial(), Block(y=Y)),
    "weibull": (Weibull(), Block(y=Y, censored=CENSORED)),
    "ordinal": (RATING, Block(y=Y)),
}
STEP = 1e-5


def slope(function):
    return (function(STEP) - function(-STEP)) / (2 * STEP)


@pytest.mark.parametrize("name", CASES)
def test_scores_are_the_derivatives_of_the_log_density(name):
    family, rows = CASES[name]
    terms = family.terms(PREDICTOR, DISPERSION, rows)
    assert_allclose(terms.score, slope(lambda h: family.terms(PREDICTOR + h, DISPERSION, rows).log_density), atol=1e-6)
    in_noise = slope(lambda h: family.terms(PREDICTOR, DISPERSION * np.exp(2 * h), rows).log_density)
    assert_allclose(terms.noise_score, in_noise, atol=1e-6)
    if name != "weibull":
        curvature = -slope(lambda h: family.terms(PREDICTOR + h, DISPERSION, rows).score)
        assert_allclose(np.broadcast_to(terms.curvature, curvature.shape), curvature, atol=1e-6)


def test_the_scores_of_the_cutpoints():
    rows = Block(y=Y)
    for unit, found in zip(np.eye(3), RATING.terms(PREDICTOR, DISPERSION, rows).shape_scores, strict=True):

        def moved(h, unit=unit):
            return RATING.with_shape(RATING.shape + h * unit).terms(PREDICTOR, DISPERSION, rows).log_density

        assert_allclose(found, slope(moved), atol=1e-6)


@pytest.mark.parametrize(
    ("family", "values"),
    [(Poisson(), range(60)), (NegativeBinomial(), range(400)), (RATING, RATING.levels), (Binomial(1.0, 5.0), (1, 5))],
    ids=lambda value: getattr(value, "name", ""),
)
def test_probabilities_add_up_to_the_distribution_function_and_the_moments(family, values):
    y = np.array(values, dtype=float)
    rows, predictor, dispersion = Block(y=y), np.full((1, y.size), 0.8), np.array([[0.6 if family.has_noise else 1.0]])
    probabilities = np.exp(family.terms(predictor, dispersion, rows).log_density[0])
    assert_allclose(family.cdf(y, predictor, dispersion, rows)[0], probabilities.cumsum(), atol=1e-9)
    mean, variance = family.moments(predictor, dispersion, rows)
    assert mean[0, 0] == pytest.approx(probabilities @ y)
    assert variance[0, 0] == pytest.approx(probabilities @ y**2 - mean[0, 0] ** 2)


@pytest.mark.parametrize(("floor", "cap"), [(0.0, np.inf), (-np.inf, 1.0), (0.0, 1.5)])
def test_the_moments_under_a_floor_or_a_cap_are_those_of_what_is_observed(floor, cap):
    draws = np.clip(PREDICTOR[0] + 0.7 * stats.norm.ppf(np.linspace(0, 1, 40_001)[1:-1])[:, None], floor, cap)
    mean, variance = Gaussian(0, floor, cap).moments(PREDICTOR[:1], 0.49, Block())
    assert_allclose([mean[0], variance[0]], [draws.mean(axis=0), draws.var(axis=0)], atol=1e-3)


def test_the_weibull_is_scipys():
    rows, reference = Block(y=Y), stats.weibull_min(DISPERSION**-0.5, scale=np.exp(PREDICTOR))
    assert_allclose(Weibull().terms(PREDICTOR, DISPERSION, rows).log_density, reference.logpdf(Y))
    assert_allclose(Weibull().cdf(Y, PREDICTOR, DISPERSION, rows), reference.cdf(Y))
    assert_allclose(Weibull().moments(PREDICTOR, DISPERSION, rows), reference.stats())


def test_a_rounded_value_has_a_bounded_likelihood_that_is_the_density_where_rounding_is_fine():
    rows = Block(y=Y)
    assert Gaussian(1.0).terms(Y[None], 1e-8, rows).log_density.max() <= 0
    fine, exact = (family.terms(Y + PREDICTOR, 1.0, rows).log_density for family in (Gaussian(0.26), Gaussian()))
    assert_allclose(fine, exact, atol=0.01)


@pytest.mark.parametrize("name", CASES)
def test_a_row_that_is_absurdly_far_out_has_finite_terms(name):
    family, rows = CASES[name]
    terms = family.terms(PREDICTOR * np.array([[1e12], [-1e12]]), DISPERSION, rows)
    assert all(np.isfinite(part).all() for part in terms if part is not None)


@pytest.mark.parametrize("shape", [(0, 0, 0), (0.7, -1, 0.5)])
def test_the_flexible_density_gives_an_interval_the_integral_of_its_density(shape):
    def density(family, y):
        location, log_scale = np.full((1, y.size), 0.3), np.zeros((1, y.size))
        return np.exp(family.flexible_density(Block(y=y), 1.0)(location, log_scale, *np.reshape(shape, (3, 1, 1))))[0]

    grid = np.linspace(-2.5, 2.5, 5001)[:-1] + 0.0005
    assert_allclose(density(Gaussian(1.0), np.arange(-2.0, 3)), density(Gaussian(), grid).reshape(5, -1).mean(1), 1e-5)
