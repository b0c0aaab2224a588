"""How the subgroups or clusters of a fit differ in other variables."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.utils.validation import check_is_fitted

from regem.arrays import Array
from regem.data.arithmetic import to_numpy
from regem.engine.evidence import Weighting, as_evidence, first_equal_rows
from regem.engine.three_step import Units, corrected_means
from regem.errors import Argument, FitWarning, InputError, Place
from regem.estimators.base import EMEstimator
from regem.estimators.regression_base import RegressionEstimator
from regem.estimators.validation import RowArguments, require_aligned, validate_rows

# Text with more values than this is no category.
MOST_LEVELS = 50
# Under this reliability the error of the fit itself, which the correction leaves out, is no longer small.
LEAST_RELIABILITY = 0.3


@dataclass(frozen=True, eq=False)
class Profile:
    """What `profile` returns. It has m columns: one for each numeric variable, and one for each level of a category.

    Attributes
    ----------
    means, std_error : ndarrays of shape (K, m)
        Each component's mean, or its share of a level, and the standard error. A corrected share can lie a little
        outside 0 to 1. A component with too few observed values has NaN and infinity.
    p_value : ndarray of shape (m,)
        Of the hypothesis that the variable is alike in all components. The levels of a category have one test between
        them. It is 1 where there is nothing to test, as for a constant.
    q_value : ndarray of shape (m,)
        Benjamini and Hochberg's, over the variables.
    variables, levels : ndarrays of shape (m,)
        Each column's variable, and its level or None.
    n_observed : ndarray of shape (m,)
        The rows in which the variable is not missing.
    reliability : float
        The share of the variance of membership that the fit explains, between the components that are hardest to tell
        apart. It is 1 if all rows are assigned surely.
    """

    means: Array
    std_error: Array
    p_value: Array
    q_value: Array
    variables: Array
    levels: Array
    n_observed: Array
    reliability: float

    def to_frame(self) -> pd.DataFrame:
        """A table with one row for each variable, level and component."""
        column, component = np.indices(self.means.T.shape).reshape(2, -1)
        keys = {"variable": self.variables[column], "level": self.levels[column], "component": component}
        tests = {name: getattr(self, name)[column] for name in ("p_value", "q_value", "n_observed")}
        return pd.DataFrame(keys | {"mean": self.means.T.ravel(), "std_error": self.std_error.T.ravel()} | tests)


def profile(fitted: Any, variables: Any, X: Any, y: Any = None, **row_arguments: Any) -> Profile:
    """Each component's mean of other variables, such as a later outcome, corrected for the error of assignment.

    Means by `labels_` are blurred toward each other by the rows that are assigned wrongly. This is the three-step (BCH)
    method, which undoes that. It assumes that within a component a variable is unrelated to what assigns the rows.

    Parameters
    ----------
    fitted : a fitted mixture of regressions, or a clustering
    variables : data frame, series, dict of columns, or array of shape (n,) or (n, m)
        One row for each row of X. Text and categoricals are categories. A missing value leaves its row out of that
        variable alone.
    X, y, **row_arguments
        What was passed to ``fit``. Clusters need no y. With `groups`, each group is one observation.

    Returns
    -------
    Profile

    Examples
    --------
    >>> import regem
    >>> data = regem.datasets.make_regression_mixture(300, 500, random_state=0)
    >>> fit = regem.SparseRegressionMixture(2).fit(data.X, data.y)
    >>> regem.profile(fit, {"later": 5 + data.labels}, data.X, data.y).means.round(1).ravel().tolist()
    [5.0, 6.0]
    """
    if not isinstance(fitted, EMEstimator):
        raise TypeError(f"profile needs one of regem's estimators, not {type(fitted).__name__}.")
    check_is_fitted(fitted)
    originals, places = np.unique(fitted.fitted_.originals, return_inverse=True)
    if originals.size == 1:
        raise InputError("profile compares components, and this fit has only one.")
    require_aligned(X, variables=variables)
    units = _units(fitted, X, y, {name: values for name, values in row_arguments.items() if values is not None})
    units = units._replace(probabilities=units.probabilities @ np.eye(originals.size)[places])
    columns = _read_variables(variables, units.weights.size)
    names, levels, results, counts = [], [], [], []
    for name, column in columns:
        values, own_levels = _coded(name, column)
        results.append(corrected_means(units, values, observed := column.notna().to_numpy()))
        names.append(name)
        levels += own_levels
        counts.append(observed.sum())
    owners = np.repeat(np.arange(len(results)), [result.means.shape[1] for result in results])
    p_values = np.array([result.p_value for result in results])
    q_values = np.ones(p_values.size)
    q_values[p_values < 1] = stats.false_discovery_control(p_values[p_values < 1])
    if (reliability := units.reliability()) < LEAST_RELIABILITY:
        message = FitWarning(
            f"Some components barely differ: the fit explains only {max(reliability, 0):.0%} of the variance of "
            "membership between them. The corrected means are then unstable, and their standard errors too small."
        )
        warnings.warn(message, stacklevel=2)
    return Profile(
        np.hstack([result.means for result in results])[places],
        np.hstack([result.std_error for result in results])[places],
        p_values[owners],
        q_values[owners],
        np.fromiter(names, dtype=object)[owners],
        np.fromiter(levels, dtype=object),
        np.array(counts)[owners],
        reliability,
    )


def _units(estimator: Any, X: Any, y: Any, arguments: dict[str, Any]) -> Units:
    """The rows' probabilities, and their weights as the fit read them. Copies and replicates are one observation."""
    fitted = estimator.fitted_
    if isinstance(estimator, RegressionEstimator):
        storage, rows = estimator._observed(X, y, RowArguments(**arguments))
        probabilities = fitted.predictive(storage, rows).posterior(fitted.as_in_the_fit(rows))[0].T
        frequencies = fitted.weighting is not Weighting.RELATIVE and fitted.weighting.rescaled(rows) is rows
    else:
        require_aligned(X, sample_weight=(weights := arguments.pop("sample_weight", None)))
        storage, probabilities = estimator._storage(X), estimator.predict_proba(X, **arguments)
        rows = validate_rows(len(probabilities), weights, arguments.get("groups"))
        frequencies = fitted.tally.n_observations is not None
    codes = rows.groups
    if codes is None and fitted.tally.n_samples is not None:
        codes = as_evidence(storage, rows).groups
    elif codes is None and fitted.tally.n_copies:
        codes = first_equal_rows(storage, rows)
    weights = np.ones(len(probabilities)) if rows.weights is None else rows.weights
    return Units(probabilities, weights, codes, frequencies and codes is None)


