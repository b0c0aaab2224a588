"""What the plots share: colours and symbols, users' text, legends, and points that lie off the scale."""

from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from regem.arrays import Array
from regem.summary.base import Description, leading
from regem.summary.words import all_shown

# Okabe and Ito's colours, then three of Tol's. Ten are hard to tell apart for anyone, so each has a symbol too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E6B800", "#56B4E9", "#332288", "#882255", "#999933", "#555555")
SYMBOLS = "os^DvP<X>p*"
DIVERGING = "RdBu_r"
GUIDE = "0.55"
# Sizes are in inches.
WIDTH, HEIGHT = 7.0, 4.0
LONGEST_LABEL = 34
# More points than this only hide each other, and from this many on a vector file holds them as one picture.
MOST_POINTS = 4000
MOST_VECTOR_POINTS = 500
# A point is off the scale if it is beyond this quantile of every component by more than the span of them all.
TAIL = 0.02


class ElasticFigure(Figure):
    """A figure that takes the height that its plot asks for."""


def axes_for(ax: Axes | None, height: float = HEIGHT) -> Axes:
    """The given axes, or those of a new pyplot figure of the given height."""
    if ax is None:
        from matplotlib import pyplot  # It picks a window system, which the report has no need of.

        ax = pyplot.figure(figsize=(WIDTH, height + 0.6), layout="constrained").add_subplot()
    elif isinstance(ax.figure, ElasticFigure):
        ax.figure.set_figheight(height)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colour(component: int) -> str:
    return COLOURS[component % len(COLOURS)]


def look(component: int) -> dict[str, Any]:
    """The options of `Axes.plot` for a component's points."""
    return {"color": colour(component), "marker": SYMBOLS[component % len(SYMBOLS)], "linestyle": "none"}


def literal(text: str) -> str:
    """A user's text, which Matplotlib will not read as mathematics."""
    return text.replace("$", r"\$")


def labels(names: list[str], columns: Array) -> list[str]:
    """The names of some columns, short enough to stand beside a plot."""
    return [literal(name) for name in all_shown([names[j] for j in columns], LONGEST_LABEL)]


def in_turns(scores: Array, most: int) -> Array:
    """The leader of each row of `scores`, then the second of each, and so on up to `most`, grouped by row."""
    owners: dict[int, int] = {}
    for turn in zip_longest(*(leading(own, most) for own in scores)):
        for owner, entry in enumerate(turn):
            if entry is not None and len(owners) < most:
                owners.setdefault(entry, owner)
    return np.array(sorted(owners, key=owners.__getitem__), dtype=np.intp)


def legend(ax: Axes, **options: Any) -> None:
    """A legend to the right of the plot, where it covers nothing, if anything has a label."""
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, borderaxespad=0, **options)


def colour_bar(ax: Axes, image: ScalarMappable, label: str) -> None:
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.03, 1)), label=label).outline.set_visible(False)


def whole_numbers(most: int = 8) -> MaxNLocator:
    return MaxNLocator(most, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)


def say(ax: Axes, message: str) -> Axes:
    """Put a sentence in place of a plot that would be empty."""
    ax.text(0.5, 0.5, message, ha="center", va="center", transform=ax.transAxes)
    ax.set_axis_off()
    return ax


def _on_scale(values: Array, members: Iterable[Array]) -> Array:
    """The values, with those that would squash all others moved in to the largest of the rest."""
    ends = [np.quantile(values[own], [TAIL, 1 - TAIL], method="nearest") for own in members if own.any()]
    if not ends or not (span := np.ptp(ends)):
        return values
    near = values[(values >= np.min(ends) - span) & (values <= np.max(ends) + span)]
    margin = 0.05 * np.ptp(near)
    return values.clip(near.min() - margin, near.max() + margin)


def scatter(
    ax: Axes, fit: Description[Any], points: Array, owners: Array, outliers: Array, censored: Array | None = None
) -> None:
    """Points (n, 2) by component, with a legend. A censored point is hollow, and one with a NaN is left out."""
    known = ~np.isnan(points).any(axis=1)
    points, owners, outliers = points[known], owners[known], outliers[known]
    hollow = np.zeros(owners.size, dtype=bool) if censored is None else censored[known]
    members = [(owners == k) & ~outliers for k in fit.components]
    scaled = ax.transScale.transform(points)
    clipped = np.column_stack([_on_scale(values, members) for values in scaled.T])
    moved = (clipped != scaled).any(axis=1)
    placed = np.where(moved[:, None], ax.transScale.inverted().transform(clipped), points)
    size = float(np.clip(22 / max(owners.size, 1) ** 0.27, 2.5, 7))
    common: dict[str, Any] = {"markersize": size, "rasterized": owners.size > MOST_VECTOR_POINTS}
    open_look: dict[str, Any] = {"markerfacecolor": "none", "markeredgewidth": 0.6, "alpha": 0.7}
    for k, own in zip(fit.components, members, strict=True):
        label = fit.label(k) if fit.has_groups else None
        ax.plot(*placed[own & ~moved & ~hollow].T, label=label, alpha=0.7, markeredgewidth=0, **look(k), **common)
        ax.plot(*placed[own & ~moved & hollow].T, **open_look, **look(k), **common)
    if hollow.any():
        ax.plot([], [], "o", color="black", label="Censored", **open_look, **common)
    for which, symbol, label in ((outliers & ~moved, "x", "Outlier"), (moved, "+", "Off the scale")):
        if which.any():
            ax.plot(*placed[which].T, symbol, color="black", markeredgewidth=1, label=label, **common)
    legend(ax, markerscale=7 / size, handletextpad=0.2)
