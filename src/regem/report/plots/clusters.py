"""Clusters in two dimensions, and the heat map of their markers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from sklearn.utils.extmath import randomized_svd

from regem.arrays import Array
from regem.checks import check_number
from regem.estimators.base import EMEstimator, description_of
from regem.estimators.known_covariates import encode_covariates
from regem.report.plots import style
from regem.report.rows import Rows
from regem.summary.base import leading
from regem.summary.clusters import ClusterDescription

# The plane is made of at most this many features, the most important ones.
MOST_PROJECTED = 500
# The clusters' means span a direction if their spread along it is over this share of their largest.
LEAST_SPREAD = 1e-6
# With more clusters than this, each has its number written on it.
MOST_UNNUMBERED = 4
# The heat map has a column for at most about this many rows. Its colours end at this many standard deviations.
MOST_HEAT_ROWS = 600
COLOUR_REACH = 2.5
# It shows this many markers, each this many inches high.
MOST_MARKERS = 30
ROW_HEIGHT = 0.17


def plot_clusters(fitted: EMEstimator, X: Any, *, ax: Axes | None = None, **row_arguments: Any) -> Axes:
    """Plot the rows in the plane that best separates the clusters' means.

    Two clusters give one such axis, and the other is the leading principal component of what is left. With no
    clusters, both are principal components. Known covariates are taken out, and a missing value is put at its
    column's mean.

    Parameters
    ----------
    fitted : SparseGaussianMixture
    X : the rows to show, of which about 4,000 are drawn
    ax : Axes, optional
    **row_arguments
        `covariates` and `groups`, as in `fit`.
    """
    return draw_clusters(_clusters(fitted), Rows.read(fitted, X, None, row_arguments), ax)


def plot_markers(
    fitted: EMEstimator,
    X: Any,
    *,
    feature_names: Sequence[str] | None = None,
    max_features: int = MOST_MARKERS,
    ax: Axes | None = None,
    **row_arguments: Any,
) -> Axes:
    """Plot a heat map of the marker features, with the rows side by side in their clusters.

    Known covariates are taken out, each feature is standardised over all rows, and missing values are grey.

    Parameters
    ----------
    fitted : SparseGaussianMixture
    X : the rows to show, of which about 600 are drawn
    feature_names : list of str, optional
    max_features : int, default=30
        The clusters take turns at adding their strongest marker.
    ax : Axes, optional
    **row_arguments
        `covariates` and `groups`, as in `fit`.
    """
    check_number("max_features", max_features, 1, integer=True)
    return draw_markers(_clusters(fitted, feature_names), Rows.read(fitted, X, None, row_arguments), max_features, ax)


def _clusters(fitted: EMEstimator, feature_names: Sequence[str] | None = None) -> ClusterDescription:
    if not isinstance(fit := description_of(fitted, feature_names), ClusterDescription):
        raise TypeError(f"This plot shows a SparseGaussianMixture, not a {type(fitted).__name__}.")
    return fit


def _deviations(fit: ClusterDescription, rows: Rows, sample: Array, columns: Array) -> Array:
    """Some of the model's columns, less their means and the effects of the known covariates."""
    known = encode_covariates(rows.arguments.get("covariates"), fit.fitted.covariate_levels, rows.labels.size)[sample]
    return fit.fitted.deviations(rows.storage().select(sample, None), known, columns)


def _plane(fit: ClusterDescription, deviations: Array, columns: Array) -> tuple[Array, int]:
    """Fisher's discriminant coordinates (n, 2), and how many of the two the clusters' means give.

    They are the principal axes of the means after whitening by Σ^-½, where Σ = I + ΛᵀΛ on columns of unit noise.
    """
    mixture, weights = fit.fitted.mixture, fit.fitted.weights
    is_shared = len(mixture.clusters.loadings) == 1
    loadings = (mixture.clusters.loadings[0] * mixture.scale)[: None if is_shared else 0, columns]
    noise = np.sqrt(mixture.within_std[columns] ** 2 - (loadings**2).sum(axis=0))
    values = np.nan_to_num(deviations / noise)
    means = (mixture.means - weights @ mixture.means)[:, columns] / noise
    axes = np.empty((0, columns.size))
    if fit.fitted.support.any():
        _, sizes, factors = np.linalg.svd(loadings / noise, full_matrices=False)
        excess = (1 - 1 / np.sqrt(1 + sizes**2))[:, None] * factors
        values, means = (part - part @ factors.T @ excess for part in (values, means))
        _, spreads, axes = np.linalg.svd(np.sqrt(weights)[:, None] * means, full_matrices=False)
        axes = axes[spreads > LEAST_SPREAD * spreads[0]][:2]
        axes *= np.where(axes @ means[0] > 0, -1, 1)[:, None]
    points = values @ axes.T
    if len(axes) == 2:
        return points, 2
    rest = values - points @ axes
    # Clipping keeps an outlier from becoming an axis.
    bound = np.quantile(np.abs(rest), 1 - style.TAIL)
    principal = randomized_svd(rest.clip(-bound, bound), 2, n_iter=3, random_state=0)[2]
    return np.column_stack([points, rest @ principal.T])[:, :2], len(axes)


