"""The ways in which the penalty of a fit can be set."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from regem.arrays import Array


@dataclass(frozen=True)
class SelfTuned:
    """The data choose the strength of the named penalty."""

    penalty: str


@dataclass(frozen=True)
class GivenAlpha:
    """The user gives the named penalty its final λ."""

    penalty: str
    alpha: float


@dataclass(frozen=True)
class Unpenalised:
    """Plain maximum likelihood."""


Tuning = SelfTuned | GivenAlpha | Unpenalised


@dataclass(frozen=True)
class Concave:
    """MCP, which stops shrinking a coefficient once it is `concavity` times the size at which it enters.

    At a concavity of 2, weak signals keep a bias that adds half to their error. Near 1, starts lock in early.
    """

    concavity: float = 1.5
    ridge: ClassVar[float] = 0.0


@dataclass(frozen=True)
class Convex:
    """The lasso or the nuclear norm, which shrink every coefficient. With a `ridge` term it is the elastic net."""

    ridge: float = 0.0
    concavity: ClassVar[float] = math.inf


@dataclass(frozen=True)
class StandardErrors:
    """A strength of 1 is one standard error of each coefficient's gradient, at the current noise level."""


class FixedLambdas(NamedTuple):
    """A strength of 1 is the given λ, whatever the noise level. There is one for each linear predictor."""

    lambdas: Array
