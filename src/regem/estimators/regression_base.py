"""The methods that the estimators of regressions share."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from regem.arrays import Array
from regem.data.arithmetic import to_numpy
from regem.data.block import Block
from regem.data.storage import Storage
from regem.engine.mixture import FittedMixture
from regem.engine.predictive import Predictive
from regem.errors import Argument, InputError
from regem.estimators.base import EMEstimator
from regem.estimators.matrix import validate_matrix
from regem.estimators.validation import RowArguments, require_aligned, validate_arguments, validate_response
from regem.families.choice import check_response


class RegressionEstimator(RegressorMixin, EMEstimator):
    """An estimator whose fitted value is a `FittedMixture`, and the validation of the rows that it is applied to."""

    fitted_: FittedMixture

    def _storage(self, X: Any, reset: bool) -> Storage:
        """X as a validated matrix with one row for each observation."""
        return validate_matrix(self, X, reset)

    def _predict(self, X: Any, trials: Any = None, offset: Any = None) -> tuple[Predictive, Block]:
        """The distribution of y in new rows."""
        check_is_fitted(self)
        storage = self._storage(X, reset=False)
        rows = validate_arguments(X, storage.shape[0], RowArguments(trials=trials, offset=offset))
        check_response(self.fitted_.family, rows)
        return self.fitted_.predictive(storage, rows), rows

    def _observed(self, X: Any, y: Any, arguments: RowArguments) -> tuple[Storage, Block]:
        """Rows that come with their y."""
        check_is_fitted(self)
        if arguments.offset is None and self.fitted_.has_offset:
            offset = Argument("offset")
            raise InputError(
                "The model was fitted with an offset, so y cannot be judged without one. Pass ", offset, "."
            )
        storage = self._storage(X, reset=False)
        rows = validate_response(X, storage.shape[0], y, arguments, self.fitted_.level_names)
        check_response(self.fitted_.family, rows)
        return storage, rows

    def predict_subjects(
        self,
        X: Any,
        y: Any,
        *,
        groups: Any,
        trials: Any = None,
        offset: Any = None,
        censored: Any = None,
        return_std: bool = False,
    ) -> Array | tuple[Array, Array]:
        """Each row's mean given the known responses of its subject, of shape (n,).

        Pass a subject's earlier rows together with those to predict, whose y is NaN. The earlier ones tell the
        subject's component and its own effects. A subject with no known y gets what `predict` gives. With `return_std`,
        also the standard deviation of a new y about that mean.
        """
        storage, rows = self._partly_observed(X, y, RowArguments(None, groups, trials, offset, censored))
        predictive = self.fitted_.predictive(storage, rows).given(rows)
        mean, (means, variances) = predictive.mean(rows), predictive.moments(rows)
        std = np.sqrt((np.exp(predictive.log_prior) * (variances + (means - mean) ** 2)).sum(axis=0))
        return (mean, std) if return_std else mean

    def subject_effects(
        self, X: Any, y: Any, *, groups: Any, trials: Any = None, offset: Any = None, censored: Any = None
    ) -> Array:
        """The expected random intercept and slopes of each row's subject, of shape (n, q).

        They are in the order and the units of `random_covariance_`. Rows whose y is NaN have no say.
        """
        storage, rows = self._partly_observed(X, y, RowArguments(None, groups, trials, offset, censored))
        if (random := self.fitted_.random) is None:
            raise InputError("The model has no ", Argument("random_effects"), ", so subjects have none of their own.")
        subjects = self.fitted_.predictive(storage, rows).row_terms(rows).subjects
        assert subjects is not None
        return (random.to_users_units @ subjects.effects).T[rows.groups]

    def _partly_observed(self, X: Any, y: Any, arguments: RowArguments) -> tuple[Storage, Block]:
        """Rows of subjects, of which those with no y get another row's and no weight."""
        if arguments.groups is None:
            raise InputError(Argument("groups"), " must say whose rows are whose.")
        require_aligned(X, y=y)
        values = np.array(to_numpy(y))
        unknown = pd.isna(values)
        if values.ndim != 1 or unknown.all():
            raise InputError(Argument("y"), " needs one entry a row, NaN where it is unknown, and one that is known.")
        values[unknown] = values[~unknown].min()
        storage, rows = self._observed(X, values, arguments)
        return storage, self.fitted_.as_in_the_fit(rows).without(unknown)

    def _attributes(self, fitted: FittedMixture) -> dict[str, Any]:
        background = None if fitted.background is None else np.array(fitted.background)
        return super()._attributes(fitted) | {
            "background": background,
            "family": fitted.family.name,
            "random_covariance": fitted.random and fitted.random.covariance,
            "random_features": fitted.random and fitted.random.columns,
        }


