"""How a fit's features and groups hold up when rows are left out."""

import math
import warnings
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import _safe_indexing

from regem.arrays import Array
from regem.checks import check_number
from regem.data.arithmetic import to_numpy
from regem.engine.agreement import LEFT_OUT, agreement, co_membership, subsamples
from regem.estimators.base import EMEstimator, private_generator
from regem.estimators.matrix import count_threads
from regem.estimators.validation import validate_rows
from regem.threads import ignoring_warnings

MOST_SUBSAMPLES = 10_000
# A co-membership matrix of this many rows takes 800 MB.
MOST_PAIRED_ROWS = 10_000
# The rows of a subsample are copied from an X in memory with at most this many entries (128 MB). In any other X, the
# rows that are left out get the weight 0.
COPIED_ENTRIES = 2**24


@dataclass(frozen=True, eq=False)
class Stability:
    """What `stability` returns. Components are those of the fit to all rows.

    Attributes
    ----------
    frequency : ndarray shaped like ``support_``
        The share of the subsamples that selected each feature. A ridge regression, which uses all, selects none.
    selected : ndarray of bool shaped like ``support_``
        The features of the fit to all rows.
    labels : ndarray of shape (n,)
        Each row's component in the fit to all rows.
    row_stability : ndarray of shape (n,)
        The mean overlap of a row's companions in a subsample with those in the full fit, from 0 to 1.
    together : ndarray of shape (K, K)
        How often a row of one component is put with a row of another. For firm groups this is the identity matrix.
        It is NaN where there are no such pairs.
    agreement : ndarray of shape (n_subsamples,)
        Each subsample's adjusted Rand index with the full fit: 1 for the same groups, and about 0 for unrelated ones.
    n_components : ndarray of shape (n_subsamples,)
        The number of components that got rows in each subsample.
    feature_names : ndarray of shape (n_features,) or None
    """

    frequency: Array
    selected: Array
    labels: Array
    row_stability: Array
    together: Array
    agreement: Array
    n_components: Array
    feature_names: Array | None
    _labellings: Array = field(repr=False)

    def co_membership(self, rows: Any = None) -> Array:
        """The consensus matrix of the rows at the given positions, or of all rows.

        An entry is the share of the subsamples that put two rows together, of those that held both; NaN if none did.
        """
        labellings = self._labellings if rows is None else self._labellings[:, np.atleast_1d(rows)]
        if labellings.shape[1] > MOST_PAIRED_ROWS:
            raise ValueError(
                f"A co-membership matrix of {labellings.shape[1]:,} rows is past the limit of {MOST_PAIRED_ROWS:,}. "
                "Pass some rows, or read row_stability and together."
            )
        return co_membership(labellings)

    def to_frame(self) -> pd.DataFrame:
        """A table with one row a feature, the most often selected first."""
        features = np.arange(self.frequency.size) if self.feature_names is None else self.feature_names
        frame = pd.DataFrame(
            {"feature": features, "selected": self.selected.ravel(), "frequency": self.frequency.ravel()}
        )
        return frame.sort_values("frequency", ascending=False, kind="stable")


class _Outcome(NamedTuple):
    support: Array
    labels: Array
    converged: bool


