"""Clustering that selects its features."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import ClusterMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.validation import check_is_fitted

from regem.arrays import Array
from regem.checks import check_choice, check_flag, check_number
from regem.clustering.fit import fit_clusters
from regem.clustering.fitted import FittedClusters
from regem.clustering.mixture import Assignment
from regem.clustering.options import (
    CONCAVITIES,
    DEFAULT_STARTS,
    OWN_COVARIANCES,
    SHARED_COVARIANCES,
    Category,
    ClusterOptions,
    Levels,
)
from regem.data.block import Block
from regem.data.storage import Storage
from regem.engine.evidence import Weighting
from regem.errors import FitWarning, Setting
from regem.estimators.base import EMEstimator, private_generator, unless_auto
from regem.estimators.categorical import learn_categories, with_codes, with_levels
from regem.estimators.known_covariates import encode_covariates, learn_levels, term_names
from regem.estimators.matrix import validate_matrix
from regem.estimators.validation import require_aligned, validate_responsibilities, validate_rows

MOST_FACTORS = 100


class SparseGaussianMixture(ClusterMixin, SelectorMixin, EMEstimator):
    """Find clusters of rows, and the few features that tell them apart.

    A row of cluster k is ``means_[k]`` plus the effects of known covariates, shared factors and independent noise. A
    feature's means are penalised as one group, so most features get the same mean in every cluster. X may hold raw
    counts. The text, categorical and 0/1 columns of X get a probability for each level, as in latent class analysis.
    Missing values are left out of the likelihood.

    Parameters
    ----------
    n_components : int or "auto", default=2
        The number of clusters. "auto" takes the largest number for which the rows thin out between every two
        clusters, and 1 if there is none.
    penalty : {"auto", "mcp", "group", "l1", None}, default="auto"
        "auto" leaves the selected features' means almost unshrunk, "mcp" shrinks the weak ones, and "group" (or "l1")
        shrinks all. None keeps every feature.
    alpha : float or "auto", default="auto"
        The effect size that a feature must pass: about the standard deviation of its cluster means over that of its
        noise. "auto" is √((1.5·(K - 1) + 2·log p)/n).
    standardize : bool or "auto", default="auto"
        True makes the result independent of the columns' units. False lets columns that vary more count more. "auto"
        is False for counts, and for numeric columns that seem to share a unit.
    covariance_type : {"auto", "spherical", "diag", "varying", "full"}, default="auto"
        With "spherical" and "diag" the clusters share a noise variance: one for all features, or one for each. With
        "varying" each cluster has its own variances of the selected features, and with "full" its own covariance
        matrix. "auto" chooses by BIC.
    n_factors : int or "auto", default="auto"
        The number of hidden factors that make features correlate within a cluster.
    counts : bool or "auto", default="auto"
        Whether X holds counts, or their ``log1p``, whose row totals are a depth that must not become the clusters.
        "auto" recognises whole numbers with a long upper tail in many columns.
    frequency_weights : bool, default=False
        Read `sample_weight` as the number of times that each row was observed, as in a frequency table.
    init : array or fitted SparseGaussianMixture, optional
        A start in place of the search: labels of shape (n,), responsibilities of shape (n, K), or a model.
    n_init : int or "auto", default="auto"
        The k-means runs for each of the search's starts.
    max_iter : int, default=500
        The most EM steps on one working set of features.
    tol : float, default=1e-4
        EM stops when the log-likelihood of an entry moves by less.
    robust : bool, default=True
        Whether a faint, wide background takes the outliers.
    n_jobs : int, optional
        The threads that read a large X. The answer does not depend on it.
    verbose : bool, default=False
        Whether to print progress on standard error.
    random_state : int, Generator or None, default=0
        The seed of `sample`. The fit does not depend on it.

    Attributes
    ----------
    n_components_ : int
    weights_ : ndarray of shape (K,)
        The clusters' proportions, largest first. They are equal when no feature is selected.
    means_ : ndarray of shape (K, p)
        What each cluster's rows average, at the covariates' training means. NaN for a text or categorical column.
    level_probabilities_ : dict of DataFrame
        For each such column, the probabilities of its levels in each cluster.
    variances_ : ndarray of shape (p,)
        Of the independent noise; 0 for a constant or categorical column. For counts, this and the other variances and
        effects are those of log(1 + counts/depth).
    loadings_ : ndarray of shape (q, p)
        The covariance within a cluster, pooled over the clusters, is ``loadings_.T @ loadings_ + diag(variances_)``.
    cluster_variances_, cluster_loadings_ : ndarray of shape (K, p) and (K, q, p)
        Cluster k's covariance has ``cluster_variances_[k]`` on its diagonal, and elsewhere equals ``L.T @ L`` for
        ``L = cluster_loadings_[k]``.
    support_ : ndarray of shape (p,)
        True for the features whose means differ.
    feature_importances_ : ndarray of shape (p,)
        Each feature's share of the likelihood that the clusters gain.
    labels_, outliers_ : ndarray of shape (n,)
        Each training row's likeliest cluster, and whether it is an outlier.
    finer_labels_, other_labels_ : ndarray of shape (n,) or None
        After "auto", a finer level if some clusters hold two smaller ones. And a second grouping that cuts across the
        clusters, if there is one. Pass either as `init` to fit it.
    missing_ : ndarray of shape (p,)
        Each column's share of missing values in the training data.
    covariate_effects_ : ndarray of shape (c, p)
        One row for each of `covariate_names_`, whose training means are `covariate_means_`. `covariate_levels_` lists
        the categories.
    alpha_, standardize_, covariance_type_, n_factors_, counts_
        What the options came to.
    selection_ : dict of ndarray
        After "auto", for each of the "n_components" tried: the evidence for the weakest valley between two clusters
        ("separation"), whether that is enough ("distinct"), and the "smallest_size". Its "log_likelihood",
        "n_parameters", "aic", "bic", "entropy" and half its gain in BIC ("score") are for information. They belong to a
        mixture of independent normal features on the rows that were searched.
    log_likelihood_ : float
        The total on the training data.
    converged_, n_iter_, history_
        How the last run of EM ended, and the "strength" and the working set's "log_likelihood" at each of its steps.

    Examples
    --------
    >>> from regem import SparseGaussianMixture
    >>> from regem.datasets import make_sparse_clusters
    >>> data = make_sparse_clusters(n_components=3)
    >>> SparseGaussianMixture("auto").fit(data.X).n_components_
    3
    """

    fitted_: FittedClusters

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        penalty: str | None = "auto",
        alpha: float | str = "auto",
        standardize: bool | str = "auto",
        covariance_type: str = "auto",
        n_factors: int | str = "auto",
        counts: bool | str = "auto",
        frequency_weights: bool = False,
        init: Any = None,
        n_init: int | str = "auto",
        max_iter: int = 500,
        tol: float = 1e-4,
        robust: bool = True,
        n_jobs: int | None = None,
        verbose: bool | int = False,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.penalty = penalty
        self.alpha = alpha
        self.standardize = standardize
        self.covariance_type = covariance_type
        self.n_factors = n_factors
        self.counts = counts
        self.frequency_weights = frequency_weights
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.robust = robust
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        # scikit-learn's checks of sparse input read these tags from whatever has predict_proba.
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, covariates: Any = None, groups: Any = None
    ) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array or table of shape (n, p)
        y : ignored
            A pipeline passes it on. Covariates must be given by name.
        covariates : array or table of shape (n,) or (n, c), optional
            Known causes, such as batch, age or sex, whose effects are estimated together with the clusters.
        sample_weight : array of shape (n,), optional
            How much each row counts. Only their ratios matter to a self-tuned fit, unless `frequency_weights` is true.
        groups : array of shape (n,), optional
            Rows with the same value belong to one cluster.
        """
        with self._fitting():
            if hasattr(y, "columns") and covariates is None:
                warnings.warn("The second argument, y, is ignored. To adjust for it, write covariates=.", stacklevel=2)
            categories = learn_categories(X)
            storage = validate_matrix(self, with_codes(X, categories), reset=True)
            options = self._options(categories, learn_levels(covariates, storage.shape[0]))
            rows = _rows(X, storage, options.covariate_levels, covariates, sample_weight, groups)
            self._publish(fit_clusters(storage, rows, options, self._start(X, covariates, storage.shape[0])))
            self._warn_unless_converged()
            self._warn_of_empty_clusters()
        return self

    def predict(self, X: Any, *, covariates: Any = None, groups: Any = None) -> Array:
        """Each row's likeliest cluster, of shape (n,)."""
        return self.predict_proba(X, covariates=covariates, groups=groups).argmax(axis=1)

    def predict_proba(self, X: Any, *, covariates: Any = None, groups: Any = None) -> Array:
        """Each row's probabilities of the clusters, of shape (n, K)."""
        return self._assign(X, covariates, None, groups).probabilities

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, covariates: Any = None, groups: Any = None
    ) -> float:
        """The mean log-likelihood of a row, with the background component if `robust`."""
        assignment = self._assign(X, covariates, sample_weight, groups)
        return assignment.log_likelihood / assignment.total_weight

    def transform(self, X: Any) -> Any:
        """The selected features of X. Of a Dask or GPU array only those are read, into a NumPy array."""
        check_is_fitted(self)
        if self.fitted_.reading.categories and hasattr(X, "columns"):
            self._storage(X)
            return X.iloc[:, self.support_] if isinstance(X, pd.DataFrame) else X[:, np.flatnonzero(self.support_)]
        if isinstance(X, np.ndarray | pd.DataFrame) or issparse(X):
            return super().transform(X)
        return validate_matrix(self, X, reset=False).take(None, np.flatnonzero(self.support_))

    def sample(self, n_samples: int = 1, *, covariates: Any = None) -> tuple[Any, Array]:
        """Draw rows (n_samples, p) and their clusters, at the given covariates or else at their training means.

        With categories the rows come as a data frame. Counts are drawn at the typical depth.
        """
        check_is_fitted(self)
        check_number("n_samples", n_samples, 1, integer=True)
        known = None if covariates is None else encode_covariates(covariates, self.covariate_levels_, n_samples)
        X, labels = self.fitted_.draw(n_samples, known, private_generator(self.random_state))
        categories = self.fitted_.reading.categories
        return with_levels(X, categories, self._names) if categories else X, labels

    def markers(self, n_markers: int = 10) -> pd.DataFrame:
        """Each cluster's leading markers, best first.

        The columns are "cluster", "feature", the mean "inside" the cluster and "outside" it, and their "contrast" in
        standard deviations within a cluster. For a category the means are the shares of one "level". Counts also have
        the "log2_fold_change" at equal depth, and the shares of rows above 0, "detected_inside" and "detected_outside".
        """
        check_is_fitted(self)
        check_number("n_markers", n_markers, 1, integer=True)
        names = [f"x{j}" for j in range(self.n_features_in_)] if self._names is None else self._names
        return pd.DataFrame(self.fitted_.marker_table(np.asarray(names, dtype=object), n_markers))

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.support_

    def _options(self, categories: dict[int, Category], covariate_levels: Levels) -> ClusterOptions:
        check_choice("penalty", self.penalty, CONCAVITIES)
        check_choice("standardize", self.standardize, ("auto", True, False))
        check_choice("covariance_type", self.covariance_type, ("auto", *SHARED_COVARIANCES, *OWN_COVARIANCES))
        check_choice("counts", self.counts, ("auto", True, False))
        check_flag("frequency_weights", self.frequency_weights)
        check_number("n_factors", self.n_factors, 0, MOST_FACTORS, integer=True, auto=True)
        return ClusterOptions(
            n_clusters=unless_auto(self.n_components, int),
            concavity=CONCAVITIES[self.penalty],
            strength=0.0 if self.penalty is None else unless_auto(self.alpha, float),
            standardize=unless_auto(self.standardize, bool),
            covariance_type=unless_auto(self.covariance_type, str),
            counts=unless_auto(self.counts, bool),
            weighting=Weighting.of(self.penalty is not None and self.alpha == "auto", self.frequency_weights),
            categories=categories,
            n_factors=unless_auto(self.n_factors, int),
            n_starts=unless_auto(self.n_init, int) or DEFAULT_STARTS,
            max_iter=self.max_iter,
            tol=self.tol,
            robust=self.robust,
            covariate_levels=covariate_levels,
        )

    def _start(self, X: Any, covariates: Any, n_rows: int) -> Array | None:
        init = self.init
        if isinstance(init, SparseGaussianMixture):
            self._check_columns_of_init()
            init = init.predict_proba(X, covariates=covariates if init.covariate_levels_ else None)
        return None if init is None else validate_responsibilities(init, n_rows, int(self.n_components))

    def _storage(self, X: Any) -> Storage:
        check_is_fitted(self)
        return validate_matrix(self, with_codes(X, self.fitted_.reading.categories, self._names), reset=False)

    def _assign(self, X: Any, covariates: Any, sample_weight: Any, groups: Any) -> Assignment:
        storage = self._storage(X)
        return self.fitted_.assign(
            storage, _rows(X, storage, self.covariate_levels_, covariates, sample_weight, groups)
        )

    @property
    def _names(self) -> Array | None:
        return getattr(self, "feature_names_in_", None)

    def _attributes(self, fitted: FittedClusters) -> dict[str, Any]:
        clusters, first, names = fitted.mixture.clusters, fitted.reading.first_columns(), self._names
        is_numeric = ~np.isin(np.arange(len(first)), list(fitted.reading.categories))
        scale, known = fitted.mixture.scale[first] * is_numeric, slice(fitted.n_covariates)
        noise, loadings = clusters.variances[:, first] * scale**2, clusters.loadings[..., first] * scale
        shares = fitted.weights if len(noise) > 1 else np.ones(1)
        pooled_loadings = (loadings * np.sqrt(shares)[:, None, None]).reshape(-1, len(first))
        return super()._attributes(fitted) | {
            "n_components": fitted.n_components,
            "weights": fitted.weights,
            "labels": fitted.labels,
            "means": fitted.means,
            "level_probabilities": {
                column if names is None else names[column]: pd.DataFrame(
                    fitted.level_probabilities(column), columns=category.levels
                )
                for column, category in fitted.reading.categories.items()
            },
            "variances": shares @ noise,
            "loadings": pooled_loadings,
            "n_factors": 0 if fitted.covariance_type == "full" else loadings.shape[1],
            "cluster_variances": np.broadcast_to(noise + (loadings**2).sum(axis=1), fitted.means.shape).copy(),
            "cluster_loadings": np.broadcast_to(loadings, (fitted.n_components, *loadings.shape[1:])),
            "feature_importances": fitted.importances,
            "missing": fitted.missing,
            "alpha": fitted.strength,
            "standardize": fitted.standardized,
            "covariance_type": fitted.covariance_type,
            "counts": fitted.reading.depth is not None,
            "finer_labels": fitted.finer and fitted.finer.labels,
            "other_labels": fitted.other and fitted.other.labels,
            "covariate_effects": clusters.effects[known, first] * scale,
            "covariate_means": fitted.mixture.covariate_means[known],
            "covariate_levels": fitted.covariate_levels,
            "covariate_names": term_names(fitted.covariate_levels),
        }

    def _warn_of_empty_clusters(self) -> None:
        n_found = len(np.unique(self.labels_))
        if n_found < self.n_components_:
            cause = "the others hold no row" if self.support_.any() else "no feature tells clusters apart"
            message = f"Found {n_found} of the {self.n_components_} clusters asked for: {cause}."
            warnings.warn(
                FitWarning(f"{message} ", Setting("n_components", "auto"), " chooses the number."), stacklevel=3
            )


def _rows(X: Any, storage: Storage, levels: Levels, covariates: Any, sample_weight: Any, groups: Any) -> Block:
    require_aligned(X, covariates=covariates, sample_weight=sample_weight, groups=groups)
    known = encode_covariates(covariates, levels, storage.shape[0])
    return validate_rows(storage.shape[0], sample_weight, groups)._replace(covariates=known)
