"""Mixtures of regressions, their number given. A case is solved if its error is within 0.2 of the oracle's."""

from collections.abc import Iterator

import numpy as np

import regem
from benchmarks.measures import relative_error
from benchmarks.scoreboard.cases import Case, Request, Scores, Trial
from benchmarks.scoreboard.draws import Regression, regression
from benchmarks.scoreboard.scores import oracle_error

CASES = 6
SOLVED = 0.2
KINDS = {
    "plain": Regression(),
    "narrow": Regression(components=(2, 3), columns=(2, 10), rows=(30, 300)),
    "few rows": Regression(rows=(35, 70)),
    "opposite": Regression(relation="opposite", rows=(50, 150)),
    "same columns": Regression(relation="same columns", rows=(40, 120), slopes=(4, 8)),
    "common effects": Regression(common=(5, 12), slopes=(1, 3), rows=(50, 200)),
    "common effects, few rows": Regression(common=(8, 12), slopes=1, rows=(55, 80), columns=(200, 1000)),
    "only the intercept differs": Regression(common=(5, 12), relation="parallel", shift=(4.0, 8.0), rows=(60, 150)),
    "faint": Regression(signal=(1.2, 2.5), rows=(150, 400)),
    "three components": Regression(components=3),
    "four components": Regression(components=4, rows=(100, 250), columns=(30, 500)),
    "small subgroup": Regression(smallest=(0.05, 0.15), rows=(200, 500)),
    "small subgroup, few rows": Regression(smallest=(0.05, 0.12), rows=(120, 250), slopes=(2, 4)),
    "small, far subgroup": Regression(smallest=(0.03, 0.06), shift=(30.0, 80.0), rows=(300, 600), slopes=(1, 3)),
    "dense": Regression(slopes=(15, 40), rows=(200, 400), columns=(60, 400), signal=(5.0, 9.0)),
    "dense, few rows": Regression(slopes=(12, 25), rows=(100, 180), columns=(60, 300), signal=(5.0, 9.0)),
    "correlated": Regression(components=(2, 3), correlation=(0.8, 0.95), rows=(150, 300)),
    "correlated, wide": Regression(
        components=3, correlation=(0.7, 0.9), rows=(200, 350), columns=(1000, 2500), slopes=8
    ),
    "cancelling columns": Regression(relation="cancelling", correlation=(0.7, 0.9), slopes=(1, 3)),
    "factors": Regression(factors=(2, 10)),
    "rare 0/1 columns": Regression(features="rare", columns=(300, 2000)),
    "skewed columns": Regression(features="skewed"),
    "outliers in y": Regression(outliers_in_y=(0.005, 0.04)),
    "outliers in X": Regression(outliers_in_x=(0.003, 0.02)),
    "heavy tails": Regression(noise="heavy"),
    "holes": Regression(holes=(0.05, 0.3), correlation=(0.5, 0.85), rows=(150, 300)),
    "subjects": Regression(visits=(3, 8)),
    "weights": Regression(weighted=True),
    "gates": Regression(gate=(1.5, 3.0), options={"gating_features": [0]}),
    "copied rows": Regression(copies=(2, 3), columns=(30, 500)),
    "a rare, large effect": Regression(rare_effect=(15.0, 40.0)),
    "opposite, told so": Regression(relation="opposite", rows=(40, 120), options={"symmetric": True}),
    "no penalty": Regression(components=(2, 3), columns=(2, 8), options={"penalty": None}),
    "group penalty": Regression(relation="same columns", columns=(30, 300), options={"penalty": "group"}),
    "wide, holes": Regression(rows=(150, 250), columns=(2000, 4000), holes=(0.05, 0.2), correlation=(0.5, 0.85)),
    "long": Regression(components=(2, 3), rows=(1500, 4000), columns=(100, 600), signal=(1.5, 5.0)),
    "long, small subgroup": Regression(rows=(2000, 4000), columns=(100, 400), smallest=(0.02, 0.05)),
    "very long, tiny subgroup": Regression(rows=(10_000, 20_000), columns=(10, 40), smallest=(0.003, 0.01)),
    "wide": Regression(rows=(120, 300), columns=(3000, 8000)),
}


def score(design: Regression, trial: Trial) -> Scores:
    data = regression(trial.rng, design)
    trial.note = str(data)
    model = regem.SparseRegressionMixture(len(data.coef), **design.options)
    trial.timed(model.fit, data.X, data.y, **data.arguments)
    error = relative_error(data.coef, model.coef_)
    oracle = oracle_error(data.X_clean, data.y_clean, data.coef, data.labels)
    return {
        "solved": error < oracle + SOLVED,
        "error / oracle's": error / oracle,
        "false columns": np.sum(model.coef_.any(axis=0) & ~data.coef.any(axis=0)),
        "converged": model.converged_,
    }


def cases(request: Request) -> Iterator[Case]:
    return request.each(KINDS, score)
