"""Model files: a NumPy .npz archive with one more member, model.json, that says how its arrays fit together."""

import functools
import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from regem.clustering.categories import Categories
from regem.clustering.counts import CountSummary, Depth
from regem.clustering.density import Clusters
from regem.clustering.fitted import FittedClusters, Grouping
from regem.clustering.mixture import Mixture
from regem.clustering.options import Category
from regem.clustering.table import Reading
from regem.engine.evidence import Weighting
from regem.engine.fitted import History
from regem.engine.loop import Stop
from regem.engine.outliers import Background
from regem.engine.subjects.fitted import RandomEffects
from regem.engine.tally import Tally
from regem.estimators.clustering import SparseGaussianMixture
from regem.estimators.low_rank import LowRankRegressionMixture
from regem.estimators.missing import MissingCovariateRegression
from regem.estimators.regression import SparseRegressionMixture
from regem.families.choice import FAMILIES
from regem.imputation.factors import Factors
from regem.imputation.model import CovariateModel
from regem.imputation.neighbours import Neighbours
from regem.imputation.table import Covariates
from regem.io import limits
from regem.io.arrays import read_member
from regem.io.encoding import Encoding
from regem.io.migrations import from_format_1
from regem.io.output import atomic_file
from regem.io.recipe import Recipe
from regem.io.serial import from_plain, to_plain
from regem.low_rank.fitted import FittedLowRank
from regem.regression.fitted import FittedRegression, NearMiss

FORMAT = "regem model"
# Raise this when a field of a fitted value is renamed, removed or changes its meaning, and convert older files in
# migrations.py. The files in tests/io/saved must open for ever.
FORMAT_VERSION = 2

# The tags are part of the format. A class may move or change its name, but keeps its tag.
CLASSES: dict[str, type] = {
    "sparse-gaussian-mixture": SparseGaussianMixture,
    "low-rank-regression-mixture": LowRankRegressionMixture,
    "sparse-regression-mixture": SparseRegressionMixture,
    "missing-covariate-regression": MissingCovariateRegression,
    "fitted-clusters": FittedClusters,
    "cluster-mixture": Mixture,
    "cluster-parameters": Clusters,
    "cluster-reading": Reading,
    "categorical-columns": Categories,
    "category": Category,
    "depth": Depth,
    "count-summary": CountSummary,
    "grouping": Grouping,
    "fitted-regression": FittedRegression,
    "fitted-low-rank": FittedLowRank,
    "background": Background,
    "random-effects": RandomEffects,
    "near-miss": NearMiss,
    "tally": Tally,
    "weighting": Weighting,
    **{f"{name}-family": type(family) for name, family in FAMILIES.items()},
    "history": History,
    "stop": Stop,
    "covariates": Covariates,
    "covariate-model": CovariateModel,
    "factors": Factors,
    "neighbours": Neighbours,
    "encoding": Encoding,
    "recipe": Recipe,
}

_DESCRIPTION = "model.json"
# What reading raises for a file that was cut off or altered.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, LookupError, TypeError, AttributeError)


def save(fitted: BaseEstimator, path: str | os.PathLike[str], *, recipe: Recipe | None = None) -> None:
    """Write a fitted estimator to a file that every later release of regem can open.

    The file holds no pickle and none of the training rows' covariates. It replaces `path` only once it is complete.

    Parameters
    ----------
    fitted : estimator
        One of regem's estimators, after `fit`.
    path : path-like
        The file to write, under exactly this name. The usual ending is ``.npz``.
    recipe : Recipe, optional
        How the command line prepared the columns, for ``regem predict`` to repeat.
    """
    if type(fitted) not in CLASSES.values() or not isinstance(fitted, BaseEstimator):
        raise TypeError(f"save takes one of regem's estimators, not a {type(fitted).__name__}.")
    check_is_fitted(fitted)
    content, arrays = to_plain({"model": fitted, "recipe": recipe}, CLASSES)
    description = json.dumps({"format": FORMAT, "version": FORMAT_VERSION, "content": content}).encode()
    limits.MODEL_TEXT_BYTES.check(len(description), "The model")
    with atomic_file(Path(path)) as staged, zipfile.ZipFile(staged, "w") as archive:
        # ZipInfo carries a fixed date, so the same model always gives the same bytes.
        archive.writestr(zipfile.ZipInfo(_DESCRIPTION), description)
        for index, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{index}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
        _check_size(archive)


def _check_size(archive: zipfile.ZipFile) -> None:
    limits.MODEL_BYTES.check(sum(member.file_size for member in archive.infolist()), "The model")
    limits.MODEL_TEXT_BYTES.check(archive.getinfo(_DESCRIPTION).file_size, "The model")


def _read(archive: zipfile.ZipFile) -> tuple[Any, Recipe | None]:
    if _DESCRIPTION not in archive.namelist():
        raise ValueError("It is an archive of something else.")
    _check_size(archive)
    description = json.loads(archive.read(_DESCRIPTION))
    if description.get("format") != FORMAT:
        raise ValueError("It was written by another program.")
    if description["version"] > FORMAT_VERSION:
        raise ValueError(
            f"It is in format {description['version']}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade regem to open it."
        )
    read_array = functools.cache(lambda index: read_member(archive, f"{index:d}.npy"))

    def publish(estimator: Any) -> None:
        if description["version"] == 1 and hasattr(estimator, "converged_"):
            estimator._publish(from_format_1(estimator))
        elif hasattr(estimator, "fitted_"):
            estimator._publish(estimator.fitted_)

    content = from_plain(description["content"], read_array, CLASSES, publish)
    if not isinstance(content["model"], BaseEstimator) or not isinstance(content["recipe"], Recipe | None):
        raise ValueError("It holds no estimator.")
    check_is_fitted(content["model"])
    return content["model"], content["recipe"]


def load_with_recipe(path: str | os.PathLike[str]) -> tuple[Any, Recipe | None]:
    """The estimator in a model file, and its recipe if the command line wrote it."""
    refusal = f"Cannot open {os.fspath(path)!r} as a regem model."
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive)
        except ValueError as error:
            raise ValueError(f"{refusal} {error}") from error
        except _DAMAGE as error:
            raise ValueError(f"{refusal} It is cut off, damaged, or another kind of file ({error}).") from error


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file that `save` or the command line wrote. Nothing in the file is run as code.

    Parameters
    ----------
    path : path-like

    Returns
    -------
    estimator
        It predicts bit for bit what the saved one did.

    Raises
    ------
    ValueError
        If the file is cut off, is no regem model, or comes from a newer release.
    """
    return load_with_recipe(path)[0]
