"""The paper's Algorithms 1 and 2, as one call of the package's EM loop."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.loop import run_em
from regem.engine.schedule import Schedule
from regem.models.base import QuadraticModel
from regem.paper.checks import check_problem, check_quadratic, check_steps
from regem.penalties.base import Penalty
from regem.solvers.quadratic import Surrogate


@dataclass(frozen=True)
class Iterates:
    """The result of `regularized_em`.

    Attributes
    ----------
    path : array of shape (T + 1, *start.shape)
        β_0..β_T.
    strengths : array of shape (T,)
        λ_1..λ_T.
    solved : boolean array of shape (T,)
        Whether each M-step reached its optimum.
    """

    path: Array
    strengths: Array
    solved: Array

    @property
    def coef(self) -> Array:
        """β_T."""
        return self.path[-1]

    def distances(self, coef: Array) -> Array:
        """‖β_t - coef‖ for t = 0..T, in the Euclidean or Frobenius norm."""
        return np.linalg.norm((self.path - coef).reshape(len(self.path), -1), axis=1)


def regularized_em(
    model: QuadraticModel,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    penalty: Penalty,
    start: ArrayLike,
    schedule: Schedule,
    n_iter: int,
    resample: bool = False,
) -> Iterates:
    """Run λ_t = κ·λ_{t-1} + Δ and β_t = argmax Q(β|β_{t-1}) - λ_t·R(β), for t = 1..T.

    This is the paper's algorithm with nothing added: no standardising, intercept, reweighting or stopping rule.

    Parameters
    ----------
    model : QuadraticModel
        One of `regem.models`, or any object with their method ``quadratic(coef, X, y)``.
    X : array of shape (n, p) or (n, p1, p2)
        The rows. NaN marks a missing entry, for a model that takes them.
    y : array of shape (n,), optional
        The response. The Gaussian mixture takes none.
    penalty : Penalty
        R: `L1` for a vector, `Nuclear` for a matrix, or any object with their methods ``value`` and ``prox``.
    start : array of shape (p,) or (p1, p2)
        β_0.
    schedule : Schedule
        λ_0, κ and Δ.
    n_iter : int
        T.
    resample : bool
        False is Algorithm 1, where each step reads all rows. True is Algorithm 2, where step t reads the t-th of T
        consecutive batches of ⌊n/T⌋ rows. The last n mod T rows are then not used.

    Returns
    -------
    Iterates
        With `path`, `strengths`, `solved` and `coef`.

    Warns
    -----
    ConvergenceWarning
        If an M-step stops short of its optimum.
    """
    rows, first = check_problem(model, X, y, penalty, start)
    check_steps(schedule, n_iter, resample, len(rows.X))
    size = len(rows.X) // n_iter
    batches = [rows.rows(slice(t * size, (t + 1) * size)) for t in range(n_iter)] if resample else [rows]
    path = [first]
    run = run_em(_Adapter(model), batches, penalty, first, schedule, n_iter, observe=path.append)
    if short := [t for t, solved in enumerate(run.solved, 1) if not solved]:
        message = f"The M-step stopped short of its optimum at t = {short}. A larger delta makes it better conditioned."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return Iterates(np.array(path), np.array(run.strengths, dtype=np.float64), np.array(run.solved))


class _Statistics(NamedTuple):
    """The step's rows. The paper's loop takes T steps whatever the likelihood does, so its models need not give one."""

    block: Block
    log_likelihood: float = 0.0


class _Adapter(NamedTuple):
    """A `QuadraticModel` as the loop sees it. The E-step waits for the surrogate, since β_T needs none."""

    model: QuadraticModel

    def statistics(self, coef: Array, block: Block) -> _Statistics:
        return _Statistics(block)

    def surrogate(self, coef: Array, statistics: _Statistics) -> Surrogate:
        quadratic = self.model.quadratic(coef, statistics.block.X, statistics.block.y)
        return Surrogate(check_quadratic(quadratic, self.model, coef), coef)

    def update(self, previous: Array, statistics: _Statistics, coef: Array) -> Array:
        return coef
