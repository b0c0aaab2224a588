"""Whether "auto" finds the number of regressions, and answers 1 for one population that is not a Gaussian line."""

from collections.abc import Iterator
from functools import partial

import regem
from benchmarks.scoreboard.cases import Case, Request, Scores, Trial
from benchmarks.scoreboard.draws import Regression, regression

CASES = 3
Several = partial(Regression, columns=(5, 500))
One = partial(Regression, components=1, rows=(100, 800), columns=(2, 500), slopes=(1, 6), signal=(1.0, 5.0))
SHORT = {"rows": (50, 120), "columns": (50, 1000)}
POISSON = {"family": "poisson", "signal": (0.5, 1.0), "intercept": (1.0, 2.5)}
KINDS = {
    "two": Several(),
    "two, few rows": Several(rows=(35, 70)),
    "two, faint": Several(signal=(1.2, 2.5), rows=(150, 400)),
    "two, common effects": Several(common=(5, 10), slopes=(1, 2)),
    "two, parallel": Several(common=(2, 6), relation="parallel", shift=(4.0, 8.0)),
    "two, small table": Several(common=(1, 2), relation="parallel", shift=(5.0, 8.0), rows=(25, 40)),
    "two, one small": Several(smallest=(0.05, 0.15), rows=(200, 400)),
    "two, one small and far": Several(smallest=(0.03, 0.06), shift=(30.0, 80.0), rows=(200, 400)),
    "two, heavy tails": Several(noise="heavy"),
    "two, outliers": Several(outliers_in_y=(0.005, 0.03)),
    "two, subjects": Several(visits=(3, 8)),
    "two, holes": Several(holes=(0.05, 0.25), correlation=(0.5, 0.85)),
    "two, gates": Several(gate=(1.5, 3.0), options={"gating_features": [0]}),
    "two, counts": Several(**POISSON),
    "three or four": Several(components=(3, 4), rows=(100, 200), columns=(5, 200)),
    "one": One(),
    "one, small table": One(rows=(25, 70)),
    "one, dense": One(slopes=(30, 100), columns=(100, 400), rows=(100, 300)),
    "one, skewed": One(noise="skewed"),
    "one, skewed, few rows": One(noise="skewed", **SHORT),
    "one, skewed, long": One(noise="skewed", rows=(3000, 8000), columns=(2, 30)),
    "one, heavy tails": One(noise="heavy"),
    "one, flat noise": One(noise="flat"),
    "one, contaminated": One(noise="contaminated"),
    "one, curved": One(curvature=(0.5, 2.0)),
    "one, curved, few rows": One(curvature=(0.5, 2.0), **SHORT),
    "one, heteroscedastic": One(heteroscedasticity=(0.3, 0.9)),
    "one, capped": One(capped=(0.1, 0.5)),
    "one, rounded": One(rounding=(2.0, 4.0)),
    "one, outliers in y": One(outliers_in_y=(0.005, 0.04)),
    "one, outliers in X": One(outliers_in_x=(0.003, 0.02)),
    "one, rare 0/1 columns": One(features="rare", noise="heavy", columns=(200, 1500), rows=(100, 300)),
    "one, holes": One(holes=(0.1, 0.4), correlation=(0.3, 0.85), signal=(3.0, 10.0)),
    "one, copied rows": One(copies=(2, 3), rows=(50, 200)),
    "one, a rare, large effect": One(rare_effect=(10.0, 40.0)),
    "one, subjects' own levels": One(visits=(4, 10), subject_spread=(1.0, 3.0)),
    "one, overdispersed counts": One(**POISSON, overdispersion=(0.3, 0.9)),
    "one, overdispersed shares": One(family="binomial", trials=(10, 50), signal=(0.5, 1.5), overdispersion=(0.4, 1.0)),
}


def score(design: Regression, trial: Trial) -> Scores:
    data = regression(trial.rng, design)
    trial.note = str(data)
    model = regem.SparseRegressionMixture("auto", family=design.family, **design.options)
    excess = trial.timed(model.fit, data.X, data.y, **data.arguments).n_components_ - len(data.coef)
    return {"right": excess == 0, "too many": excess > 0, "too few": excess < 0}


def cases(request: Request) -> Iterator[Case]:
    return request.each(KINDS, score)
