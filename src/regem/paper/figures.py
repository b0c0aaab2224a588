"""The experiments' figures, drawn from their tables alone, with a panel for each model."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from regem.paper.experiments import FRESH_ROWS
from regem.paper.problems import KAPPA, N_ITER

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73")
MARKERS = "os^"
GUIDE = "0.35"
# The errors are drawn down to this; a run that has stopped moving has an error of exactly 0.
LEAST_ERROR = 1e-12
ERROR_LABEL = "‖β − β*‖ / ‖β*‖"


def convergence_figure(table: pd.DataFrame) -> Figure:
    """Log estimation error and log optimisation error against t, one line a trial."""
    figure = _figure("Convergence of Algorithm 1, one line a trial")
    for axes, rows in _panels(figure, table, "step t", "log₁₀ of the error over ‖β*‖"):
        for kind, colour in zip(("estimation", "optimization"), COLOURS, strict=False):
            errors = rows.pivot(index="step", columns="trial", values=f"{kind}_error")
            lines = axes.plot(np.log10(errors.clip(lower=LEAST_ERROR)), color=colour, alpha=0.6, linewidth=1)
            lines[0].set_label(f"{kind} error".replace("ization", "isation"))
        steps = np.array([N_ITER, errors.index[-1]])
        guide = np.log10(errors.loc[N_ITER].median() * KAPPA ** (steps - N_ITER))
        axes.plot(steps, guide, "--", color="black", linewidth=1.2, label=f"falling by κ = {KAPPA} a step")
        axes.axvline(N_ITER, color=GUIDE, linestyle=":", linewidth=1, label=f"T = {N_ITER}")
    _common_legend(figure)
    return figure


def rates_figure(table: pd.DataFrame) -> Figure:
    """Error against the rescaled sample size, one line a dimension."""
    figure = _figure(f"Error of Algorithm 1 after {N_ITER} steps: median and quartiles")
    for axes, rows in _panels(figure, table, "", ERROR_LABEL):
        for index, (dimension, part) in enumerate(rows.groupby("dimension")):
            _band(axes, part, "rescaled_size", index, f"p = {dimension}")
        axes.set(xlabel=rows["rescaling"].iloc[0], ylim=(0, None))
        axes.legend(frameon=False, loc="lower left")
    return figure


def resampling_figure(table: pd.DataFrame) -> Figure:
    """Error against t for Algorithms 1 and 2, with the theorem's bound."""
    figure = _figure("Algorithm 1 beside Algorithm 2: median and quartiles")
    for axes, rows in _panels(figure, table, "step t", ERROR_LABEL):
        for index, (algorithm, part) in enumerate(rows.groupby("algorithm", sort=False)):
            _band(axes, part, "step", index, str(algorithm))
        bound = rows[rows["algorithm"] == FRESH_ROWS].groupby("step")["bound"].median()
        axes.plot(bound, "--", color=GUIDE, linewidth=1.2, label="the theorem's bound, T·n rows")
        axes.set_yscale("log", subs=(2, 5))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("{x:g}")
    _common_legend(figure)
    return figure


def _figure(title: str) -> Figure:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    figure.suptitle(title)
    return figure


def _panels(figure: Figure, table: pd.DataFrame, across: str, up: str) -> Iterator[tuple[Axes, pd.DataFrame]]:
    models = table.groupby("model", sort=False)
    panels = figure.subplots(1, len(models), squeeze=False)[0]
    panels[0].set_ylabel(up)
    for axes, (name, rows) in zip(panels, models, strict=True):
        axes.set_title(str(name), fontsize="medium")
        axes.set_xlabel(across)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], nbins=7))
        axes.spines[["top", "right"]].set_visible(False)
        yield axes, rows


def _band(axes: Axes, rows: pd.DataFrame, across: str, index: int, label: str) -> None:
    errors = rows.groupby(across)["estimation_error"]
    median, colour = errors.median(), COLOURS[index % len(COLOURS)]
    axes.plot(median, color=colour, marker=MARKERS[index % len(MARKERS)], markersize=4, label=label)
    axes.fill_between(median.index, errors.quantile(0.25), errors.quantile(0.75), color=colour, alpha=0.15, linewidth=0)


def _common_legend(figure: Figure) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
