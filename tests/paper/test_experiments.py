from dataclasses import replace

import numpy as np
import pytest

from regem.paper import experiments
from regem.paper.problems import KAPPA, N_ITER, PROBLEMS

GAUSSIAN, SPARSE, LOW_RANK, MISSING = PROBLEMS
# The low-rank problem with enough rows for a steady descent.
EASY_LOW_RANK = replace(LOW_RANK, n_rows=600, dimension=10)


@pytest.mark.parametrize("problem", [GAUSSIAN, SPARSE, EASY_LOW_RANK, MISSING], ids=lambda problem: problem.name)
def test_the_optimisation_error_falls_geometrically_below_the_estimation_error(problem):
    table = experiments.convergence([problem], 1)
    errors = table["optimization_error"].to_numpy()
    assert table["estimation_error"][0] == pytest.approx(0.5)
    assert (errors[2:] / errors[1:-1]).max() < KAPPA + 0.05
    assert errors[-1] < table["estimation_error"].iloc[-1] / 50


@pytest.mark.parametrize("problem", [GAUSSIAN, SPARSE], ids=lambda problem: problem.name)
def test_the_rate_curves_coincide_across_dimensions_and_fall_as_a_square_root(problem):
    table = experiments.rates([replace(problem, rescaled_sizes=(10, 40))], 12)
    errors = table.pivot_table("estimation_error", "rescaled_size", "dimension", aggfunc="mean")
    assert (errors.max(axis=1) / errors.min(axis=1)).max() < 1.25
    np.testing.assert_allclose(errors.loc[10] / errors.loc[40], 2, rtol=0.25)


def test_resampling_costs_accuracy_unless_it_gets_more_rows():
    table = experiments.resampling([SPARSE], 3)
    last = table[table["step"] == N_ITER].groupby("algorithm")["estimation_error"].median()
    assert last[experiments.SPLIT_ROWS] > 1.5 * last[experiments.ALL_ROWS]
    assert last[experiments.FRESH_ROWS] == pytest.approx(last[experiments.ALL_ROWS], rel=0.3)
    assert set(table["rows_per_step"]) == {500, 71}
