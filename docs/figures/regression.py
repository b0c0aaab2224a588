"""Draw docs/images/regression.png: the first example of regression.md."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from regem import SparseRegressionMixture, report
from regem.datasets import make_regression_mixture

data = make_regression_mixture(300, 1000, n_informative=3, noise_std=(0.5, 1))
single, mixture = (SparseRegressionMixture(number).fit(data.X, data.y) for number in (1, "auto"))

figure = Figure(figsize=(11, 3.6), layout="constrained")
left, middle, right = figure.subplots(1, 3)
report.plot_fit(single, data.X, data.y, ax=left).set_title("One regression", loc="left")
report.plot_fit(mixture, data.X, data.y, ax=middle).set_title("The mixture", loc="left")
limits = np.array([data.coef.min(), data.coef.max()])
right.plot(limits, limits, color="0.7", zorder=0)
right.scatter(data.coef.ravel(), mixture.coef_.ravel(), color="0.2", s=20)
right.set(xlabel="true coefficient", ylabel="estimate")
right.set_title("All 2,000 coefficients", loc="left")
right.spines[["top", "right"]].set_visible(False)
figure.savefig(Path(__file__).parents[1] / "images" / "regression.png", dpi=85)
