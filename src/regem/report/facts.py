"""What the summaries and the plots read off a fitted estimator, in one form for all four kinds."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from regem.arrays import Array
from regem.report.words import all_shown


def is_clustering(fitted: Any) -> bool:
    check_is_fitted(fitted)
    return hasattr(fitted, "means_")


def has_matrices(fitted: Any) -> bool:
    return hasattr(fitted, "ranks_")


def noun(fitted: Any) -> str:
    """What one of the fit's groups is called."""
    return "cluster" if is_clustering(fitted) else "component"


def family(fitted: Any) -> str:
    return getattr(fitted, "family_", "gaussian")


def names_of(fitted: Any, feature_names: Sequence[str] | None) -> list[str]:
    """The given names, or those of the training frame, or else x0, x1, ... as in scikit-learn."""
    check_is_fitted(fitted)
    given = getattr(fitted, "feature_names_in_", None) if feature_names is None else feature_names
    if given is None:
        return [f"x{j}" for j in range(fitted.n_features_in_)]
    if len(given) != fitted.n_features_in_:
        raise ValueError(f"feature_names has {len(given)} names, but the model has {fitted.n_features_in_} features.")
    return all_shown(given)


def slopes(fitted: Any) -> Array:
    """A regression's coefficients, of shape (K, p)."""
    return fitted.coef_.reshape(-1, fitted.n_features_in_)


def originals(fitted: Any) -> Array:
    check_is_fitted(fitted)
    return fitted.fitted_.originals


def components(fitted: Any) -> list[int]:
    """The components that are no copies."""
    return np.unique(originals(fitted)).tolist()


def sizes(fitted: Any) -> Array:
    """The training rows of each component. Those of a copy count for its original."""
    owners = originals(fitted)
    labels = getattr(fitted, "labels_", np.zeros(fitted.outliers_.size, dtype=np.intp))
    return np.bincount(owners[labels], minlength=owners.size)


def column_spreads(fitted: Any) -> Array:
    """Each column's standard deviation: in the training rows for a regression, and within a cluster for clusters."""
    if is_clustering(fitted):
        return np.sqrt(fitted.variances_ + (fitted.loadings_**2).sum(axis=0))
    return fitted.covariates_.scale


def effects(fitted: Any) -> Array:
    """β_kj·sd_j, of shape (K, p): the effect of one standard deviation, which is free of a column's units."""
    return slopes(fitted) * column_spreads(fitted)


def means_elsewhere(fitted: Any) -> Array:
    """For each cluster, the weighted mean of the others' means, of shape (K, p)."""
    others = fitted.weights_ * (1 - np.eye(fitted.n_components_))
    return others @ fitted.means_ / others.sum(axis=1, keepdims=True)


def contrasts(fitted: Any) -> Array:
    """(μ_kj - the mean elsewhere)/sd_j, of shape (K, p). It is 0 for a feature that was not selected."""
    differences = fitted.means_ - means_elsewhere(fitted)
    return np.divide(differences, column_spreads(fitted), out=np.zeros_like(differences), where=fitted.support_)


def leading(scores: Array, most: int) -> Array:
    """The positions of the largest positive scores, largest first."""
    positive = np.flatnonzero(scores > 0)
    return positive[np.argsort(-scores[positive], kind="stable")[:most]]


def is_shrunk(fitted: Any) -> bool:
    """Whether a convex penalty pulls the estimates in."""
    if is_clustering(fitted):
        return fitted.penalty in ("group", "l1")
    return fitted.penalty_ == "nuclear" if has_matrices(fitted) else bool(fitted.shrunk_)


def in_turns(scores: Array, most: int) -> Array:
    """The leader of each row of `scores`, then the second of each, and so on up to `most`, grouped by row."""
    owners: dict[int, int] = {}
    for turn in zip_longest(*(leading(own, most) for own in scores)):
        for owner, entry in enumerate(turn):
            if entry is not None and len(owners) < most:
                owners.setdefault(entry, owner)
    return np.array(sorted(owners, key=owners.__getitem__), dtype=np.intp)
