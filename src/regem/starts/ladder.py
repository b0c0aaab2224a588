"""Cold starts for 1, 2, 3, ... components, each from the one before, on as little of the table as will do."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from regem.arrays import Array
from regem.data.design import Design
from regem.schedule import Schedule
from regem.selection.columns import Fit, Task
from regem.selection.setup import Setup
from regem.starts.screening import screen
from regem.starts.search import DECISIVE_GAIN, ROUGH_TOLERANCE, Candidate, Search
from regem.starts.splits import Residuals

# The starts see a pool of screened columns of about this many entries, which stays in the processor's cache.
POOL_ENTRIES = 200_000
LEAST_POOL = 100
# They see this many rows a component at first. If they find nothing they try again on ROW_GROWTH times as many.
ROWS_PER_COMPONENT = 800
ROW_GROWTH = 5
MOST_ROWS = 50_000
# The most starts, and how often the winner must be reached to end them early.
MOST_STARTS = 40
REPEATS = 2
# The same for a rung on the way, which need only be a fair start for the next.
PASSING_STARTS = 6
# Without a penalty there are more end points of nearly equal likelihood, and starts are cheap.
UNPENALISED_REPEATS = 5


def first_rung(setup: Setup) -> Candidate:
    """One component."""
    search = _search(setup, 1)
    fit = search.task.grow(*setup.empty_start(), Schedule.toward(setup.level), 30, ROUGH_TOLERANCE * 10, 2)
    return search.judge(fit)


def cold_start(setup: Setup, n_components: int, generator: np.random.Generator) -> Fit:
    """The best end point of the starts."""
    best = first_rung(setup)
    if n_components == 1 and setup.design.shape[0] <= ROWS_PER_COMPONENT:
        return _search(setup, 1).improve(best).fit
    for _ in range(2, n_components):
        best = next_rung(setup, best, PASSING_STARTS, generator, repeats=1)
    if n_components == 1:
        return best.fit
    n_init = setup.options.n_init
    return next_rung(setup, best, n_init or MOST_STARTS, generator, repeats=n_init).fit


def next_rung(
    setup: Setup, parent: Candidate, n_starts: int, generator: np.random.Generator, repeats: int | None = None
) -> Candidate:
    """The best start with one component more than `parent`, on all rows and columns."""
    n_components, (n_rows, n_columns) = parent.fit.parameters.weights.size + 1, setup.design.shape
    repeats = repeats or (REPEATS if setup.penalised else UNPENALISED_REPEATS)
    before, after = _search(setup, n_components - 1), _search(setup, n_components)
    size = max(ROWS_PER_COMPONENT * n_components, 20 * n_components * parent.fit.support.size // 2)
    pool = _pool(before.task, parent.fit, min(size, n_rows)) if setup.penalised else np.arange(n_columns)
    if size >= n_rows and pool.size == n_columns:
        return after.best_split(before.task, parent, n_starts, repeats, generator)
    for rows in _samples(setup, size, generator):
        design = setup.design.subset(rows, pool)
        small_before, small_after = (_narrowed(search, design, rows, pool) for search in (before, after))
        columns = np.searchsorted(pool, parent.fit.support)
        schedule = Schedule.toward(setup.level)
        start = parent.fit.on(parent.fit.support)
        base = small_before.judge(small_before.task.run(columns, start, schedule, 0 if rows is None else 2, None))
        best = small_after.best_split(small_before.task, base, n_starts, repeats, generator)
        if best.sound and best.score > base.score + DECISIVE_GAIN:
            break
        n_starts = max(PASSING_STARTS, n_starts // ROW_GROWTH)
    found = best.fit._replace(columns=pool[best.fit.columns])
    columns = np.union1d(found.support, parent.fit.support)
    return after.judge(after.task.grow(columns, found.on(columns), schedule, 12, ROUGH_TOLERANCE * 10, 3))


def _search(setup: Setup, n_components: int) -> Search:
    return Search(setup.starting_task(n_components), setup.level, setup.n_candidates)


def _pool(task: Task, fit: Fit, n_rows: int) -> Array:
    size = max(LEAST_POOL, POOL_ENTRIES // n_rows)
    if task.design.shape[1] <= 2 * size:
        return np.arange(task.design.shape[1])
    residuals = Residuals.of(task, fit)
    return np.union1d(screen(task.design, residuals.values, residuals.weights, size), fit.columns)


def _samples(setup: Setup, size: int, generator: np.random.Generator) -> Iterator[Array | None]:
    """Ever larger samples of whole groups of rows. None stands for all rows."""
    n_rows, groups = setup.design.shape[0], setup.rows.groups
    for size in (size * ROW_GROWTH**step for step in count()):
        if 2 * size > n_rows:
            yield None
            return
        draws = generator.random(n_rows) if groups is None else generator.random(groups.max() + 1)[groups]
        yield np.flatnonzero(draws <= np.partition(draws, size)[size])
        if size * ROW_GROWTH > MOST_ROWS:
            return


def _narrowed(search: Search, design: Design, rows: Array | None, pool: Array) -> Search:
    task = search.task
    return replace(search, task=Task(design, task.rows if rows is None else task.rows.rows(rows), task.model.on(pool)))
