import numpy as np
import pytest
from scipy import stats

import regem


def trial(n_components):
    """The first column is a treatment, whose effect is too weak to stand out among 200 columns."""
    rng = np.random.default_rng(0)
    X, second = np.c_[np.arange(400) % 2, rng.normal(size=(400, 199))], rng.random(400) < 0.4
    y = 0.3 * X[:, 0] + 8 * second * (n_components - 1) + rng.normal(size=400)
    fit = regem.SparseRegressionMixture(n_components, penalty_factors={0: 0}).fit(X, y)
    return fit, regem.infer(fit, X, y)


def test_a_kept_column_is_not_corrected_for_the_others():
    _, result = trial(1)
    assert result.q_value[0, 0] == result.p_value[0, 0] < 0.05
    np.testing.assert_allclose(result.q_value[0, 1:], stats.false_discovery_control(result.p_value[0, 1:]))


def test_a_kept_column_is_tested_and_reported_first_in_each_subgroup():
    fit, result = trial(2)
    np.testing.assert_allclose(result.q_value[:, 0], stats.false_discovery_control(result.p_value[:, 0]))
    assert result.difference().q_value[0] == pytest.approx(result.difference().p_value[0])
    assert ((result.lower[:, 0] < 0.3) & (result.upper[:, 0] > 0.3)).all()
    text = " ".join(fit.summary(inference=result).split())
    assert text.index("Kept in the model: x0") < text.index("Component 1:")
    assert f"in component 2 (95% interval {result.lower[1, 0]:#.3g} to {result.upper[1, 0]:#.3g})" in text
    assert "rises with x0" not in text
    assert "Kept in the model: x0" in fit.summary()
