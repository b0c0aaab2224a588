"""The columns that the user kept in the model, such as the treatment of a trial, in words."""

from typing import Any

import numpy as np

from regem.summary.base import NAMED
from regem.summary.mixture import MixtureDescription
from regem.summary.words import Section, SummaryTable, interval, listed, number, probability, ratio


def kept_columns(fit: MixtureDescription[Any], columns: list[int]) -> Section:
    """Each column's coefficient in each component, with its interval if the description has an inference."""
    title, components = f"Kept in the model: {listed(fit.names[j] for j in columns[:NAMED])}", fit.regressions
    title += f", and {len(columns) - NAMED:,} more" * (len(columns) > NAMED)
    if not components:
        return Section(title, f"No component has a regression of {fit.target}.")
    header = ["column", *["component"] * fit.has_groups, "coefficient"]
    figures = {(j, k): _figures(fit, j, k) for j in columns for k in components}
    facts = ""
    if fit.inference is not None:
        header += [f"{100 * fit.inference.level:g}% interval", "p"]
        facts = "Debiased estimates. No p is corrected for the other columns, since these were chosen beforehand."

    def effect(j: int, k: int) -> str:
        estimate, *test = figures[j, k]
        place = f" in component {k + 1}" if fit.has_groups else ""
        return estimate + place + (f" ({header[-2]} {test[0]})" if test else "")

    gist = [f"The coefficient of {fit.names[j]} is {listed(effect(j, k) for k in components)}." for j in columns[:2]]
    ratios = {k: fit.response.ratios(k) for k in components}
    rows = [
        [fit.names[j], *[str(k + 1)] * fit.has_groups, *cells, *(ratio(values[j]) for values in ratios[k].values())]
        for (j, k), cells in figures.items()
    ]
    header += [f"fitted {name}" for name in ratios[components[0]]]
    return Section(title, " ".join(gist), facts, SummaryTable(header, rows))


def _figures(fit: MixtureDescription[Any], j: int, k: int) -> list[str]:
    """The coefficient alone, or its debiased estimate, interval and p-value."""
    if (tests := fit.inference) is None:
        return [number(fit.slopes[k, j], True)]
    estimate, lower, upper, p_value = (
        np.atleast_2d(values)[k, j] for values in (tests.estimate, tests.lower, tests.upper, tests.p_value)
    )
    return [number(estimate, True), interval(lower, upper), probability(p_value)]
