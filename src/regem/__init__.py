"""Find hidden groups in wide data by regularized EM (Yi and Caramanis, NeurIPS 2015).

The public names are imported on first use, so that the command line starts at once.
"""

from typing import TYPE_CHECKING

from regem.lazy import on_first_use

if TYPE_CHECKING:
    from regem.engine.schedule import Schedule as Schedule
    from regem.estimators.clustering import SparseGaussianMixture as SparseGaussianMixture
    from regem.estimators.inference import infer as infer
    from regem.estimators.low_rank import LowRankRegressionMixture as LowRankRegressionMixture
    from regem.estimators.missing import MissingCovariateRegression as MissingCovariateRegression
    from regem.estimators.profile import profile as profile
    from regem.estimators.regression import SparseRegressionMixture as SparseRegressionMixture
    from regem.estimators.stability import stability as stability
    from regem.io.model_file import load as load
    from regem.io.model_file import save as save
    from regem.paper.algorithm import regularized_em as regularized_em

__version__ = "0.1.0"

_HOMES = {
    "LowRankRegressionMixture": "estimators.low_rank",
    "MissingCovariateRegression": "estimators.missing",
    "Schedule": "engine.schedule",
    "SparseGaussianMixture": "estimators.clustering",
    "SparseRegressionMixture": "estimators.regression",
    "infer": "estimators.inference",
    "load": "io.model_file",
    "profile": "estimators.profile",
    "regularized_em": "paper.algorithm",
    "save": "io.model_file",
    "stability": "estimators.stability",
}
_PACKAGES = ("datasets", "models", "penalties", "report")

__all__ = list(_HOMES)
__getattr__, __dir__ = on_first_use(__name__, _HOMES, _PACKAGES)
