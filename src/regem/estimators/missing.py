"""Sparse regression on a table with holes."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from regem.arrays import Array
from regem.data.moments import require_finite
from regem.data.storage import Storage
from regem.estimators.base import EMEstimator
from regem.estimators.matrix import validate_matrix
from regem.estimators.regression import SparseRegressionMixture
from regem.estimators.validation import validate_response
from regem.regression.model import Parameters
from regem.regression.problem import Setup
from regem.regression.search.given import start_from_slopes

_AS_IN_THE_MIXTURE = {
    "background_",
    "converged_",
    "covariates_",
    "feature_names_in_",
    "history_",
    "log_likelihood_",
    "n_features_in_",
    "n_iter_",
    "outliers_",
    "shrunk_",
    "support_",
}


class MissingCovariateRegression(RegressorMixin, EMEstimator):
    """A sparse regression, y = b + ⟨x, β⟩ + noise, on an X with NaN, with nothing to impute or to tune.

    Each hidden entry has a mean and a variance given the rest of its row. A row counts the less, the more of its
    prediction is hidden. This assumes that entries are missing at random: whether one is missing may depend on the
    row's observed covariates, but not on its own value. The fit is a one-component `SparseRegressionMixture`.

    Parameters
    ----------
    penalty : {"auto", "mcp", "l1", "elasticnet", "group"} or None, default="auto"
        "mcp" is sparse and does not shrink large coefficients. "l1" and "elasticnet" shrink them. "auto" takes the
        better of "mcp" and "elasticnet" by held-out likelihood, and means "l1" when `alpha` is a number.
    alpha : float or "auto", default="auto"
        The final λ, on standardised columns and in y's units, as glmnet's ``lambda``. "auto" takes it from the data.
    covariate_model : {"correlated", "independent", "auto"}, default="correlated"
        "correlated" learns what columns say about each other, through a few factors and a few neighbours a column.
        "independent" gives a hidden entry its column's mean and variance. "auto" is "correlated" if the training X
        has holes, and otherwise saves that work.
    feature_groups : list of lists of columns, or one label a column, optional
        Columns that enter or leave together, such as the levels of a category.
    penalty_factors : array of shape (n_features,) or dict from column to number, optional
        Multiply each column's penalty. 0 keeps a column in, and ``numpy.inf`` out.
    robust : bool, default=True
        Give wild rows to a faint background component. A fit with no penalty never does.
    init : array of shape (n_features,) or a fitted model, optional
        Coefficients to start from.
    n_init : int or "auto", default="auto"
        Accepted as by the mixtures. One regression needs only one start.
    max_iter : int, default=1000
        The most EM steps of the final run.
    tol : float, default=1e-8
        EM has converged when the mean log-likelihood of a row moves by less than this.
    n_jobs : int, optional
        Threads that read a large X. The answer does not depend on it.
    random_state : int, Generator or None, default=0
        Accepted as by the mixtures. The answer does not depend on it.
    verbose : bool, default=False
        Print progress on standard error.

    Attributes
    ----------
    coef_ : array of shape (n_features,)
        The slopes, in the units of X and y.
    intercept_ : float
    noise_std_ : float
        The standard deviation of y around the regression in a row with no holes.
    support_ : boolean array of shape (n_features,)
        The columns with a nonzero slope.
    covariates_ : Covariates
        The covariate model. Its field `missing` is each column's share of holes in training.
    outliers_ : boolean array of shape (n,)
        The training rows that the background took.
    alpha_ : float
        The final λ.
    shrunk_ : bool
        Whether the coefficients come from a convex penalty, which shrinks them toward zero.
    background_ : array of shape (3,) or None
        The centre, spread and faintness of the background component.
    log_likelihood_ : float
        That of y given the observed covariates: the total on the training rows, constants included.
    converged_ : bool
    n_iter_ : int
    history_ : dict of arrays
        The strength and the log-likelihood at each step of the final run.

    Examples
    --------
    >>> from regem import MissingCovariateRegression
    >>> from regem.datasets import make_missing_covariates
    >>> data = make_missing_covariates(300, 500, random_state=0)
    >>> fit = MissingCovariateRegression().fit(data.X, data.y)
    >>> int(fit.support_.sum())
    5
    """

    def __init__(
        self,
        *,
        penalty: str | None = "auto",
        alpha: float | str = "auto",
        covariate_model: str = "correlated",
        feature_groups: Any = None,
        penalty_factors: Any = None,
        robust: bool = True,
        init: Any = None,
        n_init: int | str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-8,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | int = False,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.covariate_model = covariate_model
        self.feature_groups = feature_groups
        self.penalty_factors = penalty_factors
        self.robust = robust
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the covariate model, and then the regression.

        Parameters
        ----------
        X : array or data frame of shape (n, n_features)
            NaN, ``pd.NA`` and null mark the holes.
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
        groups : array of shape (n,), optional
            Rows with the same label are held out together when the penalty is chosen.
        """
        mixture = _OneComponent(1, **self.get_params(deep=False)).fit(X, y, sample_weight, groups=groups)
        self._forget()
        for name in _AS_IN_THE_MIXTURE & vars(mixture).keys():
            setattr(self, name, getattr(mixture, name))
        self.coef_, self.intercept_ = mixture.coef_[0], float(mixture.intercept_[0])
        self.noise_std_, self.alpha_ = float(mixture.noise_std_[0]), float(mixture.alpha_[0])
        return self

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """The mean of y given each row's observed entries, of shape (n,).

        With `return_std`, also y's standard deviation, which counts the noise and the row's own holes.
        """
        storage = self._read(X)
        mean, variance = self.covariates_.products(storage, self.coef_[None])
        prediction = mean[0] + self.intercept_
        return (prediction, np.sqrt(self.noise_std_**2 + variance[0])) if return_std else prediction

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of y's variance that `predict` explains."""
        prediction = np.asarray(self.predict(X))
        rows = validate_response(X, len(prediction), y, "gaussian", sample_weight)
        return float(r2_score(rows.y, prediction, sample_weight=rows.weights))

    def impute(self, X: Any) -> Array:
        """A float64 array of X with each hole filled by its mean given the rest of its row. y has no part in it."""
        storage = self._read(X)
        return self.covariates_.impute(storage)

    def _read(self, X: Any) -> Storage:
        check_is_fitted(self)
        storage = validate_matrix(self, X, reset=False)
        require_finite(storage, allow_nan=True)
        return storage


class _OneComponent(SparseRegressionMixture):
    """The mixture that does the fitting. Its `init` gives slopes, since one component has no memberships."""

    def _start(self, setup: Setup, generator: np.random.Generator) -> tuple[Array, Parameters]:
        if self.init is None:
            return super()._start(setup, generator)
        self._check_columns_of_init()
        slopes = np.ravel(getattr(self.init, "coef_", self.init))
        if slopes.dtype.kind not in "iuf" or slopes.size != self.n_features_in_ or not np.isfinite(slopes).all():
            raise ValueError(f"init must be a fitted regression or {self.n_features_in_} finite slopes, one a column.")
        return start_from_slopes(setup, slopes.astype(np.float64))
