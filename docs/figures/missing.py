"""Draw docs/images/missing-error.png: the slopes' error against the missing share, with and without mean filling."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from regem import MissingCovariateRegression
from regem.datasets import make_missing_covariates

SHARES = np.arange(0, 0.75, 0.1)
PANELS = {
    "independent columns": {"correlation": 0},
    "neighbours correlate at 0.8": {"correlation": 0.8},
    "10 shared factors": {"correlation": 0, "n_factors": 10},
}


def errors(data):
    filled = np.where(np.isnan(data.X), np.nanmean(data.X, axis=0), data.X)
    fits = (MissingCovariateRegression().fit(X, data.y) for X in (data.X, filled))
    return [np.linalg.norm(fit.coef_ - data.coef) / np.linalg.norm(data.coef) for fit in fits]


figure = Figure(figsize=(9, 2.8), layout="constrained")
for axes, (title, structure) in zip(figure.subplots(1, 3, sharey=True), PANELS.items(), strict=True):
    results = [
        [errors(make_missing_covariates(500, 800, missing=share, **structure, random_state=seed)) for seed in range(5)]
        for share in SHARES
    ]
    axes.plot(100 * SHARES, np.median(results, axis=1), marker="o", label=["X with NaN", "X filled with means"])
    axes.set(title=title, xlabel="entries missing (%)")
figure.axes[0].set(ylabel="relative error of the slopes", ylim=0)
figure.axes[0].legend(frameon=False)
figure.savefig(Path(__file__).parents[1] / "images" / "missing-error.png", dpi=100)