def draw_clusters(fit: ClusterDescription, rows: Rows, ax: Axes | None) -> Axes:
    mixture = fit.fitted.mixture
    relevance = mixture.clusters.effect_sizes if fit.fitted.support.any() else mixture.within_std
    columns, sample = leading(relevance * (mixture.within_std > 0), MOST_PROJECTED), rows.sample(style.MOST_POINTS)
    if not columns.size:
        return style.say(style.axes_for(ax, 1), "Every feature is constant.")
    ax, deviations = style.axes_for(ax), _deviations(fit, rows, sample, columns)
    points, n_separating = _plane(fit, deviations, columns)
    across = "Principal component 1" if n_separating == 0 else "Separating axis 1"
    up = ("Principal component 2", "Largest remaining variation", "Separating axis 2")[n_separating]
    if points.shape[1] == 1:
        points, up = np.column_stack([points[:, 0], sample + 1]), "Row"
    style.scatter(ax, fit, points, rows.labels[sample], rows.outliers[sample])
    if fit.fitted.support.any() and fit.fitted.n_components > MOST_UNNUMBERED:
        disc = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "alpha": 0.85}
        for k in np.unique(rows.labels[sample]):
            centre = np.median(points[rows.labels[sample] == k], axis=0)
            ax.annotate(str(k + 1), tuple(centre), ha="center", va="center", bbox=disc | {"edgecolor": style.colour(k)})
    ax.set(xlabel=across, ylabel=up)
    return ax


def draw_markers(fit: ClusterDescription, rows: Rows, max_features: int, ax: Axes | None) -> Axes:
    if not fit.has_groups:
        return style.say(style.axes_for(ax, 1), "No feature sets groups of rows apart.")
    mixture, contrasts = fit.fitted.mixture, fit.fitted.contrasts
    columns = style.in_turns(contrasts, max_features)
    columns = columns[np.argsort(contrasts[:, columns].argmax(axis=0), kind="stable")]
    sample = rows.sample(MOST_HEAT_ROWS)
    order = np.argsort(rows.labels[sample], kind="stable")
    between = fit.fitted.weights @ (mixture.means - fit.fitted.weights @ mixture.means)[:, columns] ** 2
    scores = _deviations(fit, rows, sample, columns)[order] / np.sqrt(between + mixture.within_std[columns] ** 2)
    ax = style.axes_for(ax, max(1.6, 0.4 + ROW_HEIGHT * columns.size))
    image = ax.imshow(
        scores.T,
        colormaps[style.DIVERGING].with_extremes(bad="0.6"),
        vmin=-COLOUR_REACH,
        vmax=COLOUR_REACH,
        extent=(0, sample.size, columns.size - 0.5, -0.5),
        aspect="auto",
        interpolation="none",
    )
    present, counts = np.unique(rows.labels[sample], return_counts=True)
    ends, colours = counts.cumsum(), [style.colour(k) for k in present]
    ax.vlines(ends[:-1], 0, 1, "black", linewidth=0.8, transform=ax.get_xaxis_transform())
    band: dict[str, Any] = {"linewidth": 6, "transform": ax.get_xaxis_transform(), "clip_on": False, "capstyle": "butt"}
    ax.hlines(np.zeros(present.size), ends - counts, ends, colours, zorder=3, **band)
    ax.set_xticks(ends - counts / 2, present + 1)
    ax.set_yticks(range(columns.size), style.labels(fit.column_names, columns), fontsize="small")
    ax.tick_params(length=0, pad=6)
    ax.spines[:].set_visible(False)
    ax.set_xlabel("Rows, by cluster")
    style.colour_bar(ax, image, "SD from the mean")
    return ax
