"""Subgroups planted in real columns: whether "auto" finds their number, and the error of the slopes that it gives."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

import regem
from benchmarks.measures import relative_error
from benchmarks.scoreboard.cases import Case, Request, Scores, Trial
from benchmarks.scoreboard.draws import Regression, regression
from benchmarks.scoreboard.sets import RealSet

CASES = 1
# A set needs this many rows and columns. Each case draws at most this many of them.
LEAST, MOST = (100, 10), (500, 1000)
KINDS = {
    "none": Regression(components=1),
    "own columns": Regression(slopes=(2, 5)),
    "two slopes differ": Regression(common=(4, 10), slopes=1),
    "the intercept differs": Regression(common=(4, 10), relation="parallel", shift=(4.0, 7.0)),
    "dense common part": Regression(common=MOST[1], slopes=1),
}


def score(design: Regression, source: RealSet, trial: Trial) -> Scores:
    rng = np.random.default_rng([trial.rng.integers(2**32), *source.name.encode()])
    X = SimpleImputer().fit_transform(rng.permutation(source.numbers())[: MOST[0]])
    X = scale(X[:, rng.permutation(np.flatnonzero(np.ptp(X, axis=0)))[: MOST[1]]])
    data = regression(rng, design, X=X)
    trial.note = f"{source.name}, {data}"
    model = trial.timed(regem.SparseRegressionMixture("auto").fit, data.X, data.y)
    scores = {"right number": model.n_components_ == len(data.coef), "error": relative_error(data.coef, model.coef_)}
    return scores | ({"ARI": adjusted_rand_score(data.labels, model.labels_)} if len(data.coef) > 1 else {})


def cases(request: Request) -> Iterator[Case]:
    sets = [data for data in request.sets if data.X.ndim == 2 and np.all(np.greater_equal(data.X.shape, LEAST))]
    for kind, design in KINDS.items():
        yield from (Case(kind, seed, partial(score, design, data), data) for data in sets for seed in request.seeds)
