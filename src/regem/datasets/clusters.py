"""Simulated clusters that differ in a few of many columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from regem.arrays import Array
from regem.datasets.draws import add_factors


class SparseClustersData(NamedTuple):
    """A table X (n, p), each row's cluster, the clusters' means (K, p), and a mask of the columns where they differ."""

    X: Any
    labels: Array
    means: Array
    support: Array


def make_sparse_clusters(
    n_samples: int = 200,
    n_features: int = 500,
    n_components: int = 2,
    *,
    n_markers: int = 5,
    separation: float = 6.0,
    weights: Sequence[float] | None = None,
    n_factors: int = 0,
    shared_variance: float = 0.4,
    unit_spread: float = 0.0,
    random_state: int | np.random.Generator | None = 0,
) -> SparseClustersData:
    """Draw Gaussian clusters, each of which is raised or lowered in a few marker columns of its own.

    Parameters
    ----------
    n_samples, n_features, n_components : int
        The numbers of rows, columns and clusters.
    n_markers : int
        The marker columns of each cluster.
    separation : float
        The distance between any two clusters' means, in standard deviations of a column's noise.
    weights : sequence of float, optional
        The clusters' relative sizes; equal by default.
    n_factors : int
        The number of hidden factors that make the columns correlate.
    shared_variance : float
        The share of each column's noise variance that the factors hold.
    unit_spread : float
        The standard deviation of the logarithms of the columns' units; 0 gives all columns one unit.
    random_state : int, Generator or None
        The seed.

    Returns
    -------
    SparseClustersData
        With the fields `X`, `labels`, `means` and `support`.
    """
    if n_markers * n_components > n_features:
        raise ValueError(f"{n_components} clusters of {n_markers} markers each do not fit in {n_features} features.")
    shares = np.ones(n_components) if weights is None else np.asarray(weights, dtype=float)
    if shares.shape != (n_components,):
        raise ValueError(f"weights needs one value for each of the {n_components} clusters.")
    rng = np.random.default_rng(random_state)
    markers = rng.permutation(n_features)[: n_components * n_markers].reshape(n_components, n_markers)
    means = np.zeros((n_components, n_features))
    shifts = np.sign(rng.standard_normal(markers.shape)) * separation / np.sqrt(2 * n_markers)
    np.put_along_axis(means, markers, shifts, axis=1)
    labels = rng.choice(n_components, n_samples, p=shares / shares.sum())
    X = rng.standard_normal((n_samples, n_features))
    if n_factors:
        add_factors(rng, X, n_factors, shared_variance)
    X[np.arange(n_samples)[:, None], markers[labels]] += shifts[labels]
    units = rng.lognormal(0, unit_spread, n_features)
    X *= units
    return SparseClustersData(X, labels, means * units, np.ptp(means, axis=0) > 0)


def make_count_clusters(
    n_samples: int = 300,
    n_features: int = 2000,
    n_components: int = 3,
    *,
    n_markers: int = 20,
    fold_change: float = 5.0,
    mean_count: float = 4.0,
    depth_spread: float = 0.5,
    random_state: int | np.random.Generator | None = 0,
) -> SparseClustersData:
    """Draw negative binomial counts, as of genes in cells, in which each cluster is raised in markers of its own.

    Parameters
    ----------
    n_samples, n_features, n_components : int
        The numbers of rows, columns and clusters.
    n_markers : int
        The marker columns of each cluster. They are among the more abundant half.
    fold_change : float
        What multiplies a marker's mean in its cluster.
    mean_count : float
        About the mean entry. The columns' means span several orders of size.
    depth_spread : float
        The standard deviation of the logarithms of the rows' depths, which are unrelated to the clusters.
    random_state : int, Generator or None
        The seed.

    Returns
    -------
    SparseClustersData
        With the fields `X`, `labels`, `means` (at depth 1) and `support`.
    """
    if 2 * n_markers * n_components > n_features:
        raise ValueError(f"{n_components} clusters of {n_markers} markers each do not fit in {n_features} features.")
    rng = np.random.default_rng(random_state)
    abundances = mean_count * rng.lognormal(-1.125, 1.5, n_features)
    markers = rng.permutation(np.argsort(abundances)[n_features // 2 :])[: n_components * n_markers]
    means = np.tile(abundances, (n_components, 1))
    means[np.arange(markers.size) // max(n_markers, 1), markers] *= fold_change
    labels, depths = rng.integers(n_components, size=n_samples), rng.lognormal(0, depth_spread, (n_samples, 1))
    X = rng.poisson(rng.gamma(5, depths * means[labels] / 5))
    return SparseClustersData(X, labels, means, np.ptp(means, axis=0) > 0)


def make_latent_classes(
    n_samples: int = 400,
    n_features: int = 30,
    n_components: int = 3,
    *,
    n_informative: int = 10,
    loyalty: float = 0.6,
    missing: float = 0.1,
    random_state: int | np.random.Generator | None = 0,
) -> SparseClustersData:
    """Draw a questionnaire with the answers "no", "maybe" and "yes", in whose first items each class has a favourite.

    Parameters
    ----------
    n_samples, n_features, n_components : int
        The numbers of rows, items and classes.
    n_informative : int
        The items in which the classes differ.
    loyalty : float
        The probability that a row gives its class's favourite answer. Otherwise it answers at random.
    missing : float
        The share of answers that are missing.
    random_state : int, Generator or None
        The seed.

    Returns
    -------
    SparseClustersData
        With the fields `X` (a dict of text columns, for ``pandas.DataFrame``), `labels`, `means`
        (the probabilities of "yes") and `support`.
    """
    rng, shape = np.random.default_rng(random_state), (n_samples, n_features)
    labels, support = rng.integers(n_components, size=n_samples), np.arange(n_features) < n_informative
    favourites = rng.permuted(np.tile(np.arange(max(n_components, 3))[:, None] % 3, n_features), axis=0)[:n_components]
    codes = np.where((rng.random(shape) < loyalty) & support, favourites[labels], rng.integers(3, size=shape))
    answers = np.array(["no", "maybe", "yes", None])[np.where(rng.random(shape) < missing, 3, codes)]
    X = {f"q{item}": column for item, column in enumerate(answers.T)}
    return SparseClustersData(X, labels, 1 / 3 + loyalty * support * ((favourites == 2) - 1 / 3), support)
