"""How the components differ in columns that were not fitted, as the page shows it."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from regem.errors import FitWarning
from regem.estimators.base import EMEstimator
from regem.estimators.profile import Profile, profile
from regem.report.tables import MOST_LEVELS
from regem.summary.base import Description
from regem.summary.words import SummaryTable, number, percent, probability, shown

# The page lists this many variables, those of the smallest p-values.
MOST_VARIABLES = 12
# Whole numbers that all differ, and span less than this many times their count, only number the rows.
NUMBERING_SPAN = 2


def profile_of(estimator: EMEstimator, variables: Any, X: Any, y: Any, arguments: Mapping[str, Any]) -> Profile | None:
    """The profile of those variables that say something of the rows, or None if there is nothing to compare."""
    columns = {} if variables is None else dict(variables.items())
    columns = {name: pd.Series(np.asarray(values, dtype=object)).infer_objects() for name, values in columns.items()}
    columns = {name: values for name, values in columns.items() if _describes_the_rows(values)}
    if not columns or np.unique(estimator.fitted_.originals).size == 1:
        return None
    # The page gives the reliability in its own words.
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        return profile(estimator, columns, X, y, **arguments)


def _describes_the_rows(values: pd.Series) -> bool:
    """Whether a column is a measurement or a grouping, and not a constant, an identifier or a date."""
    values = values.dropna().infer_objects()
    if (n_values := values.nunique()) < 2 or values.dtype.kind in "mM":
        return False
    if values.dtype.kind not in "iuf":
        is_label = pd.api.types.infer_dtype(values) in ("string", "boolean", "mixed", "mixed-integer")
        return is_label and n_values <= min(MOST_LEVELS, values.size / 2)
    is_numbering = values.is_unique and not (values % 1).any() and np.ptp(values) < NUMBERING_SPAN * values.size
    return bool(np.isfinite(values).all() and not is_numbering)


def profile_table(fit: Description[Any], found: Profile) -> SummaryTable:
    """Each component's means and shares with their 95% margins, and one test for each variable."""
    margins, rows = special.ndtri(0.975) * found.std_error, []
    for name in pd.unique(found.variables[np.argsort(found.p_value, kind="stable")])[:MOST_VARIABLES]:
        for position, j in enumerate(np.flatnonzero([variable == name for variable in found.variables])):
            level = found.levels[j]
            cells = [_cell(found.means[k, j], margins[k, j], level is not None) for k in fit.components]
            tests = ["", ""] if position else [probability(found.p_value[j]), probability(found.q_value[j])]
            rows.append([shown(name) + ("" if level is None else f": {shown(level)}"), *cells, *tests])
    return SummaryTable(["column", *(f"{fit.noun} {k + 1}" for k in fit.components), "p", "q"], rows)


def _cell(mean: float, margin: float, is_share: bool) -> str:
    if np.isnan(mean):
        return "too few values"
    if is_share:
        return f"{percent(float(np.clip(mean, 0, 1).round(3)))} ± {percent(round(margin, 3))}"
    return f"{number(mean)} ± {number(margin)}"
