"""The default regression mixture beside least squares told the truth: python -m benchmarks.accuracy"""

import warnings

import numpy as np

from benchmarks.measures import relative_error
from benchmarks.regression import ours, small, symmetric, three, two

SEEDS = range(40)
SOLVED = 0.2
PROBLEMS = {
    "opposite regressions": symmetric,
    "the same, on few rows": lambda seed: symmetric(seed, 200),
    "two on the same five columns": small,
    "two, with correlated columns": two,
    "the same, on fewer rows": lambda seed: two(seed, 150),
    "three": three,
}


def told_the_truth(problem):
    coef = np.zeros_like(problem.coef)
    for k, beta in enumerate(problem.coef):
        rows, support = problem.labels == k, np.flatnonzero(beta)
        design = np.c_[problem.X[np.ix_(rows, support)], np.ones(rows.sum())]
        coef[k, support] = np.linalg.lstsq(design, problem.y[rows])[0][:-1]
    return coef


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| problem | rows × columns | error, times that of the truth-told fit | solved |\n|---|---|---|---|")
    for name, make in PROBLEMS.items():
        errors = np.array(
            [[relative_error(p.coef, fit(p)) for fit in (ours, told_the_truth)] for p in map(make, SEEDS)]
        )
        (n_rows, n_columns), (error, best) = make(0).X.shape, np.median(errors, axis=0)
        print(f"| {name} | {n_rows} × {n_columns:,} | {error / best:.2f} | {np.mean(errors[:, 0] < SOLVED):.0%} |")