class RegressionMixtureEstimator(RegressionEstimator):
    """Prediction and scoring with a mixture of regressions."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # score is a log-likelihood, not R².
        return tags

    def predict(self, X: Any, *, trials: Any = None, offset: Any = None) -> Array:
        """The mixture's mean, of shape (n,): the components weighed by their prior probabilities, without y.

        Without `offset` and `trials` it is a rate: the mean at an offset of 0, or for one trial. Under a floor or a
        cap it is the mean of what would be observed.
        """
        predictive, rows = self._predict(X, trials, offset)
        return predictive.mean(rows)

    def predict_components(self, X: Any, *, trials: Any = None, offset: Any = None) -> Array:
        """Each component's mean, of shape (n, K)."""
        predictive, rows = self._predict(X, trials, offset)
        return predictive.moments(rows)[0].T

    def predict_quantiles(self, X: Any, q: Any, *, trials: Any = None, offset: Any = None) -> Array:
        """The mixture's quantiles at levels `q` between 0 and 1: shape (n, len(q)), or (n,) for one number."""
        levels = np.asarray(q, dtype=np.float64)
        if levels.ndim > 1 or not (levels.size and ((levels > 0) & (levels < 1)).all()):
            raise InputError(
                Argument("q"), f" must be a number or a list of numbers strictly between 0 and 1; got {q!r}."
            )
        predictive, rows = self._predict(X, trials, offset)
        quantiles = np.column_stack([predictive.quantile(level, rows) for level in levels.ravel()])
        return quantiles if levels.ndim else quantiles[:, 0]

    def posterior(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        trials: Any = None,
        offset: Any = None,
        censored: Any = None,
    ) -> Array:
        """Each row's probabilities of the components given its y, of shape (n, K)."""
        storage, rows = self._observed(X, y, RowArguments(sample_weight, groups, trials, offset, censored))
        return self.fitted_.predictive(storage, rows).posterior(self.fitted_.as_in_the_fit(rows))[0].T

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        trials: Any = None,
        offset: Any = None,
        censored: Any = None,
    ) -> float:
        """The mean log-likelihood of a row, with the background component if the fit had one."""
        storage, rows = self._observed(X, y, RowArguments(sample_weight, groups, trials, offset, censored))
        rows = self.fitted_.as_in_the_fit(rows)
        return self.fitted_.predictive(storage, rows).log_likelihood(rows) / rows.total_weight

    def _attributes(self, fitted: FittedMixture) -> dict[str, Any]:
        subjects = [fitted.tally.subjects.get(k, 0) for k in range(fitted.n_components)]
        return super()._attributes(fitted) | {
            "intercept": fitted.intercepts[: fitted.n_components],
            "noise_std": fitted.noise_std,
            "weights": fitted.weights,
            "alpha": fitted.alphas,
            "labels": fitted.labels,
            "n_components": fitted.n_components,
            "has_offset": fitted.has_offset,
            "subject_counts": np.array(subjects) if any(subjects) else None,
        }


def predictive_of(estimator: RegressionEstimator, X: Any, arguments: dict[str, Any]) -> tuple[Predictive, Block]:
    """The distribution of y in the rows of X, given what `fit` takes besides X and y, and those rows' block."""
    return estimator._predict(X, arguments.get("trials"), arguments.get("offset"))
