"""What all four estimators share: their common options, progress, and the record of how EM ended."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from regem.checks import check_flag, check_number
from regem.engine.fitted import Fitted
from regem.engine.loop import Stop
from regem.engine.tuning import GivenAlpha, SelfTuned, Tuning, Unpenalised
from regem.errors import Argument, InputError, Message, Setting
from regem.summary import Description, describe
from regem.summary.text import as_text
from regem.threads import Shared, filters_restored, one_blas_thread

T = TypeVar("T")

# Time grows with the square of the number of components, and no table supports more than this.
MOST_COMPONENTS = 100
# Requests past these limits would run for days.
MOST_STARTS = 10_000
MOST_ITERATIONS = 1_000_000


class EMEstimator(BaseEstimator):
    """The base of the estimators. Subclasses take the options annotated here."""

    penalty: str | None
    alpha: float | str
    init: Any
    n_init: int | str
    max_iter: int
    tol: float
    robust: bool
    verbose: bool | int
    random_state: Any
    fitted_: Any

    def summary(self, feature_names: Sequence[str] | None = None, target: str = "y", inference: Any = None) -> str:
        """The fit in plain words: the finding, each component's size and leading features, and how the fit went.

        Parameters
        ----------
        feature_names : list of str, optional
            By default the columns of the training frame, or else x0, x1, ...
        target : str, default="y"
            What to call the response.
        inference : the result of `regem.infer`, optional
            It gives intervals to the columns that have a penalty factor of 0, which are reported first.
        """
        return as_text(replace(description_of(self, feature_names, target), inference=inference).outline())

    @contextmanager
    def _fitting(self) -> Iterator[np.random.Generator]:
        """Check the common options, forget an earlier fit, and give a private generator.

        If the block fails or is interrupted, the earlier fit comes back. Inside, progress goes to standard error if
        `verbose`, and BLAS has one thread: EM's products are small or bound by memory, so that more threads only wait
        for each other.
        """
        self._check_common_options()
        generator = private_generator(self.random_state)
        earlier = self._forget()
        try:
            with _shown_progress if self.verbose else nullcontext(), one_blas_thread, filters_restored:
                yield generator
        except BaseException:
            self._forget()
            self.__dict__.update(earlier)
            raise

    def _check_common_options(self) -> None:
        n_components = getattr(self, "n_components", 1)
        check_number("n_components", n_components, 1, MOST_COMPONENTS, integer=True, auto=True)
        check_number("alpha", self.alpha, 0, auto=True)
        check_number("n_init", self.n_init, 1, MOST_STARTS, integer=True, auto=True)
        check_number("max_iter", self.max_iter, 1, MOST_ITERATIONS, integer=True)
        check_number("tol", self.tol, 0)
        check_flag("robust", self.robust)
        check_flag("symmetric", symmetric := getattr(self, "symmetric", False))
        check_flag("frequency_weights", getattr(self, "frequency_weights", False))
        if symmetric and n_components != 2:
            raise InputError(
                Setting("symmetric", True), " needs ", Setting("n_components", 2), f"; got {n_components!r}."
            )
        if self.penalty is None and self.alpha != "auto":
            alpha = Argument("alpha")
            raise InputError(
                alpha, " has no effect with ", Setting("penalty", None), ". Choose a penalty, or leave ", alpha, " out."
            )
        if self.init is not None and n_components == "auto":
            raise InputError(
                Argument("init"), " fixes the number of components, so ", Argument("n_components"), " cannot be 'auto'."
            )
        if isinstance(self.init, EMEstimator) and not self.init.__sklearn_is_fitted__():
            raise InputError(Argument("init"), " is a model that is not fitted.")

    @property
    def _tuning(self) -> Tuning:
        if self.penalty is None:
            return Unpenalised()
        return SelfTuned(self.penalty) if self.alpha == "auto" else GivenAlpha(self.penalty, float(self.alpha))

    def _check_columns_of_init(self) -> None:
        """A start's coefficients are taken by position, so its columns must be those of X."""
        ours, theirs = (getattr(model, "feature_names_in_", None) for model in (self, self.init))
        if ours is not None and theirs is not None and not np.array_equal(ours, theirs):
            raise InputError(
                Argument("init"), " was fitted to other columns than those of X, or to the same in another order."
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _forget(self) -> dict[str, Any]:
        """Remove the fitted attributes, and give them."""
        names = [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]
        return {name: self.__dict__.pop(name) for name in names}

    def __sklearn_clone__(self) -> Self:
        """Cloning would otherwise unfit a model that is given as `init`."""
        return super().__sklearn_clone__().set_params(init=self.init)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fitted_")

    def _publish(self, fitted: Fitted) -> None:
        """Keep a fitted value as `fitted_`, and show its parts under scikit-learn's names."""
        self.fitted_ = fitted
        self.__dict__.update({f"{name}_": value for name, value in self._attributes(fitted).items()})

    def _attributes(self, fitted: Any) -> dict[str, Any]:
        """The public attributes of a fitted value, without their underscore. Each estimator adds its own."""
        stop, strengths, log_likelihoods = fitted.history
        return {
            "support": fitted.support,
            "outliers": fitted.outliers,
            "log_likelihood": fitted.log_likelihood,
            "converged": stop is Stop.CONVERGED,
            "n_iter": strengths.size,
            "history": {"strength": strengths, "log_likelihood": log_likelihoods},
        } | ({} if fitted.selection is None else {"selection": fitted.selection})

    def _warn_unless_converged(self) -> None:
        if (stop := self.fitted_.history.stop) is Stop.CONVERGED:
            return
        remedy = {
            Stop.ITERATION_LIMIT: ("raise ", Argument("max_iter")),
            Stop.SATURATED: ("use fewer components",),
            Stop.NOT_FINITE: ("try another start",),
        }[stop]
        stronger = ("a ", Argument("penalty")) if self.penalty is None else ("a larger ", Argument("alpha"))
        message = Message(f"EM did not converge: {stop.value}; ", *remedy, ", or use ", *stronger, ".")
        warnings.warn(ConvergenceWarning(message), stacklevel=3)


def description_of(
    estimator: EMEstimator,
    feature_names: Sequence[str] | None = None,
    target: str = "y",
    spell: Callable[[Argument], str] = str,
) -> Description[Any]:
    """The description of an estimator's fitted value. Columns have the given names, or those of the training frame."""
    check_is_fitted(estimator)
    names = getattr(estimator, "feature_names_in_", None) if feature_names is None else feature_names
    return describe(estimator.fitted_, names, target, spell)


def unless_auto(option: Any, kind: Callable[[Any], T]) -> T | None:
    """A checked option as the engine takes it, where None leaves the choice to the data."""
    return None if option == "auto" else kind(option)


def private_generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31))
    if random_state is not None and not isinstance(random_state, np.random.Generator):
        check_number("random_state", random_state, 0, integer=True)
    return np.random.default_rng(random_state)


@contextmanager
def _progress_shown() -> Iterator[None]:
    """Print the package's log on standard error."""
    logger, handler = logging.getLogger("regem"), logging.StreamHandler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


_shown_progress = Shared(_progress_shown)
