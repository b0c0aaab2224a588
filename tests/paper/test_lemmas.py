"""The supplement's lemmas about the population, held on large samples in a few dimensions."""

import numpy as np
import pytest

from regem import Schedule, datasets, regularized_em
from regem.models import IsotropicMissingCovariates, SymmetricGaussianMixture, SymmetricMixedRegression
from regem.paper.problems import start_near
from regem.penalties import L1, Nuclear

N_ROWS = 200_000
# σ is not 1, and the signal is weak, so that a wrong E-step moves the fixed point.
SIGMA = 1.5
WEAK = {"signal": 2.0, "noise_std": SIGMA}


def m_step(model, data, coef):
    """M(β): the M-step without a penalty."""
    penalty, nothing = L1() if coef.ndim == 1 else Nuclear(), Schedule(0, 0.5, 0)
    return regularized_em(model, data.X, data.y, penalty=penalty, start=coef, schedule=nothing, n_iter=1).coef


@pytest.mark.parametrize(
    ("model", "simulate"),
    [
        (SymmetricGaussianMixture, lambda: datasets.make_symmetric_clusters(N_ROWS, 4, n_informative=2, **WEAK)),
        (SymmetricMixedRegression, lambda: datasets.make_symmetric_regression(N_ROWS, 4, n_informative=2, **WEAK)),
        (SymmetricMixedRegression, lambda: datasets.make_symmetric_low_rank(N_ROWS, (2, 2), rank=1, **WEAK)),
        (IsotropicMissingCovariates, lambda: datasets.make_isotropic_missing(N_ROWS, 4, n_informative=2, **WEAK)),
    ],
)
def test_the_truth_is_a_fixed_point_of_the_population_m_step(model, simulate):
    """Lemmas 2, 6 and 14. With the wrong σ it is not, which shows that the tolerance is tight enough."""
    data = simulate()
    assert np.linalg.norm(m_step(model(SIGMA), data, data.coef) - data.coef) < 0.02
    assert np.linalg.norm(m_step(model(2 * SIGMA), data, data.coef) - data.coef) > 0.08


def test_the_expected_second_moment_is_the_identity_at_the_truth():
    """Lemma 13."""
    X, y, truth = datasets.make_isotropic_missing(N_ROWS, 4, n_informative=2, missing=0.4, **WEAK)

    def departure(coef):
        gram = IsotropicMissingCovariates(SIGMA).quadratic(coef, X, y).restricted(np.arange(4)).gram
        return np.abs(gram - np.eye(4)).max()

    assert departure(truth) < 0.01
    assert departure(truth / 2) > 0.05


@pytest.mark.parametrize(("ratio", "radius"), [(40, 0.02), (100, 0.05), (100, 0.1), (60, 0.25)])
def test_the_mixed_regressions_gradient_is_stable(ratio, radius):
    """Lemma 7: ‖∇Q(M(β)|β) - ∇Q(M(β)|β*)‖, which is ‖c(β) - c(β*)‖, is at most (17/ρ + 7.3ω)·‖β - β*‖."""
    X, y, truth = datasets.make_symmetric_regression(N_ROWS // 4, 3, n_informative=2, signal=ratio)
    model, rng = SymmetricMixedRegression(), np.random.default_rng(0)
    at_truth = model.quadratic(truth, X, y).linear
    for _ in range(5):
        change = model.quadratic(start_near(truth, radius * ratio, rng), X, y).linear - at_truth
        assert 0 < np.linalg.norm(change) <= (17 / ratio + 7.3 * radius) * radius * ratio
