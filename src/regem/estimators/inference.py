"""Standard errors, intervals and tests for a fitted regression."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from regem.arrays import Array
from regem.checks import check_number
from regem.data.block import Block
from regem.data.storage import Storage
from regem.engine.response import Bulk
from regem.engine.row_terms import row_terms
from regem.estimators.base import originals
from regem.estimators.missing import MissingCovariateRegression
from regem.estimators.regression import SparseRegressionMixture
from regem.estimators.validation import validate_response
from regem.regression.inference.debiasing import Estimates
from regem.regression.inference.pilot import estimate
from regem.regression.inference.significance import Tests
from regem.regression.problem import Setup, without
from regem.regression.search.given import start_from_model

COLUMNS = ("estimate", "std_error", "lower", "upper", "p_value", "q_value")
# The data are the fit's own if they give its log-likelihood within this much a row, which allows for float32.
SAME_DATA = 1e-4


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
    level : float
        The intervals' confidence level.
    feature_names : ndarray of shape (n_features,) or None
    """

    estimate: Array
    std_error: Array
    lower: Array
    upper: Array
    p_value: Array
    q_value: Array
    level: float
    feature_names: Array | None
    _estimates: Estimates | None = field(repr=False)

    def difference(self, first: int = 0, second: int = 1) -> "Inference":
        """Test for each feature whether its coefficient differs between two components.

        The arrays have shape (n_features,), and the estimate is that of ``coef_[first] - coef_[second]``.
        """
        if self._estimates is None or len(self._estimates.estimate) < 2:
            raise ValueError("difference compares two components, and this result has only one.")
        for name, component in (("first", first), ("second", second)):
            check_number(name, component, 0, len(self.estimate) - 1, integer=True)
        if first == second:
            raise ValueError(f"difference needs two different components; got {first} twice.")
        return _inference(Tests.of_difference(self._estimates, first, second), self.level, self.feature_names, None)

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
) -> Inference:
    """Standard errors, intervals, p-values and q-values for every coefficient, also with more features than rows.

    They allow for the selection of features, the unknown memberships and the holes in X. They take the number of
    components as given.

    Parameters
    ----------
    fitted : SparseRegressionMixture or MissingCovariateRegression
    X, y, sample_weight, groups, trials, offset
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
    mixture = _as_mixture(fitted)
    if isinstance(level, bool) or not (isinstance(level, float | np.floating) and 0 < level < 1):
        raise ValueError(f"level must be a number strictly between 0 and 1, such as 0.95; got {level!r}.")
    storage = mixture._storage(X, reset=False)
    rows = validate_response(X, storage.shape[0], y, mixture.family, sample_weight, groups, trials, offset)
    _require_training_data(mixture, storage, rows)
    estimates = _estimates(mixture, storage, rows)
    tests = Tests(*(values.reshape(fitted.coef_.shape) for values in Tests.of_coefficients(estimates)))
    return _inference(tests, float(level), getattr(fitted, "feature_names_in_", None), estimates)


def _inference(tests: Tests, level: float, names: Array | None, estimates: Estimates | None) -> Inference:
    return Inference(tests.estimate, tests.std_error, *tests.interval(level), *tests.p_and_q(), level, names, estimates)


def _as_mixture(fitted: Any) -> SparseRegressionMixture:
    """The fitted model as a mixture, with one component if need be."""
    if not isinstance(fitted, SparseRegressionMixture | MissingCovariateRegression):
        raise TypeError(
            f"infer covers SparseRegressionMixture and MissingCovariateRegression, not {type(fitted).__name__}. "
            "regem.stability covers all of regem's estimators."
        )
    check_is_fitted(fitted)
    if isinstance(fitted, SparseRegressionMixture):
        return fitted
    mixture = SparseRegressionMixture(1)
    mixture.__dict__.update(vars(fitted), weights_=np.ones(1), gating_coef_=None, gating_intercept_=None)
    mixture.coef_, mixture.intercept_ = fitted.coef_[None], np.array([fitted.intercept_])
    mixture.noise_std_ = np.array([fitted.noise_std_])
    return mixture


def _require_training_data(mixture: SparseRegressionMixture, storage: Storage, rows: Block) -> None:
    """Other rows, or a forgotten offset or grouping, would give wrong errors and no sign of it."""
    n_rows, needed = storage.shape[0], "infer needs the data that the model was fitted on"
    if n_rows != mixture.outliers_.size:
        raise ValueError(f"{needed}: those had {mixture.outliers_.size} rows, and X has {n_rows}.")
    predictive, rows = mixture._predictive(storage, rows), mixture._with_background(rows)
    found = row_terms(mixture._family, *predictive, mixture.weights_, rows).log_likelihood
    if not math.isclose(found, mixture.log_likelihood_, rel_tol=SAME_DATA, abs_tol=SAME_DATA * rows.total_weight):
        raise ValueError(
            f"{needed}, but the log-likelihood is {found:.6g} where the fit had {mixture.log_likelihood_:.6g}. "
            "Pass the same X and y, and any sample_weight, groups, trials or offset, as to fit."
        )


def _estimates(mixture: SparseRegressionMixture, storage: Storage, rows: Block) -> Estimates:
    """Debias the fit. Identical copies of a component, which pad a fit that found too few, count as one."""
    tuned = mixture._tuning_rows(storage, rows)
    frequencies, setup = tuned is rows, _setup(mixture, storage, tuned)
    source, model = _distinct(mixture)
    columns, parameters = start_from_model(setup, *model)
    estimates = estimate(setup, columns, parameters, mixture.shrunk_, frequencies)
    return estimates.of_components(source)


def _setup(mixture: SparseRegressionMixture, storage: Storage, rows: Block) -> Setup:
    """The table as the fit saw it, with the covariate model and the background that the fit came to."""
    setup = Setup.of(storage, rows, mixture._options()._replace(covariate_model="independent"))
    covariates, background = mixture.covariates_, mixture.background_
    setup = replace(setup, design=covariates.filled(storage), covariates=covariates)
    if background is not None:
        return replace(setup, bulk=Bulk(background[0] - setup.shift, *background[1:]))
    tame = without(setup.task(1), setup.suspects).rows._replace(background=None)
    return replace(setup, rows=tame, options=setup.options._replace(robust=False))


def _distinct(mixture: SparseRegressionMixture) -> tuple[Array, tuple[Array, Array, Array, Array]]:
    """Each component's place among the distinct ones, and their slopes, intercepts, noise levels and weights."""
    kept, source = np.unique(originals(mixture), return_inverse=True)
    slopes, intercepts = mixture._linear_model()
    if len(slopes) > source.size and kept.size > 1:
        predictors = np.r_[kept, kept + source.size]
        log_copies = np.r_[np.zeros(kept.size), np.log(np.bincount(source))]
    else:
        predictors, log_copies = kept, np.zeros(kept.size)
    weights = np.bincount(source, mixture.weights_)
    return source, (slopes[predictors], intercepts[predictors] + log_copies, mixture.noise_std_[kept], weights)
