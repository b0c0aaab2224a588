"""Requests for a mixture of regressions that the rows cannot answer."""

import numpy as np

from regem.data.block import Block
from regem.data.design import Design
from regem.engine.evidence import half_codes
from regem.errors import Argument, InputError, Setting


def require_enough_rows(design: Design, rows: Block, n_components: int | None, penalised: bool) -> None:
    """Refuse more components than distinct rows or groups, and a fit with no penalty on more columns than rows."""
    counted = rows.row_weights > 0
    n_counted = counted.sum() if rows.trials is None else rows.trials[counted].sum()
    if not penalised and (n_columns := np.count_nonzero(design.scale)) + 1 >= min(n_counted, counted.sum() + 1):
        raise InputError(
            Setting("penalty", None),
            f" needs more rows than coefficients, but there are {counted.sum()} rows for {n_columns} columns and an "
            "intercept. Use a penalty.",
        )
    if rows.censored is not None and np.ptp(rows.censored[counted]) == 0 and rows.censored[counted][0]:
        raise InputError(Argument("censored"), " marks every row as censored, so nothing says where y lies.")
    if n_components in (None, 1):
        return
    too_many = Argument("n_components"), f" is {n_components}, but the "
    if rows.groups is not None and (n_groups := np.unique(rows.groups[counted]).size) < n_components:
        raise InputError(*too_many, f"rows form only {n_groups} group(s).")
    if np.unique(rows.y[counted]).size < n_components:
        n_distinct = len(np.unique(np.column_stack([*half_codes(design.storage), rows.y])[counted], axis=0))
        if n_distinct < n_components:
            raise InputError(*too_many, f"data have only {n_distinct} distinct row(s).")
