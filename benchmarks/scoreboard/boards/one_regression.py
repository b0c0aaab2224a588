"""One regression, from sparse to dense: R² on 1,000 new rows, and the error of the slopes."""

from collections.abc import Iterator
from functools import partial

from sklearn.metrics import r2_score

import regem
from benchmarks.measures import relative_error
from benchmarks.scoreboard.cases import Case, Request, Scores, Trial
from benchmarks.scoreboard.draws import Regression, regression

CASES = 16
One = partial(Regression, components=1, rows=(80, 400), signal=(1.0, 4.0))
KINDS = {
    "sparse": One(),
    "sparse, faint": One(signal=(0.3, 0.8), slopes=(1, 4)),
    "sparse, few rows": One(rows=(25, 60), signal=(2.0, 6.0)),
    "10 to 30 slopes": One(slopes=(10, 30)),
    "dense": One(slopes=(50, 300), columns=(100, 600)),
    "dense, correlated": One(slopes=(30, 300), columns=(100, 600), correlation=(0.8, 0.98)),
    "dense, factors, few rows": One(slopes=(100, 1000), columns=(1000, 4000), factors=(3, 20), rows=(50, 100)),
    "sparse beside dense": One(common=(100, 300), slopes=(1, 4), columns=(200, 600), factors=(3, 10)),
    "dense, narrow": One(slopes=(5, 30), columns=(8, 40), rows=(60, 1000), correlation=(0.3, 0.9), signal=(0.5, 2.0)),
    "dense, long": One(slopes=(40, 200), columns=(100, 300), rows=(2000, 6000), signal=(0.5, 2.0)),
    "nearly collinear": One(correlation=(0.98, 0.999), columns=(50, 300), signal=(3.0, 20.0)),
    "cancelling columns": One(relation="cancelling", correlation=(0.8, 0.97), slopes=(1, 5), signal=(2.0, 5.0)),
    "rare 0/1 columns": One(features="rare", noise="heavy"),
    "skewed columns": One(features="skewed"),
    "heavy-tailed columns": One(features="heavy"),
    "heavy tails": One(noise="heavy"),
    "skewed noise": One(noise="skewed", signal=(0.7, 2.0)),
    "heteroscedastic": One(heteroscedasticity=(0.4, 1.0)),
    "outliers in y": One(outliers_in_y=(0.005, 0.08)),
    "outliers in X": One(outliers_in_x=(0.003, 0.03)),
    "a rare, large effect": One(rare_effect=(10.0, 40.0)),
    "copied rows": One(copies=(2, 3), rows=(50, 200)),
    "subjects' own levels": One(visits=(4, 10), subject_spread=(0.5, 2.0)),
}


def score(design: Regression, trial: Trial) -> Scores:
    data = regression(trial.rng, design, n_new=1000)
    trial.note = str(data)
    model = trial.timed(regem.SparseRegressionMixture(1).fit, data.X, data.y, **data.arguments)
    return {
        "R²": r2_score(data.y_new, model.predict(data.X_new)),
        "error": relative_error(data.coef, model.coef_),
        "columns / true": max(model.support_.sum(), 1) / (data.coef != 0).sum(),
    }


def cases(request: Request) -> Iterator[Case]:
    return request.each(KINDS, score)
