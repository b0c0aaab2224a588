"""The choice among the families that a response permits, by the extended BIC of their fits.

Each family's likelihood is stated as the probability of the recorded y, so a rounded measurement, a count and a rating
can be compared.
"""

from dataclasses import replace

import numpy as np

from regem.engine.schedule import Schedule
from regem.engine.working_set import Effort
from regem.regression.criterion import Candidate
from regem.regression.problem import Problem
from regem.regression.search.growth import one_component
from regem.regression.search.search import Search
from regem.regression.task import Start

# A family replaces a plainer one only if it gains this much. Their slopes are on different scales, and a user expects
# the plainer one unless the data speak against it.
MARGIN = 3.0
# The effort with which a mixture is fitted in each family.
COMPARING = Effort(25, 0.05, 8)


def best_family(problems: list[Problem]) -> tuple[Problem, Candidate]:
    """The problem whose single regression is best, and that regression. `problems` has the plainest family first."""
    return _best([one_component(problem) for problem in problems])


def better_family(problems: list[Problem], problem: Problem, start: Start) -> tuple[Problem, Start]:
    """The family that fits a mixture best. To one regression, subgroups look like overdispersion or a limit of y."""
    n_components = start.n_components
    if len(problems) == 1 or n_components == 1:
        return problem, start
    task = problem.starting_task(n_components)
    responsibilities = task.predictive(start).posterior(task.rows)[0].T
    fits = []
    for other in problems:
        if other.family == problem.family:
            other, begun = problem, start
        elif other.family.most_components(other.rows) >= n_components:
            other = replace(other, skewed_factors=problem.skewed_factors, tied=problem.tied)
            other = other.with_random_effects(problem.random_slopes)
            begun = Search.of(other, n_components).from_responsibilities(
                other.empty_start().on(start.support), responsibilities
            )
        else:
            continue
        search = Search.of(other, n_components)
        fits.append((other, search.judge(search.task.grow(begun, Schedule.toward(other.strength), COMPARING))))
    problem, best = _best(fits)
    return problem, best.fit


def _best(fits: list[tuple[Problem, Candidate]]) -> tuple[Problem, Candidate]:
    if len(fits) == 1:
        return fits[0]
    ranks = [(candidate.sound, _comparable_score(problem, candidate)) for problem, candidate in fits]
    best = 0
    for position, (sound, score) in enumerate(ranks):
        if (sound, score - MARGIN) > ranks[best]:
            best = position
    return fits[best]


def _comparable_score(problem: Problem, candidate: Candidate) -> float:
    """The score under the family's own density, which the overdispersion of a start does not widen."""
    task, fit = problem.starting_task(candidate.fit.n_components), candidate.fit
    log_likelihood = fit.statistics.log_likelihood
    if not problem.family.has_noise:
        log_likelihood = task.with_model(replace(task.model, widened=False)).predictive(fit).log_likelihood(task.rows)
    log_steps = np.sum(task.rows.row_weights * problem.family.log_steps(task.rows))
    return float(candidate.score - fit.statistics.log_likelihood + log_likelihood + log_steps)
