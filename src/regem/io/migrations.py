"""Fitted values from format 1 model files, which stored an estimator's public attributes."""

from typing import Any

import numpy as np

from regem.clustering.categories import Categories
from regem.clustering.density import Clusters
from regem.clustering.fitted import FittedClusters, first_equal
from regem.clustering.mixture import Mixture
from regem.clustering.table import Reading
from regem.engine.evidence import Weighting
from regem.engine.fitted import Fitted, History
from regem.engine.loop import Stop
from regem.engine.outliers import Background
from regem.estimators.clustering import SparseGaussianMixture
from regem.estimators.low_rank import LowRankRegressionMixture
from regem.families.choice import FAMILIES
from regem.low_rank.fitted import FittedLowRank
from regem.regression.fitted import FittedRegression


def from_format_1(old: Any) -> Fitted:
    """The fitted value of an estimator that has only its attributes."""
    if isinstance(old, SparseGaussianMixture):
        return _clusters(old)
    if isinstance(old, LowRankRegressionMixture):
        shrunk = old.penalty_ == "nuclear"
        return FittedLowRank(**_mixture(old), shrunk=shrunk, shape=old.shape_, ranks=old.ranks_, penalty=old.penalty_)
    return FittedRegression(**_mixture(old), shrunk=old.shrunk_, covariates=old.covariates_)


def _common(old: Any) -> dict[str, Any]:
    stop = Stop.CONVERGED if old.converged_ else Stop.ITERATION_LIMIT
    return {
        "weights": getattr(old, "weights_", np.ones(1)),
        "support": old.support_,
        "labels": getattr(old, "labels_", np.zeros(old.outliers_.size, dtype=np.intp)),
        "outliers": old.outliers_,
        "log_likelihood": old.log_likelihood_,
        "history": History(stop, old.history_["strength"], old.history_["log_likelihood"]),
        "selection": getattr(old, "selection_", None),
    }


def _mixture(old: Any) -> dict[str, Any]:
    """Format 1 read whole-number weights as frequencies, except in a self-tuned Gaussian fit."""
    family = getattr(old, "family", "gaussian")
    slopes, intercepts = old.coef_.reshape(-1, old.n_features_in_), np.atleast_1d(old.intercept_)
    noise_std = np.atleast_1d(old.noise_std_)
    originals = first_equal(np.column_stack([slopes, intercepts, noise_std]))
    if getattr(old, "gating_coef_", None) is not None:
        slopes, intercepts = np.vstack([slopes, old.gating_coef_]), np.r_[intercepts, old.gating_intercept_]
    return _common(old) | {
        "originals": originals,
        "family": FAMILIES[family],
        "slopes": slopes,
        "intercepts": intercepts,
        "noise_std": noise_std,
        "alphas": np.atleast_1d(old.alpha_),
        "background": None if old.background_ is None else Background(*old.background_.tolist()),
        "weighting": Weighting.of(family == "gaussian" and old.penalty is not None and old.alpha == "auto", False),
        "has_offset": getattr(old, "has_offset_", False),
    }


def _clusters(old: Any) -> FittedClusters:
    """Format 1 had numeric columns with a shared covariance, in the user's units."""
    center, scale = old.means_[0], np.sqrt(old.variances_)
    inverse = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
    clusters = Clusters(
        old.weights_,
        (old.means_ - center) * inverse,
        old.covariate_effects_ * inverse,
        (old.loadings_ * inverse)[None],
        np.sign(scale)[None],
        np.sqrt(old.feature_importances_),
    )
    return FittedClusters(
        **_common(old),
        originals=first_equal(old.means_),
        reading=Reading(old.n_features_in_, {}, None),
        mixture=Mixture(clusters, Categories.none(), center, scale, old.covariate_means_, old.robust),
        importances=old.feature_importances_,
        missing=old.missing_,
        strength=old.alpha_,
        standardized=old.standardize_,
        covariance_type=old.covariance_type_,
        covariate_levels=old.covariate_levels_,
        shrunk=old.penalty in ("group", "l1"),
        weighting=Weighting.of(old.penalty is not None and old.alpha == "auto", False),
    )
