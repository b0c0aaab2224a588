"""The sparse mixture of regressions."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from regem.arrays import Array
from regem.checks import check_choice, check_flag
from regem.data.block import Block
from regem.data.moments import require_finite
from regem.data.storage import Storage
from regem.engine.row_terms import log_prior
from regem.estimators.base import unless_auto
from regem.estimators.copies import copies
from regem.estimators.identifiability import check_identifiable
from regem.estimators.regression_base import RegressionMixtureEstimator, complete_products
from regem.estimators.structure import read_structure
from regem.estimators.validation import (
    tuning_rows,
    validate_memberships,
    validate_response,
)
from regem.families.base import FAMILIES
from regem.imputation.table import COVARIATE_MODELS
from regem.regression.fit import finish
from regem.regression.fitted import Result
from regem.regression.model import Parameters
from regem.regression.problem import Options, Setup
from regem.regression.search.cold import cold_start
from regem.regression.search.given import start_from_memberships, start_from_model

PENALTIES = ("auto", "l1", "mcp", "elasticnet", "group", None)


class SparseRegressionMixture(RegressionMixtureEstimator):
    """A mixture of sparse regressions, y ~ Σ_k π_k·family(b_k + ⟨x, β_k⟩), with nothing to tune.

    Parameters
    ----------
    n_components : int or "auto", default=2
        The number of subgroups. "auto" answers 1 unless subgroups beat one flexible regression.
    penalty : {"auto", "mcp", "l1", "elasticnet", "group"} or None, default="auto"
        "mcp" is sparse and does not shrink large coefficients. "l1" and "elasticnet" shrink them. "auto" takes the
        better of "mcp" and "elasticnet" by held-out likelihood, and means "l1" when `alpha` is a number. With "group" a
        column enters all components or none. None is plain maximum likelihood.
    alpha : float or "auto", default="auto"
        The final λ, on standardised columns and in y's units, as glmnet's ``lambda``. "auto" takes it from the data.
    family : {"gaussian", "poisson", "binomial"}, default="gaussian"
        The distribution of y in a component. Counts use the log link and successes the logit.
    symmetric : bool, default=False
        Two components whose slopes are β and -β.
    equal_noise : bool, default=False
        One noise level for all components.
    shared_features : list of names or positions, optional
        Columns whose coefficient is common to all components.
    gating_features : list of names or positions, optional
        Columns on which membership may depend, through a penalised multinomial model.
    feature_groups : list of lists of columns, or one label a column, optional
        Columns that enter or leave together, such as the levels of a category.
    penalty_factors : array of shape (n_features,) or dict from column to number, optional
        Multiply each column's penalty in the regressions. 0 keeps a column in, and ``numpy.inf`` out.
    covariate_model : {"auto", "correlated", "independent"}, default="auto"
        How a NaN in X gets its mean and variance, as in `MissingCovariateRegression`. "auto" is "correlated" if the
        training X has holes, and otherwise "independent", which costs nothing.
    robust : bool, default=True
        Give wild rows to a faint background component. A fit with no penalty never does.
    init : array of shape (n,) or (n, K), or a fitted model, optional
        A start of one's own, as labels, responsibilities or parameters. It replaces the cold start.
    n_init : int or "auto", default="auto"
        The number of starts. "auto" stops as soon as a clear winner repeats.
    max_iter : int, default=1000
        The most EM steps of the final run.
    tol : float, default=1e-8
        EM has converged when the mean log-likelihood of a row moves by less than this.
    n_jobs : int, optional
        Threads that read a large X. The answer does not depend on it.
    random_state : int, Generator or None, default=0
        The seed of the starts.
    verbose : bool, default=False
        Print progress on standard error.

    Attributes
    ----------
    coef_ : array of shape (K, n_features)
        The slopes, in the units of X and y. Components are in order of falling weight.
    intercept_, noise_std_, weights_ : arrays of shape (K,)
        For counts, `noise_std_` is the root of the estimated overdispersion, and 1 means none.
    gating_coef_, gating_intercept_ : arrays of shape (K, n_features) and (K,), or None
        The gates: π(x) is the softmax of ``gating_intercept_ + gating_coef_ @ x``.
    support_ : boolean array of shape (n_features,)
        The columns that a component or a gate uses.
    covariates_ : Covariates
        The covariate model. Its field `missing` is each column's share of holes in training.
    labels_, outliers_ : arrays of shape (n,)
        Each training row's likeliest component, and whether the background took it.
    alpha_ : array of shape (K,)
        Each component's final λ.
    shrunk_ : bool
        Whether the coefficients come from a convex penalty, which shrinks them toward zero.
    background_ : array of shape (3,) or None
        The centre, spread and faintness of the background component.
    has_offset_ : bool
        Whether the fit had an offset, which `score` and `posterior` then need too.
    n_components_ : int
    selection_ : dict of arrays
        After "auto": each number of components tried, its score, and whether its components were distinct.
    log_likelihood_ : float
        The total on the training rows, constants included.
    converged_ : bool
    n_iter_ : int
    history_ : dict of arrays
        The strength and the log-likelihood at each step of the final run.

    Examples
    --------
    >>> from regem import SparseRegressionMixture
    >>> from regem.datasets import make_regression_mixture
    >>> data = make_regression_mixture(300, 500, random_state=0)
    >>> fit = SparseRegressionMixture(2).fit(data.X, data.y)
    >>> fit.coef_.shape
    (2, 500)
    """

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        penalty: str | None = "auto",
        alpha: float | str = "auto",
        family: str = "gaussian",
        symmetric: bool = False,
        equal_noise: bool = False,
        shared_features: Any = None,
        gating_features: Any = None,
        feature_groups: Any = None,
        penalty_factors: Any = None,
        covariate_model: str = "auto",
        robust: bool = True,
        init: Any = None,
        n_init: int | str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-8,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | int = False,
    ) -> None:
        self.n_components = n_components
        self.penalty = penalty
        self.alpha = alpha
        self.family = family
        self.symmetric = symmetric
        self.equal_noise = equal_noise
        self.shared_features = shared_features
        self.gating_features = gating_features
        self.feature_groups = feature_groups
        self.penalty_factors = penalty_factors
        self.covariate_model = covariate_model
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

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, trials: Any = None, offset: Any = None
    ) -> Self:
        """Fit the mixture.

        Parameters
        ----------
        X : array or data frame of shape (n, n_features)
            NaN marks an entry that is missing at random.
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
        groups : array of shape (n,), optional
            Rows with the same label belong to the same component.
        trials : array of shape (n,), optional
            The denominators of a binomial y, 1 by default.
        offset : array of shape (n,), optional
            A known term of the linear predictor, such as the log of an exposure.
        """
        with self._fitting() as generator:
            self._check_options()
            storage = self._storage(X, reset=True)
            n_rows = storage.shape[0]
            rows = validate_response(X, n_rows, y, self.family, sample_weight, groups, trials, offset)
            setup = Setup.of(storage, self._tuning_rows(storage, rows), self._options())
            check_identifiable(setup, self.n_components)
            result = self._completed(finish(setup, *self._start(setup, generator)), n_rows)
            self._adopt(result)
            self.covariates_ = setup.covariates
            self._label(self._predictive(storage, rows), rows)
            self._record(result.stop, result.strengths, result.log_likelihoods)
        return self

    def predict_gating(self, X: Any) -> Array:
        """Each row's probabilities of the components before y is seen, of shape (n, K)."""
        (predictors, _), _ = self._read(X, False)
        prior = np.exp(log_prior(predictors, self.weights_))
        return np.broadcast_to(prior, (self.n_components_, predictors.shape[1])).T.copy()

    def _check_options(self) -> None:
        check_choice("penalty", self.penalty, PENALTIES)
        check_choice("family", self.family, FAMILIES)
        check_choice("covariate_model", self.covariate_model, COVARIATE_MODELS)
        check_flag("equal_noise", self.equal_noise)
        if self.equal_noise and self.family != "gaussian":
            raise ValueError(f"equal_noise belongs to family='gaussian', but the family is {self.family!r}.")

    def _options(self) -> Options:
        return Options(
            self._family,
            read_structure(self),
            self.penalty,
            unless_auto(self.alpha, float),
            self.equal_noise,
            self.robust,
            unless_auto(self.n_init, int),
            self.max_iter,
            self.tol,
            self.covariate_model,
        )

    def _tuning_rows(self, storage: Storage, rows: Block) -> Block:
        """Repeated measurements would pass for evidence in a self-tuned fit, but counts may be a frequency table."""
        may_count = self.penalty is None or self.alpha != "auto" or self.family != "gaussian"
        return tuning_rows(rows, may_count, None if may_count else copies(storage, rows.y))

    def _start(self, setup: Setup, generator: np.random.Generator) -> tuple[Array, Parameters]:
        if self.init is None:
            fit, selection = cold_start(setup, unless_auto(self.n_components, int), generator)
            if selection is not None:
                self.selection_ = selection
            return fit[:2]
        n_components, init = int(self.n_components), self.init
        if not isinstance(init, SparseRegressionMixture):
            return start_from_memberships(setup, validate_memberships(init, setup.design.shape[0], n_components))
        self._check_columns_of_init()
        if init.coef_.shape != (n_components, self.n_features_in_) or init.family != self.family:
            raise ValueError(
                f"init is a {init.family} model with coefficients of shape {init.coef_.shape}, "
                f"but this fit needs a {self.family} one of shape {(n_components, self.n_features_in_)}."
            )
        return start_from_model(setup, *init._linear_model(), init.noise_std_, init.weights_)

    def _completed(self, result: Result, n_rows: int) -> Result:
        """The result with as many components as were asked for. None is lost in silence."""
        result = result if self.symmetric else result.occupied(n_rows)
        found = result.weights.size
        if self.n_components in ("auto", found):
            return result
        warnings.warn(
            f"The data support only {found} of the {self.n_components} components asked for, so the largest is split "
            f"into identical copies. Use n_components={found} or 'auto'.",
            stacklevel=3,
        )
        return result.padded(int(self.n_components))

    def _adopt(self, result: Result) -> None:
        n_components = result.weights.size
        self.coef_, self.intercept_ = result.slopes[:n_components], result.intercepts[:n_components]
        gated = len(result.slopes) > n_components
        self.gating_coef_ = result.slopes[n_components:] if gated else None
        self.gating_intercept_ = result.intercepts[n_components:] if gated else None
        self.noise_std_, self.weights_, self.background_ = result.noise_std, result.weights, result.background
        self.alpha_, self.shrunk_ = result.alphas, result.shrunk
        self.support_ = result.slopes.any(axis=0)

    def _products(self, storage: Storage, slopes: Array) -> tuple[Array, Array | None]:
        if require_finite(storage, allow_nan=True):
            return self.covariates_.products(storage, slopes)
        return complete_products(storage, slopes), None

    def _linear_model(self) -> tuple[Array, Array]:
        if self.gating_coef_ is None or self.gating_intercept_ is None:
            return self.coef_, self.intercept_
        return np.vstack([self.coef_, self.gating_coef_]), np.concatenate([self.intercept_, self.gating_intercept_])
