"""The rows under a fit: how close they lie to their components, and how surely they belong to them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import StrMethodFormatter

from regem.estimators.base import EMEstimator, description_of
from regem.report.plots import style
from regem.report.rows import Rows
from regem.summary.base import Description
from regem.summary.mixture import MixtureDescription
from regem.summary.regression import RegressionDescription

# The memberships are averaged into at most this many bars, about one a pixel.
MOST_BARS = 600


def plot_fit(
    fitted: EMEstimator,
    X: Any,
    y: Any,
    *,
    feature_names: Sequence[str] | None = None,
    target: str = "y",
    ax: Axes | None = None,
    **row_arguments: Any,
) -> Axes:
    """Plot the response against the fitted value of each row's own component.

    If the fit uses one column, plot it against that column instead, with a line for each component. A row's y decides
    its component, so this shows how well the components describe the rows, and not how well y can be predicted.

    Parameters
    ----------
    fitted : a regression estimator
    X, y : the rows to show, of which about 4,000 are drawn
    feature_names : list of str, optional
    target : str, default="y"
        What to call the response.
    ax : Axes, optional
    **row_arguments
        `sample_weight`, `groups`, `trials` and `offset`, as in `fit`.
    """
    fit = description_of(fitted, feature_names, target)
    if not isinstance(fit, MixtureDescription):
        raise TypeError("plot_fit shows a regression. For clusters, use plot_clusters.")
    return draw_fit(fit, Rows.read(fitted, X, y, row_arguments), ax)


def has_lines(fit: MixtureDescription[Any], rows: Rows) -> bool:
    """Whether each component's mean is a function of one and the same column."""
    is_plain = isinstance(fit, RegressionDescription) and "offset" not in rows.arguments
    return is_plain and fit.slopes.any(axis=0).sum() == 1


def draw_fit(fit: MixtureDescription[Any], rows: Rows, ax: Axes | None) -> Axes:
    ax, sample = style.axes_for(ax), rows.sample(style.MOST_POINTS)
    response = style.literal(fit.target) + (", as a proportion" if "trials" in rows.arguments else "")
    labels, across = rows.labels[sample], rows.expected[sample]
    if has_lines(fit, rows):
        (column,) = columns = np.flatnonzero(fit.slopes.any(axis=0))
        across = rows.storage().take(sample, columns)[:, 0]
        order = np.argsort(across)
        for k in fit.components:
            own = order[(labels[order] == k) & ~rows.outliers[sample][order]]
            ax.plot(across[own], rows.expected[sample][own], color=style.colour(k), linewidth=1.2)
        ax.set(xlabel=style.literal(fit.names[column]), ylabel=response)
    else:
        centre = float(np.nanmedian(across))
        ax.axline((centre, centre), slope=1, color=style.GUIDE, linewidth=0.8, zorder=1)
        whose = " by the row's own component" if fit.has_groups else ""
        ax.set(xlabel=f"Fitted{whose}", ylabel=f"Observed {response}")
    style.scatter(ax, fit, np.column_stack([across, rows.observed[sample]]), labels, rows.outliers[sample])
    return ax


def plot_memberships(
    fitted: EMEstimator, X: Any, y: Any = None, *, ax: Axes | None = None, **row_arguments: Any
) -> Axes:
    """Plot each row's probabilities of the components as a stacked bar, the surest rows of each component first.

    Parameters
    ----------
    fitted : a mixture
    X, y : the rows to show. Clusters need no y.
    ax : Axes, optional
    **row_arguments
        `sample_weight`, `groups`, `trials`, `offset` or `covariates`, as in `fit`.
    """
    return draw_memberships(description_of(fitted), Rows.read(fitted, X, y, row_arguments), ax)


def draw_memberships(fit: Description[Any], rows: Rows, ax: Axes | None) -> Axes:
    n_rows, components = rows.labels.size, fit.components
    ax = style.axes_for(ax, max(2.4, 0.26 * len(components)))
    edges = np.linspace(0, n_rows, min(n_rows, MOST_BARS) + 1).round().astype(np.intp)
    order = np.lexsort((-rows.probabilities.max(axis=1), rows.labels))
    means = np.add.reduceat(rows.probabilities[order], edges[:-1]) / np.diff(edges)[:, None]
    heights = np.vstack([means, means[-1]]).T[components]
    titles, colours = [fit.label(k) for k in components], [style.colour(k) for k in components]
    ax.stackplot(edges, heights, labels=titles, colors=colours, step="post", linewidth=0)
    ax.vlines(np.bincount(rows.labels).cumsum()[:-1], 0, 1, "white", linewidth=1)
    ax.xaxis.set_major_locator(style.whole_numbers(6))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.set(xlim=(0, n_rows), ylim=(0, 1), ylabel="Probability", yticks=(0, 0.5, 1))
    ax.set_xlabel(f"Rows, by {fit.noun} and then by certainty")
    style.legend(ax, handlelength=1)
    return ax
