"""Probabilities that are right as often as they say.

A mixture with many parameters fits each training row's own noise, and is then sure of nearly every label. A mixture of
the markers' few principal components has too few parameters for that. So the log-odds are scaled down until the two are
equally sure on average.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from regem.arrays import Array
from regem.clustering.density import Clusters
from regem.clustering.sample import Sample
from regem.clustering.start import WORKING_COLUMNS
from regem.engine.linear_algebra import principal_components

# EM steps of the small mixture. Where clusters overlap it takes this many to forget its hard start.
SOFTENING_STEPS = 40


def reliability(clusters: Clusters, sample: Sample, log_joint: Array) -> float:
    """What the log-odds are multiplied by, given the log of π_k·f_k at the sample's rows, of shape (K, n).

    It is at least 1/(1 + r²) for r parameters of the markers a row, so a mixture with few keeps its own probabilities.
    """
    sizes = clusters.effect_sizes[sample.columns] * (sample.spread > 0)
    n_markers, n_each = np.count_nonzero(sizes), len(clusters.weights) + clusters.loadings.shape[1]
    if not n_markers:
        return 1.0
    markers = np.argsort(-sizes, kind="stable")[: min(n_markers, WORKING_COLUMNS[1])]
    points = principal_components(sample.values.take(markers, axis=1), n_each)[0]
    target = _confidence(points.astype(float) * np.sqrt(len(points)), log_joint.argmax(axis=0))

    def excess(factor: float) -> float:
        return softmax(factor * log_joint, axis=0).max(axis=0).mean() - target

    least = 1 / (1 + (n_markers * n_each / len(points)) ** 2)
    return 1.0 if excess(1) <= 0.001 else least if excess(least) >= 0 else float(brentq(excess, least, 1, rtol=1e-3))


def _confidence(points: Array, labels: Array) -> float:
    """The mean top probability in a normal mixture with one covariance, fitted to whitened points from the labels."""
    shares, confidence = (labels == np.unique(labels)[:, None]) * 1.0, 1.0
    for _ in range(SOFTENING_STEPS):
        sizes = shares.sum(axis=1, keepdims=True) + 1e-9
        means = shares @ points / sizes
        within = (1 + 1e-4) * np.eye(points.shape[1]) - (means * sizes).T @ means / len(points)
        slopes = np.linalg.solve(within, means.T).T
        shares = softmax(slopes @ points.T - (slopes * means).sum(axis=1, keepdims=True) / 2 + np.log(sizes), axis=0)
        previous, confidence = confidence, shares.max(axis=0).mean()
        if abs(previous - confidence) < 1e-4:
            break
    return float(confidence)
