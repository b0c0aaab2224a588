"""Sparse regression on a table with missing values."""

from typing import Any, Self

import numpy as np
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from regem.arrays import Array
from regem.data.moments import require_finite
from regem.errors import Argument, InputError
from regem.estimators.sparse_base import SparseRegressionEstimator
from regem.estimators.validation import RowArguments, validate_response
from regem.families import Gaussian
from regem.regression.search.given import Slopes


class MissingCovariateRegression(SparseRegressionEstimator):
    """A sparse regression, y = b + ⟨x, β⟩ + noise, on an X with NaN, with nothing to impute or to tune.

    Each missing entry has a mean and a variance given the rest of its row. The more of a row's prediction rests on
    missing entries, the less the row counts. This assumes that entries are missing at random: whether one is missing
    may depend on the row's observed covariates, but not on its own value. The fit is a one-component
    `SparseRegressionMixture`.

    Parameters
    ----------
    penalty : {"auto", "mcp", "l1", "elasticnet", "group"} or None, default="auto"
        "mcp" is sparse and does not shrink its slopes. "l1" and "elasticnet" shrink them. "auto" is "mcp" unless a
        dense, shrunk fit predicts held-out rows better, and means "l1" when `alpha` is a number.
    alpha : float or "auto", default="auto"
        The final λ, on standardised columns and in y's units, as glmnet's ``lambda``. "auto" takes it from the data.
    covariate_model : {"correlated", "independent", "auto"}, default="correlated"
        "correlated" learns what columns say about each other, through a few factors and a few neighbours a column.
        "independent" gives a missing entry its column's mean and variance. "auto" is "correlated" if the training X
        has missing values, and otherwise saves that work.
    feature_groups : list of lists of columns, or one label a column, optional
        Columns that enter or leave together, such as the levels of a category.
    penalty_factors : array of shape (n_features,) or dict from column to number, optional
        Multiply each column's penalty. 0 keeps a column in, and ``numpy.inf`` out.
    random_effects : "auto", "intercept", None, or a list of names or positions, default="auto"
        With `groups`, the effects that each subject has of its own: an intercept, and a slope on each listed column.
        "auto" takes those that the data support, and none if `penalty` is None or `alpha` is a number.
    robust : bool, default=True
        Give outliers to a faint background component. A fit with no penalty never does.
    frequency_weights : bool, default=False
        Read `sample_weight` as the number of times that each row was observed, as in a frequency table.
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
        The standard deviation of y around the regression in a row with no missing values.
    family_ : str
        "gaussian", or "binomial" for a y with two values, whose slopes are then on the log-odds of the larger.
    support_ : boolean array of shape (n_features,)
        The columns with a nonzero slope.
    random_covariance_ : array of shape (q, q) or None
        The covariance of the subjects' intercepts at x = 0 and their random slopes, in the units of X and y.
    random_features_ : array of shape (q - 1,) or None
        The positions of the columns that have a random slope.
    covariates_ : Covariates
        The covariate model. Its field `missing` is each column's share of missing values in training.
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
        random_effects: Any = "auto",
        robust: bool = True,
        frequency_weights: bool = False,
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
        self.random_effects = random_effects
        self.robust = robust
        self.frequency_weights = frequency_weights
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, censored: Any = None) -> Self:
        """Fit the covariate model, and then the regression.

        Parameters
        ----------
        X : array or data frame of shape (n, n_features)
            NaN, ``pd.NA`` and null mark the missing values.
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
        groups : array of shape (n,), optional
            Rows with the same label are one subject's. They share any `random_effects`, and are held out together.
        censored : array of shape (n,), optional
            0 where y is exact, 1 where the true value is above y, and -1 where it is below.
        """
        with self._fitting() as generator:
            self._fit(X, y, RowArguments(sample_weight, groups, censored=censored), Gaussian(), generator)
            self._warn_unless_converged()
        return self

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """The mean of y given each row's observed entries, of shape (n,).

        With `return_std`, also y's standard deviation, which counts the noise and the row's own missing entries.
        """
        predictive, rows = self._predict(X)
        mean, variance = predictive.moments(rows)
        return (mean[0], np.sqrt(np.broadcast_to(variance, mean.shape)[0])) if return_std else mean[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of y's variance that `predict` explains."""
        prediction = np.asarray(self.predict(X))
        rows = validate_response(X, len(prediction), y, RowArguments(sample_weight), self.fitted_.level_names)
        return float(r2_score(rows.y, prediction, sample_weight=rows.weights))

    def impute(self, X: Any) -> Array:
        """A float64 array of X with each missing entry at its mean given the rest of its row. y has no part in it."""
        check_is_fitted(self)
        storage = self._storage(X, reset=False)
        require_finite(storage, allow_nan=True)
        return self.fitted_.covariates.impute(storage)

    def _start(self, n_rows: int) -> Slopes:
        slopes, n_columns = np.ravel(getattr(self.init, "coef_", self.init)), self.n_features_in_
        if slopes.dtype.kind not in "iuf" or slopes.size != n_columns or not np.isfinite(slopes).all():
            raise InputError(
                Argument("init"), f" must be a fitted regression or {n_columns} finite slopes, one a column."
            )
        return Slopes(slopes.astype(np.float64))

    def _attributes(self, fitted: Any) -> dict[str, Any]:
        return super()._attributes(fitted) | {
            "coef": fitted.slopes[0],
            "intercept": float(fitted.intercepts[0]),
            "noise_std": float(fitted.noise_std[0]),
            "alpha": float(fitted.alphas[0]),
        }
