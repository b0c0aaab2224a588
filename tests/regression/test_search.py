"""Each problem here is solved only with the rule of the search that its test names."""

import math

import numpy as np
import pytest
from regression_problems import relative_error, scores_on

from benchmarks.scoreboard.boards import one_regression
from regem import SparseRegressionMixture
from regem.datasets import make_regression_mixture


def error_of_fit(data, **options):
    return relative_error(SparseRegressionMixture(len(data.coef), **options).fit(data.X, data.y).coef_, data.coef)


def test_a_lighter_start_finds_many_moderate_slopes():
    assert error_of_fit(make_regression_mixture(300, 60, n_informative=35, signal=8, random_state=1)) < 0.2


def test_a_joint_start_finds_components_on_the_same_columns_from_few_rows():
    data = make_regression_mixture(80, 200, same_support=True, noise_std=0.5, random_state=0)
    assert error_of_fit(data) < 0.2


def test_a_lasso_start_finds_components_from_few_rows():
    assert error_of_fit(make_regression_mixture(70, 50, random_state=39)) < 0.2


def test_a_small_subgroup_starts_from_the_tail_of_the_residuals():
    data = make_regression_mixture(500, 30, weights=(1,), random_state=0)
    members = np.arange(500) < 20
    fit = SparseRegressionMixture().fit(data.X, data.y + 30 * members)
    np.testing.assert_array_equal(fit.labels_, members)


def test_one_split_along_a_direction_finds_opposite_components():
    data = make_regression_mixture(200, 1000, n_informative=2, symmetric=True, weights=(0.5, 0.5), random_state=0)
    assert error_of_fit(data, n_init=1) < 0.1


def test_a_subgroup_too_small_for_the_first_sample_is_found_in_a_larger_one():
    data = make_regression_mixture(12_000, 10, weights=(0.995, 0.005), random_state=2)
    assert error_of_fit(data) < 0.1


def test_the_screen_keeps_columns_whose_slopes_cancel_between_the_components():
    data = make_regression_mixture(300, 4000, symmetric=True, weights=(0.5, 0.5), random_state=0)
    assert error_of_fit(data) < 0.1


def nearly_collinear(seed, correlation):
    data = make_regression_mixture(120, 100, weights=(1,), correlation=correlation, signal=10, random_state=seed)
    return SparseRegressionMixture(1, penalty="mcp").fit(data.X, data.y).support_, data.coef[0] != 0


def test_exploring_again_replaces_stand_ins():
    np.testing.assert_array_equal(*nearly_collinear(24, 0.95))


def test_a_slope_that_the_others_can_make_up_for_is_dropped():
    np.testing.assert_array_equal(*nearly_collinear(2, 0.9))


def test_a_rare_column_with_a_large_effect_is_not_left_to_the_outliers():
    data = make_regression_mixture(300, 100, random_state=1)
    data.X[:, -1], data.coef[:, -1] = np.arange(300) % 33 == 0, 30
    y = np.vecdot(data.X, data.coef[data.labels]) + np.random.default_rng(1).normal(size=300)
    assert error_of_fit(data._replace(y=y)) < 0.1


def test_entries_forty_standard_deviations_out_do_not_hide_their_columns():
    data = make_regression_mixture(300, 100, random_state=0)
    data.X[np.arange(3), np.flatnonzero(data.coef[0])[:3]] = 40
    assert error_of_fit(data) < 0.1


def test_a_component_that_wins_only_by_its_choice_of_columns_is_not_kept():
    data = make_regression_mixture(100, 200, weights=(1,), random_state=0)
    with pytest.warns(UserWarning, match="support only 1 of the 2"):
        SparseRegressionMixture(2).fit(data.X, data.y)


def test_a_component_needs_several_rows_for_each_coefficient():
    data = make_regression_mixture(40, 8, weights=(1,), random_state=49)
    fit = SparseRegressionMixture(penalty=None, n_init=10).fit(data.X[:, :3], data.y)
    assert 40 * fit.weights_.min() > 8


def test_components_on_the_same_columns_pay_for_finding_them_once():
    data = make_regression_mixture(200, 300, same_support=True, n_informative=3, random_state=1)
    fit = SparseRegressionMixture("auto").fit(data.X, data.y)
    # There are six slopes, two intercepts, two noise levels and a weight.
    price_of_columns = fit.log_likelihood_ - fit.selection_["score"][1] - 11 * math.log(200) / 2
    assert fit.n_components_ == 2
    assert price_of_columns < 1.5 * math.log(math.comb(300, 3))


def test_masked_columns_are_tried_at_a_lower_bar_and_in_rounds():
    assert scores_on(one_regression, "nearly collinear", 6)["error"] < 0.1


def test_without_a_penalty_the_search_goes_on_until_distinct_starts_repeat_the_best_maximum():
    data = make_regression_mixture(150, 3, n_informative=2, weights=(0.3, 0.3, 0.2, 0.2), signal=4, random_state=23)
    assert SparseRegressionMixture(4, penalty=None).fit(data.X, data.y).log_likelihood_ > -308
