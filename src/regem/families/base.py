"""What the package asks of the distribution of y within a component."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import numpy as np

from regem.arrays import Array
from regem.checks import refuse_rows
from regem.data.block import Block

# A predictor on a log scale is held within this bound, so that a mean and a variance stay finite and positive.
LARGEST_PREDICTOR = 40.0
# A row that the model predicts with certainty keeps this much curvature, so that the quadratic stays solvable.
LEAST_CURVATURE = 1e-10
# No noise level falls under this share of the spread of y, so that an exact fit has a finite likelihood.
LEAST_NOISE_SHARE = 1e-6

# The rows' log-density, given their locations, the logarithms of their scales, and three parameters of shape.
FlexibleDensity = Callable[[Array, Array, Array, Array, Array], Array]


class Terms(NamedTuple):
    """Each row's log-density under each component, of shape (K, n), and its derivatives.

    Attributes
    ----------
    log_density : array
    score : array
        The derivative in the linear predictor.
    curvature : array
        Minus the second derivative, or its expectation. It must be positive.
    noise_score : array
        The derivative in the logarithm of the noise level, which is half the logarithm of the dispersion. It is
        all zeros in a family that has no dispersion.
    noise_information : array or float
        The variance of `noise_score`. It sets only the length of a step, so an approximation will do.
    shape_scores : array of shape (m, K, n), optional
        The derivatives in the family's `shape`.
    """

    log_density: Array
    score: Array
    curvature: Array
    noise_score: Array
    noise_information: Array | float = 2.0
    shape_scores: Array | None = None


class Family(ABC):
    """The distribution of y, given a linear predictor and a dispersion. An instance is an immutable value.

    The five abstract methods are all that a family needs. In each, `predictor` has shape (K, n) and includes any
    offset, `dispersion` is the square of the noise level and broadcasts to that shape, and `rows` has ``y``,
    ``trials`` and ``censored``, each with one entry a row or None.

    Attributes
    ----------
    name : str
    link : str
        The scale that the slopes are on, as a summary says it.
    has_noise : bool
        Whether the dispersion is a parameter of the density. If not, it measures overdispersion and is 1 without any.
    location_scale : bool
        Whether y, on the predictor's scale, is the predictor plus the noise level times noise of a fixed shape.
    free_scale : bool
        Whether the predictor's unit is arbitrary. All components then share one noise level, which is reported as 1.
    takes_trials, takes_censored : bool
        Whether the family reads those fields of the rows.
    """

    name: ClassVar[str]
    link: ClassVar[str] = "identity"
    has_noise: ClassVar[bool] = True
    location_scale: ClassVar[bool] = False
    free_scale: ClassVar[bool] = False
    takes_trials: ClassVar[bool] = False
    takes_censored: ClassVar[bool] = False

    @abstractmethod
    def terms(self, predictor: Array, dispersion: Array | float, rows: Block) -> Terms:
        """The log-density of y and its derivatives."""

    @abstractmethod
    def linked(self, rows: Block) -> Array:
        """y on the predictor's scale, moved inward where it would be infinite."""

    @abstractmethod
    def moments(self, predictor: Array, dispersion: Array | float, rows: Block) -> tuple[Array, Array | float]:
        """The mean and the variance of y."""

    @abstractmethod
    def cdf(self, y: Array, predictor: Array, dispersion: Array | float, rows: Block) -> Array:
        """P(Y ≤ y), for any real y."""

    @abstractmethod
    def background(self, rows: Block, center: Array | float, spread: float) -> Array:
        """The log-density of an outlier: wide and heavy-tailed, given the centre and spread of the linked y."""

    def check(self, rows: Block) -> None:  # noqa: B027
        """Raise an `InputError` if y has a value that the family cannot take."""

    def adapted(self, rows: Block) -> Self:
        """The family with what it must learn from the training rows before the fit, such as the levels of y."""
        return self

    def nearest_value(self, y: Array) -> Array:
        """The nearest values that the response can take."""
        return y

    def deviance(self, predictor: Array, dispersion: Array | float, rows: Block) -> Array:
        """Each row's squared residual, on a scale where the residuals are close to standard normal."""
        terms = self.terms(predictor, dispersion, rows)
        return terms.score**2 / terms.curvature

    def marginalized(
        self, predictor: Array, variance: Array, dispersion: Array | float, rows: Block
    ) -> tuple[Array, Array | float]:
        """Allow for a predictor that missing covariates leave uncertain, with the given variance.

        Returns the predictor that keeps the mean of y, and what each unit of that variance adds to the dispersion.
        """
        return predictor, 1.0

    def flexible_density(self, rows: Block, noise_std: float) -> FlexibleDensity:
        """The density of one population with a single mode, which a pair of components must beat to be subgroups."""
        return lambda location, log_scale, *_: self.terms(location, np.exp(2 * log_scale), rows).log_density

    def is_quadratic(self, rows: Block) -> bool:
        """Whether the log-density is quadratic in the predictor, so that one Newton step is an exact M-step."""
        return False

    def can_disperse(self, rows: Block) -> bool:
        """Whether the rows can tell how large the dispersion is."""
        return True

    def most_components(self, rows: Block) -> float:
        """The largest number of components that y can identify."""
        return math.inf

    def least_noise(self, spread: float) -> float:
        """The smallest noise level that a fit may have, given the spread of the linked y."""
        return LEAST_NOISE_SHARE * spread if self.has_noise else 1.0

    @property
    def shape(self) -> Array:
        """The parameters that all components share, such as the cutpoints of an ordinal response."""
        return np.empty(0)

    def with_shape(self, shape: Array) -> Self:
        """The family at other values of those parameters."""
        return self

    def shape_step(self, score: Array, information: Array) -> Array:
        """The change of `shape` in one M-step, given the sums of its scores and of their outer products."""
        return np.linalg.solve(information, score)

    @property
    def n_parameters(self) -> int:
        """The number of parameters that the family itself takes from the data."""
        return self.shape.size

    def log_steps(self, rows: Block) -> Array | float:
        """What turns each row's log-density into the log-probability of its y, so that families can be compared."""
        return 0.0


def bounded(predictor: Array | float) -> Array:
    return np.minimum(np.maximum(predictor, -LARGEST_PREDICTOR), LARGEST_PREDICTOR)


def require_counts(y: Array) -> None:
    refuse_rows(y < 0, "y", "has a negative value")
    refuse_rows(y != np.round(y), "y", "must hold whole counts, but has a fraction")


def double_exponential_terms(
    residual: Array, variance: Array, deviance: Array, saturated: Array, dispersion: Array | float
) -> Terms:
    """The terms of Efron's double exponential family, log f = saturated - deviance/(2φ) - ½·log φ.

    At φ = 1 this is the exponential family itself. A larger φ widens it without moving its mean, which lets a start
    that does not yet explain y see every row.
    """
    scaled = deviance / dispersion
    log_density = saturated - (scaled + np.log(dispersion)) / 2
    return Terms(log_density, residual / dispersion, (variance + LEAST_CURVATURE) / dispersion, scaled - 1)
