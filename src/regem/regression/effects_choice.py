"""The choice of the random effects: those that the user names, or those that the data support.

The automatic choice starts from a random intercept, which keeps columns that merely tell subjects apart out of the
first fit. A score test names the next column to try with a random slope, and an information criterion decides.
"""

import math
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.engine.schedule import Schedule
from regem.engine.subjects.covariance import FIRST_STD, root_of
from regem.engine.subjects.kernels import product
from regem.engine.subjects.request import INTERCEPT_ONLY, MOST_SLOPES
from regem.engine.working_set import Effort
from regem.errors import Argument, InputError, Place
from regem.regression.between_subjects import intercepts_follow_columns
from regem.regression.criterion import Candidate, covariance_charge
from regem.regression.family_choice import best_family
from regem.regression.problem import Problem
from regem.regression.search.growth import one_component
from regem.regression.search.search import Search
from regem.regression.task import Fit, Start

# A column is tried with a random slope only if it varies within this many subjects. The slopes of fewer could not be
# told from a few odd rows.
FEWEST_SUBJECTS = 5
# The search for components has at most this many random slopes, and any others are added after it. To one regression,
# every column in which subgroups differ seems to have one, and the cost grows with the cube of their number.
SEARCHED_SLOPES = 2
# A small standard deviation of slopes, in the unit of the linear predictor for one standard deviation of a column.
SMALL_STD = 0.2
# The effort with which a fit is repeated with one effect more or less, and that of admitting columns afterwards.
COMPARING = Effort(20, 0.05)
ADMITTING = Effort(20, 0.05, 3)


def best_single(problems: list[Problem]) -> tuple[Problem, Candidate]:
    """The problem whose single regression is best, with its random effects, and that regression."""
    options, rows = problems[0].options, problems[0].rows
    slopes = options.random_effects.first(rows, problems[0].family, options.self_tuned)
    if slopes is None:
        return best_family(problems)
    if slopes.size and not (counts := _subjects_that_vary(problems[0], slopes)).all():
        raise InputError(
            Argument("random_effects"),
            " names ",
            Place(column=int(slopes[counts.argmin()])),
            ", which never varies within a subject, so no subject has a slope of its own in it.",
        )
    problem, single = best_family([problem.with_random_effects(slopes) for problem in problems])
    if not options.random_effects.automatic:
        return problem, single
    chosen = _chosen(problem, single.fit, SEARCHED_SLOPES).problem
    if chosen is problem:
        return problem, single
    if len(problems) == 1:
        return one_component(chosen)
    return best_family([problem.with_random_effects(chosen.random_slopes) for problem in problems])


def effects_of_mixture(problem: Problem, start: Start) -> tuple[Problem, Start]:
    """The automatic choice again, within the components. To one regression, subgroups look like random effects."""
    choice, slopes, single = problem.options.random_effects, problem.random_slopes, start.n_components == 1
    if choice.automatic and single and slopes is not None and intercepts_follow_columns(problem, start):
        problem, plain = one_component(problem.with_random_effects(None))
        return problem, plain.fit
    if not choice.automatic or (single and (slopes is None or slopes.size < SEARCHED_SLOPES)):
        return problem, start
    if choice.first(problem.rows, problem.family, problem.options.self_tuned) is None:
        return problem, start
    chosen = _chosen(problem, start, MOST_SLOPES)
    return (problem, start) if chosen.problem is problem else chosen[:2]


class _Trial(NamedTuple):
    problem: Problem
    fit: Fit
    score: float