def _read_variables(variables: Any, n_rows: int) -> list[tuple[Any, pd.Series]]:
    """Each variable's name and its values."""
    argument, columns = Argument("variables"), list[tuple[Any, Any]]()
    if isinstance(variables, Mapping | pd.DataFrame):
        columns = list(variables.items())
    elif isinstance(variables, pd.Series | pd.Categorical):
        columns = [(getattr(variables, "name", None) or 0, variables)]
    elif hasattr(variables, "columns") and hasattr(variables, "to_pandas"):
        columns = list(variables.to_pandas().items())
    elif (values := np.array(variables, dtype=object) if isinstance(variables, list) else to_numpy(variables)).ndim:
        columns = list(enumerate(values[None] if values.ndim == 1 else values.T))
    if not columns or any(np.ndim(column) != 1 for _, column in columns):
        raise InputError(argument, " must hold one or more columns, each with a value for every row of X.")
    for name, column in columns:
        if len(column) != n_rows:
            raise InputError(argument, f" has {len(column):,} values of {name!r}, but X has {n_rows:,} rows.")
    return [(name, pd.Series(column).infer_objects()) for name, column in columns]


def _coded(name: Any, column: pd.Series) -> tuple[Array, list[Any]]:
    """A variable as columns of numbers, and their levels: itself and None, or the indicators of a category."""
    kind, argument = pd.api.types.infer_dtype(column), Argument("variables")
    if kind.startswith(("date", "time", "period", "interval", "complex")):
        raise InputError(argument, f" has {kind} values in {name!r}. Convert them to numbers or to text.")
    if kind in ("floating", "integer", "mixed-integer-float", "decimal", "boolean") or column.isna().all():
        values = column.to_numpy(dtype=object, na_value=np.nan).astype(np.float64)
        if np.isinf(values).any():
            raise InputError(argument, f" has infinity in {name!r} at ", Place(int(np.isinf(values).argmax())), ".")
        return values[:, None], [None]
    codes, levels = pd.factorize(column, sort=True)
    if len(levels) > MOST_LEVELS:
        raise InputError(
            argument,
            f" has {len(levels):,} different values in {name!r}, and a category may have {MOST_LEVELS}. Leave out an "
            "identifier, and convert text that holds numbers.",
        )
    return (codes[:, None] == np.arange(len(levels))).astype(np.float64), list(levels)
