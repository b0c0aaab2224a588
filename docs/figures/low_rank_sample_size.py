"""Print the table of docs/low-rank.md that shows how many rows two opposite components need."""

import sys
import warnings

import numpy as np

from regem import LowRankRegressionMixture
from regem.datasets import make_low_rank_mixture

SEEDS = range(1000, 1100)
FOUND = 0.5


def error(n_rows, symmetric, seed):
    data = make_low_rank_mixture(n_rows, (30, 30), rank=3, symmetric=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):
        coef = LowRankRegressionMixture(symmetric=symmetric).fit(data.X, data.y).coef_
    return min(np.linalg.norm(coef - sign * data.coef) for sign in (1, -1)) / np.linalg.norm(data.coef)


for n_rows in map(int, sys.argv[1:] or (500, 600, 800, 1500)):
    cells = []
    for symmetric in (True, False):
        found = [value for seed in SEEDS if (value := error(n_rows, symmetric, seed)) < FOUND]
        cells += [f"{len(found)} of {len(SEEDS)}", f"{np.median(found):.2f}" if found else ""]
    print("|", " | ".join([f"{n_rows:,}", *cells]), "|", flush=True)
