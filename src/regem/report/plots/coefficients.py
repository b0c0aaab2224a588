"""A regression's coefficients: with intervals for a table, and as a picture for a matrix."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from regem.arrays import Array
from regem.checks import check_number
from regem.estimators.base import EMEstimator, description_of
from regem.estimators.inference import Inference
from regem.report.plots import style
from regem.summary.clusters import ClusterDescription
from regem.summary.low_rank import LowRankDescription
from regem.summary.regression import RegressionDescription

# The plot shows this many columns unless it is told otherwise.
MOST_COLUMNS = 20
# Past this many components a row would be mostly zeros, so a component shows only the columns that it uses.
MOST_WITH_ZEROS = 3
# The inches that a row takes, and that each point in it adds.
ROW_HEIGHT, POINT_HEIGHT = 0.14, 0.09
# A matrix keeps square cells unless one side is this many times the other.
MOST_OBLONG = 4


def plot_coefficients(
    fitted: EMEstimator,
    inference: Inference | None = None,
    *,
    feature_names: Sequence[str] | None = None,
    max_features: int = MOST_COLUMNS,
    per_sd: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot each component's leading coefficients, with their intervals.

    Parameters
    ----------
    fitted : SparseRegressionMixture or MissingCovariateRegression
    inference : the result of `regem.infer`, optional
        Adds its intervals. They surround the debiased estimates, so a shrunk coefficient may lie outside its own.
    feature_names : list of str, optional
    max_features : int, default=20
        The components take turns at adding their strongest column, by effect per standard deviation.
    per_sd : bool, default=True
        Show the effect of one standard deviation of each column. False shows `coef_` itself.
    ax : Axes, optional
        By default those of a new figure.
    """
    fit = description_of(fitted, feature_names)
    if not isinstance(fit, RegressionDescription):
        other = "plot_markers" if isinstance(fit, ClusterDescription) else "plot_matrix"
        raise TypeError(f"plot_coefficients does not show a {type(fitted).__name__}. Use {other}.")
    check_number("max_features", max_features, 1, integer=True)
    if inference is not None and np.atleast_2d(inference.lower).shape != fit.slopes.shape:
        raise ValueError(f"inference has shape {np.shape(inference.lower)}, but the slopes have {fit.slopes.shape}.")
    return draw_coefficients(fit, inference, ax, max_features, per_sd)


def draw_coefficients(
    fit: RegressionDescription,
    inference: Inference | None,
    ax: Axes | None,
    max_features: int = MOST_COLUMNS,
    per_sd: bool = True,
) -> Axes:
    names, components = fit.names, fit.regressions
    columns = leading_columns(fit, max_features)
    if not columns.size:
        return style.say(style.axes_for(ax, 1), "No column was selected.")
    units = fit.spreads[columns] if per_sd else 1.0
    values = (fit.slopes[:, columns] * units)[components]
    drawn = (values != 0) | (inference is not None and len(components) <= MOST_WITH_ZEROS)
    crowd = drawn.sum(axis=0)
    places = np.arange(columns.size) + 0.7 * (drawn.cumsum(axis=0) - (crowd + 1) / 2) / crowd.max()
    ax = style.axes_for(ax, 0.5 + columns.size * (ROW_HEIGHT + POINT_HEIGHT * crowd.max()))
    for k, own, place in zip(components, values, places, strict=True):
        label = fit.label(k) if fit.has_groups else None
        ax.plot(own[own != 0], place[own != 0], label=label, markersize=5.5, zorder=3, **style.look(k))
    if inference is not None:
        ends = np.reshape([inference.lower, inference.upper], (2, -1, len(names)))[:, components][..., columns] * units
        _intervals(ax, components, np.where(drawn, ends, np.nan), places, values == 0)
    ax.axvline(0, color=style.GUIDE, linewidth=0.8)
    ax.hlines(np.arange(1, columns.size) - 0.5, 0, 1, "0.92", linewidth=0.8, transform=ax.get_yaxis_transform())
    ax.set_yticks(range(columns.size), style.labels(names, columns))
    ax.tick_params(axis="y", length=0)
    level = "" if inference is None else f", with its {100 * inference.level:g}% interval"
    ax.set(
        ylim=(columns.size - 0.5, -0.5), xlabel=("Effect per standard deviation" if per_sd else "Coefficient") + level
    )
    style.legend(ax, handletextpad=0.2)
    return ax


def leading_columns(fit: RegressionDescription, most: int) -> Array:
    return style.in_turns(np.abs(fit.effects[fit.regressions]), most)


def _intervals(ax: Axes, components: list[int], ends: Array, places: Array, unselected: Array) -> None:
    """Bars from `ends` (2, K, m), pale where a column was not selected, and dotted across where they have no end."""
    for k, lower, upper, place, pale in zip(components, *ends, places, unselected, strict=True):
        finite, endless = np.isfinite(upper - lower), np.isinf(upper - lower)
        for which, alpha in ((finite & ~pale, 1), (finite & pale, 0.4)):
            ax.hlines(place[which], lower[which], upper[which], style.colour(k), linewidth=1.6, alpha=alpha)
        ax.hlines(place[endless], 0, 1, style.colour(k), "dotted", transform=ax.get_yaxis_transform())


def plot_matrix(fitted: EMEstimator, component: int = 0, *, ax: Axes | None = None) -> Axes:
    """Plot one component's coefficient matrix, on a colour scale that all components share.

    Parameters
    ----------
    fitted : LowRankRegressionMixture
    component : int, default=0
        Its position in `coef_`. The plot counts components, rows and columns from 1.
    ax : Axes, optional
    """
    if not isinstance(fit := description_of(fitted), LowRankDescription):
        raise TypeError(f"plot_matrix shows a LowRankRegressionMixture, not a {type(fitted).__name__}.")
    check_number("component", component, 0, fit.fitted.n_components - 1, integer=True)
    return draw_matrix(fit, component, ax)


def draw_matrix(fit: LowRankDescription, component: int, ax: Axes | None) -> Axes:
    (height, width), reach = fit.fitted.shape, np.abs(fit.fitted.matrices).max() or 1.0
    ax = style.axes_for(ax)
    image = ax.imshow(
        fit.fitted.matrices[component],
        style.DIVERGING,
        vmin=-reach,
        vmax=reach,
        extent=(0.5, width + 0.5, height + 0.5, 0.5),
        aspect="equal" if max(height / width, width / height) <= MOST_OBLONG else "auto",
        interpolation="none",
    )
    ax.xaxis.set_major_locator(style.whole_numbers())
    ax.yaxis.set_major_locator(style.whole_numbers())
    rank = fit.fitted.ranks[component]
    title = f"{fit.label(component)}, rank {rank}" if fit.has_groups else f"Rank {rank}"
    ax.set(title=title, xlabel="Column of the matrix", ylabel="Row of the matrix")
    style.colour_bar(ax, image, "Coefficient")
    return ax
