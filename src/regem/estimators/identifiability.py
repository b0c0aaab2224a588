"""Requests for a mixture of regressions that the data cannot answer."""

import warnings

import numpy as np

from regem.data.block import Block
from regem.data.design import Design
from regem.estimators.copies import row_codes
from regem.regression.problem import Setup


def require_enough_rows(design: Design, rows: Block, n_components: int | str, least_squares: bool) -> None:
    """Refuse more components than distinct rows or groups, and least squares on more columns than rows."""
    counted = rows.row_weights > 0
    if least_squares and (n_columns := np.count_nonzero(design.scale)) + 1 >= counted.sum():
        raise ValueError(
            f"penalty=None needs more rows than coefficients, but there are {counted.sum()} rows for "
            f"{n_columns} columns and an intercept. Use a penalty."
        )
    if isinstance(n_components, str) or n_components == 1:
        return
    if rows.groups is not None and (n_groups := np.unique(rows.groups[counted]).size) < n_components:
        raise ValueError(f"n_components is {n_components}, but the rows form only {n_groups} group(s).")
    if np.unique(rows.y[counted]).size < n_components:
        n_distinct = np.unique(row_codes(design, rows.y)[1][counted]).size
        if n_distinct < n_components:
            raise ValueError(f"n_components is {n_components}, but the data have only {n_distinct} distinct row(s).")


def check_identifiable(setup: Setup, n_components: int | str) -> None:
    """Refuse, or warn of, a model whose parameters the rows do not determine."""
    least_squares = not setup.penalised and setup.options.family.has_noise
    require_enough_rows(setup.design, setup.rows, n_components, least_squares)
    if not isinstance(n_components, str) and n_components > max(1, setup.most_identified):
        warnings.warn(
            f"{n_components} binomial components are identified only with {2 * n_components - 1} or more trials in a "
            "row or group, and none has that many. Only the shape of the link tells them apart, so the subgroups are "
            "not to be trusted. Pass trials or groups.",
            stacklevel=3,
        )
