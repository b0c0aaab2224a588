"""The ways in: prediction, the command line from file to report, and the first call in a new process."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

from benchmarks.clustering import raw_units
from benchmarks.harness import Case, Measure, Timed
from benchmarks.measures import error_at_most
from benchmarks.regression import two
from regem import MissingCovariateRegression, SparseGaussianMixture, SparseRegressionMixture
from regem.datasets import make_missing_covariates, make_regression_mixture, make_sparse_clusters

# A model is fitted to the first of these numbers of rows, and applied to the second.
TRAINING_ROWS, NEW_ROWS = 1000, 20_000

FIRST_CALL = """
import numpy as np, regem
np.save("coef.npy", regem.SparseRegressionMixture().fit(np.load("X.npy"), np.load("y.npy")).coef_)
"""


def with_model(make, estimator, seed):
    data = make(TRAINING_ROWS + NEW_ROWS, 500, random_state=seed)
    old, new = slice(TRAINING_ROWS), slice(TRAINING_ROWS, None)
    fields = {name: values[new] for name, values in data._asdict().items() if len(values) == len(data.X)}
    return SimpleNamespace(**fields, model=estimator.fit(data.X[old], data.y[old] if "y" in fields else None))


def agreement(problem, labels):
    """The share of the rows that are in their true one of two components."""
    return max(np.mean(labels == problem.labels), np.mean(labels != problem.labels))


def covered(problem, quantiles):
    return np.mean((quantiles[:, 0] <= problem.y) & (problem.y <= quantiles[:, 1]))


def in_folder(make, seed):
    data, folder = make(seed), tempfile.TemporaryDirectory()
    table = pd.DataFrame(data.X).add_prefix("x")
    np.save(Path(folder.name, "X.npy"), data.X)
    if hasattr(data, "y"):
        table.insert(0, "y", data.y)
        np.save(Path(folder.name, "y.npy"), data.y)
    table.to_csv(Path(folder.name, "table.csv"), index=False, float_format="%.6g")
    return SimpleNamespace(**data._asdict(), folder=folder)


def python(problem, *arguments):
    """The output and the time of a new Python process, with one thread, in the problem's folder."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, *arguments], cwd=problem.folder.name, env=environment)
    return Timed(output, time.perf_counter() - start, math.nan)


def command(problem, *arguments):
    options = ("table.csv", "--out", "results", "--overwrite", "--json", "--quiet")
    run = python(problem, "-m", "regem", *arguments, *options)
    return run._replace(answer=json.loads(run.answer)["selected"])


def selection_f1(problem, names):
    true = np.flatnonzero(problem.support if hasattr(problem, "support") else problem.coef.any(axis=0))
    return 2 * len({f"x{j}" for j in true} & set(names)) / (len(true) + len(names))


def first_call(problem):
    return python(problem, "-c", FIRST_CALL)._replace(answer=np.load(Path(problem.folder.name, "coef.npy")))


regressions = partial(with_model, make_regression_mixture, SparseRegressionMixture())
AGREEMENT = Measure("agreement", agreement, at_least=0.85)
SELECTION = Measure("F1 of the columns", selection_f1, at_least=0.8)

CASES = [
    Case(
        "posterior of regressions", regressions, lambda new: new.model.posterior(new.X, new.y).argmax(axis=1), AGREEMENT
    ),
    Case(
        "quantiles of regressions",
        regressions,
        lambda new: new.model.predict_quantiles(new.X, [0.05, 0.95]),
        Measure("90% coverage", covered, at_least=0.87, at_most=0.93),
    ),
    Case(
        "prediction of clusters",
        partial(with_model, make_sparse_clusters, SparseGaussianMixture()),
        lambda new: new.model.predict(new.X),
        AGREEMENT,
    ),
    Case(
        "prediction with holes",
        partial(with_model, make_missing_covariates, MissingCovariateRegression()),
        lambda new: new.model.predict(new.X),
        Measure("R²", lambda new, mean: 1 - np.var(new.y - mean) / np.var(new.y), at_least=0.8),
    ),
    Case(
        "regem regress, from CSV to report",
        partial(in_folder, two),
        lambda problem: command(problem, "regress", "--target", "y"),
        SELECTION,
        seeds=1,
    ),
    Case(
        "regem cluster, from CSV to report",
        partial(in_folder, raw_units),
        lambda problem: command(problem, "cluster"),
        SELECTION,
        seeds=1,
    ),
    Case(
        "first fit in a new process",
        partial(in_folder, two),
        first_call,
        error_at_most(0.1),
        seeds=2,
        baseline=("importing sklearn.mixture", lambda problem: python(problem, "-c", "import sklearn.mixture")),
    ),
]
