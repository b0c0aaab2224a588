"""The penalty's schedule."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    """The recurrence λ_t = κ·λ_{t-1} + Δ, which moves the strength from λ_0 to Δ/(1-κ).

    Parameters
    ----------
    initial : float
        λ_0, set by the error of the start.
    kappa : float
        κ, strictly between 0 and 1: the rate at which that error is expected to fall.
    delta : float
        Δ, set by the sampling noise of the gradient.
    """

    initial: float
    kappa: float
    delta: float

    def __post_init__(self) -> None:
        if not 0 < self.kappa < 1:
            raise ValueError(f"kappa must lie strictly between 0 and 1, got {self.kappa}.")
        for name in ("initial", "delta"):
            if not 0 <= getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be finite and not negative, got {getattr(self, name)}.")

    @classmethod
    def toward(cls, limit: float, initial: float | None = None, kappa: float = 0.5) -> "Schedule":
        """The schedule that ends at `limit`. Without `initial` it starts there too."""
        return cls(limit if initial is None else initial, kappa, (1 - kappa) * limit)

    @property
    def limit(self) -> float:
        """Δ/(1-κ)."""
        return self.delta / (1 - self.kappa)

    def step(self, strength: float) -> float:
        """λ_t, given λ_{t-1}."""
        return self.kappa * strength + self.delta
