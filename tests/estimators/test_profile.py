from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regem
from regem.errors import FitWarning, InputError


def draw(rng, slope, n_rows=600):
    X, second = rng.normal(size=(n_rows, 2)), rng.random(n_rows) < 0.35
    return X, np.where(second, -slope, slope) * X[:, 0] + rng.normal(size=n_rows), second


@cache
def sure():
    """A fit whose components lie so far apart that no row is in doubt."""
    X, y, second = draw(np.random.default_rng(0), 1, 200)
    return regem.SparseRegressionMixture().fit(X, y := y + 60 * second), X, y, second


def test_means_are_corrected_for_the_error_of_assignment():
    gaps, plain, covered, chance = [], [], [], []
    for rng in map(np.random.default_rng, range(30)):
        X, y, second = draw(rng, 1.5)
        later = np.where(rng.random(600) < 0.1 + 0.4 * second, np.nan, second + rng.normal(size=600))
        variables = {"later": later, "kind": np.where(rng.random(600) < 0.2 + 0.5 * second, "a", "b")}
        variables |= {"skewed": rng.lognormal(size=600), "rare": rng.choice(list("abc"), 600, p=[0.8, 0.19, 0.01])}
        result = regem.profile(fit := regem.SparseRegressionMixture(init=second).fit(X, y), variables, X, y)
        gaps.append(np.diff(result.means[:, :2], axis=0)[0])
        plain.append(np.nanmean(later[fit.labels_ == 1]) - np.nanmean(later[fit.labels_ == 0]))
        covered.append(np.abs(result.means[:, :2] - [[0, 0.2], [1, 0.7]]) < 1.96 * result.std_error[:, :2])
        chance.append(result.p_value[[3, 4]] < 0.05)
    np.testing.assert_allclose(np.mean(gaps, axis=0), [1, 0.5], atol=0.06)
    assert np.mean(plain) < 0.8
    assert np.mean(covered) > 0.88
    assert np.mean(chance) < 0.12


def test_with_sure_assignments_the_figures_are_the_classical_ones():
    (fit, X, y, second), rng = sure(), np.random.default_rng(1)
    variables = pd.DataFrame({"size": 1e9 + rng.normal(size=200), "kind": rng.choice(["a", "b", "c"], 200)})
    variables.loc[::7, "size"] = np.nan
    result, sizes = regem.profile(fit, variables, X, y), variables.groupby(second)["size"]
    np.testing.assert_allclose(result.means[:, 0], sizes.mean(), rtol=1e-14)
    np.testing.assert_allclose(result.std_error[:, 0], sizes.sem(), rtol=1e-5)
    counts = pd.crosstab(second, variables["kind"])
    np.testing.assert_allclose(result.means[:, 1:], counts.div(counts.sum(axis=1), axis=0))
    np.testing.assert_allclose(result.p_value[1:], stats.chi2_contingency(counts).pvalue, rtol=0.1)
    np.testing.assert_allclose(result.q_value[:2], stats.false_discovery_control(result.p_value[:2]))
    row = result.to_frame().iloc[5]
    assert (row["variable"], row["level"], row["component"], row["mean"]) == ("kind", "b", 1, result.means[1, 2])


def test_constant_and_missing_variables():
    fit, X, y, second = sure()
    variables = {"constant": np.full(200, 0.1), "one level": ["a"] * 200, "empty": [None] * 200}
    variables["in one"] = pd.array(np.where(second, None, np.arange(200) % 2), dtype="Int64")
    result = regem.profile(fit, variables, X, y)
    expected = [[0.1, 1, np.nan, np.mean(np.flatnonzero(~second) % 2)], [0.1, 1, np.nan, np.nan]]
    np.testing.assert_allclose(result.means, expected)
    assert (result.p_value == 1).all()
    assert result.std_error[1].tolist() == [0, 0, np.inf, np.inf]
    assert result.n_observed.tolist() == [200, 200, 0, np.sum(~second)]


@pytest.mark.parametrize(
    "form", [list, np.array, pd.Series, lambda v: np.c_[v], lambda v: pd.Series(v, dtype="boolean")]
)
def test_variables_in_any_form(form):
    fit, X, y, second = sure()
    np.testing.assert_allclose(regem.profile(fit, form(second), X, y).means, [[0], [1]], atol=1e-9)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"v": np.zeros(199)}, "199 values of 'v', but X has 200 rows"),
        ({}, "one or more columns"),
        ("later", "one or more columns"),
        ({"v": np.r_[0, np.inf, np.zeros(198)]}, "infinity in 'v' at row 1"),
        ({"v": [f"s{row}" for row in range(200)]}, "200 different values in 'v'"),
        ({"v": pd.date_range("2020", periods=200)}, "Convert them"),
    ],
)
def test_bad_variables_are_refused_with_the_cause(variables, message):
    fit, X, y, _ = sure()
    with pytest.raises(InputError, match=message):
        regem.profile(fit, variables, X, y)


def test_one_component_is_refused_and_components_that_barely_differ_give_a_warning():
    X, y, second = draw(np.random.default_rng(0), 0.4)
    with pytest.raises(InputError, match="only one"):
        regem.profile(regem.SparseRegressionMixture(1).fit(X, y), second, X, y)
    fit = regem.SparseRegressionMixture(penalty=None, init=second, equal_noise=True).fit(X, y)
    with pytest.warns(FitWarning, match="barely differ"):
        regem.profile(fit, second, X, y)


def test_weights_groups_and_copies_count_as_in_the_fit():
    (fit, X, y, second), rng = sure(), np.random.default_rng(1)
    later, weights, rows = rng.normal(size=200), rng.integers(1, 4, 200), np.arange(200).repeat(3)
    plain = regem.profile(fit, later, X, y)
    relative, scaled = (regem.profile(fit, later, X, y, sample_weight=unit * weights) for unit in (1, 1000))
    assert relative.means[1, 0] == pytest.approx(np.average(later[second], weights=weights[second]))
    np.testing.assert_allclose(scaled.std_error, relative.std_error)
    for arguments in ({"groups": rows}, {}):
        repeated = regem.SparseRegressionMixture(init=second[rows]).fit(X[rows], y[rows], **arguments)
        result = regem.profile(repeated, later[rows], X[rows], y[rows], **arguments)
        np.testing.assert_allclose(result.std_error, plain.std_error)
    counted = regem.SparseRegressionMixture(frequency_weights=True, init=second).fit(X, y, weights)
    result = regem.profile(counted, later, X, y, sample_weight=weights)
    assert result.std_error[1, 0] == pytest.approx(stats.sem(later[second].repeat(weights[second])))


def test_clusters_are_profiled():
    rng = np.random.default_rng(0)
    second = rng.random(3000) < 0.35
    X, later = rng.normal(size=(3000, 4)) + 1.2 * second[:, None], second + rng.normal(0, 0.3, 3000)
    result = regem.profile(regem.SparseGaussianMixture(2, n_factors=0).fit(X), later, X)
    np.testing.assert_allclose(result.means[:, 0], [0, 1], atol=0.07)
