"""What a fit says of some rows. It is worked out once, however many plots and tables show it."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.data.storage import Storage
from regem.engine.predictive import Predictive
from regem.errors import Argument, InputError
from regem.estimators.base import EMEstimator
from regem.estimators.clustering import SparseGaussianMixture
from regem.estimators.matrix import validate_matrix
from regem.estimators.regression_base import RegressionEstimator, predictive_of
from regem.estimators.validation import RowArguments, validate_response
from regem.families import Weibull


class Rows(NamedTuple):
    """`probabilities` (n, K) are 0 for a copy, whose share goes to its original.

    `storage` gives X, and checks it only for the first plot that asks. A regression's rows also have the `block` of y
    and what comes with it, and the model's `predictive` distribution.
    """

    storage: Callable[[], Storage]
    arguments: dict[str, Any]
    probabilities: Array
    labels: Array
    outliers: Array
    block: Block
    predictive: Predictive | None

    @classmethod
    def read(cls, estimator: EMEstimator, X: Any, y: Any, arguments: dict[str, Any]) -> "Rows":
        """Apply a fit to rows, given what its `fit` took besides X and y. No row is marked as an outlier."""
        given = {name: values for name, values in arguments.items() if values is not None}
        if isinstance(estimator, RegressionEstimator):
            fitted, (predictive, _) = estimator.fitted_, predictive_of(estimator, X, given)
            n_rows = predictive.predictors.shape[1]
            block = validate_response(X, n_rows, y, RowArguments(**given), fitted.level_names)
            if block.censored is None and fitted.tally.censoring is not None and not fitted.family.n_parameters:
                raise InputError("The fit had censored rows, so y cannot be shown without ", Argument("censored"), ".")
            probabilities = estimator.posterior(X, y, **given) if fitted.n_components > 1 else np.ones((n_rows, 1))
        else:
            given.pop("sample_weight", None)
            probabilities, block, predictive = estimator.predict_proba(X, **given), Block(), None
        owners = estimator.fitted_.originals
        probabilities = probabilities @ np.eye(owners.size)[owners]
        read = (
            estimator._storage
            if isinstance(estimator, SparseGaussianMixture)
            else partial(validate_matrix, estimator, reset=False)
        )
        storage, labels = cache(partial(read, X)), probabilities.argmax(axis=1)
        return cls(storage, given, probabilities, labels, np.zeros(labels.size, dtype=bool), block, predictive)

    @property
    def has_effects(self) -> bool:
        """Whether the rows belong to subjects that have effects of their own."""
        return self.predictive is not None and self.predictive.effects is not None and self.block.groups is not None

    def observed_and_fitted(self, own_effects: bool = True) -> tuple[Array, Array]:
        """y, and its mean in the row's own component. Successes are a proportion, and a time has its median instead.

        The mean is that of the row's own subject, or without `own_effects` that of all subjects.
        """
        assert self.predictive is not None
        predictive, block = self.predictive, self.block
        if own_effects and self.has_effects:
            predictive = predictive.given(block._replace(weights=~self.outliers * 1.0))
        if isinstance(predictive.family, Weibull):
            centres = np.array([predictive.component(k).quantile(0.5, block) for k in range(predictive.weights.size)])
        else:
            centres = predictive.moments(block)[0]
        trials = 1 if block.trials is None else np.where(block.trials > 0, block.trials, np.nan)
        return block.y / trials, centres[self.labels, np.arange(self.labels.size)] / trials

    def sample(self, most: int) -> Array:
        """About `most` of the rows, in order: the same share of each component, but all of a small one's."""
        shuffled = np.random.default_rng(0).permutation(self.labels.size)
        strata = np.where(self.outliers, -1, self.labels)[shuffled]
        members = [shuffled[strata == stratum] for stratum in np.unique(strata)]
        least = most // (4 * len(members))
        return np.sort(np.concatenate([own[: max(least, most * own.size // strata.size)] for own in members]))
