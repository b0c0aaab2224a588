"""Standard errors, intervals and tests for a fitted regression."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from regem.arrays import Array
from regem.checks import check_number
from regem.errors import Argument, InputError
from regem.estimators.sparse_base import SparseRegressionEstimator
from regem.estimators.validation import RowArguments
from regem.regression.inference.debiasing import Estimates
from regem.regression.inference.membership import Figures, Membership
from regem.regression.inference.pilot import estimate
from regem.regression.inference.significance import Tests

COLUMNS = ("estimate", "std_error", "lower", "upper", "p_value", "q_value")


@dataclass(frozen=True, eq=False)
class Inference:
    """What `infer` returns. The six arrays are shaped like ``coef_``.

    A coefficient that the data cannot identify, such as that of a constant or duplicated column, has an infinite
    standard error and interval, and its p-value and q-value are 1.

    Attributes
    ----------
    estimate : ndarray
        The debiased coefficients, in the units of X and y. Unlike ``coef_`` they are not sparse.
    std_error, lower, upper : ndarray
        Their standard errors, and the bounds of the intervals.
    p_value : ndarray
        Two-sided, of the hypothesis that the coefficient is 0.
    q_value : ndarray
        Benjamini and Hochberg's, over the whole array: of the entries under 0.05, at most 5% are expected to be false.
        A column with a penalty factor of 0 stands apart: its entries are adjusted only for each other.
    level : float
        The intervals' confidence level.
    feature_names : ndarray of shape (n_features,) or None
    intercepts, weights : data frames
        The `estimate`, `std_error`, `lower` and `upper` of each component's intercept and of its share of the
        population, indexed by the component.
    gates : data frame or None
        If the model has gates, the same and a `p_value` for the log odds of each `component` against component 0: for
        their intercept, and for each gating `feature`.
    """

    estimate: Array
    std_error: Array
    lower: Array
    upper: Array
    p_value: Array
    q_value: Array
    level: float
    feature_names: Array | None
    intercepts: pd.DataFrame | None = field(repr=False)
    weights: pd.DataFrame | None = field(repr=False)
    gates: pd.DataFrame | None = field(repr=False)
    _estimates: Estimates | None = field(repr=False)
    _kept: tuple[int, ...] = field(repr=False)

    @property
    def gating(self) -> Array:
        """The positions of the features that `gates` has."""
        return np.empty(0, dtype=np.intp) if self._estimates is None else self._estimates.membership.gating

    def difference(self, first: int = 0, second: int = 1) -> "Inference":
        """Test for each feature whether its coefficient differs between two components.

        The arrays have shape (n_features,), and the estimate is that of ``coef_[first] - coef_[second]``.
        """
        if self._estimates is None or len(self._estimates.estimate) < 2:
            raise InputError("difference compares two components, and this result has only one.")
        for name, component in (("first", first), ("second", second)):
            check_number(name, component, 0, len(self.estimate) - 1, integer=True)
        if first == second:
            raise InputError(f"difference needs two different components; got {first} twice.")
        arrays = _arrays(Tests.of_difference(self._estimates, first, second), self.level, self._kept)
        return replace(self, **arrays, intercepts=None, weights=None, gates=None, _estimates=None)

    def to_frame(self) -> pd.DataFrame:
        """A table with one row a coefficient: its component if there are components, its feature, and the arrays."""
        *component, position = np.indices(self.estimate.shape).reshape(self.estimate.ndim, -1)
        keys = {"component": component[0]} if component else {}
        keys["feature"] = position if self.feature_names is None else self.feature_names[position]
        return pd.DataFrame(keys | {name: getattr(self, name).ravel() for name in COLUMNS})


def infer(
    fitted: Any,
    X: Any,
    y: Any,
    level: float = 0.95,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    trials: Any = None,
    offset: Any = None,
    censored: Any = None,
) -> Inference:
    """Standard errors, intervals, p-values and q-values for every coefficient, also with more features than rows.

    They allow for the selection of features, the unknown memberships and the missing values in X. They take the number
    of components as given. The intercepts, the weights and any gates get intervals too.

    Parameters
    ----------
    fitted : SparseRegressionMixture or MissingCovariateRegression
    X, y, sample_weight, groups, trials, offset, censored
        What was passed to ``fit``.
    level : float, default=0.95
        The intervals' confidence level.

    Returns
    -------
    Inference

    Examples
    --------
    >>> import regem
    >>> data = regem.datasets.make_regression_mixture(300, 500, random_state=0)
    >>> fit = regem.SparseRegressionMixture(2).fit(data.X, data.y)
    >>> result = regem.infer(fit, data.X, data.y)
    >>> int((result.q_value < 0.001).sum())
    10
    """
    if not isinstance(fitted, SparseRegressionEstimator):
        raise TypeError(
            f"infer covers SparseRegressionMixture and MissingCovariateRegression, not {type(fitted).__name__}. "
            "regem.stability covers all of regem's estimators."
        )
    if isinstance(level, bool) or not (isinstance(level, float | np.floating) and 0 < level < 1):
        raise InputError(Argument("level"), f" must be a number strictly between 0 and 1, such as 0.95; got {level!r}.")
    storage, rows = fitted._observed(X, y, RowArguments(sample_weight, groups, trials, offset, censored))
    model = fitted.fitted_
    options, names, level = fitted._options(model.family), getattr(fitted, "feature_names_in_", None), float(level)
    estimates, kept = estimate(model, storage, rows, options), options.structure.kept
    tests = Tests(*(values.reshape(fitted.coef_.shape) for values in Tests.of_coefficients(estimates)))
    membership, components = estimates.membership, pd.Index(np.unique(model.originals), name="component")
    return Inference(
        **_arrays(tests, level, kept),
        level=level,
        feature_names=names,
        intercepts=_frame(membership.intercepts, level).drop(columns="p_value").set_index(components),
        weights=_weights(membership.weights, level).set_index(components),
        gates=_gates(membership, components, names, level) if model.gated and components.size > 1 else None,
        _estimates=estimates,
        _kept=kept,
    )


def _arrays(tests: Tests, level: float, kept: tuple[int, ...] = ()) -> dict[str, Any]:
    values = (tests.estimate, tests.std_error, *tests.interval(level), *tests.p_and_q(kept))
    return dict(zip(COLUMNS, values, strict=True))


def _frame(figures: Figures, level: float) -> pd.DataFrame:
    tests = Tests(*figures, np.zeros(figures.estimate.size))
    return pd.DataFrame(_arrays(tests, level)).drop(columns="q_value")


def _weights(logits: Figures, level: float) -> pd.DataFrame:
    """The intervals are those of the logits, so that they stay between 0 and 1."""
    frame = special.expit(_frame(logits, level)[["estimate", "lower", "upper"]])
    frame.insert(1, "std_error", logits.std_error * frame["estimate"] * (1 - frame["estimate"]))
    return frame


def _gates(membership: Membership, components: pd.Index, names: Array | None, level: float) -> pd.DataFrame:
    features = ["(intercept)", *(membership.gating if names is None else names[membership.gating]).tolist()]
    frame = _frame(Figures(*(values.T[1:].ravel() for values in membership.gates)), level)
    frame.insert(0, "feature", pd.Series(features * (components.size - 1), dtype=object))
    frame.insert(0, "component", components[1:].repeat(len(features)))
    return frame
