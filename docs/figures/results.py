"""Draw docs/images/results-*.png: the plots of the examples in results.md."""

from pathlib import Path

from matplotlib.figure import Figure
from sklearn.datasets import load_wine

import regem
from regem import report

IMAGES = Path(__file__).parents[1] / "images"

data = regem.datasets.make_regression_mixture(300, 500, n_informative=3)
model = regem.SparseRegressionMixture("auto").fit(data.X, data.y)
figure = Figure(figsize=(11, 6), layout="constrained")
axes = figure.subplots(2, 2, height_ratios=(3, 2))
report.plot_coefficients(model, regem.infer(model, data.X, data.y), ax=axes[0, 0])
report.plot_fit(model, data.X, data.y, ax=axes[0, 1])
report.plot_memberships(model, data.X, data.y, ax=axes[1, 0])
report.plot_selection(model, ax=axes[1, 1])
figure.savefig(IMAGES / "results-regression.png", dpi=85)

wine = load_wine(as_frame=True)
clusters = regem.SparseGaussianMixture(3).fit(wine.data)
figure = Figure(figsize=(11, 3.6), layout="constrained")
left, right = figure.subplots(1, 2)
report.plot_clusters(clusters, wine.data, ax=left)
report.plot_markers(clusters, wine.data, ax=right)
figure.savefig(IMAGES / "results-clusters.png", dpi=85)
