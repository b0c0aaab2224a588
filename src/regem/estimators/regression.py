"""The sparse mixture of regressions."""

from typing import Any, Self

import numpy as np

from regem.arrays import Array
from regem.checks import check_choice, check_flag, check_number
from regem.errors import Argument, InputError, Setting
from regem.estimators.regression_base import RegressionMixtureEstimator
from regem.estimators.sparse_base import SparseRegressionEstimator
from regem.estimators.validation import RowArguments, validate_responsibilities
from regem.families import Family
from regem.families.choice import FAMILIES
from regem.regression.search.given import GivenResponsibilities, GivenStart


class SparseRegressionMixture(SparseRegressionEstimator, RegressionMixtureEstimator):
    """A mixture of sparse regressions, y ~ Σ_k π_k·family(b_k + ⟨x, β_k⟩), with nothing to tune.

    Parameters
    ----------
    n_components : int or "auto", default=2
        The number of subgroups. "auto" answers 1 unless subgroups beat one flexible regression.
    penalty : {"auto", "mcp", "l1", "elasticnet", "group"} or None, default="auto"
        "mcp" is sparse and does not shrink its slopes. "l1" and "elasticnet" shrink them. "auto" is "mcp" unless a
        dense, shrunk fit predicts held-out rows better, and means "l1" when `alpha` is a number. With "group" a
        column enters all components or none. None is plain maximum likelihood.
    alpha : float or "auto", default="auto"
        The final λ, on standardised columns and in y's units, as glmnet's ``lambda``. "auto" takes it from the data.
    family : {"gaussian", "binomial", "poisson", "negative_binomial", "weibull", "ordinal", "auto"} or Family, \
default="gaussian"
        The distribution of y in a component. "auto" takes the best of those that y permits. A self-tuned "gaussian"
        allows for rounding and for a floor or a cap, and reads a y with two values as yes or no.
    symmetric : bool, default=False
        Two components whose slopes are β and -β.
    equal_noise : bool, default=False
        One noise level for all components.
    shared_features : list of names or positions, optional
        Columns whose coefficient is common to all components. A self-tuned fit finds the others that are.
    gating_features : "auto", None, or a list of names or positions, default="auto"
        Columns on which membership may depend, through a multinomial model. "auto" finds them, and takes none if
        `penalty` is None or `alpha` is a number. None has no gates.
    feature_groups : list of lists of columns, or one label a column, optional
        Columns that enter or leave together, such as the levels of a category.
    penalty_factors : array of shape (n_features,) or dict from column to number, optional
        Multiply each column's penalty in the regressions. 0 keeps a column in, and ``numpy.inf`` out.
    covariate_model : {"auto", "correlated", "independent"}, default="auto"
        How a NaN in X gets its mean and variance, as in `MissingCovariateRegression`. "auto" is "correlated" if the
        training X has missing values, and otherwise "independent", which costs nothing.
    random_effects : "auto", "intercept", None, or a list of names or positions, default="auto"
        With `groups`, the effects that each subject has of its own: an intercept, and a slope on each listed column.
        "auto" takes those that the data support, and none if `penalty` is None or `alpha` is a number.
    robust : bool, default=True
        Give outliers to a faint background component. A fit with no penalty never does.
    frequency_weights : bool, default=False
        Read `sample_weight` as the number of times that each row was observed, as in a frequency table.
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
        `noise_std_` is on the scale of log time for the Weibull family, and is the rate's coefficient of variation for
        the negative binomial. For the Poisson and the binomial it is the root of the overdispersion, and 1 means none.
    family_ : str
        The name of the family that was fitted.
    fitted_ : FittedRegression
        The whole fit as one immutable value. Its `family` has any `floor`, `cap`, `step` or `cutpoints`.
    gating_coef_, gating_intercept_ : arrays of shape (K, n_features) and (K,), or None
        The gates: π(x) is the softmax of ``gating_intercept_ + gating_coef_ @ x``. None if there are no gates.
    support_ : boolean array of shape (n_features,)
        The columns that a component or a gate uses.
    shared_ : boolean array of shape (n_features,)
        The columns whose coefficient is common to all components, whether named or found.
    random_covariance_ : array of shape (q, q) or None
        The covariance of the subjects' intercepts at x = 0 and their random slopes, in the units of X and y.
    random_features_ : array of shape (q - 1,) or None
        The positions of the columns that have a random slope.
    covariates_ : Covariates
        The covariate model. Its field `missing` is each column's share of missing values in training.
    labels_, outliers_ : arrays of shape (n,)
        Each training row's likeliest component, and whether the background took it.
    subject_counts_ : array of shape (K,) or None
        With `groups`, the number of subjects in each component.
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
        After "auto": for each ``n_components`` tried, its ``score``, whether its components were ``distinct`` or the
        rows too few to tell (``undecided``), the ``evidence`` and any simulated ``p_value`` behind that, and its
        ``log_likelihood``, ``n_parameters``, ``aic``, ``bic``, ``entropy`` and ``smallest_size``.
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
        family: str | Family = "gaussian",
        symmetric: bool = False,
        equal_noise: bool = False,
        shared_features: Any = None,
        gating_features: Any = "auto",
        feature_groups: Any = None,
        penalty_factors: Any = None,
        covariate_model: str = "auto",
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

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        trials: Any = None,
        offset: Any = None,
        censored: Any = None,
    ) -> Self:
        """Fit the mixture.

        Parameters
        ----------
        X : array or data frame of shape (n, n_features)
            NaN marks an entry that is missing at random.
        y : array of shape (n,)
            Numbers, text with two values, or an ordered categorical.
        sample_weight : array of shape (n,), optional
            Only their ratios matter to a self-tuned fit, unless `frequency_weights` is true.
        groups : array of shape (n,), optional
            Rows with the same label are one subject's. They share a component, and any `random_effects`.
        trials : array of shape (n,), optional
            The denominators of a binomial y, 1 by default.
        offset : array of shape (n,), optional
            A known term of the linear predictor, such as the log of an exposure.
        censored : array of shape (n,), optional
            0 where y is exact, 1 where the true value is above y, as for a patient who is alive at the end of the
            study, and -1 where it is below, as under a detection limit.
        """
        with self._fitting() as generator:
            self._fit(X, y, RowArguments(sample_weight, groups, trials, offset, censored), self._family(), generator)
            self._warn_unless_converged()
        return self

    def predict_gating(self, X: Any) -> Array:
        """Each row's probabilities of the components before y is seen, of shape (n, K)."""
        predictive, _ = self._predict(X)
        shape = (self.fitted_.n_components, predictive.predictors.shape[1])
        return np.broadcast_to(np.exp(predictive.log_prior), shape).T.copy()

    def predict_survival(
        self, X: Any, times: Any, *, component: int | None = None, trials: Any = None, offset: Any = None
    ) -> Array:
        """The probability that y exceeds each of `times`, of shape (n, len(times)). Every family has this curve.

        The components are weighed by their prior probabilities, unless one `component` is named.
        """
        values = np.atleast_1d(np.asarray(times, dtype=np.float64))
        if values.ndim > 1 or not values.size or np.isnan(values).any():
            raise InputError(Argument("times"), f" must be a number or a list of numbers; got {times!r}.")
        predictive, rows = self._predict(X, trials, offset)
        if component is not None:
            check_number("component", component, 0, self.fitted_.n_components - 1, integer=True)
            predictive = predictive.component(component)
        return np.clip(1 - np.column_stack([predictive.cdf(time, rows) for time in values]), 0, 1)

    def _family(self) -> Family | None:
        if not isinstance(self.family, Family):
            check_choice("family", self.family, (*FAMILIES, "auto"))
        family = self.family if isinstance(self.family, Family) else FAMILIES.get(self.family)
        check_flag("equal_noise", self.equal_noise)
        if self.equal_noise and family is not None and not family.has_noise:
            raise InputError(
                Argument("equal_noise"), " needs a noise level, and ", Setting("family", family.name), " has none."
            )
        return family

    def _start(self, n_rows: int) -> GivenStart:
        init, shape = self.init, (int(self.n_components), self.n_features_in_)
        if not isinstance(init, SparseRegressionMixture):
            return GivenResponsibilities(validate_responsibilities(init, n_rows, shape[0]))
        if init.coef_.shape != shape:
            raise InputError(
                Argument("init"), f" has coefficients of shape {init.coef_.shape}, but this fit needs {shape}."
            )
        return init.fitted_

    def _attributes(self, fitted: Any) -> dict[str, Any]:
        own, gates = slice(fitted.n_components), slice(fitted.n_components, None)
        return super()._attributes(fitted) | {
            "coef": fitted.slopes[own],
            "shared": fitted.shared,
            "gating_coef": fitted.slopes[gates] if fitted.gated else None,
            "gating_intercept": fitted.intercepts[gates] if fitted.gated else None,
        }
