"""Draw docs/images/clustering-valley.png: a cut through a shared factor, beside the real clusters of the same table."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.cluster import KMeans

from regem import SparseGaussianMixture
from regem.datasets import make_sparse_clusters

X = make_sparse_clusters(600, 1000, n_factors=5).X
k_means, model = KMeans(2, n_init=10, random_state=0).fit(X), SparseGaussianMixture(2).fit(X)
panels = {
    "k-means cuts a shared factor": (k_means.labels_, k_means.cluster_centers_),
    "SparseGaussianMixture finds the clusters": (model.labels_, model.means_),
}

figure = Figure(figsize=(8, 2.6), layout="constrained")
for axes, (title, (labels, means)) in zip(figure.subplots(1, 2), panels.items(), strict=True):
    line = means[1] - means[0]
    positions = (X - X.mean(axis=0)) @ line / np.linalg.norm(line)
    axes.hist([positions[labels == k] for k in (0, 1)], bins=36, stacked=True, color=["#0072b2", "#e69f00"])
    axes.set(title=title, xlabel="position on the line through the two means", ylabel="rows")
    axes.spines[["top", "right"]].set_visible(False)
figure.savefig(Path(__file__).parents[1] / "images" / "clustering-valley.png", dpi=100)
