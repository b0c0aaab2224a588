import runpy
from pathlib import Path

import numpy as np

EXAMPLE = Path(__file__).parents[2] / "examples" / "censored_regression.py"


def test_a_users_own_model_and_penalty_find_the_support():
    example = runpy.run_path(str(EXAMPLE))
    result, truth = example["result"], example["truth"]
    assert result.solved.all()
    assert result.coef.min() == 0
    assert np.flatnonzero(result.coef > 0.1).tolist() == [0, 1, 2]
    assert result.distances(truth)[-1] < 0.2 * np.linalg.norm(truth)