def _chosen(problem: Problem, start: Start, most_slopes: int) -> _Trial:
    """Add slopes for as long as that helps, and then take away every effect that is not missed."""
    eligible = _subjects_that_vary(problem, np.arange(problem.design.shape[1])) >= FEWEST_SUBJECTS
    if (factors := problem.options.structure.factors) is not None:
        eligible &= np.isfinite(factors)
    n_subjects = np.count_nonzero(np.bincount(problem.rows.units, problem.rows.row_weights))
    per_parameter, per_slope = math.log(n_subjects) / 2, math.log(max(int(eligible.sum()), 1))

    def judged(problem: Problem, start: Start) -> _Trial:
        """BIC on the subjects for the covariance, and a charge for the search among the columns."""
        search, root = Search.of(problem, start.n_components), start.parameters.random_root
        fit, size = (
            search.task.run(start, Schedule.toward(problem.strength), COMPARING),
            0 if root is None else len(root),
        )
        charge = per_parameter * size * (size + 1) / 2 + per_slope * max(size - 1, 0)
        return _Trial(problem, fit, search.judge(fit).score + covariance_charge(fit) - charge)

    def changed(trial: _Trial, slopes: Array | None) -> _Trial:
        if slopes is None and problem.random_slopes is None:
            return first
        return judged(trial.problem.with_random_effects(slopes), _restated(trial.fit, trial.problem, slopes))

    first = best = judged(problem, start)
    if problem.random_slopes is None:
        best = changed(first, INTERCEPT_ONLY)
    added = None
    while (slopes := best.problem.random_slopes) is not None and slopes.size < most_slopes:
        column, statistic = _likeliest_slope(best, eligible)
        # The score's chi-square has a long tail, so half its square overstates the gain.
        if statistic**2 / 2 < per_parameter or (wider := changed(best, np.r_[slopes, column])).score <= best.score:
            break
        task = wider.problem.starting_task(start.n_components)
        best, added = judged(wider.problem, task.grow(wider.fit, Schedule.toward(problem.strength), ADMITTING)), column
    assert best.problem.random_slopes is not None
    for column in best.problem.random_slopes:
        if column != added:
            slopes = best.problem.random_slopes
            assert slopes is not None
            best = max(changed(best, slopes[slopes != column]), best, key=lambda trial: trial.score)
    if best.problem.random_slopes is not None and not best.problem.random_slopes.size:
        best = max(changed(best, None), best, key=lambda trial: trial.score)
    return best


def _restated(fit: Fit, problem: Problem, slopes: Array | None) -> Start:
    """A fit of the problem as a start with other random effects. Those that it has already keep their covariance."""
    parameters = fit.parameters
    if slopes is None:
        return Start(fit.columns, parameters._replace(random_root=None))
    covariance = np.eye(slopes.size + 1) * (FIRST_STD * parameters.units[: fit.n_components].mean()) ** 2
    if problem.random_slopes is not None and parameters.random_root is not None:
        new, old = np.nonzero(np.r_[-1, slopes][:, None] == np.r_[-1, problem.random_slopes])
        covariance[np.ix_(new, new)] = parameters.random_root[old] @ parameters.random_root[old].T
    return Start(fit.columns, parameters._replace(random_root=root_of(covariance))).on(np.union1d(fit.columns, slopes))


def _likeliest_slope(trial: _Trial, eligible: Array) -> tuple[int, float]:
    """The column with the largest score for a variance of its slope, and that score in standard deviations.

    With a = xᵀV⁻¹e and B = xᵀV⁻¹x for each subject, the score is Σ (a² - B), and its variance 2·Σ B². It is
    weighted as is best against a small variance, and not a vanishing one, so that no subject's many rows decide it.
    """
    problem = trial.problem
    (part,) = problem.starting_task(trial.fit.n_components).expectations(trial.fit)
    subjects = part.terms.subjects
    assert subjects is not None
    assert problem.random_slopes is not None
    known, weights = subjects.posterior, subjects.weights[:, None]
    scores = part.terms.rows * part.terms.own.score / (subjects.weights[:, known.subjects] + np.finfo(float).tiny)
    statistics, small = [], (SMALL_STD * trial.fit.parameters.units[: len(scores)]) ** 2
    for slab in problem.design.slabs():
        a = np.array([known.totals(slab * own) for own in scores])
        B = np.array([known.totals(slab**2 * own) for own in known.curvatures])
        B -= np.square(product(known.crossed(slab), known.roots)).sum(axis=2)
        damping = (1 + small[:, None, None] * B) ** -2
        variances = 2 * (weights * (damping * B) ** 2).sum(axis=(0, 2))
        statistics.append((weights * damping * (a**2 - B)).sum(axis=(0, 2)) / np.sqrt(variances + np.finfo(float).tiny))
    usable = np.where(eligible, np.maximum(np.concatenate(statistics), 0), 0)
    usable[problem.random_slopes] = 0
    return int(usable.argmax()), float(usable.max())


def _subjects_that_vary(problem: Problem, columns: Array) -> Array:
    """For each of some columns, the number of subjects within which its observed entries differ."""
    design, rows, counts = problem.columns.unfilled, problem.rows, []
    order = np.flatnonzero(rows.row_weights)
    order = order[np.argsort(rows.units[order], kind="stable")]
    firsts = np.flatnonzero(np.diff(rows.units[order], prepend=-1))
    for some in design.in_slabs(columns):
        values = design.take(None, some)[order]
        counts.append((np.fmax.reduceat(values, firsts) > np.fmin.reduceat(values, firsts)).sum(axis=0))
    return np.concatenate(counts)
