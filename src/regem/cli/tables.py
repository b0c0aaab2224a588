"""The result tables, as columns by name. Components are numbered from 1."""

from itertools import combinations
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from regem.io.dataset import Dataset
from regem.io.table import unique_names

Columns = dict[str, Any]

_TESTS = ("estimate", "std_error", "lower", "upper", "p_value", "q_value")


def _numbered(stem: str, matrix: np.ndarray) -> Columns:
    return {f"{stem}_{k + 1}": column for k, column in enumerate(matrix.T)}


def _membership(probabilities: np.ndarray, name: str) -> Columns:
    return {name: probabilities.argmax(axis=1) + 1, **_numbered("probability", probabilities)}


def _spread(values: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Values at the present rows, and None at the others."""
    cells = np.full(len(present), None)
    cells[present] = values
    return cells


def _by_row(data: Dataset, columns: Columns) -> Columns:
    """A row for each row of the file: its number, the carried columns, then the results."""
    results = {name: _spread(values, data.used) for name, values in columns.items()}
    # Where a user's column has the name of a result, the user's is the one that gets a number.
    carried = unique_names(["row", *results, *data.carried])[1 + len(results) :]
    return {"row": np.arange(len(data.used)) + 1, **dict(zip(carried, data.carried.values(), strict=True)), **results}


def _only(arguments: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: arguments[name] for name in names if name in arguments}


def is_gated(fitted: Any) -> bool:
    """Whether the components' probabilities depend on the features."""
    return getattr(fitted, "gating_coef_", None) is not None


def _clusters(fitted: Any, data: Dataset) -> Columns:
    return _membership(fitted.predict_proba(data.X, **_only(data.row_arguments, "covariates", "groups")), "cluster")


def memberships(fitted: Any, data: Dataset) -> Columns:
    """Each training row's component. A single regression has none, and gives its fitted values."""
    if not is_regressor(fitted):
        columns = _clusters(fitted, data)
    elif hasattr(fitted, "posterior"):
        columns = _membership(fitted.posterior(data.X, data.y, **data.row_arguments), "component")
        means = fitted.predict_components(data.X, **_only(data.row_arguments, "trials", "offset"))
        columns["fitted"] = means[np.arange(len(means)), columns["component"] - 1]
    else:
        columns = _membership(np.ones((data.X.shape[0], 1)), "component") | {"fitted": fitted.predict(data.X)}
    if hasattr(fitted, "outliers_"):
        columns["outlier"] = fitted.outliers_.astype(int)
    return _by_row(data, columns)


def predictions(fitted: Any, data: Dataset) -> Columns:
    """What a model says of new rows. A response, where there is one, decides the component and never the prediction."""
    if not is_regressor(fitted):
        return _by_row(data, _clusters(fitted, data))
    if not hasattr(fitted, "posterior"):
        return _by_row(data, dict(zip(("prediction", "std"), fitted.predict(data.X, return_std=True), strict=True)))
    exposure = _only(data.row_arguments, "trials", "offset")
    columns = {"prediction": fitted.predict(data.X, **exposure)}
    if fitted.n_components_ == 1:
        return _by_row(data, columns)
    columns |= _numbered("prediction", fitted.predict_components(data.X, **exposure))
    if is_gated(fitted):
        columns |= _numbered("prior", fitted.predict_gating(data.X))
    if data.y is not None and (known := ~np.isnan(data.y)).any():
        X = data.X if known.all() else data.X[known]
        arguments = {name: values[known] for name, values in data.row_arguments.items()}
        found = _membership(fitted.posterior(X, data.y[known], **arguments), "component")
        columns |= {name: _spread(values, known) for name, values in found.items()}
    return _by_row(data, columns)


def _long(names: list[str], intercepts: np.ndarray, slopes: np.ndarray, extra: Columns) -> Columns:
    """A row for each component and feature: the intercept first, then the selected features."""
    values = np.column_stack([intercepts, slopes])
    component, feature = np.indices(values.shape).reshape(2, -1)
    columns = {
        "component": component + 1,
        "feature": np.array(["(intercept)", *names], dtype=object)[feature],
        "coefficient": values.ravel(),
        **{name: np.insert(np.reshape(of, slopes.shape), 0, np.nan, axis=1).ravel() for name, of in extra.items()},
    }
    order = np.lexsort((feature, component, (values.ravel() == 0) & (feature > 0)))
    return {name: column[order] for name, column in columns.items()}


def coefficients(fitted: Any, names: list[str], inference: Any) -> Columns:
    """The coefficients in the user's units, with their debiased estimates and intervals if there are any."""
    extra = {} if inference is None else {name: getattr(inference, name) for name in _TESTS}
    return _long(names, np.atleast_1d(fitted.intercept_), fitted.coef_.reshape(-1, len(names)), extra)


def differences(fitted: Any, names: list[str], inference: Any) -> Columns:
    """For every two components, by how much the first one's coefficient of each selected feature is larger."""
    selected, pairs = np.flatnonzero(fitted.coef_.any(axis=0)), list(combinations(range(fitted.n_components_), 2))
    tests = [inference.difference(*pair) for pair in pairs]
    first, second = np.repeat(pairs, len(selected), axis=0).T + 1
    return {
        "component": first,
        "minus_component": second,
        "feature": [names[j] for j in selected] * len(pairs),
        **{name: np.concatenate([getattr(test, name)[selected] for test in tests]) for name in _TESTS},
    }


def gates(fitted: Any, names: list[str], gating: np.ndarray) -> Columns:
    """The coefficients of the features that predict the component."""
    return _long(
        np.array(names, dtype=object)[gating].tolist(), fitted.gating_intercept_, fitted.gating_coef_[:, gating], {}
    )


def markers(fitted: Any, names: list[str]) -> Columns:
    """Every feature's importance and its mean in each cluster, the most important first."""
    order = np.argsort(-fitted.feature_importances_, kind="stable")
    return {
        "feature": np.array(names, dtype=object)[order],
        "selected": fitted.support_[order].astype(int),
        "importance": fitted.feature_importances_[order],
        **_numbered("mean", fitted.means_.T[order]),
    }
