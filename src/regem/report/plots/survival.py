"""Each component's survival curve, as the rows show it and as the model has it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from regem.arrays import Array
from regem.estimators.base import EMEstimator, description_of
from regem.report.plots import style
from regem.report.rows import Rows
from regem.summary.mixture import MixtureDescription

# A fitted curve is drawn through this many times.
N_TIMES = 80


def plot_survival(
    fitted: EMEstimator, X: Any, y: Any, *, target: str = "Time", ax: Axes | None = None, **row_arguments: Any
) -> Axes:
    """Plot each component's Kaplan-Meier curve beside its fitted survival curve, averaged over the same rows.

    A row counts toward each component by its probability of belonging to it. Its own outcome helps to place it, so the
    curves show how well the components describe the rows, and not how well new rows can be told apart.

    Parameters
    ----------
    fitted : a regression estimator
    X, y : the rows to show, and their times
    target : str, default="Time"
        What to call the times.
    ax : Axes, optional
    **row_arguments
        `censored`, `sample_weight`, `groups` and `offset`, as in `fit`.
    """
    if not isinstance(fit := description_of(fitted, target=target), MixtureDescription):
        raise TypeError(f"plot_survival shows a regression, not a {type(fitted).__name__}.")
    rows = Rows.read(fitted, X, y, row_arguments)
    if (fit.response.censoring(rows.block) < 0).any():
        raise ValueError("A Kaplan-Meier curve cannot show rows whose true value is below their y.")
    return draw_survival(fit, rows, ax)


def kaplan_meier(times: Array, events: Array, weights: Array) -> tuple[Array, Array]:
    """The distinct times, and the share that survives each. SciPy's `ecdf` has the same estimate, without weights."""
    distinct, at = np.unique(times[weights > 0], return_inverse=True)
    at_risk = np.bincount(at, weights[weights > 0])[::-1].cumsum()[::-1]
    return distinct, np.cumprod(1 - np.bincount(at, (weights * events)[weights > 0]) / at_risk)


def draw_survival(fit: MixtureDescription[Any], rows: Rows, ax: Axes | None) -> Axes:
    assert rows.predictive is not None
    ax, block = style.axes_for(ax), rows.block
    start, events = min(0, block.y.min()), fit.response.censoring(block) == 0
    for k in fit.components:
        weights = rows.probabilities[:, k] * block.row_weights * ~rows.outliers
        # Past the last of its own rows, a curve would rest on slivers of rows that belong elsewhere.
        if not (own := block.y[(rows.labels == k) & (weights > 0)]).size:
            continue
        times, shares = kaplan_meier(block.y, events, weights)
        shown, grid = times <= own.max(), start + (own.max() - start) * np.linspace(0, 1, N_TIMES) ** 2
        label = fit.label(k) if fit.has_groups else None
        ax.step(np.r_[start, times[shown]], np.r_[1, shares[shown]], where="post", color=style.colour(k), label=label)
        curve = [1 - np.average(rows.predictive.component(k).cdf(time, block), weights=weights) for time in grid]
        ax.plot(grid, curve, color=style.colour(k), linestyle="dashed", linewidth=1.2)
    for label, line in (("Kaplan-Meier", "solid"), ("Fitted", "dashed")):
        ax.plot([], [], color=style.GUIDE, linestyle=line, label=label)
    ax.set(xlim=(start, None), ylim=(0, 1.02), xlabel=style.literal(fit.target), ylabel="Share with no event yet")
    style.legend(ax)
    return ax
