"""The rows under a fit: how close they lie to their components, and how surely they belong to them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter, SymmetricalLogLocator

from regem.arrays import Array
from regem.estimators.base import EMEstimator, description_of
from regem.families import Weibull
from regem.families.choice import rounding_step
from regem.report.plots import style
from regem.report.rows import Rows
from regem.summary.base import Description
from regem.summary.mixture import MixtureDescription
from regem.summary.regression import RegressionDescription

# The memberships are averaged into at most this many bars, about one a pixel.
MOST_BARS = 600
# With this many rows to each value of y, points are spread by a share of the gap between values, and averaged in bins.
ROWS_A_STRIPE = 10
JITTER = 0.15
MOST_BINS, FEWEST_IN_BIN = 10, 20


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
        `sample_weight`, `groups`, `trials`, `offset` and `censored`, as in `fit`.
    """
    fit = description_of(fitted, feature_names, target)
    if not isinstance(fit, MixtureDescription):
        raise TypeError("plot_fit shows a regression. For clusters, use plot_clusters.")
    return draw_fit(fit, Rows.read(fitted, X, y, row_arguments), ax)


def has_lines(fit: MixtureDescription[Any], rows: Rows) -> bool:
    """Whether each component's mean is a function of one and the same column."""
    is_plain = isinstance(fit, RegressionDescription) and "offset" not in rows.arguments and not rows.has_effects
    return is_plain and fit.slopes.any(axis=0).sum() == 1


def without_events(fit: MixtureDescription[Any]) -> list[int]:
    """The components whose fitted values are arbitrary, since their rows give only bounds of y."""
    return [k for k in fit.components if k not in fit.regressions and fit.response.constant(k) is None]


def is_striped(fit: MixtureDescription[Any], rows: Rows) -> bool:
    """Whether y has so few values that its points lie in stripes, which show no trend. Bounds of y have no mean."""
    has_bounds = rows.block.censored is not None and not fit.fitted.family.n_parameters
    is_coarse = ROWS_A_STRIPE * np.unique(rows.block.y).size <= rows.labels.size
    return bool(fit.response.levels) or (is_coarse and not has_bounds and rows.block.trials is None)


def draw_fit(fit: MixtureDescription[Any], rows: Rows, ax: Axes | None) -> Axes:
    ax, sample, levels = style.axes_for(ax), rows.sample(style.MOST_POINTS), fit.response.levels
    observed, fitted = (values[sample] for values in rows.observed_and_fitted())
    response = style.literal(fit.target) + (", as a proportion" if "trials" in rows.arguments else "")
    labels, outliers = rows.labels[sample], rows.outliers[sample]
    across = fitted = np.where(np.isin(labels, without_events(fit)), np.nan, fitted)
    if is_logged := fit.fitted.family.link == "log":
        _logarithmic(ax.set_yscale, ax.yaxis, observed)
    if has_lines(fit, rows):
        (column,) = columns = np.flatnonzero(fit.slopes.any(axis=0))
        across = rows.storage().take(sample, columns)[:, 0]
        order = np.argsort(across)
        for k in fit.components:
            own = order[(labels[order] == k) & ~outliers[order]]
            ax.plot(across[own], fitted[own], color=style.colour(k), linewidth=1.2)
        ax.set(xlabel=style.literal(fit.names[column]), ylabel=response)
    else:
        if is_logged:
            _logarithmic(ax.set_xscale, ax.xaxis, observed)
        ends = np.nanquantile(fitted[~outliers], [0, 1])
        ax.add_artist(Line2D(ends, ends, color=style.GUIDE, linewidth=0.8, zorder=1, label="_diagonal"))
        centre = "median" if isinstance(fit.fitted.family, Weibull) else "mean"
        whose = " in the row's own component" if fit.has_groups else ""
        ax.set(xlabel=f"Fitted {centre}{whose}", ylabel=f"Observed {response}")
    if is_striped(fit, rows):
        _running_means(ax, across[~outliers], observed[~outliers], labels[~outliers] * has_lines(fit, rows))
        observed = observed + JITTER * rounding_step(observed) * np.random.default_rng(0).uniform(-1, 1, sample.size)
    if len(levels) == 2 or (levels and fit.fitted.level_names):
        ax.set_yticks(list(levels), style.labels(list(levels.values()), np.arange(len(levels))))
    censored = fit.response.censoring(rows.block)[sample] != 0
    style.scatter(ax, fit, np.column_stack([across, observed]), labels, outliers, censored)
    return ax


def _logarithmic(set_scale: Callable[..., None], axis: Axis, observed: Array) -> None:
    """A logarithmic axis in plain numbers. If a count is 0, it is linear below 1."""
    least = observed.min()
    steps = (1, 2, 5) if observed.max() < 1000 * (least or 1) else (1,)
    if least > 0:
        set_scale("log")
        axis.set_major_locator(LogLocator(subs=steps))
    else:
        set_scale("symlog", linthresh=1, linscale=0.3)
        axis.set_major_locator(SymmetricalLogLocator(subs=steps, linthresh=1, base=10))
    axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    axis.set_minor_locator(NullLocator())


def _running_means(ax: Axes, across: Array, observed: Array, lines: Array) -> None:
    """The mean y of rows that lie side by side and belong to the same line. Rows at one place are never parted."""
    known, parts = np.flatnonzero(np.isfinite(across)), []
    for line in np.unique(lines[known]):
        own = known[lines[known] == line]
        n_bins = np.clip(own.size // FEWEST_IN_BIN, 1, MOST_BINS)
        bins = np.searchsorted(np.sort(across[own]), across[own]) * n_bins // own.size
        parts += [own[bins == each] for each in np.unique(bins)]
    means = np.array([[across[part].mean(), observed[part].mean()] for part in parts])
    ax.plot(*means.T, "D", color="black", markersize=5, zorder=3, label="Mean of rows")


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
        `sample_weight`, `groups`, `trials`, `offset`, `censored` or `covariates`, as in `fit`.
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
