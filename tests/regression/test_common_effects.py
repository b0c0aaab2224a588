"""Subgroups that share most of their regression."""

import numpy as np
import pytest

import regem
from regem import SparseRegressionMixture

COMMON, OWN = np.arange(8), [10, 11]


def table(seed, n_rows=160, n_columns=200, own=(3, -3), shift=0, n_components=2):
    rng = np.random.default_rng(seed)
    X, labels = rng.normal(size=(n_rows, n_columns)), rng.integers(n_components, size=n_rows)
    coef = np.zeros((n_components, n_columns))
    coef[:, COMMON] = 1.2 * (-1) ** COMMON
    coef[:, OWN] = np.outer(np.arange(n_components), own)
    return X, np.vecdot(X, coef[labels]) + shift * labels + rng.normal(size=n_rows), labels


@pytest.mark.parametrize(
    "shape", [{}, {"own": (0, 0), "shift": 6}, {"n_components": 3, "n_rows": 450}], ids=["slopes", "intercept", "three"]
)
def test_common_effects_are_found_and_estimated_from_all_rows(shape):
    X, y, labels = table(0, **shape)
    fit = SparseRegressionMixture(labels.max() + 1).fit(X, y)
    assert np.array_equal(np.flatnonzero(fit.shared_), COMMON)
    assert np.abs(np.abs(fit.coef_[:, COMMON]) - 1.2).max() < 0.3


def test_a_small_difference_is_kept_where_the_rows_show_it():
    X, y, labels = table(1, n_rows=2000, n_columns=20)
    fit = SparseRegressionMixture().fit(X, y + 0.4 * X[:, 0] * labels)
    assert np.array_equal(np.flatnonzero(fit.shared_), COMMON[1:])


@pytest.mark.parametrize("options", [{"penalty": None}, {"alpha": 0.05}, {"symmetric": True}])
def test_nothing_is_tied_unasked_in_a_fit_that_is_not_self_tuned_or_is_symmetric(options):
    X, y, _ = table(2, n_rows=300, n_columns=12)
    fit = SparseRegressionMixture(shared_features=[9], **options).fit(X, y)
    assert np.flatnonzero(fit.shared_).tolist() == [9]


def test_a_given_start_gets_its_ties_too():
    X, y, labels = table(3)
    assert np.array_equal(np.flatnonzero(SparseRegressionMixture(init=labels).fit(X, y).shared_), COMMON)


def test_the_columns_of_a_group_are_tied_together_or_not_at_all():
    X, y, _ = table(4, n_rows=400, n_columns=30)
    fit = SparseRegressionMixture(feature_groups=[[0, 1, 2], [7, 10]]).fit(X, y)
    assert np.array_equal(np.flatnonzero(fit.shared_), COMMON[:-1])


def test_a_tie_that_was_found_is_still_tested_as_a_difference():
    covered, n_tied = [], 0
    for seed in range(12):
        X, y, labels = table(seed, n_rows=300, n_columns=60)
        y += 0.25 * labels * X[:, COMMON].sum(axis=1)
        fit = SparseRegressionMixture().fit(X, y)
        second = int(np.abs(fit.coef_[:, OWN[0]]).argmax())
        difference = regem.infer(fit, X, y).difference(second, 1 - second)
        n_tied += fit.shared_.sum()
        covered.extend(((np.ravel(difference.lower) < 0.25) & (np.ravel(difference.upper) > 0.25))[COMMON])
    assert n_tied > 48
    assert np.mean(covered) > 0.85


def test_the_summary_shows_a_common_effect_once():
    X, y, _ = table(0)
    text = str(SparseRegressionMixture().fit(X, y).summary())
    assert "Common to all subgroups" in text
    assert [line.split()[:1] for line in text.splitlines()].count(["x3"]) == 1
