"""The fitted distribution of the subjects' effects."""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.design import Design
from regem.engine.subjects.posterior import Effects


class RandomEffects(NamedTuple):
    """A random intercept, and random slopes on `columns`.

    Their covariance is root·rootᵀ for columns less `center` and over `scale`. In those units a column such as a
    calendar year costs no precision.
    """

    columns: Array
    center: Array
    scale: Array
    root: Array

    @classmethod
    def of(cls, design: Design, columns: Array | None, root: Array) -> "RandomEffects":
        columns = np.empty(0, dtype=np.intp) if columns is None else columns
        return cls(columns, design.center[columns], design.scale[columns], root)

    @property
    def to_users_units(self) -> Array:
        """The matrix that takes standardised effects to the intercept at x = 0 and the slopes in the units of X."""
        matrix = np.diag(np.r_[1, 1 / self.scale])
        matrix[0, 1:] = -self.center / self.scale
        return matrix

    @property
    def covariance(self) -> Array:
        """That of the intercept at x = 0 and of the slopes, in the units of X and y."""
        root = self.to_users_units @ self.root
        return root @ root.T

    def on(self, values: Array) -> Effects:
        """The effects in rows that have these `values` (q - 1, n) in the columns."""
        standardized = (values - self.center[:, None]) / self.scale[:, None]
        return Effects(np.ascontiguousarray(np.vstack([np.ones(values.shape[1]), standardized])), self.root)

    def root_on(self, design: Design) -> Array:
        """The root for the columns as another design standardises them."""
        other = RandomEffects.of(design, self.columns, self.root)
        return np.linalg.solve(other.to_users_units, self.to_users_units @ self.root)
