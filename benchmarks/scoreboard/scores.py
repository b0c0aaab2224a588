"""Measures of accuracy that several boards share, and the peers that stand beside regem."""

from collections.abc import Callable
from typing import Any

import numpy as np
import sklearn
from joblib import Memory
from sklearn.cluster import KMeans
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.measures import relative_error
from benchmarks.scoreboard.cases import cache_folder


def oracle_error(X: np.ndarray, y: np.ndarray, truth: np.ndarray, labels: np.ndarray) -> float:
    """The relative error of least squares that is told each row's component and each component's columns."""
    coef = np.zeros_like(truth)
    for k, beta in enumerate(truth):
        rows, support = labels == k, np.flatnonzero(beta)
        coef[k, support] = np.linalg.lstsq(np.c_[X[np.ix_(rows, support)], np.ones(rows.sum())], y[rows])[0][:-1]
    return relative_error(truth, coef)


def held_out_r2(predict: Callable[[np.ndarray, np.ndarray], Any], y: np.ndarray, groups: Any, seed: int) -> float:
    """R² of ``predict(train, test)`` over five folds, which keep the rows of any group together."""
    folds, predicted = (KFold if groups is None else GroupKFold)(5, shuffle=True, random_state=seed), np.empty(len(y))
    for train, test in folds.split(y, groups=groups):
        predicted[test] = predict(train, test)
    return r2_score(y, predicted)


def remembered(peer: Callable[..., Any]) -> Callable[..., Any]:
    """A peer's answer does not depend on the commit, so on real sets it is computed once and kept in the cache."""
    return Memory(cache_folder() / f"scikit-learn-{sklearn.__version__}", verbose=0).cache(peer)


def peer_r2(peer: str, X: np.ndarray, y: np.ndarray, groups: Any, seed: int) -> float:
    """The held-out R² of a tuned "lasso" or "ridge" on standardised columns whose holes are filled with means."""
    X = X.reshape(len(X), -1)
    lasso = LassoCV(cv=5, alphas=50, eps=1e-3 if len(X) > X.shape[1] else 1e-2)
    tuned = {"lasso": lasso, "ridge": RidgeCV(np.logspace(-3, 6, 40))}[peer]
    model = make_pipeline(SimpleImputer(), StandardScaler(), tuned)
    return held_out_r2(lambda train, test: model.fit(X[train], y[train]).predict(X[test]), y, groups, seed)


def k_means(X: np.ndarray, n_clusters: int, standardise: bool = False) -> np.ndarray:
    """The labels of ten starts of k-means, after holes are filled with means."""
    scaler = StandardScaler(with_std=standardise)
    return make_pipeline(SimpleImputer(), scaler, KMeans(n_clusters, n_init=10, random_state=0)).fit_predict(X)
