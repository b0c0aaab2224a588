"""What `regularized_em` asks of a model, and what the paper's own models have in common."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Protocol, runtime_checkable

from regem.arrays import Array
from regem.solvers.quadratic import Quadratic


@runtime_checkable
class QuadraticModel(Protocol):
    """A model whose ``Q(β'|β) = ⟨c, β'⟩ - ½·β'ᵀGβ'``. This one method is all that a model of one's own needs."""

    def quadratic(self, coef: Array, X: Array, y: Any, /) -> Quadratic:
        """The E-step at β = `coef`: c and G, as means over these rows. `y` is None if the call gave none."""


@dataclass(frozen=True)
class KnownNoiseModel:
    """One of the paper's models: β is its only unknown, and has the shape of a row of X."""

    takes_response: ClassVar[bool] = True
    takes_matrices: ClassVar[bool] = False
    takes_missing: ClassVar[bool] = False

    noise_std: float = 1.0

    def __post_init__(self) -> None:
        if not (isinstance(self.noise_std, Real) and 0 < self.noise_std < math.inf):
            raise ValueError(f"noise_std must be a positive, finite number, got {self.noise_std!r}.")
