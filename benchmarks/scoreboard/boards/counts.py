"""Counts and proportions, the number of components given. A case is solved if its error is under 0.35."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import regem
from benchmarks.measures import relative_error
from benchmarks.scoreboard.cases import Case, Request, Scores, Trial
from benchmarks.scoreboard.draws import Regression, regression

CASES = 15
SOLVED = 0.35
Counts = partial(
    Regression, family="poisson", columns=(10, 500), slopes=(2, 5), signal=(0.6, 1.1), intercept=(1.0, 2.5)
)
Shares = partial(Counts, family="binomial", trials=(8, 40), signal=(1.2, 2.5), intercept=(-1.0, 0.5))
ONE = {"components": 1, "rows": (150, 600)}
KINDS = {
    "Poisson, one": Counts(**ONE),
    "Poisson, one, dense": Counts(**ONE, slopes=(20, 80), columns=(80, 300)),
    "Poisson, one, overdispersed": Counts(**ONE, overdispersion=(0.4, 1.0)),
    "Poisson, one, mostly zeros": Counts(**ONE, intercept=(-2.0, -0.5)),
    "Poisson, two": Counts(),
    "Poisson, two, few rows": Counts(rows=(40, 80)),
    "Poisson, two, small counts": Counts(intercept=(-0.5, 0.5), rows=(200, 400)),
    "Poisson, two, offset": Counts(exposure=(0.3, 1.0)),
    "Poisson, two, outliers": Counts(outliers_in_y=(0.003, 0.02)),
    "Poisson, two, holes": Counts(holes=(0.05, 0.2), correlation=(0.6, 0.85)),
    "Poisson, three": Counts(components=3, rows=(120, 250)),
    "binomial, two": Shares(),
    "binomial, two, few trials": Shares(trials=(3, 5), rows=(200, 400)),
    "binomial, two, subjects": Shares(visits=(3, 8)),
    "logistic": Shares(**ONE, trials=1),
    "logistic, rare events": Shares(**ONE, trials=1, intercept=(-4.5, -3.0)),
    "logistic, nearly separated": Shares(**ONE, trials=1, signal=(6.0, 12.0)),
}


def score(design: Regression, trial: Trial) -> Scores:
    data = regression(trial.rng, design)
    trial.note = str(data)
    model = regem.SparseRegressionMixture(len(data.coef), family=design.family)
    trial.timed(model.fit, data.X, data.y, **data.arguments)
    error = relative_error(data.coef, model.coef_)
    predicted = model.predict(data.X, trials=data.arguments.get("trials"), offset=data.arguments.get("offset"))
    return {
        "solved": error < SOLVED,
        "error": error,
        "false columns": np.sum(model.coef_.any(axis=0) & ~data.coef.any(axis=0)),
        "mean predicted / seen": predicted.mean() / data.y_clean.mean(),
    }


def cases(request: Request) -> Iterator[Case]:
    return request.each(KINDS, score)
