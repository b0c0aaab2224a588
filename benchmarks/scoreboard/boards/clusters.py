"""Simulated clusters: the adjusted Rand index with their number given and with "auto", beside that of k-means."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import adjusted_rand_score

import regem
from benchmarks.scoreboard import draws
from benchmarks.scoreboard.cases import Case, Request, Scores, Trial
from benchmarks.scoreboard.draws import Real, Whole
from benchmarks.scoreboard.scores import k_means

CASES = 6


@dataclass(frozen=True)
class Clusters:
    clusters: Whole = (2, 4)
    rows: Whole = (30, 150)  # For each cluster.
    columns: Whole = (50, 1500)
    markers: Whole = (3, 12)  # Of each cluster.
    separation: Real = (5.0, 8.0)  # Between two means, in standard deviations.
    smallest: Real = 0.0
    correlation: Real = 0.0
    factors: Whole = 0
    noise: str = "normal"
    spreads: Real = 1.0  # The widest cluster's standard deviation over the narrowest one's.
    units: Real = 0.0  # The standard deviation of the logarithms of the columns' units.
    depth: Real = 0.0  # Above 0, the entries are counts, and this is the spread of the rows' log totals.
    coins: Whole = 0  # Further 0/1 columns, unrelated to the clusters.
    outliers: Real = 0.0
    holes: Real = 0.0


KINDS = {
    "plain": Clusters(),
    "narrow": Clusters(columns=(4, 12), markers=(1, 2)),
    "few rows": Clusters(rows=(10, 25), markers=(10, 40), separation=(7.0, 12.0), columns=(200, 3000)),
    "overlapping": Clusters(separation=(3.0, 4.5), columns=(20, 300), rows=(100, 200)),
    "wide": Clusters(columns=(3000, 8000), rows=(50, 100)),
    "many weak markers": Clusters(markers=(50, 150), columns=(600, 2000), separation=(6.0, 9.0)),
    "many clusters": Clusters(clusters=(6, 10), rows=(30, 60), columns=(150, 500), separation=(7.0, 10.0)),
    "small cluster": Clusters(smallest=(0.03, 0.08), rows=(100, 200), separation=(7.0, 10.0)),
    "correlated": Clusters(correlation=(0.5, 0.9)),
    "factors": Clusters(factors=(1, 8)),
    "raw units": Clusters(units=(0.5, 2.0)),
    "unequal spreads": Clusters(spreads=(2.0, 5.0), columns=(5, 50), markers=(1, 4)),
    "heavy tails": Clusters(noise="heavy", separation=(7.0, 10.0)),
    "skewed": Clusters(noise="skewed"),
    "counts": Clusters(depth=(0.3, 0.8), markers=(15, 40), columns=(300, 1500), separation=(12.0, 18.0)),
    "0/1 columns beside": Clusters(coins=(1, 5), columns=(8, 300)),
    "outliers": Clusters(outliers=(0.003, 0.03)),
    "holes": Clusters(holes=(0.05, 0.3), separation=(6.0, 9.0)),
}


def draw(rng: np.random.Generator, design: Clusters) -> tuple[np.ndarray, np.ndarray]:
    """X and each row's cluster."""
    shape = (design.clusters * design.rows, design.columns)
    labels = rng.choice(design.clusters, shape[0], p=draws.shares(rng, design.clusters, design.smallest))
    if design.noise == "normal":
        X = draws.columns(rng, *shape, design.correlation, design.factors)
    else:
        X = draws.noise(rng, design.noise, shape)
    means = np.zeros((design.clusters, design.columns))
    for mean, own in zip(means, np.array_split(rng.permutation(design.columns), design.clusters), strict=True):
        mean[own] = draws.sparse_vector(rng, len(own), design.markers) * design.separation / np.sqrt(2)
    X = X * design.spreads ** np.linspace(-0.5, 0.5, design.clusters)[labels, None] + means[labels]
    if design.depth:
        log_means = X / 2 + rng.normal(1, 1.2, design.columns) + rng.normal(0, design.depth, (len(X), 1))
        return rng.poisson(np.exp(log_means)), labels
    X[draws.some(rng, len(X), design.outliers)] *= 30
    X = np.c_[X * rng.lognormal(0, design.units, design.columns), rng.integers(2, size=(len(X), design.coins))]
    return draws.with_holes(rng, X, design.holes), labels


def score(design: Clusters, trial: Trial) -> Scores:
    design = draws.settled(design, trial.rng)
    X, labels = draw(trial.rng, design)
    trial.note = f"{len(X)} × {X.shape[1]}, {design.clusters} clusters {design.separation:.1f} apart"
    given, auto = (trial.timed(regem.SparseGaussianMixture(number).fit, X) for number in (design.clusters, "auto"))
    return {
        "given": adjusted_rand_score(labels, given.labels_),
        "auto": adjusted_rand_score(labels, auto.labels_),
        "right number": auto.n_components_ == design.clusters,
        "k-means": adjusted_rand_score(labels, k_means(X, design.clusters)),
    }


def cases(request: Request) -> Iterator[Case]:
    return request.each(KINDS, score)
