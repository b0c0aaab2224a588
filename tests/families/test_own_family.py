"""A family from outside the package is fitted, selected, tested and summarised."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import special

import regem
from regem.datasets import make_regression_mixture
from regem.families import Family, Terms


@dataclass(frozen=True)
class Gamma(Family):
    """Positive amounts with the mean exp(predictor). The link is not the canonical one, and the shape is estimated."""

    name = "gamma"
    link = "log"

    def terms(self, predictor, dispersion, rows):
        shape, ratio = 1 / dispersion, rows.y * np.exp(-np.clip(predictor, -40, 40))
        log_density = shape * (np.log(shape * ratio) - ratio) - special.gammaln(shape) - np.log(rows.y)
        noise_score = -2 * shape * (np.log(shape * ratio) + 1 - ratio - special.digamma(shape))
        return Terms(log_density, shape * (ratio - 1), shape * (ratio + 1) / 2, noise_score)

    def linked(self, rows):
        return np.log(rows.y)

    def moments(self, predictor, dispersion, rows):
        return np.exp(predictor), dispersion * np.exp(2 * predictor)

    def cdf(self, y, predictor, dispersion, rows):
        return special.gammainc(1 / dispersion, np.maximum(y, 0) * np.exp(-predictor) / dispersion)

    def background(self, rows, center, spread):
        return -np.log(np.pi * spread * rows.y * (1 + ((np.log(rows.y) - center) / spread) ** 2))


def amounts(weights):
    data = make_regression_mixture(400, 500, n_informative=3, signal=1.5, weights=weights, noise_std=0)
    return data._replace(y=np.random.default_rng(0).gamma(16, np.exp(data.y) / 16))


def test_a_family_of_ones_own_does_all_that_ours_do(tmp_path):
    data = amounts((0.6, 0.4))
    fit = regem.SparseRegressionMixture("auto", family=Gamma()).fit(data.X, data.y)
    assert (fit.n_components_, fit.family_) == (2, "gamma")
    np.testing.assert_allclose(fit.coef_, data.coef, atol=0.1)
    np.testing.assert_allclose(fit.noise_std_, 0.25, rtol=0.15)
    np.testing.assert_array_equal(regem.infer(fit, data.X, data.y).q_value < 0.001, data.coef != 0)
    assert np.mean(data.y < fit.predict_quantiles(data.X, 0.8)) == pytest.approx(0.8, abs=0.06)
    assert "400 rows fall into 2 subgroups" in fit.summary()
    assert "ratio" in fit.summary()
    with pytest.raises(TypeError, match="Gamma cannot be stored"):
        regem.save(fit, tmp_path / "model.npz")


def test_one_population_of_that_family_is_one_component():
    data = amounts((1,))
    assert regem.SparseRegressionMixture("auto", family=Gamma()).fit(data.X, data.y).n_components_ == 1
