"""One regression on a table with holes: the slopes' error, R² on 500 new rows with holes, and that of `impute`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.metrics import r2_score

import regem
from benchmarks.measures import relative_error
from benchmarks.scoreboard.cases import Case, Request, Scores, Trial
from benchmarks.scoreboard.draws import Regression, regression

CASES = 10
Holes = partial(Regression, components=1, rows=(150, 600), correlation=(0.5, 0.9), holes=(0.1, 0.4))
LARGE = {"rows": (3000, 8000), "columns": (200, 600)}
KINDS = {
    "chained columns": Holes(),
    "independent columns": Holes(correlation=0.0),
    "factors": Holes(correlation=0.0, factors=(2, 20)),
    "few holes": Holes(holes=(0.001, 0.02)),
    "mostly holes": Holes(holes=(0.5, 0.7)),
    "few rows": Holes(rows=(50, 100)),
    "narrow": Holes(columns=(3, 15)),
    "a block of columns": Holes(pattern="block", holes=(0.6, 0.95), rows=(500, 2000), columns=(20, 150)),
    "holes that follow a column": Holes(pattern="by a column", columns=(5, 60)),
    "little noise": Holes(signal=(10.0, 40.0)),
    "dense": Holes(slopes=(30, 100), columns=(100, 400), factors=(2, 10)),
    "skewed columns": Holes(features="skewed"),
    "outliers": Holes(outliers_in_y=(0.005, 0.03), outliers_in_x=(0.002, 0.01)),
    "large": Holes(**LARGE),
    "large, factors": Holes(**LARGE, factors=(5, 40)),
}


def score(design: Regression, trial: Trial) -> Scores:
    data = regression(trial.rng, design, n_new=500)
    trial.note = f"{data}, {data.design.holes:.0%} holes"
    model, hidden = trial.timed(regem.MissingCovariateRegression().fit, data.X, data.y), np.isnan(data.X)
    return {
        "error": relative_error(data.coef, model.coef_),
        "R²": r2_score(data.y_new, model.predict(data.X_new)),
        "false columns": np.sum(model.support_ & (data.coef[0] == 0)),
        "R² of the filling": r2_score(data.X_clean[hidden], model.impute(data.X)[hidden]),
        "converged": model.converged_,
    }


def cases(request: Request) -> Iterator[Case]:
    return request.each(KINDS, score)
