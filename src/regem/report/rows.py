"""What a fit says of some rows. It is worked out once, however many plots and tables show it."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.storage import Storage
from regem.estimators.base import EMEstimator
from regem.estimators.clustering import SparseGaussianMixture
from regem.estimators.matrix import validate_matrix
from regem.estimators.regression_base import RegressionMixtureEstimator
from regem.estimators.validation import RowArguments, validate_response


class Rows(NamedTuple):
    """`probabilities` (n, K) are 0 for a copy, whose share goes to its original.

    In a regression, `expected` is the mean of the row's own component. A binomial response is a proportion here.
    `storage` gives X, and checks it only for the first plot that asks.
    """

    storage: Callable[[], Storage]
    arguments: dict[str, Any]
    probabilities: Array
    labels: Array
    outliers: Array
    observed: Array
    expected: Array

    @classmethod
    def read(cls, estimator: EMEstimator, X: Any, y: Any, arguments: dict[str, Any]) -> "Rows":
        """Apply a fit to rows, given what its `fit` took besides X and y. No row is marked as an outlier."""
        given = {name: values for name, values in arguments.items() if values is not None}
        if isinstance(estimator, SparseGaussianMixture):
            given.pop("sample_weight", None)
            probabilities, observed, means = estimator.predict_proba(X, **given), np.empty(0), None
        else:
            probabilities, observed, means = _regression(estimator, X, y, given)
        owners = estimator.fitted_.originals
        probabilities = probabilities @ np.eye(owners.size)[owners]
        labels = probabilities.argmax(axis=1)
        expected = observed if means is None else means[np.arange(labels.size), labels]
        storage = cache(partial(validate_matrix, estimator, X, reset=False))
        return cls(storage, given, probabilities, labels, np.zeros(labels.size, dtype=bool), observed, expected)

    def sample(self, most: int) -> Array:
        """About `most` of the rows, in order: the same share of each component, but all of a small one's."""
        shuffled = np.random.default_rng(0).permutation(self.labels.size)
        strata = np.where(self.outliers, -1, self.labels)[shuffled]
        members = [shuffled[strata == stratum] for stratum in np.unique(strata)]
        least = most // (4 * len(members))
        return np.sort(np.concatenate([own[: max(least, most * own.size // strata.size)] for own in members]))


def _regression(estimator: EMEstimator, X: Any, y: Any, arguments: dict[str, Any]) -> tuple[Array, Array, Array]:
    """The probabilities, the response, and each component's mean."""
    exposure = {name: arguments[name] for name in ("trials", "offset") if name in arguments}
    is_mixture = isinstance(estimator, RegressionMixtureEstimator)
    means = estimator.predict_components(X, **exposure) if is_mixture else estimator.predict(X, **exposure)[:, None]
    block = validate_response(X, len(means), y, RowArguments(**exposure), estimator.fitted_.level_names)
    probabilities = estimator.posterior(X, y, **arguments) if means.shape[1] > 1 else np.ones_like(means)
    trials = np.ones(len(means)) if block.trials is None else np.where(block.trials > 0, block.trials, np.nan)
    return probabilities, block.y / trials, means / trials[:, None]
