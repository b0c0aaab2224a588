"""The tables that only the page has: intervals, known labels against components, and rows to look at."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from regem.arrays import Array
from regem.estimators.inference import Inference
from regem.report.rows import Rows
from regem.summary.base import Description, leading
from regem.summary.mixture import MixtureDescription
from regem.summary.regression import RegressionDescription
from regem.summary.words import SummaryTable, interval, number, probability, shown

# A table lists at most this many coefficients of a component, or rows of the data.
MOST_COEFFICIENTS = 25
MOST_ROWS = 10
# An annotation with more values than this is no grouping, and only the first few annotations are shown.
MOST_LEVELS = 20
MOST_ANNOTATIONS = 6
# A column that the fit left out is listed too if its q-value is under this.
DISCOVERY_RATE = 0.05
# The title and the format of each figure in `selection_`.
SELECTION_COLUMNS = {
    "log_likelihood": ("log-likelihood", ",.1f"),
    "n_parameters": ("parameters", ","),
    "aic": ("AIC", ",.1f"),
    "bic": ("BIC", ",.1f"),
    "entropy": ("entropy", ".2f"),
    "smallest_size": ("smallest size", ","),
}


def _tests(inference: Inference, k: int, columns: Array) -> SummaryTable:
    """The estimate, interval, p and q of some columns of component k."""
    fields = (inference.estimate, inference.lower, inference.upper, inference.p_value, inference.q_value)
    rows = [
        [
            number(estimate, True),
            interval(lower, upper),
            *map(probability, chances),
        ]
        for estimate, lower, upper, *chances in zip(
            *(np.atleast_2d(field)[k, columns] for field in fields), strict=True
        )
    ]
    return SummaryTable(["debiased", f"{100 * inference.level:g}% interval", "p", "q"], rows)


def discoveries(inference: Inference) -> Array:
    """The estimates, of shape (K, p), with 0 for those that are not significant."""
    return np.atleast_2d(np.where(inference.q_value < DISCOVERY_RATE, inference.estimate, 0))


def intervals(fit: RegressionDescription, inference: Inference, k: int) -> SummaryTable:
    """Component k's kept columns, its significant ones and then its other selected ones, each by falling effect."""
    slopes, significant = fit.slopes[k], discoveries(inference)[k]
    effects = np.where(slopes != 0, slopes, significant) * fit.spreads
    columns = leading(np.abs(effects), effects.size)
    columns = columns[np.lexsort((significant[columns] == 0, ~np.isin(columns, fit.fitted.kept)))][:MOST_COEFFICIENTS]
    header, tests = _tests(inference, k, columns)
    rows = [
        [fit.names[j], number(slopes[j], True) if slopes[j] else "not selected", *cells]
        for j, cells in zip(columns, tests, strict=True)
    ]
    return SummaryTable(["column", "coefficient", *header], rows)


def differences(fit: RegressionDescription, difference: Inference) -> SummaryTable:
    """The significant differences between two components' coefficients, by falling effect."""
    columns = leading(np.abs(discoveries(difference)[0]) * fit.spreads, MOST_COEFFICIENTS)
    header, tests = _tests(difference, 0, columns)
    rows = [[fit.names[j], *cells] for j, cells in zip(columns, tests, strict=True)]
    return SummaryTable(["column", "difference", *header[1:]], rows)


def membership(fit: RegressionDescription, inference: Inference) -> Iterator[SummaryTable]:
    """The intervals of the components' weights and intercepts, and those of any gates."""
    assert inference.weights is not None
    assert inference.intercepts is not None
    heading = f"{100 * inference.level:g}% interval"

    def cells(row: pd.Series) -> list[str]:
        return [number(row["estimate"]), interval(row["lower"], row["upper"])]

    rows = [
        [fit.label(k), *cells(inference.weights.loc[k]), *cells(inference.intercepts.loc[k])] for k in fit.components
    ]
    yield SummaryTable(["", "weight", heading, "intercept", heading], rows)
    if inference.gates is not None and inference.gating.size:
        names = [None, *(fit.names[j] for j in inference.gating)] * (len(fit.components) - 1)
        rows = [
            [name, f"{row['component'] + 1} against 1", *cells(row), probability(row["p_value"])]
            for name, (_, row) in zip(names, inference.gates.iterrows(), strict=True)
            if name is not None
        ]
        yield SummaryTable(["column", "component", "log odds", heading, "p"], rows[:MOST_COEFFICIENTS])


