"""What the two estimators of sparse regressions share: their options, as the fit takes them."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Tags

from regem.checks import check_choice
from regem.errors import Argument, InputError
from regem.estimators.base import unless_auto
from regem.estimators.regression_base import RegressionEstimator
from regem.estimators.structure import finds_gates, read_random_effects, read_structure
from regem.estimators.validation import RowArguments, level_names_of, validate_response
from regem.families import Binomial, Family, Gaussian, Ordinal
from regem.imputation.table import COVARIATE_MODELS
from regem.regression.fit import fit_regression
from regem.regression.fitted import FittedRegression
from regem.regression.problem import Options
from regem.regression.search.given import GivenStart

PENALTIES = ("auto", "l1", "mcp", "elasticnet", "group", None)


class SparseRegressionEstimator(RegressionEstimator):
    """An estimator whose fitted value is a `FittedRegression`."""

    covariate_model: str
    frequency_weights: bool
    fitted_: FittedRegression

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @abstractmethod
    def _start(self, n_rows: int) -> GivenStart:
        """`init`, which is not None, as the fit takes it."""

    def _fit(
        self, X: Any, y: Any, arguments: RowArguments, family: Family | None, generator: np.random.Generator
    ) -> None:
        check_choice("penalty", self.penalty, PENALTIES)
        check_choice("covariate_model", self.covariate_model, COVARIATE_MODELS)
        storage, names = self._storage(X, reset=True), level_names_of(y)
        rows = validate_response(X, storage.shape[0], y, arguments, names)
        if names is not None:
            family = _family_of_levels(len(names), family)
        self._check_columns_of_init()
        init = None if self.init is None else self._start(storage.shape[0])
        n_components = unless_auto(getattr(self, "n_components", 1), int)
        fitted = fit_regression(storage, rows, self._options(family), n_components, init, generator)
        self._publish(replace(fitted, level_names=names))

    def _options(self, family: Family | None) -> Options:
        return Options(
            family,
            read_structure(self),
            self._tuning,
            equal_noise=getattr(self, "equal_noise", False),
            robust=self.robust,
            n_init=unless_auto(self.n_init, int),
            max_iter=self.max_iter,
            tol=self.tol,
            covariate_model=self.covariate_model,
            frequency_weights=self.frequency_weights,
            random_effects=read_random_effects(self),
            finds_gates=finds_gates(self),
        )

    def _attributes(self, fitted: Any) -> dict[str, Any]:
        return super()._attributes(fitted) | {"covariates": fitted.covariates, "shrunk": fitted.shrunk}


def _family_of_levels(n_levels: int, family: Family | None) -> Family:
    """The family of a y that is given as levels, which are no measurements."""
    if family in (None, Gaussian()):
        return Binomial() if n_levels == 2 else Ordinal()
    if isinstance(family, Ordinal) or (isinstance(family, Binomial) and n_levels == 2):
        return family
    raise InputError(
        Argument("y"), f" holds {n_levels} categories, which ", Argument("family"), f" {family.name!r} cannot take."
    )
