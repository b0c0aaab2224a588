"""The result tables, as columns by name. Components are numbered from 1."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from regem.data.block import Block
from regem.engine.predictive import Predictive
from regem.errors import InputError
from regem.estimators.base import description_of
from regem.estimators.regression_base import predictive_of
from regem.families import Weibull
from regem.io.dataset import Dataset
from regem.io.table import unique_names
from regem.summary.mixture import MixtureDescription
from regem.summary.regression import RegressionDescription

Columns = dict[str, Any]

_TESTS = ("estimate", "std_error", "lower", "upper", "p_value", "q_value")
# The markers that are listed for each cluster.
LISTED_MARKERS = 25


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


def _clusters(fitted: Any, data: Dataset) -> Columns:
    return _membership(fitted.predict_proba(data.X, **_only(data.row_arguments, "covariates", "groups")), "cluster")


def _posterior(fitted: Any, X: Any, y: Any, arguments: dict[str, Any]) -> Columns:
    probabilities = fitted.posterior(X, y, **arguments) if fitted.fitted_.n_components > 1 else np.ones((len(y), 1))
    return _membership(probabilities, "component")


def memberships(fitted: Any, data: Dataset) -> Columns:
    """Each training row's component, and in a regression its mean under that component."""
    if is_regressor(fitted):
        columns = _posterior(fitted, data.X, data.y, data.row_arguments)
        predictive, rows = predictive_of(fitted, data.X, data.row_arguments)
        columns["fitted"] = np.take_along_axis(predictive.moments(rows)[0], columns["component"][None] - 1, axis=0)[0]
    else:
        groupings = {"finer_cluster": fitted.finer_labels_, "other_cluster": fitted.other_labels_}
        columns = _clusters(fitted, data) | {name: own + 1 for name, own in groupings.items() if own is not None}
    return _by_row(data, columns | {"outlier": fitted.fitted_.outliers.astype(int)})


def _distribution(fit: MixtureDescription[Any], predictive: Predictive, rows: Block) -> Columns:
    """What there is to say of y besides its mean: its likeliest level, its median time, or its spread."""
    if levels := fit.response.levels:
        chances = np.diff([predictive.cdf(np.array(value), rows) for value in levels], axis=0, prepend=0)
        names = np.array(list(levels.values()), dtype=object)
        return {"level": names[chances.argmax(axis=0)]} | dict(zip("chance_" + names, chances, strict=True))
    if isinstance(predictive.family, Weibull):
        medians = np.array([predictive.component(k).quantile(0.5, rows) for k in range(fit.fitted.n_components)])
        if len(medians) == 1:
            return {"median": medians[0]}
        return {"median": predictive.quantile(0.5, rows), **_numbered("median", medians.T)}
    if isinstance(fit, RegressionDescription) and fit.fitted.n_components == 1:
        means, variances = predictive.moments(rows)
        return {"std": np.sqrt(np.broadcast_to(variances, means.shape)[0])}
    return {}


def predictions(fitted: Any, data: Dataset, times: list[float]) -> Columns:
    """What a model says of new rows. A response, where there is one, decides the component and never the prediction."""
    if not isinstance(fit := description_of(fitted), MixtureDescription):
        if times:
            raise InputError("--times needs a regression, and this model is a clustering.")
        return _by_row(data, _clusters(fitted, data))
    predictive, rows = predictive_of(fitted, data.X, data.row_arguments)
    columns = {"prediction": predictive.mean(rows)}
    if is_mixture := fit.fitted.n_components > 1:
        columns |= _numbered("prediction", predictive.moments(rows)[0].T)
    columns |= _distribution(fit, predictive, rows)
    columns |= {f"survival_{time:.10g}": np.clip(1 - predictive.cdf(np.array(time), rows), 0, 1) for time in times}
    if fit.fitted.gated:
        columns |= _numbered("prior", np.exp(predictive.log_prior).T)
    if data.y is None or not (known := ~np.isnan(data.vectors["target"])).any():
        return _by_row(data, columns)
    # A model that does not know the names of its levels takes their numbers.
    y = data.y if fit.fitted.level_names else data.vectors["target"]
    if "groups" in data.row_arguments and not known.all():
        forecasts = fitted.predict_subjects(data.X, y, **data.row_arguments)
        columns["forecast"] = _spread(forecasts[~known], ~known)
    if is_mixture:
        X = data.X if known.all() else data.X[known]
        found = _posterior(fitted, X, y[known], {name: values[known] for name, values in data.row_arguments.items()})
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


def coefficients(fit: MixtureDescription[Any], names: list[str], inference: Any) -> Columns:
    """The coefficients in the user's units, with their debiased estimates and intervals and their ratios, if any."""
    extra = {} if inference is None else {name: getattr(inference, name) for name in _TESTS}
    ratios = [fit.response.ratios(k) for k in range(fit.fitted.n_components)]
    extra |= {name.replace(" ", "_"): [own[name] for own in ratios] for name in ratios[0]}
    table = _long(names, fit.fitted.intercepts[: len(ratios)], fit.slopes, extra)
    if inference is not None:
        # Each component's rows begin with its intercept.
        firsts = np.unique(table["component"], return_index=True)[1]
        for name, values in inference.intercepts.loc[fit.fitted.originals].items():
            table[name][firsts] = values
    return table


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


def gates(fitted: Any, names: list[str], inference: Any) -> Columns:
    """The coefficients of the gating features, and with an inference their log odds against component 1."""
    gating = fitted.gating_coef_.any(axis=0) if fitted.gating_features == "auto" else fitted.gating_features
    labels = np.array(names, dtype=object)
    table = _long(labels[gating].tolist(), fitted.gating_intercept_, fitted.gating_coef_[:, gating], {})
    if inference is None or inference.gates is None:
        return table
    features = np.resize(np.array(["(intercept)", *labels[inference.gating]], dtype=object), len(inference.gates))
    tests = inference.gates.assign(component=inference.gates["component"] + 1, feature=features)
    tests = tests.rename(columns={"estimate": "log_odds"})
    merged = pd.DataFrame(table).merge(tests, how="left", on=["component", "feature"])
    return {str(name): values.to_numpy() for name, values in merged.items()}


def cluster_markers(fitted: Any, names: list[str]) -> Columns:
    """Each cluster's leading markers, best first."""
    table = fitted.fitted_.marker_table(np.array(names, dtype=object), LISTED_MARKERS)
    return table | {"cluster": table["cluster"] + 1}


def markers(fitted: Any, names: list[str]) -> Columns:
    """Every feature's importance and its mean in each cluster, the most important first."""
    order = np.argsort(-fitted.feature_importances_, kind="stable")
    return {
        "feature": np.array(names, dtype=object)[order],
        "selected": fitted.support_[order].astype(int),
        "importance": fitted.feature_importances_[order],
        **_numbered("mean", fitted.means_.T[order]),
    }
