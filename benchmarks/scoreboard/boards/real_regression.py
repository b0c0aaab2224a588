"""One regression on real sets: R² over five folds, beside that of a tuned lasso and a tuned ridge."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import regem
from benchmarks.scoreboard.cases import Case, Request, Scores, Trial
from benchmarks.scoreboard.scores import held_out_r2, peer_r2, remembered
from benchmarks.scoreboard.sets import RealSet, regressions

CASES = 1


def score(data: RealSet, trial: Trial) -> Scores:
    trial.note = data.shape
    X, y = data.numbers(), data.roles["y"].to_numpy(float)
    groups = data.roles["group"].factorize()[0] if "group" in data.roles else None
    trials = data.roles["trials"].to_numpy() if "trials" in data.roles else None
    if X.ndim == 3:
        model = regem.LowRankRegressionMixture(1)
    else:
        model = regem.SparseRegressionMixture(1, family="gaussian" if trials is None else "binomial")

    def predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        given = {name: values[train] for name, values in (("groups", groups), ("trials", trials)) if values is not None}
        return trial.timed(model.fit, X[train], y[train], **given).predict(X[test])

    rate = y if trials is None else y / trials
    peers = {peer: remembered(peer_r2)(peer, X, rate, groups, trial.seed) for peer in ("lasso", "ridge")}
    return {"R²": held_out_r2(predict, rate, groups, trial.seed), **peers}


def cases(request: Request) -> Iterator[Case]:
    sets = regressions(request.sets)
    return (Case(data.name, seed, partial(score, data), data) for data in sets for seed in request.seeds)
