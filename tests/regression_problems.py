"""Problems and measures that the tests of the regression mixture share."""

from itertools import permutations

import numpy as np

from benchmarks.scoreboard.cases import Trial


def two_lines(n_rows=300, n_columns=5, seed=0):
    """y = ±3·x₀ plus noise of 0.3."""
    rng = np.random.default_rng(seed)
    X, labels = rng.standard_normal((n_rows, n_columns)), rng.integers(2, size=n_rows)
    return X, (6 * labels - 3) * X[:, 0] + 0.3 * rng.standard_normal(n_rows), labels


def matched(estimate, truth):
    """The estimate with its components in the order that is closest to the truth."""
    return min((np.array(order) for order in permutations(estimate)), key=lambda rows: np.linalg.norm(rows - truth))


def relative_error(estimate, truth):
    return np.linalg.norm(matched(estimate, truth) - truth) / np.linalg.norm(truth)


def scores_on(board, kind, seed):
    """The scores of one case of the scoreboard."""
    return board.score(board.KINDS[kind], Trial(kind, seed))
