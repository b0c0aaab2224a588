"""The methods that the sparse and the low-rank regression mixtures share."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from regem.arrays import Array
from regem.data.block import Block
from regem.data.design import Design
from regem.data.moments import require_finite
from regem.data.storage import Storage
from regem.engine.response import Bulk
from regem.engine.row_terms import log_prior, row_posterior, row_terms, with_offset
from regem.estimators.base import EMEstimator
from regem.estimators.matrix import validate_matrix
from regem.estimators.validation import validate_response
from regem.families.base import FAMILIES, Family
from regem.families.quantiles import mixture_quantiles
from regem.regression.missing import blur


class Predictive(NamedTuple):
    """What a fitted model says of some rows: their linear predictors, gates last, and the φ of their densities."""

    predictors: Array
    dispersion: Array | float


def complete_products(storage: Storage, slopes: Array) -> Array:
    """slopes·Xᵀ, from only the columns with a slope if they are few."""
    columns = np.flatnonzero(slopes.any(axis=0))
    design = Design.unscaled(storage)
    if 2 * columns.size > storage.shape[1]:
        return design.multiply(slopes)
    return np.hstack(list(design.restrict(Block(), columns).map(lambda block: slopes[:, columns] @ block.X.T)))


class RegressionMixtureEstimator(RegressorMixin, EMEstimator):
    """Prediction and scoring from `coef_`, `intercept_`, `noise_std_`, `weights_` and `background_`."""

    family = "gaussian"

    coef_: Array
    intercept_: Array
    noise_std_: Array
    weights_: Array
    background_: Array | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # score is a log-likelihood, not R².
        return tags

    def predict(self, X: Any, *, trials: Any = None, offset: Any = None) -> Array:
        """The mixture's mean, of shape (n,): the components weighed by their prior probabilities, without y.

        Without `offset` and `trials` it is a rate: the mean at an offset of 0, or for one trial.
        """
        (predictors, _), rows = self._read(X, False, trials=trials, offset=offset)
        return (np.exp(log_prior(predictors, self.weights_)) * self._means(predictors, rows)).sum(axis=0)

    def predict_components(self, X: Any, *, trials: Any = None, offset: Any = None) -> Array:
        """Each component's mean, of shape (n, K)."""
        (predictors, _), rows = self._read(X, False, trials=trials, offset=offset)
        return self._means(predictors, rows).T

    def predict_quantiles(self, X: Any, q: Any, *, trials: Any = None, offset: Any = None) -> Array:
        """The mixture's quantiles at levels `q` between 0 and 1: shape (n, len(q)), or (n,) for one number."""
        levels = np.asarray(q, dtype=np.float64)
        if levels.ndim > 1 or not (levels.size and ((levels > 0) & (levels < 1)).all()):
            raise ValueError(f"q must be a number or a list of numbers strictly between 0 and 1; got {q!r}.")
        (predictors, dispersion), rows = self._read(X, False, trials=trials, offset=offset)
        prior, own = np.exp(log_prior(predictors, self.weights_)), with_offset(predictors, self.weights_.size, rows)
        quantiles = mixture_quantiles(self._family, own, np.sqrt(dispersion), prior, rows, levels.ravel())
        return quantiles.T if levels.ndim else quantiles[0]

    def posterior(
        self, X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None, trials: Any = None, offset: Any = None
    ) -> Array:
        """Each row's probabilities of the components given its y, of shape (n, K)."""
        predictive, rows = self._read(X, y, sample_weight, groups, trials, offset)
        return row_posterior(self._family, *predictive, self.weights_, rows)[0].T

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, trials: Any = None, offset: Any = None
    ) -> float:
        """The mean log-likelihood of a row, with the background component if the fit had one."""
        predictive, rows = self._read(X, y, sample_weight, groups, trials, offset)
        return row_terms(self._family, *predictive, self.weights_, rows).log_likelihood / rows.total_weight

    @property
    def _family(self) -> Family:
        return FAMILIES[self.family]

    def _means(self, predictors: Array, rows: Block) -> Array:
        return self._family.mean(with_offset(predictors, self.weights_.size, rows), rows)

    def _storage(self, X: Any, reset: bool) -> Storage:
        """X as a validated matrix of one row an observation."""
        return validate_matrix(self, X, reset)

    def _linear_model(self) -> tuple[Array, Array]:
        """The slopes, one row a linear predictor, and the intercepts."""
        return self.coef_.reshape(self.weights_.size, -1), self.intercept_

    def _products(self, storage: Storage, slopes: Array) -> tuple[Array, Array | None]:
        """slopes·Xᵀ, and the variance that X's holes give it, or None if it has none."""
        require_finite(storage, allow_nan=False)
        return complete_products(storage, slopes), None

    def _predictive(self, storage: Storage, rows: Block) -> Predictive:
        slopes, intercepts = self._linear_model()
        products, variance = self._products(storage, slopes)
        predictors = products + intercepts[:, None]
        dispersion = self.noise_std_[:, None] ** 2 if self._family.has_noise else 1.0
        if variance is None:
            return Predictive(predictors, dispersion)
        predictors, added = blur(self._family, predictors, variance[: self.weights_.size], rows)
        return Predictive(predictors, dispersion + added)

    def _read(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, trials: Any = None, offset: Any = None
    ) -> tuple[Predictive, Block]:
        """Validate new rows, and apply the model to them. y is False where the method takes none."""
        check_is_fitted(self)
        if y is not False and offset is None and self.has_offset_:
            raise ValueError("The model was fitted with an offset, so y cannot be judged without one. Pass offset.")
        storage = self._storage(X, reset=False)
        rows = validate_response(X, storage.shape[0], y, self.family, sample_weight, groups, trials, offset)
        return self._predictive(storage, rows), rows if y is False else self._with_background(rows)

    def _with_background(self, rows: Block) -> Block:
        return rows if self.background_ is None else Bulk(*self.background_).with_background(self._family, rows)

    def _warn_if_emptied(self) -> None:
        """No component is lost in silence. A fit that did not converge has had its warning."""
        if self.converged_ and self.weights_[-1] * self.labels_.size < 0.5:
            warnings.warn("The last component lost all its rows. Use fewer components or another start.", stacklevel=3)

    def _label(self, predictive: Predictive, rows: Block) -> None:
        """The last E-step, on the training rows: set `labels_`, `outliers_`, `log_likelihood_` and `n_components_`."""
        arguments = (self._family, *predictive, self.weights_, self._with_background(rows))
        probabilities, wild = row_posterior(*arguments)
        self.labels_, self.outliers_ = probabilities.argmax(axis=0), wild > 0.5
        self.log_likelihood_ = row_terms(*arguments).log_likelihood
        self.n_components_, self.has_offset_ = self.weights_.size, rows.offset is not None
