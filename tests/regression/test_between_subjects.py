import numpy as np
import pytest

from regem import MissingCovariateRegression


def panel(rng, between):
    """A column's level in each subject acts with the slope `between`, and its changes with the slope 1."""
    groups = np.arange(600) // 6
    levels, changes = rng.normal(size=(100, 5))[groups], rng.normal(size=(600, 5))
    y = between * levels[:, 0] + 0.3 * changes[:, 0] + 0.5 * rng.normal(size=100)[groups] + 0.05 * rng.normal(size=600)
    return levels + 0.3 * changes, y, groups


@pytest.mark.parametrize("between", [1, -2])
def test_intercepts_are_random_only_if_the_columns_do_not_explain_them(between):
    rng = np.random.default_rng(0)
    (X, y, groups), (X_new, y_new, _) = panel(rng, between), panel(rng, between)
    fit = MissingCovariateRegression().fit(X, y, groups=groups)
    assert (fit.random_covariance_ is not None) == (between == 1)
    assert fit.score(X_new, y_new) > 0.7
