"""Growing a mixture: the fit with K components starts from splits of the best fit with K - 1.

To save time on a large table, the starts see only a sample of its rows and a screened pool of its columns. The best of
them is then carried over to the whole table.
"""

from collections.abc import Iterator

import numpy as np

from regem.arrays import Array
from regem.engine.sampling import sample_rows
from regem.engine.schedule import Schedule
from regem.engine.working_set import Effort
from regem.regression.criterion import Candidate
from regem.regression.problem import Problem
from regem.regression.search.common import Splitting
from regem.regression.search.polish import improve, stepwise
from regem.regression.search.screening import screen
from regem.regression.search.search import CLEAR_GAIN, DECISIVE_GAIN, Search
from regem.regression.search.splits import Residuals
from regem.regression.search.ties import with_ties_of
from regem.regression.task import Fit, Start, Task

# The pool of columns has about this many entries, so that it stays in the processor's cache.
POOL_ENTRIES = 200_000
LEAST_POOL = 100
# The first sample has this many rows a component, or ROWS_PER_COLUMN for each selected column if that is more. If it
# shows no new component, the next is ROW_GROWTH times as large, up to MOST_ROWS.
ROWS_PER_COMPONENT = 800
ROWS_PER_COLUMN = 10
ROW_GROWTH = 5
MOST_ROWS = 50_000
# The effort of the first single regression, and that of a run on the whole table from a start on part of it.
FIRST = Effort(30, 0.5, 2)
BRIEF = Effort(6, 0.5, 6)
# The number of starts is this number over the rows of a component, within the bounds of STARTS. With many rows, a
# subgroup that exists is found at once.
STARTS_TIMES_ROWS = 7500
STARTS = (14, 60)
# A number of components on the way to the one asked for need only give a fair start for the next, and gets this many
# starts. So does each number after the second under "auto".
FEW_STARTS = 6


def one_component(problem: Problem) -> tuple[Problem, Candidate]:
    """The first single regression, and the problem with the thresholds that its residuals give to rare columns.

    The thresholds begin with the tails of y itself. Rare columns of noise would otherwise enter, take up the largest
    residuals, and so hide the tails that let them in.
    """
    empty = problem.empty_start()
    search = Search.of(problem.with_residuals_of(empty), 1)
    fit = search.task.grow(empty, Schedule.toward(problem.strength), FIRST)
    return problem.with_residuals_of(fit), search.judge(fit)


def given_number(problem: Problem, single: Candidate, n_components: int, generator: np.random.Generator) -> Fit:
    """The best fit of the starts. It has fewer components than asked for if the others would be spurious."""
    parents, n_init = [single], problem.options.n_init
    while len(parents) < n_components - 1:
        parents.append(_one_more(problem, parents[-1], FEW_STARTS, False, generator))
    for parent in reversed(parents[: n_components - 1]):
        best = _one_more(problem, parent, n_init or _most_starts(problem, n_components), n_init is not None, generator)
        if not _is_spurious(problem, best, parent):
            return best.fit
    return polished(problem, single).fit


def next_number(problem: Problem, parent: Candidate, generator: np.random.Generator) -> Candidate:
    """The best fit with one component more, where the number is left to the data."""
    n_init, usual = problem.options.n_init, _most_starts(problem, 2) if parent.fit.n_components == 1 else FEW_STARTS
    return _one_more(problem, parent, n_init or usual, n_init is not None, generator)


def _one_more(
    problem: Problem, parent: Candidate, n_starts: int, exact: bool, generator: np.random.Generator
) -> Candidate:
    """The best start with one component more than `parent`, on all rows and columns."""
    n_components, n_columns, penalised = parent.fit.n_components + 1, problem.design.shape[1], problem.options.penalised
    splitting = Splitting.of(problem, n_components, exact, generator)
    support, schedule = parent.fit.support, Schedule.toward(problem.strength)
    size = n_components * max(ROWS_PER_COMPONENT, ROWS_PER_COLUMN * support.size)
    pool = _pool(splitting.before.task, parent.fit, min(size, problem.n_rows)) if penalised else np.arange(n_columns)
    if 2 * size > problem.n_rows and pool.size == n_columns:
        return splitting.best(parent, n_starts)

    for rows in _samples(problem, size, generator):
        design = problem.design.subset(rows, pool)
        small = splitting.narrowed(design, rows, pool)
        start = Start(np.searchsorted(pool, support), parent.fit.on(support).parameters)
        tied = small.before.tying(start.common)
        base = tied.judge(tied.task.run(start, schedule, Effort(0 if rows is None else 2)))
        best = small.best(base, n_starts)
        if best.sound and best.score > base.score + DECISIVE_GAIN:
            break
        n_starts = n_starts if exact else max(FEW_STARTS, n_starts // ROW_GROWTH)
    found = Start(pool[best.fit.columns], best.fit.parameters)
    after = splitting.after.tying(found.common)
    whole = after.task.grow(found.on(np.union1d(found.support, support) if penalised else pool), schedule, BRIEF)
    return splitting.with_ties_revised(stepwise(after, after.judge(whole)))


def _most_starts(problem: Problem, n_components: int) -> int:
    return int(np.clip(STARTS_TIMES_ROWS * n_components // problem.n_rows, *STARTS))


def polished(problem: Problem, best: Candidate) -> Candidate:
    """A fit, improved for use as the answer.

    With few rows, unexplained signal raises the noise level enough to keep its own columns out, so the fit explores
    again. With many rows, adding and dropping columns is enough, and reads the table less often.
    """
    search = Search.of(with_ties_of(problem, best.fit), best.fit.n_components)
    return (improve if problem.n_rows <= ROWS_PER_COMPONENT else stepwise)(search, best)


def _is_spurious(problem: Problem, best: Candidate, parent: Candidate) -> bool:
    """Whether the last component that the user asked for is degenerate, or gains no more than chance would.

    With as many columns as rows some split always fits, so there it must gain decisively. The gain that is asked of it
    falls as the rows outnumber the columns, and soon any fit passes that is not degenerate.
    """
    if not problem.options.penalised or problem.options.structure.symmetric:
        return False
    needed = DECISIVE_GAIN * min(1, 2 - problem.n_rows / max(problem.n_candidates, 1))
    if not best.sound or best.score > parent.score + needed + CLEAR_GAIN:
        return not best.sound
    search = Search.of(with_ties_of(problem, parent.fit), parent.fit.n_components)
    return best.score < improve(search, parent).score + needed


def _pool(task: Task, fit: Fit, n_rows: int) -> Array:
    """The columns that the starts see: those of the fit, and those that its residuals point to."""
    size = max(LEAST_POOL, POOL_ENTRIES // n_rows)
    if task.design.shape[1] <= 2 * size:
        return np.arange(task.design.shape[1])
    residuals = Residuals.of(task, fit)
    return np.union1d(screen(task.design, residuals.values, residuals.weights, size), fit.columns)


def _samples(problem: Problem, size: int, generator: np.random.Generator) -> Iterator[Array | None]:
    """Ever larger samples of the rows. None stands for all of them."""
    while 2 * size <= problem.n_rows:
        yield sample_rows(problem.rows, size, generator)
        size *= ROW_GROWTH
        if size > MOST_ROWS:
            return
    yield None
