"""What the solvers ask of a penalty."""

from typing import Any, Protocol, runtime_checkable

from regem.arrays import Array


@runtime_checkable
class Penalty(Protocol):
    """A penalty R. These two methods are all that a penalty of one's own needs."""

    def value(self, coef: Array, /) -> float:
        """R(coef)."""

    def prox(self, coef: Array, strength: Any, /) -> Array:
        """The minimiser of ½‖β - coef‖² + strength·R(β)."""
