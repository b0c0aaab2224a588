"""Draw docs/images/low-rank-shapes.png: two true coefficient matrices, their estimates, and a lasso's."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.linear_model import LassoCV

from regem import LowRankRegressionMixture

cross, square = np.zeros((2, 24, 24))
cross[10:14, 3:21] = cross[3:21, 10:14] = 0.4
square[3:13, 11:21] = -0.5

rng = np.random.default_rng(0)
X = rng.standard_normal((900, 24, 24))
is_cross = rng.random(900) < 0.6
y = np.where(is_cross, np.tensordot(X, cross), np.tensordot(X, square)) + rng.standard_normal(900)

model = LowRankRegressionMixture(2).fit(X, y)
panels = {
    "true, group 1": cross,
    f"found, rank {model.ranks_[0]}": model.coef_[0],
    "true, group 2": square,
    f"found, rank {model.ranks_[1]}": model.coef_[1],
    "lasso on flat X": LassoCV().fit(X.reshape(900, -1), y).coef_.reshape(24, 24),
}

figure = Figure(figsize=(9, 2), layout="constrained")
for axes, (title, matrix) in zip(figure.subplots(1, 5), panels.items(), strict=True):
    image = axes.imshow(matrix, cmap="RdBu_r", vmin=-0.6, vmax=0.6)
    axes.set(title=title, xticks=[], yticks=[])
figure.colorbar(image, ax=figure.axes, label="coefficient", shrink=0.8)
figure.savefig(Path(__file__).parents[1] / "images" / "low-rank-shapes.png", dpi=100)
