"""Each problem here is solved only with the rule that its test names."""

import numpy as np
from regression_problems import relative_error, scores_on

from benchmarks.scoreboard.boards import low_rank
from regem import LowRankRegressionMixture
from regem.datasets import make_low_rank_mixture


def error_of_fit(data, **options):
    return relative_error(LowRankRegressionMixture(len(data.coef), **options).fit(data.X, data.y).coef_, data.coef)


def test_a_later_start_finds_what_the_first_misses():
    assert error_of_fit(make_low_rank_mixture(150, (8, 8), random_state=12), penalty="mcp") < 0.4


def test_the_search_for_opposite_components_outlasts_a_flat_beginning():
    data = make_low_rank_mixture(550, (30, 30), rank=3, symmetric=True, random_state=6)
    assert error_of_fit(data, symmetric=True, penalty="mcp") < 0.2


def test_message_passing_takes_shorter_steps_along_factors_of_the_entries():
    rng, data = np.random.default_rng(0), make_low_rank_mixture(400, (8, 8), random_state=0)
    X = data.X + np.tensordot(rng.normal(size=(400, 2)), rng.normal(size=(2, 8, 8)), 1)
    y = np.einsum("ijk,ijk->i", X, data.coef[data.labels]) + rng.normal(size=400)
    assert error_of_fit(data._replace(X=X, y=y), penalty="mcp") < 0.2


def test_a_fifth_of_the_rows_may_be_outliers():
    data = make_low_rank_mixture(500, (6, 8), random_state=1)
    data.y[:100] += np.random.default_rng(1).normal(0, 300, 100)
    assert error_of_fit(data) < 0.15


def test_scattered_outliers_are_no_subgroup():
    assert scores_on(low_rank, "many outliers in y", 1)["solved"]
