"""Each subject's responses over time, under the mean curve of its component."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.polynomial.polynomial import polyvander

from regem.arrays import Array
from regem.errors import Argument, InputError
from regem.estimators.base import EMEstimator, description_of
from regem.estimators.structure import column_positions
from regem.report.plots import style
from regem.report.rows import Rows
from regem.summary.base import leading
from regem.summary.regression import RegressionDescription
from regem.summary.words import counted

# More lines than this only hide each other.
MOST_SUBJECTS = 300
# A mean curve is a polynomial of at most this degree, drawn through this many points between these quantiles of time.
DEGREE = 3
CURVE_POINTS = 100
CURVE_RANGE = (0.01, 0.99)
# Time is sought among this many of the strongest columns.
MOST_CANDIDATES = 20


def plot_trajectories(
    fitted: EMEstimator,
    X: Any,
    y: Any,
    *,
    groups: Any,
    time: str | int | None = None,
    feature_names: Sequence[str] | None = None,
    target: str = "y",
    ax: Axes | None = None,
    **row_arguments: Any,
) -> Axes:
    """Plot each subject's responses as a line in the colour of its component, and each component's mean curve.

    Parameters
    ----------
    fitted : SparseRegressionMixture or MissingCovariateRegression
    X, y, groups : the rows to show, of which about 300 subjects are drawn
    time : name or position, optional
        The column along the horizontal axis. By default it is the column of the fit that most nearly rises through
        every subject's rows, or else the order of those rows.
    feature_names : list of str, optional
    target : str, default="y"
        What to call the response.
    ax : Axes, optional
    **row_arguments
        `sample_weight`, `trials`, `offset` and `censored`, as in `fit`.
    """
    fit = description_of(fitted, feature_names, target)
    if not isinstance(fit, RegressionDescription):
        raise TypeError("plot_trajectories shows a regression on columns.")
    if groups is None:
        raise InputError(Argument("groups"), " must say whose rows are whose.")
    rows = Rows.read(fitted, X, y, {"groups": groups, **row_arguments})
    column = time_column(fit, rows) if time is None else int(column_positions("time", [time], fitted)[0])
    return draw_trajectories(fit, rows, column, ax)


def time_column(fit: RegressionDescription, rows: Rows) -> int | None:
    """Of the fit's columns that vary within subjects, the one that moves most steadily through their rows.

    The columns with a random slope come first.
    """
    random, order = fit.fitted.random, np.argsort(rows.block.units, kind="stable")
    strongest = leading(np.abs(fit.effects).max(axis=0), MOST_CANDIDATES)
    columns = random.columns if random is not None and random.columns.size else strongest
    if not columns.size:
        return None
    steps = np.diff(rows.storage().take(None, columns)[order], axis=0)[np.diff(rows.block.units[order]) == 0]
    signs = np.sign(np.nan_to_num(steps))
    return int(columns[np.argmax(np.abs(signs.sum(axis=0)) + signs.any(axis=0))]) if signs.any() else None


def draw_trajectories(fit: RegressionDescription, rows: Rows, column: int | None, ax: Axes | None) -> Axes:
    ax, subjects, (observed, fitted) = style.axes_for(ax), rows.block.units, rows.observed_and_fitted(own_effects=False)
    time = _visit_numbers(subjects) if column is None else rows.storage().take(None, np.array([column]))[:, 0]
    order = np.lexsort((time, subjects))
    order = order[np.isfinite(time + observed)[order] & ~rows.outliers[order]]
    drawn = np.random.default_rng(0).permutation(subjects.max() + 1) < MOST_SUBJECTS
    alpha = float(np.clip(3 / np.sqrt(drawn.sum()), 0.2, 0.7))
    halo = [patheffects.withStroke(linewidth=5.5, foreground="white")]
    for k in fit.components:
        own = order[rows.labels[order] == k]
        if not own.size:
            continue
        shown, colour = own[drawn[subjects[own]]], style.colour(k)
        lines = np.split(np.column_stack([time, observed])[shown], np.flatnonzero(np.diff(subjects[shown])) + 1)
        ax.add_collection(LineCollection(lines, colors=colour, linewidths=0.7, alpha=alpha))
        alone = np.reshape([line for line in lines if len(line) == 1], (-1, 2))
        ax.plot(*alone.T, ".", color=colour, markersize=3, alpha=alpha)
        size = counted(np.unique(subjects[rows.labels == k]).size, "subject")
        label = f"{fit.label(k)}: {size}" if fit.has_groups else f"Mean of {size}"
        curve = _mean_curve(time[own], fitted[own], subjects[own])
        ax.plot(*curve, color=colour, linewidth=3, path_effects=halo, zorder=3, label=label)
    response = style.literal(fit.target) + (", as a proportion" if "trials" in rows.arguments else "")
    ax.set(xlabel="Row of the subject" if column is None else style.literal(fit.names[column]), ylabel=response)
    ax.autoscale_view()
    style.legend(ax)
    return ax


def _visit_numbers(subjects: Array) -> Array:
    order, numbers = np.argsort(subjects, kind="stable"), np.empty(subjects.size)
    numbers[order] = 1 + np.arange(subjects.size) - np.searchsorted(subjects[order], subjects[order])
    return numbers


def _mean_curve(time: Array, fitted: Array, subjects: Array) -> tuple[Array, Array]:
    """The course of the fitted means within subjects, at the subjects' mean level.

    A mean over the rows at each time would instead follow who is still in the study.
    """
    first, last = np.quantile(time, CURVE_RANGE, method="nearest")
    grid = np.linspace(first, last, CURVE_POINTS)
    degree, codes = min(DEGREE, np.unique(time).size - 1), np.unique(subjects, return_inverse=True)[1]
    powers, on_grid = (polyvander((at - time.mean()) / (time.std() or 1), degree)[:, 1:] for at in (time, grid))
    table = np.column_stack([fitted, powers])
    means = np.column_stack([np.bincount(codes, values) for values in table.T]) / np.bincount(codes)[:, None]
    within = table - means[codes]
    coef = np.linalg.lstsq(within[:, 1:], within[:, 0])[0]
    return grid, on_grid @ coef + np.mean(means[:, 0] - means[:, 1:] @ coef)
