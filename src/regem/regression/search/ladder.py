"""Cold starts for 1, 2, 3, ... components, each from the one before, on as little of the table as will do."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.design import Design
from regem.engine.components import Rung, choose
from regem.engine.one_population import are_distinct
from regem.engine.schedule import Schedule
from regem.regression.held_out import held_out
from regem.regression.layout import Layout
from regem.regression.missing import hidden_variance
from regem.regression.problem import Setup
from regem.regression.search.polish import complete, improve, stepwise
from regem.regression.search.screening import screen
from regem.regression.search.search import DECISIVE_GAIN, Candidate, Search
from regem.regression.search.splits import Residuals
from regem.regression.task import Fit, Task

# The starts see a pool of screened columns of about this many entries, which stays in the processor's cache.
POOL_ENTRIES = 200_000
LEAST_POOL = 100
# They see this many rows a component at first, or more if many columns are already selected.
# If they find nothing they try again on ROW_GROWTH times as many.
ROWS_PER_COMPONENT = 800
ROWS_PER_COLUMN = 10
ROW_GROWTH = 5
MOST_ROWS = 50_000
# A rung's run on the whole table ends after this many steps, or when its log-likelihood moves by less than this.
RUNG_STEPS = 6
COARSE_TOLERANCE = 0.5
# A gain so large that no better fit of the parent could make it up.
CLEAR_GAIN = 50.0
# With fewer rows than this for each column, the search can pick rows and columns that fit skewed or curved data as two
# regressions. On 50 to 120 rows that seldom gains more than CHANCE_GAIN, and distinct subgroups gain 18 or more.
AMPLE_ROWS_PER_COLUMN = 10
CHANCE_GAIN = 15.0
# The most starts for the number of components asked for is this number over the rows of a component, within these
# bounds. With many rows a subgroup that exists is found at once.
STARTS_TIMES_ROWS = 7500
STARTS = (14, 60)
# The same for a rung on the way there, which need only be a fair start for the next, and for each rung of "auto"
# after the second: by then most of y is explained, and one component more stands out or is not there.
FEW_STARTS = 6


class Start(NamedTuple):
    """An end point and, if the number of components was chosen, the record of those tried."""

    fit: Fit
    selection: dict[str, Array] | None


def first_rung(setup: Setup) -> Candidate:
    """One component."""
    search = search_for(setup, 1)
    return search.judge(search.task.grow(*setup.empty_start(), Schedule.toward(setup.level), 30, COARSE_TOLERANCE, 2))


def climb_to(n_components: int, setup: Setup, first: Candidate, generator: np.random.Generator) -> Start:
    """The best end point of the starts. It has fewer components than asked for if the rest would be junk."""
    rungs, n_init = [first], setup.options.n_init
    while len(rungs) < n_components - 1:
        rungs.append(next_rung(setup, rungs[-1], FEW_STARTS, False, generator))
    n_starts, exact = n_init or _most_starts(setup, n_components), n_init is not None
    for parent in reversed(rungs[: n_components - 1]):
        best = next_rung(setup, parent, n_starts, exact, generator)
        if not _is_junk(setup, best, parent):
            return Start(best.fit, None)
    return Start(_single(setup, first).fit, None)


def climb_to_best(setup: Setup, first: Candidate, generator: np.random.Generator) -> Start:
    """The best end point over the numbers of components."""

    def rungs() -> Iterator[Rung[Fit]]:
        best, n_init = _single(setup, first), setup.options.n_init
        for n_starts in chain([_most_starts(setup, 2)], repeat(FEW_STARTS)):
            yield Rung(best.fit, best.score if best.sound else -np.inf, partial(_has_subgroups, setup, best.fit))
            if best.fit.parameters.weights.size >= setup.most_identified:
                return
            best = next_rung(setup, best, n_init or n_starts, n_init is not None, generator)

    return Start(*choose(rungs(), CHANCE_GAIN if _has_room_to_overfit(setup) else 0.0))


def next_rung(setup: Setup, parent: Candidate, n_starts: int, exact: bool, generator: np.random.Generator) -> Candidate:
    """The best start with one component more than `parent`, on all rows and columns."""
    n_components, (n_rows, n_columns) = parent.fit.parameters.weights.size + 1, setup.design.shape
    before, after = search_for(setup, n_components - 1), search_for(setup, n_components)
    support, schedule = parent.fit.support, Schedule.toward(setup.level)
    size = n_components * max(ROWS_PER_COMPONENT, ROWS_PER_COLUMN * support.size)
    pool = _pool(before.task, parent.fit, min(size, n_rows)) if setup.penalised else np.arange(n_columns)
    if 2 * size > n_rows and pool.size == n_columns:
        return improve(after, after.best_split(before.task, parent, n_starts, exact, generator))
    for rows in _samples(setup, size, generator):
        design = setup.design.subset(rows, pool)
        small_before, small_after = (_narrowed(search, design, rows, pool) for search in (before, after))
        start = np.searchsorted(pool, support), parent.fit.on(support)
        base = small_before.judge(small_before.task.run(*start, schedule, 0 if rows is None else 2, None))
        best = improve(small_after, small_after.best_split(small_before.task, base, n_starts, exact, generator))
        if best.sound and best.score > base.score + DECISIVE_GAIN:
            break
        n_starts = n_starts if exact else max(FEW_STARTS, n_starts // ROW_GROWTH)
    found = best.fit._replace(columns=pool[best.fit.columns])
    columns = np.union1d(found.support, support) if setup.penalised else pool
    best = after.judge(after.task.grow(columns, found.on(columns), schedule, RUNG_STEPS, COARSE_TOLERANCE, RUNG_STEPS))
    return complete(after, best, rows is None)


def _most_starts(setup: Setup, n_components: int) -> int:
    return int(np.clip(STARTS_TIMES_ROWS * n_components // setup.design.shape[0], *STARTS))


def _single(setup: Setup, first: Candidate) -> Candidate:
    """One component as an answer. With few rows, unexplained signal may be keeping its own columns out."""
    return (improve if setup.design.shape[0] <= ROWS_PER_COMPONENT else stepwise)(search_for(setup, 1), first)


def _is_junk(setup: Setup, best: Candidate, parent: Candidate) -> bool:
    """With more columns than rows some split always fits, so there it must also win decisively."""
    if not setup.penalised or setup.options.structure.symmetric:
        return False
    if not best.sound or setup.n_candidates <= setup.design.shape[0] or best.score > parent.score + CLEAR_GAIN:
        return not best.sound
    return best.score < improve(search_for(setup, parent.fit.parameters.weights.size), parent).score + DECISIVE_GAIN


def _has_room_to_overfit(setup: Setup) -> bool:
    return setup.penalised and setup.design.shape[0] < AMPLE_ROWS_PER_COLUMN * setup.n_candidates


def _has_subgroups(setup: Setup, fit: Fit) -> bool:
    """Gates make a curved regression on purpose, so only the criterion judges a model that has them."""
    task = setup.starting_task(fit.parameters.weights.size)
    if task.model.gated:
        return True
    predictors, parameters = task.predictors(fit), fit.parameters
    overfit = 0.0
    if task.rows.groups is not None:
        # A component of a few subjects fits their own quirks, however many rows each of them has.
        held = held_out(task, fit, setup.level)
        predictors, parameters = held.predictors, parameters._replace(noise_std=held.noise_std)
    elif _has_room_to_overfit(setup):
        # A pair has one component more than its rival, and that one's share of the fit's optimism.
        optimism = fit.statistics.log_likelihood - held_out(task, fit, setup.level).log_likelihood
        overfit = max(optimism, 0) / parameters.weights.size
    dispersion = replace(task.model, dispersed=False).dispersion(parameters)
    if task.model.family.has_noise and fit.statistics.hidden is not None:
        parts = task.source(fit.columns).map(lambda block: hidden_variance(block.hidden, fit.parameters.coef))
        dispersion = dispersion + np.hstack(list(parts))
    return are_distinct(task.model.family, predictors, dispersion, parameters.weights, task.rows, overfit)


def search_for(setup: Setup, n_components: int) -> Search:
    joint = partial(Layout.of, setup.structure(n_components)._replace(joint=True), n_components, setup.level)
    return Search(setup.starting_task(n_components), setup.level, setup.n_candidates, cache(joint))


def _pool(task: Task, fit: Fit, n_rows: int) -> Array:
    size = max(LEAST_POOL, POOL_ENTRIES // n_rows)
    if task.design.shape[1] <= 2 * size:
        return np.arange(task.design.shape[1])
    residuals = Residuals.of(task, fit)
    return np.union1d(screen(task.design, residuals.values, residuals.weights, size), fit.columns)


def _samples(setup: Setup, size: int, generator: np.random.Generator) -> Iterator[Array | None]:
    """Ever larger samples of whole groups of rows. None stands for all rows."""
    n_rows, groups = setup.design.shape[0], setup.rows.groups
    while 2 * size <= n_rows:
        draws = generator.random(n_rows) if groups is None else generator.random(groups.max() + 1)[groups]
        yield np.flatnonzero(draws <= np.partition(draws, size)[size])
        size *= ROW_GROWTH
        if size > MOST_ROWS:
            return
    yield None


def _narrowed(search: Search, design: Design, rows: Array | None, pool: Array) -> Search:
    task = search.task
    narrow = Task(design, task.rows if rows is None else task.rows.rows(rows), task.model.on(pool))
    return replace(search, task=narrow, joint_layout=cache(lambda: search.joint_layout().on(pool)))
