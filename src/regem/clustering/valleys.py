"""Tell clusters from cuts: between two real clusters the rows thin out, and along a cut they do not.

A better likelihood does not show this, since a mixture also fits one skewed or heavy-tailed population better than a
single Gaussian does.
"""

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtri

from regem.arrays import Array
from regem.clustering.partitions import PartitionScores

GRID_POINTS = 400
# A small cluster's variance on the line is shrunk toward the pooled one by this many rows.
PSEUDO_ROWS = 4


def valley_evidence(left: Array, right: Array) -> float:
    """The log-likelihood ratio Σ log f(x_i)/g(x_i) for two modes against one, from two clusters' positions on a line.

    f is the two Gaussians that fit the clusters, and g the nearest density with one mode: f with its valley and one of
    its peaks levelled. The two differ only there, so skew and heavy tails earn nothing.
    """
    sizes, means = np.array([len(left), len(right)]), np.array([left.mean(), right.mean()])
    squares = sizes * np.array([left.var(), right.var()])
    if means[1] <= means[0]:
        return 0.0
    variances = (squares + PSEUDO_ROWS * squares.sum() / sizes.sum()) / (sizes - 1 + PSEUDO_ROWS)
    spreads = np.maximum(np.sqrt(variances), (means[1] - means[0]) / GRID_POINTS)
    grid = np.linspace(means[0] - 3 * spreads[0], means[1] + 3 * spreads[1], GRID_POINTS)
    bumps = np.exp(-(((grid - means[:, None]) / spreads[:, None]) ** 2) / 2)
    # The added level, one row spread over the grid, keeps a lone row in a wide gap from undoing the evidence.
    density = sizes / spreads @ bumps + np.sqrt(2 * np.pi) / (grid[-1] - grid[0])
    dip = np.flatnonzero(np.diff(np.sign(np.diff(density))) > 0)
    if not len(dip):
        return 0.0
    ratios, positions = [], np.concatenate([left, right])
    for peak in (density[: dip[0] + 1].argmax(), dip[0] + density[dip[0] :].argmax()):
        levelled = np.r_[isotonic_regression(density[:peak]).x, isotonic_regression(density[peak:], increasing=False).x]
        ratios.append(np.interp(positions, grid, np.log(density / levelled)).sum())
    return float(min(ratios))


def weakest_valley(views: list[Array], labels: Array, covariates: Array) -> float:
    """The least `valley_evidence` between a cluster and its nearest neighbour.

    Each pair is judged on its discriminant line, in the set of whitened points where the two lie farthest apart.
    """
    n_clusters = labels.max() + 1
    members = np.eye(n_clusters)[labels]
    scores, distances, gaps = [], [], []
    effects = _covariate_fit(members, covariates) if covariates.shape[1] else None
    for points in views:
        # What whitening added to smooth over the gaps of discrete columns is put in as noise, so a gap is no valley.
        smoothing = np.eye(points.shape[1]) - points.T @ points / len(points)
        if effects is not None:
            points = points - covariates @ (effects @ points)
        means = PartitionScores.of(points, labels[None], n_clusters).means[0]
        residuals = points - means[labels]
        slopes = np.linalg.solve(residuals.T @ residuals / len(points) + smoothing, means.T)
        scores.append(points @ slopes)
        distances.append(_squared_distances(means @ slopes))
        gaps.append(_squared_distances(slopes.T @ smoothing @ slopes))
    best, apart = np.argmax(distances, axis=0), np.max(distances, axis=0) + np.diag(np.full(n_clusters, np.inf))
    # Normal quantiles in the order of the golden ratio's multiples are noise with no seed, and with no chance clumps.
    weakest, noise = np.inf, ndtri((np.arange(1, len(labels) + 1) * (np.sqrt(5) - 1) / 2) % 1)
    for left, right in {(min(pair), max(pair)) for pair in enumerate(apart.argmin(axis=1))}:
        view = best[left, right]
        line = scores[view][:, right] - scores[view][:, left] + noise * np.sqrt(abs(gaps[view][left, right]))
        weakest = min(weakest, valley_evidence(line[labels == left], line[labels == right]))
    return weakest


def _squared_distances(products: Array) -> Array:
    return products.diagonal()[:, None] + products.diagonal() - 2 * products


def _covariate_fit(members: Array, covariates: Array) -> Array:
    """The matrix (c, n) that turns points into the covariates' effects on them within the clusters.

    A row's worth of ridge on the clusters' means gives the covariates whatever cannot be told from them.
    """
    causes = np.c_[members, np.ones(len(members)), covariates]
    ridge = np.diag(np.arange(causes.shape[1]) < members.shape[1])
    return np.linalg.pinv(causes.T @ causes + ridge, hermitian=True)[members.shape[1] + 1 :] @ causes.T
