"""The manual's accuracy tables. Each function gives the text that stands between one pair of markers."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

import regem
from benchmarks import regression
from benchmarks.harness import UnavailableError
from benchmarks.measures import relative_error
from benchmarks.scoreboard import report
from benchmarks.scoreboard.boards import intervals, low_rank, mixtures, real_clusters, real_regression
from benchmarks.scoreboard.cases import Case, Request, Scores, Trial, run
from benchmarks.scoreboard.draws import with_holes
from benchmarks.scoreboard.maxima import maxima_beside_flexmix
from benchmarks.scoreboard.scores import oracle_error
from benchmarks.scoreboard.sets import RealSet, regressions
from regem.datasets import make_low_rank_mixture, make_regression_mixture
from regem.paper import experiments
from regem.paper.problems import N_ITER, PROBLEMS

markdown = partial(report.markdown, aligned=False)

MIXTURES = {
    "opposite regressions": regression.symmetric,
    "the same, on few rows": partial(regression.symmetric, n_rows=200),
    "two on the same five columns": regression.small,
    "two, with correlated columns": regression.two,
    "the same, on fewer rows": partial(regression.two, n_rows=150),
    "the same, on fewer still": partial(regression.two, n_rows=100),
    "three": regression.three,
    "four": lambda seed: make_regression_mixture(600, 300, weights=(0.3, 0.25, 0.25, 0.2), random_state=seed),
}
# A real set with a smaller share of holes counts as complete, and a complete wide one has this share hidden.
LEAST_HOLES, HIDDEN = 0.01, 0.2


def measured(cases: Iterable[Case]) -> pd.DataFrame:
    """A row for each case, with its scores. A case that raises stops the table, which would flatter without it."""
    outcomes = list(map(run, cases))
    if failures := report.errors(outcomes, "the working tree"):
        raise UnavailableError(f"has cases that raise:\n{failures}")
    if not outcomes:
        raise UnavailableError("needs a real set of its kind from --data")
    return pd.DataFrame({"kind": one.kind, "seed": one.seed, "shape": one.note, **one.scores} for one in outcomes)


def accuracy(request: Request) -> str:
    def score(draw: Callable, trial: Trial) -> Scores:
        data = draw(trial.seed)
        trial.note = "{} × {:,}".format(*data.X.shape)
        oracle = oracle_error(data.X, data.y, data.coef, data.labels)
        return {"error": relative_error(data.coef, regression.ours(data)), "oracle": oracle}

    rows = [
        {
            "problem": kind,
            "rows × columns": shape,
            "error, times that of the truth-told fit": f"{part.error.median() / part.oracle.median():.2f}",
            "solved": f"{np.mean(part.error < mixtures.SOLVED):.0%}",
        }
        for (kind, shape), part in measured(request.each(MIXTURES, score)).groupby(["kind", "shape"], sort=False)
    ]
    return f"Each row has {len(request.seeds)} seeds.\n\n{markdown(rows)}"


def coverage(request: Request) -> str:
    rows = []
    for (kind, shape), part in measured(intervals.cases(request)).groupby(["kind", "shape"], sort=False):
        means = part.drop(columns=["kind", "seed", "shape"]).mean().map("{:.3f}".format)
        means["false discovery rate"] += f" ± {part['false discovery rate'].sem():.3f}"
        rows.append({"setting": kind, "X": shape, **means})
    return f"Each row has {len(request.seeds)} seeds.\n\n{markdown(rows)}"


def matrix_rows(request: Request) -> str:
    def score(n_rows: int, trial: Trial) -> Scores:
        data = make_low_rank_mixture(n_rows, (30, 30), rank=3, symmetric=True, random_state=trial.seed)
        fits = {told: regem.LowRankRegressionMixture(symmetric=told).fit(data.X, data.y) for told in (True, False)}
        return {f"`symmetric={told}`": relative_error(data.coef, fit.coef_) for told, fit in fits.items()}

    rows, sizes = [], {f"{n_rows:,}": n_rows for n_rows in (500, 600, 800, 1500)}
    for kind, part in measured(request.each(sizes, score)).groupby("kind", sort=False):
        rows.append({"rows": kind})
        for option, errors in part.filter(like="symmetric").items():
            found = errors[errors < low_rank.SOLVED]
            rows[-1][f"found, {option}"] = f"{len(found)} of {len(errors)}"
            rows[-1][f"error, {option}"] = f"{found.median():.2f}" if len(found) else ""
    return markdown(rows)


def resampling(request: Request) -> str:
    steps = experiments.resampling(PROBLEMS, len(request.seeds), request.seeds.start)
    rows = []
    for model, part in steps[steps.step == N_ITER].groupby("model", sort=False):
        medians = part.groupby("algorithm", sort=False)[["estimation_error", "bound"]].median()
        cells = {**medians.estimation_error, "the bound, T·n rows": medians.bound[experiments.FRESH_ROWS]}
        figures = {title: f"{value:#.2g}".rstrip(".") for title, value in cells.items()}
        rows.append({f"median error after {N_ITER} steps": model, **figures})
    return markdown(rows)


def real_holes(request: Request) -> str:
    def score(data: RealSet, trial: Trial) -> Scores:
        X = data.numbers()
        if hide := np.isnan(X).mean() < LEAST_HOLES:
            X = with_holes(trial.rng, X, HIDDEN)
        scores = real_regression.score(replace(data, X=X), trial)
        trial.note = data.shape
        return {**scores, "holes": np.isnan(X).mean(), "hidden": hide}

    def suits(X: np.ndarray) -> bool:
        return X.ndim == 2 and (np.isnan(X).mean() >= LEAST_HOLES or X.shape[1] > len(X))

    sets = {data.name: data for data in regressions(request.sets) if suits(data.numbers())}
    rows = [
        {
            "data": name,
            "rows × columns": shape,
            "missing": f"{means['holes']:.1%}" + ", hidden at random" * bool(means["hidden"]),
            "regem": f"{means['R²']:.3f}",
            "mean filling and lasso": f"{means['lasso']:.3f}",
        }
        for (name, shape), means in measured(request.each(sets, score)).groupby(["kind", "shape"]).mean().iterrows()
    ]
    method = (
        f"Held-out $R^2$ over five folds, which keep a group's rows together; the mean of {len(request.seeds)} seeds."
    )
    return f"{method}\n\n{markdown(rows)}"


def real_matrices(request: Request) -> str:
    results = measured(case for case in real_regression.cases(request) if case.data.X.ndim == 3)
    titles = {"R²": "`LowRankRegressionMixture(1)`", "lasso": "`LassoCV`", "ridge": "`RidgeCV`"}
    rows = [
        {"data": one["kind"], "seed": one["seed"], **{title: f"{one[name]:.2f}" for name, title in titles.items()}}
        for one in results.to_dict("records")
    ]
    return (
        f"Held-out $R^2$ over the five folds of each seed. The peers fit the standardised entries.\n\n{markdown(rows)}"
    )


def real_clusterings(request: Request) -> str:
    """Only the held-out sets, since the search was designed on the others."""
    titles = {"given": "regem", "auto": 'regem, `"auto"`', "k-means": "k-means"}
    titles["k-means, standardised"] = "k-means, standardised"
    rows = []

    def indices(means: pd.Series) -> dict[str, str]:
        return {title: f"{means[name]:.2f}" for name, title in titles.items()}

    results = measured(case for case in real_clusters.cases(replace(request, held_out=True)) if case.held_out)
    results = results.groupby(["kind", "shape"], sort=False).mean()
    for (name, shape), means in results.iterrows():
        counts = {"classes": f"{means['classes']:.0f}", 'found by `"auto"`': f"{means['found']:.2g}"}
        rows.append({"data": name, "rows × features": shape, **counts, **indices(means)})
    rows.append({"data": f"**Mean of the {len(results)} sets**", **indices(results.mean())})
    return markdown(rows)


# The name in each table's marker, its function, and its default number of seeds.
TABLES: dict[str, tuple[Callable[[Request], str], int]] = {
    "accuracy": (accuracy, 40),
    "coverage": (coverage, 50),
    "matrix-rows": (matrix_rows, 30),
    "resampling": (resampling, 20),
    "maxima": (lambda request: markdown(maxima_beside_flexmix()), 1),
    "real-holes": (real_holes, 2),
    "real-matrices": (real_matrices, 3),
    "real-clusters": (real_clusterings, 1),
}
