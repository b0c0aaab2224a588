"""The estimator for mixtures of regressions on matrix covariates."""

from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from regem.arrays import Array
from regem.checks import check_choice, check_flag
from regem.data.storage import Storage
from regem.estimators.base import unless_auto
from regem.estimators.identifiability import require_enough_rows
from regem.estimators.regression_base import RegressionMixtureEstimator
from regem.estimators.stack import checked_shape, require_complete, stacked, validate_stack
from regem.estimators.validation import (
    tuning_rows,
    validate_memberships,
    validate_response,
)
from regem.low_rank.fit import Options, Problem
from regem.low_rank.model import Parameters
from regem.low_rank.strength import Fit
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
    robust : bool, default=True
        Set aside rows with a wild y, and limit the influence of a matrix that is far larger than the others.
    verbose : bool, default=False
        Report progress on standard error.
    n_jobs : int, optional
        The number of threads that read a large X.
    random_state : int, numpy.random.Generator or None, default=0
        Seeds the starts and the folds.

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
        Each training row's likeliest component, and whether it was set aside as wild.
    background_ : ndarray of shape (3,) or None
        The centre, spread and faintness of the component that takes wild rows.
    n_components_ : int
        K.
    selection_ : dict of arrays
        After "auto": each ``n_components`` tried, its ``score``, and whether its components were ``distinct``.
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
        robust: bool = True,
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
        self.robust = robust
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
            options = self._options()
            matrices = stacked(X)
            storage, self.shape_ = validate_stack(self, matrices, checked_shape(self.shape), reset=True)
            n_rows = storage.shape[0]
            rows = validate_response(X, n_rows, y, self.family, sample_weight, groups)
            require_complete(storage, self.shape_)
            init = self._init(n_rows)
            self_tuned = options.alpha is None and options.penalty is not None
            problem = Problem.of(storage, self.shape_, tuning_rows(rows, not self_tuned), options, generator)
            require_enough_rows(problem.block.X.entries, rows, self.n_components, self.penalty is None)
            if self.n_components == "auto":
                fit, self.selection_ = problem.choose_components()
            else:
                fit = problem.fit(int(self.n_components), init)
            self._adopt(problem, fit)
            self.support_ = self.coef_.any(axis=0).reshape(self.shape_ if np.ndim(matrices) == 3 else -1)
            self._label(self._predictive(storage, rows), rows)
            self._record(fit.run.stop, fit.run.strengths, fit.run.log_likelihoods)
            self._warn_if_emptied()
        return self

    def _options(self) -> Options:
        check_choice("penalty", self.penalty, ("auto", "mcp", "nuclear", None))
        check_flag("equal_noise", self.equal_noise)
        return Options(
            penalty=self.penalty,
            alpha=unless_auto(self.alpha, float),
            symmetric=self.symmetric,
            equal_noise=self.equal_noise,
            robust=self.robust and self.penalty is not None,
            n_starts=unless_auto(self.n_init, int),
            max_iter=self.max_iter,
            tol=self.tol,
        )

    def _init(self, n_rows: int) -> Parameters | Array | None:
        if self.init is None:
            return None
        if not isinstance(self.init, RegressionMixtureEstimator):
            return validate_memberships(self.init, n_rows, int(self.n_components))
        self._check_columns_of_init()
        wanted = (self.n_components, *self.shape_)
        if self.init.coef_.shape != wanted:
            raise ValueError(f"init has coefficients of shape {self.init.coef_.shape}, but this fit needs {wanted}.")
        return Parameters(self.init.coef_, self.init.intercept_, self.init.noise_std_, self.init.weights_)

    def _adopt(self, problem: Problem, fit: Fit) -> None:
        """Set the fitted parameters, in the user's units and in order of falling weight."""
        order = np.argsort(-fit.run.parameters.weights, kind="stable")
        coef, intercept, self.noise_std_, self.weights_ = (values[order] for values in fit.run.parameters)
        self.coef_, self.intercept_ = problem.block.X.original(coef, intercept)
        self.ranks_ = fit.ranks[order]
        factors = zip(*map(factorize, self.coef_, self.ranks_), strict=True)
        self.left_factors_, self.singular_values_, self.right_factors_ = map(list, factors)
        self.penalty_ = self.penalty and ("mcp" if np.isfinite(fit.model.concavity) else "nuclear")
        self.alpha_ = fit.strengths[order]
        self.background_ = None if fit.background is None else np.array(fit.background)

    def _storage(self, X: Any, reset: bool) -> Storage:
        return validate_stack(self, X, self.shape_, reset)[0]
