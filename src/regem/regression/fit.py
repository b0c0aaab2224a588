"""The whole fit of a sparse mixture of regressions, from the table to the fitted value."""

import logging
import warnings
from dataclasses import replace

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.data.storage import Storage
from regem.engine.evidence import Weighting
from regem.engine.identifiability import require_enough_rows
from regem.engine.outliers import Background, fit_with_background
from regem.errors import Argument, FitWarning, Setting
from regem.families.choice import permitted_families
from regem.regression.effects_choice import best_single, effects_of_mixture
from regem.regression.family_choice import better_family
from regem.regression.fitted import FittedRegression, in_users_units
from regem.regression.gates import find_gates
from regem.regression.penalty import Finished, under_penalty
from regem.regression.problem import Columns, Options, Problem
from regem.regression.search.cold import cold_start
from regem.regression.search.given import GivenStart, start_from
from regem.regression.search.ties import with_common_effects, with_ties_of
from regem.regression.task import Start

logger = logging.getLogger(__name__)


def fit_regression(
    storage: Storage,
    rows: Block,
    options: Options,
    n_components: int | None,
    init: GivenStart | None,
    generator: np.random.Generator,
) -> FittedRegression:
    """Fit `n_components` regressions, or with None as many as the data support, from `init` or from a cold start."""
    # 1. Count the evidence in the rows, and standardise the columns.
    weighting = Weighting.of(options.self_tuned, options.frequency_weights)
    evidence = weighting.evidence(storage, rows)
    families = permitted_families(options.family, evidence, options.self_tuned)
    columns = Columns.of(storage, evidence, options)
    require_enough_rows(columns.design, evidence, n_components, options.penalised)

    # 2. Fit one regression in each family that the response permits, and keep the best, with its random effects.
    problems = [Problem.of(columns, evidence, options, family) for family in families]
    problem, single = best_single(problems)

    # 3. Find a start, unless the user gave one whose components EM can part, and then what explains membership.
    selection = None
    start = None if init is None else start_from(problem, single, init)
    if start is None or _has_twins(problem, start):
        start, selection = cold_start(problem, single, n_components, generator)
    else:
        start = with_common_effects(problem, start)
    problem, start = better_family(problems, *effects_of_mixture(with_ties_of(problem, start), start))
    problem, start = find_gates(problem, start)
    _warn_if_unidentified(problem, n_components)

    # 4. Run EM to convergence under the user's penalty.
    logger.info("finishing the best start")
    finished, background = _finish(problem, start)

    # 5. Return to the user's units, and label the rows.
    fitted = in_users_units(problem, finished, background, selection)
    if n_components is not None and fitted.n_components < n_components:
        _warn_of_copies(fitted.n_components, n_components)
        fitted = fitted.padded(n_components)
    compared = tuple(dict.fromkeys(family.name for family in families)) if options.family is None else ()
    return replace(fitted, weighting=weighting, compared=compared).labelled(storage, rows, evidence)


def _has_twins(problem: Problem, start: Start) -> bool:
    task = problem.starting_task(start.n_components)
    return task.predictive(start).has_twins(task.rows)


def _finish(problem: Problem, start: Start) -> tuple[Finished, Background | None]:
    """The converged fit, with a background that takes outliers and leaves the tails of the noise."""
    n_components, background = start.n_components, None
    if problem.options.has_background:
        task, (_, noise_std, weights, family, _) = problem.starting_task(n_components), start.parameters
        overdispersion = 1.0 if family.has_noise else float(weights @ noise_std**2)
        background = problem.background.beyond_the_noise(task.predictive(start), task.rows, overdispersion)

    def fit(background: Background | None) -> Finished:
        return under_penalty(problem, problem.final_task(n_components, background), start)

    def counts(finished: Finished) -> Array:
        return finished.solved.fit.statistics.counts

    return fit_with_background(background, problem.rows, fit, counts)


def _warn_if_unidentified(problem: Problem, n_components: int | None) -> None:
    if n_components is not None and n_components > (most := max(1, problem.family.most_components(problem.rows))):
        message = FitWarning(
            f"This {problem.family.name} response can identify only {most:.0f} component(s), so the {n_components} "
            "subgroups are not to be trusted: only the shape of the link tells them apart. More are identified with ",
            Argument("trials"),
            " or ",
            Argument("groups"),
            ".",
        )
        warnings.warn(message, stacklevel=4)


def _warn_of_copies(n_found: int, n_asked: int) -> None:
    message = FitWarning(
        f"The data support only {n_found} of the {n_asked} components asked for, so the largest is split into "
        "identical copies. Use ",
        Setting("n_components", n_found),
        " or ",
        Setting("n_components", "auto"),
        ".",
    )
    warnings.warn(message, stacklevel=4)
