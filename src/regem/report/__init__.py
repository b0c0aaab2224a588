"""Plots and the HTML report of a fit.

The names are imported on first use, so that only they wait for Matplotlib.
"""

from typing import TYPE_CHECKING

from regem.lazy import on_first_use

if TYPE_CHECKING:
    from regem.report.page import write_report as write_report
    from regem.report.plots.clusters import plot_clusters as plot_clusters
    from regem.report.plots.clusters import plot_markers as plot_markers
    from regem.report.plots.coefficients import plot_coefficients as plot_coefficients
    from regem.report.plots.coefficients import plot_matrix as plot_matrix
    from regem.report.plots.fit import plot_fit as plot_fit
    from regem.report.plots.fit import plot_memberships as plot_memberships
    from regem.report.plots.search import plot_convergence as plot_convergence
    from regem.report.plots.search import plot_selection as plot_selection
    from regem.report.plots.survival import plot_survival as plot_survival
    from regem.report.plots.trajectories import plot_trajectories as plot_trajectories

_HOMES = {
    "plot_clusters": "plots.clusters",
    "plot_coefficients": "plots.coefficients",
    "plot_convergence": "plots.search",
    "plot_fit": "plots.fit",
    "plot_markers": "plots.clusters",
    "plot_matrix": "plots.coefficients",
    "plot_memberships": "plots.fit",
    "plot_selection": "plots.search",
    "plot_survival": "plots.survival",
    "plot_trajectories": "plots.trajectories",
    "write_report": "page",
}

__all__ = list(_HOMES)
__getattr__, __dir__ = on_first_use(__name__, _HOMES)
