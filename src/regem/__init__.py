"""Find hidden groups in wide data by regularized EM (Yi and Caramanis, NeurIPS 2015).

The public names are imported on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from regem.estimators.clustering import SparseGaussianMixture as SparseGaussianMixture
    from regem.estimators.inference import infer as infer
    from regem.estimators.low_rank import LowRankRegressionMixture as LowRankRegressionMixture
    from regem.estimators.missing import MissingCovariateRegression as MissingCovariateRegression
    from regem.estimators.regression import SparseRegressionMixture as SparseRegressionMixture
    from regem.estimators.stability import stability as stability
    from regem.io.model_file import load as load
    from regem.io.model_file import save as save
    from regem.paper.algorithm import regularized_em as regularized_em
    from regem.schedule import Schedule as Schedule

__version__ = "0.1.0"

_HOMES = {
    "LowRankRegressionMixture": "estimators.low_rank",
    "MissingCovariateRegression": "estimators.missing",
    "Schedule": "schedule",
    "SparseGaussianMixture": "estimators.clustering",
    "SparseRegressionMixture": "estimators.regression",
    "infer": "estimators.inference",
    "load": "io.model_file",
    "regularized_em": "paper.algorithm",
    "save": "io.model_file",
    "stability": "estimators.stability",
}
_PACKAGES = ("datasets", "models", "penalties", "report")

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"regem.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'regem' has no attribute {name!r}")
    return getattr(import_module(f"regem.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, *_PACKAGES]