def selection(fit: Description[Any]) -> SummaryTable:
    """The figures of each number of components that was tried. A model from an older file has only the verdicts."""
    record = fit.fitted.selection
    assert record is not None
    formats = {name: column for name, column in SELECTION_COLUMNS.items() if name in record}
    rows = []
    for at, count in enumerate(record["n_components"]):
        verdict = "not supported" if np.isfinite(record["score"][at]) else "no sound fit"
        if record["distinct"][at]:
            verdict = "chosen" if count == fit.fitted.n_components else "supported"
        cells = [format(record[name][at], style) for name, (_, style) in formats.items()]
        rows.append([str(count), *cells, "too few rows to tell" if count in fit.undecided else verdict])
    return SummaryTable([f"{fit.noun}s", *(title for title, _ in formats.values()), "verdict"], rows)


def read_annotations(annotations: Any, n_rows: int) -> dict[str, pd.Series]:
    """The columns of a frame or a dict, by position."""
    columns = {} if annotations is None else dict(annotations.items())
    for name, values in columns.items():
        if len(values) != n_rows:
            raise ValueError(f"The annotation {name!r} has {len(values):,} values, but X has {n_rows:,} rows.")
    return {shown(name): pd.Series(np.asarray(values, dtype=object)) for name, values in columns.items()}


def _cell(value: Any) -> str:
    return "(missing)" if pd.isna(value) or value == "" else shown(value)


def cross_tables(fit: Description[Any], rows: Rows, annotations: dict[str, pd.Series]) -> Iterator[SummaryTable]:
    """For each annotation that groups the rows, its values counted in each component."""
    components, noun = fit.components, fit.noun
    for name, values in annotations.items():
        codes, levels = pd.factorize(values, use_na_sentinel=False)
        if 1 < len(levels) <= min(MOST_LEVELS, values.size / 2):
            counts = np.zeros((len(levels), rows.probabilities.shape[1]), dtype=np.intp)
            np.add.at(counts, (codes, rows.labels), 1)
            order = np.lexsort((-counts.sum(axis=1), counts.argmax(axis=1)))
            body = [[_cell(levels[i]), *(f"{count:,}" for count in counts[i, components])] for i in order]
            yield SummaryTable([name, *(f"{noun} {k + 1}" for k in components)], body)


def row_table(fit: Description[Any], rows: Rows, which: Array, annotations: dict[str, pd.Series]) -> SummaryTable:
    """The first of the given rows, under their identifiers or else their numbers."""
    which = which[:MOST_ROWS]
    identifiers = [(name, values) for name, values in annotations.items() if values.is_unique][:2]
    columns = [(name, list(map(_cell, values.iloc[which]))) for name, values in identifiers]
    columns = columns or [("row (from 1)", [f"{i + 1:,}" for i in which])]
    if fit.has_groups:
        columns.append((fit.noun, [str(k + 1) for k in rows.labels[which]]))
        if not rows.outliers[which].all():
            columns.append(("probability", [f"{own.max():.2f}" for own in rows.probabilities[which]]))
    if isinstance(fit, MixtureDescription):
        response = fit.target + (" (proportion)" if "trials" in rows.arguments else "")
        observed, fitted = (values[which] for values in rows.observed_and_fitted())
        levels, sides = fit.response.levels, fit.response.censoring(rows.block)[which]
        cells = [shown(levels[value]) if levels else number(value) for value in observed]
        columns.append((response, [("", "> ", "< ")[side] + cell for side, cell in zip(sides, cells, strict=True)]))
        columns.append(("fitted", list(map(number, fitted))))
    header, body = zip(*columns, strict=True)
    return SummaryTable(header, list(zip(*body, strict=True)))
