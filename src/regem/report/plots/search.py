"""How a fit was reached: the number of components, and the steps of EM."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from regem.estimators.base import EMEstimator, description_of
from regem.report.plots import style
from regem.summary.base import Description
from regem.summary.clusters import ClusterDescription

HEIGHT = 2.6


def plot_selection(fitted: EMEstimator, *, ax: Axes | None = None) -> Axes:
    """Plot the evidence for each number of components that ``n_components="auto"`` tried.

    For regressions it is the score, and a number is supported only if its components are also distinct groups. For
    clusters it is the depth of the shallowest valley between two of them, since skew alone raises their score.

    Parameters
    ----------
    fitted : a mixture
    ax : Axes, optional
    """
    return draw_selection(description_of(fitted), ax)


def draw_selection(fit: Description[Any], ax: Axes | None) -> Axes:
    if (record := fit.fitted.selection) is None:
        raise ValueError("plot_selection needs a mixture that was fitted with n_components='auto'.")
    ax = style.axes_for(ax, HEIGHT)
    tried, distinct = record["n_components"], record["distinct"]
    ax.axvspan(fit.fitted.n_components - 0.3, fit.fitted.n_components + 0.3, color="0.9", linewidth=0, label="Chosen")
    if isinstance(fit, ClusterDescription):
        evidence = record["separation"]
        ax.set_ylabel("Evidence of gaps")
    else:
        sound = record["score"][np.isfinite(record["score"])]
        evidence = record["score"] - (sound[0] if sound.size else 0)
        ax.set_ylabel("Gain in score")
    finite = np.isfinite(evidence)
    ax.plot(tried, np.where(finite, evidence, np.nan), color=style.GUIDE, linewidth=1)
    for which, fill, label in (
        (finite & distinct, "black", "Supported"),
        (finite & ~distinct, "white", "Not supported"),
    ):
        if which.any():
            ax.plot(tried[which], evidence[which], "o", color="black", markerfacecolor=fill, label=label)
    if (failed := tried[~finite & ~distinct]).size:
        floor = np.full(failed.size, 0.05)
        ax.plot(failed, floor, "x", color="black", transform=ax.get_xaxis_transform(), label="No sound fit")
    ax.xaxis.set_major_locator(style.whole_numbers(12))
    ax.margins(y=0.12)
    ax.set(xlim=(0.5, tried.max() + 0.5), xlabel=f"Number of {fit.noun}s")
    style.legend(ax, handlelength=1.2)
    return ax


def plot_convergence(fitted: EMEstimator, *, ax: Axes | None = None) -> Axes:
    """Plot the log-likelihood at each step of the final run of EM.

    It need not rise at every step, since the penalty's strength and the set of features move too.

    Parameters
    ----------
    fitted : any of the estimators
    ax : Axes, optional
    """
    return draw_convergence(description_of(fitted), ax)


def draw_convergence(fit: Description[Any], ax: Axes | None) -> Axes:
    ax, values = style.axes_for(ax, HEIGHT), fit.fitted.history.log_likelihoods
    if not values.size:
        return style.say(ax, "EM took no step.")
    ax.plot(np.arange(values.size) + 1, values - values[-1], ".-", color="black", linewidth=1)
    ax.xaxis.set_major_locator(style.whole_numbers())
    # A difference of less than one says nothing about a likelihood, and is not blown up to look like something.
    ax.set_ylim(top=max(ax.get_ylim()[1], 0.05), bottom=min(ax.get_ylim()[0], -1))
    ending = "converged" if fit.converged else "did not converge"
    ax.set(xlabel=f"Step of EM ({ending})", ylabel="Log-likelihood − final")
    return ax
