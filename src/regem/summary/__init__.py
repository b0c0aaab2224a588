"""A fitted value in plain words. Each kind of fitted value has one `Description`, in a file of its own."""

from collections.abc import Callable, Sequence
from typing import Any

from regem.clustering.fitted import FittedClusters
from regem.engine.fitted import Fitted
from regem.errors import Argument, InputError
from regem.low_rank.fitted import FittedLowRank
from regem.regression.fitted import FittedRegression
from regem.summary.base import Description
from regem.summary.clusters import ClusterDescription
from regem.summary.low_rank import LowRankDescription
from regem.summary.regression import RegressionDescription
from regem.summary.words import all_shown, shown

_DESCRIPTIONS: dict[type[Fitted], type[Description[Any]]] = {
    FittedClusters: ClusterDescription,
    FittedLowRank: LowRankDescription,
    FittedRegression: RegressionDescription,
}


def describe(
    fitted: Fitted, names: Sequence[str] | None = None, target: str = "y", spell: Callable[[Argument], str] = str
) -> Description[Any]:
    """The description of a fit. Columns that have no `names` are called x0, x1, ... as in scikit-learn.

    `spell` writes an option as its reader would type it.
    """
    n_columns = fitted.support.size
    if names is not None and len(names) != n_columns:
        raise InputError(Argument("feature_names"), f" has {len(names)} names, but the model has {n_columns} features.")
    names = [f"x{j}" for j in range(n_columns)] if names is None else all_shown(names)
    return _DESCRIPTIONS[type(fitted)](fitted, names, shown(target), spell)
