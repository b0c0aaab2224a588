"""The estimator for mixtures of regressions on matrix covariates."""

import warnings
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from sklearn.utils import Tags

from regem.arrays import Array
from regem.checks import check_choice, check_flag
from regem.data.storage import Storage
from regem.errors import Argument, FitWarning, InputError
from regem.estimators.base import EMEstimator, unless_auto
from regem.estimators.regression_base import RegressionMixtureEstimator
from regem.estimators.stack import checked_shape, require_complete, stacked, validate_stack
from regem.estimators.structure import read_random_effects
from regem.estimators.validation import RowArguments, level_names_of, validate_response, validate_responsibilities
from regem.low_rank.fit import fit_low_rank
from regem.low_rank.fitted import FittedLowRank
from regem.low_rank.problem import LowRankOptions
from regem.penalties.nuclear import factorize


class LowRankRegressionMixture(RegressionMixtureEstimator):
    """A mixture of regressions on matrices, whose coefficient matrices have low rank.

    Row i belongs to component k with probability π_k, and then y_i = b_k + ⟨X_i, B_k⟩ + N(0, σ_k²). The memberships,
    the B_k and their ranks are all found from X and y.

    Parameters
    ----------
    n_components : int or "auto", default=2
        The number of subgroups. 1 gives a plain low-rank matrix regression.
    penalty : {"auto", "mcp", "nuclear", None}, default="auto"
        "nuclear" is the sum of the singular values. "mcp" reweights it, so that the large ones are not shrunk. "auto"
        is "mcp" if that leaves only noise, and otherwise whichever of the two predicts held-out rows better. None is
        plain maximum likelihood, which needs more rows in each component than a matrix has entries.
    alpha : float or "auto", default="auto"
        The final λ, in y's units, on matrices whose rows and columns are standardised and decorrelated.
    symmetric : bool, default=False
        Fit two components with B_2 = -B_1.
    equal_noise : bool, default=False
        Give all components one noise level.
    shape : (int, int), optional
        Read each row of a 2-D X as a matrix of this shape, filled row by row. Without it, such a row is a p×1 matrix.
    init : array or fitted LowRankRegressionMixture, optional
        A start of one's own: labels of shape (n,), responsibilities of shape (n, K), or a fitted model.
    n_init : int or "auto", default="auto"
        The number of cold starts. "auto" goes on until the first is decisive or two agree, up to six.
    max_iter : int, default=1000
        The most EM steps.
    tol : float, default=1e-6
        EM ends when the mean log-likelihood of a row moves by no more than this.
    random_effects : "auto", "intercept" or None, default="auto"
        With `groups`, whether each subject has an intercept of its own. "auto" gives it one if the data support that,
        unless `penalty` is None or `alpha` is a number.
    robust : bool, default=True
        Set aside rows whose y is an outlier, and limit the influence of a matrix that is far larger than the others.
    frequency_weights : bool, default=False
        Read `sample_weight` as the number of times that each row was observed, as in a frequency table.
    verbose : bool, default=False
        Report progress on standard error.
    n_jobs : int, optional
        The number of threads that read a large X.
    random_state : int, numpy.random.Generator or None, default=0
        Seeds the starts.

    Attributes
    ----------
    coef_ : ndarray of shape (K, p1, p2)
        The coefficient matrices in the units of X and y, in order of falling weight.
    ranks_ : ndarray of shape (K,)
        Their ranks. 0 means that X does not explain y in that component.
    left_factors_, singular_values_, right_factors_ : lists of K arrays
        Of shapes (p1, rank), (rank,) and (p2, rank): ``coef_[k] = left * singular_values @ right.T``. The factors have
        orthonormal columns, and the largest entry of each left one is positive.
    intercept_, noise_std_, weights_ : ndarrays of shape (K,)
        The b_k, σ_k and π_k. If held-out rows chose the nuclear norm, σ_k is the error of its predictions on them.
    penalty_ : {"mcp", "nuclear", None}
        The penalty of the final fit.
    alpha_ : ndarray of shape (K,)
        Its λ in each component.
    shape_ : tuple
        (p1, p2).
    support_ : ndarray of bool, shaped like one observation of X
        The entries with a nonzero coefficient. A low-rank matrix has few zeros, so this is mostly all or nothing.
    labels_, outliers_ : ndarrays of shape (n,)
        Each training row's likeliest component, and whether it was set aside as an outlier.
    background_ : ndarray of shape (3,) or None
        The centre, the spread and the offset to the log-weight of the component that takes outliers.
    random_covariance_ : ndarray of shape (1, 1) or None
        The variance of the subjects' intercepts.
    subject_counts_ : ndarray of shape (K,) or None
        With `groups`, the number of subjects in each component.
    n_components_ : int
        K.
    selection_ : dict of arrays
        After "auto": each ``n_components`` tried, with the same keys as in `SparseRegressionMixture`.
    log_likelihood_ : float
        The total on the training rows.
    converged_ : bool
    n_iter_ : int
    history_ : dict of arrays
        The ``strength`` and ``log_likelihood`` after each EM step.

    Examples
    --------
    >>> from regem import LowRankRegressionMixture
    >>> from regem.datasets import make_low_rank_mixture
    >>> data = make_low_rank_mixture(600, shape=(10, 14), rank=2)
    >>> LowRankRegressionMixture().fit(data.X, data.y).ranks_
    array([2, 2])
    """

    fitted_: FittedLowRank

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        penalty: str | None = "auto",
        alpha: float | str = "auto",
        symmetric: bool = False,
        equal_noise: bool = False,
        shape: tuple[int, int] | None = None,
        init: Any = None,
        n_init: int | str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-6,
        random_effects: str | None = "auto",
        robust: bool = True,
        frequency_weights: bool = False,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.penalty = penalty
        self.alpha = alpha
        self.symmetric = symmetric
        self.equal_noise = equal_noise
        self.shape = shape
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_effects = random_effects
        self.robust = robust
        self.frequency_weights = frequency_weights
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Find the components.

        Parameters
        ----------
        X : array of shape (n, p1, p2), or (n, p1·p2) with `shape`
            The matrices. They must be complete: NaN is refused.
        y : array of shape (n,)
            The response.
        sample_weight : array of shape (n,), optional
            How many times each row counts. With alpha="auto" only their ratios matter.
        groups : array of shape (n,), optional
            Rows with the same label, such as the trials of one subject, belong to one component.
        """
        with self._fitting() as generator:
            options, matrices, names = self._options(), stacked(X), level_names_of(y)
            storage, shape = validate_stack(self, matrices, checked_shape(self.shape), reset=True)
            rows = validate_response(X, storage.shape[0], y, RowArguments(sample_weight, groups), names)
            require_complete(storage, shape)
            n_components, init = unless_auto(self.n_components, int), self._start(storage.shape[0], shape)
            fitted = fit_low_rank(storage, shape, rows, options, n_components, init, generator)
            support = fitted.support if np.ndim(matrices) == 3 else fitted.support.ravel()
            self._publish(replace(fitted, support=support, level_names=names))
            self._warn_unless_converged()
            self._warn_if_emptied()
        return self

    def _options(self) -> LowRankOptions:
        check_choice("penalty", self.penalty, ("auto", "mcp", "nuclear", None))
        check_flag("equal_noise", self.equal_noise)
        return LowRankOptions(
            self._tuning,
            symmetric=self.symmetric,
            equal_noise=self.equal_noise,
            robust=self.robust,
            frequency_weights=self.frequency_weights,
            n_starts=unless_auto(self.n_init, int),
            max_iter=self.max_iter,
            tol=self.tol,
            random_effects=read_random_effects(self, slopes_allowed=False),
        )

    def _start(self, n_rows: int, shape: tuple[int, int]) -> FittedLowRank | Array | None:
        if self.init is None:
            return None
        if not isinstance(self.init, EMEstimator):
            return validate_responsibilities(self.init, n_rows, int(self.n_components))
        self._check_columns_of_init()
        if (found := np.shape(getattr(self.init, "coef_", ()))) != (wanted := (self.n_components, *shape)):
            raise InputError(Argument("init"), f" has coefficients of shape {found}, but this fit needs {wanted}.")
        return cast(FittedLowRank, self.init.fitted_)

    def _attributes(self, fitted: Any) -> dict[str, Any]:
        left, values, right = map(list, zip(*map(factorize, fitted.matrices, fitted.ranks), strict=True))
        return super()._attributes(fitted) | {
            "coef": fitted.matrices,
            "shape": fitted.shape,
            "ranks": fitted.ranks,
            "left_factors": left,
            "singular_values": values,
            "right_factors": right,
            "penalty": fitted.penalty,
        }

    def _storage(self, X: Any, reset: bool) -> Storage:
        return validate_stack(self, X, self.fitted_.shape, reset)[0]

    def _warn_if_emptied(self) -> None:
        """Warn of a component that has lost its rows, unless the fit has already warned that it did not converge."""
        if self.converged_ and self.fitted_.weights[-1] * self.fitted_.labels.size < 0.5:
            message = FitWarning("The last component lost all its rows. Use fewer components or another start.")
            warnings.warn(message, stacklevel=3)
