"""The three experiments. Each gives a table with a row for every number it measured; errors are shares of ‖β*‖."""

import logging
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import pandas as pd

from regem.paper.problems import KAPPA, N_ITER, START_RADIUS, PaperProblem, Trial

logger = logging.getLogger(__name__)

# The convergence experiment reports this many steps, well past T.
SHOWN_STEPS = 15
# The iterate that stands for the run's limit. By then λ is within κ^60, about 5e-10, of its own.
LIMIT_STEP = 60

ALL_ROWS = "Algorithm 1, n rows"
SPLIT_ROWS = "Algorithm 2, the same n rows"
FRESH_ROWS = "Algorithm 2, T·n rows"


def convergence(problems: Sequence[PaperProblem], n_trials: int, seed: int = 0) -> pd.DataFrame:
    """Algorithm 1's estimation error ‖β_t - β*‖ and optimisation error ‖β_t - β_limit‖, for each step t."""
    tables = []
    for problem, number in _cases("Convergence", problems, n_trials):
        trial = Trial.draw(problem, problem.n_rows, problem.dimension, [seed, number])
        iterates = trial.run(problem.n_rows, LIMIT_STEP)
        table = {
            "model": problem.name,
            "trial": number,
            "step": np.arange(LIMIT_STEP + 1),
            "strength": np.r_[np.nan, iterates.strengths],
            "estimation_error": trial.errors(iterates),
            "optimization_error": trial.errors(iterates, iterates.coef),
        }
        tables.append(pd.DataFrame(table).head(SHOWN_STEPS + 1))
    return pd.concat(tables, ignore_index=True)


def rates(problems: Sequence[PaperProblem], n_trials: int, seed: int = 0) -> pd.DataFrame:
    """Algorithm 1's error after T steps, for each dimension and rescaled sample size."""
    records = []
    for problem, number in _cases("Rates", problems, n_trials):
        for dimension, size in product(problem.dimensions, problem.rescaled_sizes):
            n_rows = round(size * problem.complexity(dimension))
            trial = Trial.draw(problem, n_rows, dimension, [seed, number])
            error = trial.errors(trial.run(n_rows))[-1]
            records.append((problem.name, number, dimension, n_rows, problem.rescaling, size, error))
    columns = ["model", "trial", "dimension", "n_rows", "rescaling", "rescaled_size", "estimation_error"]
    return pd.DataFrame(records, columns=columns)


def resampling(problems: Sequence[PaperProblem], n_trials: int, seed: int = 0) -> pd.DataFrame:
    """Algorithm 1 beside Algorithm 2, on the same n rows or on n for every step, and the theorem's bound."""
    tables = []
    for problem, number in _cases("Resampling", problems, n_trials):
        n = problem.n_rows
        trial = Trial.draw(problem, N_ITER * n, problem.dimension, [seed, number])
        for algorithm, n_rows, resample in (
            (ALL_ROWS, n, False),
            (SPLIT_ROWS, n, True),
            (FRESH_ROWS, N_ITER * n, True),
        ):
            per_step = n_rows // N_ITER if resample else n_rows
            bound = trial.constants(per_step).error_bound(START_RADIUS * trial.signal, KAPPA, N_ITER)
            table = {
                "model": problem.name,
                "trial": number,
                "algorithm": algorithm,
                "rows_per_step": per_step,
                "step": np.arange(N_ITER + 1),
                "estimation_error": trial.errors(trial.run(n_rows, resample=resample)),
                "bound": bound / trial.signal,
            }
            tables.append(pd.DataFrame(table))
    return pd.concat(tables, ignore_index=True)


def _cases(experiment: str, problems: Sequence[PaperProblem], n_trials: int) -> Iterator[tuple[PaperProblem, int]]:
    for problem, number in product(problems, range(1, n_trials + 1)):
        logger.info("%s: %s, trial %d of %d", experiment, problem.name, number, n_trials)
        yield problem, number
