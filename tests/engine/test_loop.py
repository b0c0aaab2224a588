"""The loop alone, on a model whose iterates are known in closed form."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

from regem.data.block import Block, total
from regem.engine.loop import ARRIVED, CALM_STEPS, Stop, run_em
from regem.engine.schedule import Schedule
from regem.penalties import L1
from regem.solvers.quadratic import DiagonalQuadratic, Solution, Surrogate

ROWS = Block(np.array([[2.0], [4.0], [6.0], [12.0]]))
START, NO_PENALTY = np.zeros(1), Schedule(0, 0.5, 0)


class Sums(NamedTuple):
    completed: np.ndarray
    n_rows: int
    log_likelihood: float


@dataclass
class HalfHidden:
    """The mean of N(β, 1) when as many rows are hidden as seen: each step goes half way to the rows' mean."""

    scale: float = 1.0
    cliff: float = math.inf

    def statistics(self, mean, block):
        log_likelihood = -np.sum((block.X - mean) ** 2) / 2 if mean < self.cliff else math.nan
        return Sums((block.X + mean).sum(axis=0) / 2, len(block.X), log_likelihood)

    def surrogate(self, mean, sums):
        return Surrogate(DiagonalQuadratic(1.0, sums.completed / sums.n_rows), mean, self.scale)

    def update(self, mean, sums, coef):
        return coef


def iterates(model, batches, schedule, max_iter, **options):
    path = []
    run = run_em(model, batches, L1(), START, schedule, max_iter, observe=lambda mean: path.append(mean[0]), **options)
    return path, run


def test_the_first_step_uses_the_first_updated_strength_times_the_scale():
    path, run = iterates(HalfHidden(scale=2.0), [ROWS], Schedule(1.0, 0.5, 0.25), 2)
    assert run.strengths == [0.75, 0.625]
    assert path == pytest.approx([3 - 1.5, (6 + 1.5) / 2 - 1.25])


def test_batches_are_read_in_a_cycle():
    path, _ = iterates(HalfHidden(), [ROWS.rows(slice(2)), ROWS.rows(slice(2, 4))], NO_PENALTY, 3)
    assert path == pytest.approx([1.5, 5.25, 4.125])


def test_a_source_of_several_blocks_gives_the_answer_of_one():
    class Pieces:
        def sum(self, function):
            return total(function(ROWS.rows(rows)) for rows in (slice(1), slice(1, 4)))

    assert iterates(HalfHidden(), [Pieces()], NO_PENALTY, 4)[0] == pytest.approx([3, 4.5, 5.25, 5.625])


def test_without_a_tolerance_every_step_is_taken():
    _, run = iterates(HalfHidden(), [ROWS], NO_PENALTY, 80)
    assert run.stop is Stop.ITERATION_LIMIT
    assert len(run.strengths) == len(run.log_likelihoods) == len(run.solved) == 80


def test_it_stops_once_the_likelihood_has_settled_with_the_statistics_of_the_last_parameters():
    _, run = iterates(HalfHidden(), [ROWS], NO_PENALTY, 80, tol=1e-6)
    changes = np.diff(run.log_likelihoods)
    assert run.stop is Stop.CONVERGED
    assert changes.min() > 0
    assert np.sum(changes <= 1e-6) == CALM_STEPS
    assert run.statistics.log_likelihood == HalfHidden().statistics(run.parameters, ROWS).log_likelihood


def test_it_does_not_stop_while_a_falling_strength_holds_everything_at_zero():
    path, run = iterates(HalfHidden(), [ROWS], Schedule.toward(1.0, initial=1000.0), 80, tol=1e-6)
    assert not any(path[:5])
    assert run.stop is Stop.CONVERGED
    assert run.strengths[-1] == pytest.approx(1, rel=ARRIVED)
    assert run.parameters == pytest.approx(4, abs=1e-5)


def test_a_likelihood_that_is_not_finite_leaves_the_last_good_parameters():
    path, run = iterates(HalfHidden(cliff=5.0), [ROWS], NO_PENALTY, 10)
    assert run.stop is Stop.NOT_FINITE
    assert path == pytest.approx([3, 4.5])
    assert run.parameters == pytest.approx(4.5)


def test_each_m_step_reports_whether_it_reached_its_optimum():
    def solver(quadratic, penalty, strength, start):
        return Solution(quadratic.linear, bool(start > 0))

    assert iterates(HalfHidden(), [ROWS], NO_PENALTY, 3, solver=solver)[1].solved == [False, True, True]
