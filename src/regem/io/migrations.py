"""Fitted values from format 1 model files, which stored an estimator's public attributes."""

from typing import Any

from regem.clustering.fitted import FittedClusters, Mixture, first_equal
from regem.engine.fitted import History
from regem.engine.loop import Stop


def clusters_from_format_1(old: Any) -> FittedClusters:
    """The fitted value of a SparseGaussianMixture that has only its attributes."""
    stop = Stop.CONVERGED if old.converged_ else Stop.ITERATION_LIMIT
    return FittedClusters(
        weights=old.weights_,
        originals=first_equal(old.means_),
        support=old.support_,
        labels=old.labels_,
        outliers=old.outliers_,
        log_likelihood=old.log_likelihood_,
        history=History(stop, old.history_["strength"], old.history_["log_likelihood"]),
        selection=getattr(old, "selection_", None),
        mixture=Mixture(
            old.weights_,
            old.means_,
            old.variances_,
            old.loadings_,
            old.covariate_effects_,
            old.covariate_means_,
            old.robust,
        ),
        importances=old.feature_importances_,
        missing=old.missing_,
        strength=old.alpha_,
        standardized=old.standardize_,
        covariance_type=old.covariance_type_,
        covariate_levels=old.covariate_levels_,
    )
