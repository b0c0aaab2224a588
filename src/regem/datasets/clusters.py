"""Simulated clusters that differ in a few of many columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.datasets.draws import add_factors


class SparseClustersData(NamedTuple):
    """A table X (n, p), each row's cluster, the clusters' means (K, p), and a mask of the columns where they differ."""

    X: Array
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
