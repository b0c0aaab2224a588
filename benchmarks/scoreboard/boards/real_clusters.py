"""Real sets with known classes: the adjusted Rand index with their number given and with "auto", beside k-means."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import skew
from sklearn.metrics import adjusted_rand_score

import regem
from benchmarks.scoreboard.cases import Case, Request, Scores, Trial
from benchmarks.scoreboard.scores import k_means, remembered
from benchmarks.scoreboard.sets import RealSet, clusterings

CASES = 1


def are_intensities(X: np.ndarray) -> bool:
    """Whether a wide table is positive, fractional and very skewed, so that its user would take logarithms."""
    return X.shape[1] > len(X) and X.min() > 0 and np.any(X % 1) and skew(X, axis=None) > 3


def takes_text() -> bool:
    """Whether this commit clusters text columns. One that does not tells its user to code them as 0/1 columns."""
    try:
        regem.SparseGaussianMixture(1).fit(pd.DataFrame({"a": list("xxyy") * 5, "b": list("xy") * 10}))
    except ValueError:
        return False
    return True


def score(data: RealSet, trial: Trial) -> Scores:
    X, numbers, labels = data.X, data.numbers(), data.roles["label"].factorize()[0]
    trial.note, n_classes = data.shape, int(labels.max()) + 1
    if are_intensities(numbers):
        X = numbers = np.log(numbers)
        trial.note += ", logged"
    elif isinstance(X, pd.DataFrame) and X.select_dtypes("number").shape != X.shape and not takes_text():
        X = numbers
        trial.note += ", text as 0/1"
    models = (regem.SparseGaussianMixture(number, random_state=trial.seed) for number in (n_classes, "auto"))
    given, auto = (trial.timed(model.fit, X) for model in models)
    found = {
        "given": given.labels_,
        "auto": auto.labels_,
        "k-means": remembered(k_means)(numbers, n_classes),
        "k-means, standardised": remembered(k_means)(numbers, n_classes, standardise=True),
    }
    scores = {name: adjusted_rand_score(labels, clusters) for name, clusters in found.items()}
    return {**scores, "classes": n_classes, "found": auto.n_components_}


def cases(request: Request) -> Iterator[Case]:
    sets = clusterings(request.sets)
    return (Case(data.name, seed, partial(score, data), data) for data in sets for seed in request.seeds)