def stability(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    n_subsamples: int = 50,
    fraction: float = 0.8,
    n_jobs: int | None = None,
    random_state: Any = 0,
    **row_arguments: Any,
) -> Stability:
    """Fit all rows and then many subsamples, and count how often features are selected and rows stay together.

    Parameters
    ----------
    estimator : any estimator of regem
        Only its options are used, and it is left as it is. Each subsample is fitted and tuned afresh.
    X, y
        As for the estimator's ``fit``.
    n_subsamples : int, default=50
    fraction : float, default=0.8
        The share of the rows in a subsample, drawn without replacement. With `groups` it is a share of whole groups.
    n_jobs : int, optional
        The number of processes that fit subsamples, or -1 for all cores. The answer does not depend on it.
    random_state : int, Generator or None, default=0
        The seed of the subsamples.
    **row_arguments
        ``sample_weight``, ``groups``, ``trials``, ``offset`` or ``covariates``, as for ``fit``.

    Returns
    -------
    Stability

    Examples
    --------
    >>> import regem
    >>> data = regem.datasets.make_regression_mixture(300, 100, random_state=0)
    >>> result = regem.stability(regem.SparseRegressionMixture(2), data.X, data.y, n_subsamples=10)
    >>> bool((result.frequency[data.coef.any(axis=0)] == 1).all())
    True
    """
    if not isinstance(estimator, EMEstimator):
        raise TypeError(f"stability covers regem's estimators, not {type(estimator).__name__}.")
    check_number("n_subsamples", n_subsamples, 2, MOST_SUBSAMPLES, integer=True)
    check_number("fraction", fraction, 0, 1)
    generator, processes = private_generator(random_state), count_threads(n_jobs)
    full = clone(estimator).fit(X, y, **row_arguments)
    reference = _outcome(full)
    n_rows = reference.labels.size
    groups = validate_rows(n_rows, groups=row_arguments.get("groups")).groups
    units = np.arange(n_rows) if groups is None else groups
    size = _subsample_size(fraction, int(units.max()) + 1, "rows" if groups is None else "groups")
    outcomes = joblib.Parallel(processes)(
        joblib.delayed(_fit_subsample)(estimator, X, y, row_arguments, held)
        for held in subsamples(units, size, n_subsamples, generator)
    )
    supports, labellings, converged = map(np.array, zip(*outcomes, strict=True))
    if not converged.all():
        message = f"EM did not converge on {np.sum(~converged)} of the {n_subsamples} subsamples."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return Stability(
        supports.mean(axis=0),
        reference.support,
        reference.labels.astype(np.intp),
        *agreement(reference.labels, labellings, getattr(full, "n_components_", 1)),
        np.array([np.unique(labels[labels != LEFT_OUT]).size for labels in labellings]),
        getattr(full, "feature_names_in_", None),
        labellings,
    )


def _subsample_size(fraction: float, n_units: int, name: str) -> int:
    size = math.floor(fraction * n_units + 1e-9)
    if not 2 <= size < n_units:
        raise ValueError(
            f"fraction={fraction} keeps {size} of the {n_units} {name}. A subsample must keep two and leave one out."
        )
    return size


def _outcome(fitted: Any) -> _Outcome:
    labels = getattr(fitted, "labels_", np.zeros(fitted.outliers_.size))
    return _Outcome(fitted.fitted_.selected, labels.astype(np.int8), fitted.converged_)


def _fit_subsample(estimator: Any, X: Any, y: Any, row_arguments: dict[str, Any], held: Array) -> _Outcome:
    """The fit to the rows that `held` masks. That it finds fewer components is a result here, and no warning."""
    model, fitted_rows = clone(estimator).set_params(verbose=False), np.arange(held.size)
    if _is_cheap_to_copy(X):
        fitted_rows = np.flatnonzero(held)
        X, y = _take(X, fitted_rows), _take(y, fitted_rows)
        row_arguments = {name: _take(values, fitted_rows) for name, values in row_arguments.items()}
        if "n_components" in model.get_params(deep=False) and np.shape(model.init)[:1] == held.shape:
            model.init = _take(model.init, fitted_rows)
    else:
        weights = validate_rows(held.size, row_arguments.get("sample_weight")).weights
        row_arguments = row_arguments | {"sample_weight": held * (1.0 if weights is None else weights)}
    try:
        with ignoring_warnings():
            outcome = _outcome(model.fit(X, y, **row_arguments))
    except ValueError as error:
        raise ValueError(f"{held.sum()} rows cannot be fitted; try a larger fraction. {error}") from error
    labels = np.full(held.size, LEFT_OUT, dtype=np.int8)
    labels[held] = outcome.labels[held[fitted_rows]]
    return outcome._replace(labels=labels)


def _is_cheap_to_copy(X: Any) -> bool:
    if sparse.issparse(X):
        return X.nnz <= COPIED_ENTRIES
    return isinstance(X, list | tuple) or (isinstance(X, np.ndarray | pd.DataFrame) and X.size <= COPIED_ENTRIES)


def _take(values: Any, rows: Array) -> Any:
    """The given rows of anything that has rows. One number stands for every row, and stays as it is."""
    if values is None or np.isscalar(values):
        return values
    if isinstance(values, dict):
        return {name: _take(column, rows) for name, column in values.items()}
    if sparse.issparse(values):
        return values.tocsr()[rows]
    is_table = isinstance(values, list | pd.Series) or hasattr(values, "columns")
    return _safe_indexing(values if is_table else to_numpy(values), rows)
