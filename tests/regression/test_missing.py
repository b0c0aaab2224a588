import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from regem.data.block import Block
from regem.engine.row_terms import row_terms
from regem.families.base import FAMILIES
from regem.regression.missing import blur, discount, hidden_sums, hidden_variance, noise_evidence


@pytest.mark.parametrize("name", FAMILIES)
def test_blurring_gives_the_mean_and_variance_over_the_hidden_entries(name):
    family, block = FAMILIES[name], Block(trials=np.full(3, 20.0) if name == "binomial" else None)
    predictors, variance = np.array([[-1.0, 0.2, 1.5]]), np.array([[0.1, 0.2, 0.0]])
    draws = predictors + np.sqrt(variance) * stats.norm.ppf(np.linspace(0, 1, 20_001)[1:-1])[:, None]
    zeros = block._replace(y=np.zeros(3))

    def own_variance(values):
        return np.ones(values.shape) if family.has_noise else family.terms(values, zeros)[1]

    blurred, added = blur(family, predictors, variance, block)
    means = family.mean(draws, block)
    assert_allclose(family.mean(blurred, block)[0], means.mean(axis=0), rtol=0.01)
    total = own_variance(draws).mean(axis=0) + means.var(axis=0)
    assert_allclose((own_variance(blurred) * (1 + added))[0], total, rtol=0.08)


def test_the_noise_step_settles_at_the_maximum_of_the_likelihood():
    rng = np.random.default_rng(0)
    coef, hidden = np.array([[2.0, -1.0]]), (rng.random((500, 2)) < 0.3) * rng.random((500, 2))
    added = hidden_variance(hidden, coef)
    block, noise_std = Block(y=rng.normal(0, np.sqrt(0.25 + added[0])), hidden=hidden), np.array([5.0])
    for _ in range(15):
        terms = row_terms(FAMILIES["gaussian"], np.zeros((1, 500)), noise_std**2 + added, np.ones(1), block)
        sums = hidden_sums(discount(terms, noise_std, added), block)
        noise_std = np.sqrt(np.divide(*noise_evidence(sums, coef, 0.0, np.zeros(1))))
    best = optimize.minimize_scalar(
        lambda s: -stats.norm(0, np.sqrt(s**2 + added)).logpdf(block.y).sum(), bounds=(0, 5)
    )
    assert noise_std[0] == pytest.approx(best.x, abs=1e-4)
