"""The whole fit of a low-rank mixture, from the matrices to the fitted value."""

import math
from dataclasses import replace

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.data.storage import Storage
from regem.engine.evidence import Weighting
from regem.engine.fitted import History
from regem.engine.identifiability import require_enough_rows
from regem.engine.loop import INTERPOLATING, Stop
from regem.engine.outliers import Background, fit_with_background
from regem.engine.subjects.fitted import RandomEffects
from regem.engine.tuning import Convex, SelfTuned, Unpenalised
from regem.low_rank.fitted import FittedLowRank
from regem.low_rank.model import GAUSSIAN, LowRankMixture, LowRankParameters
from regem.low_rank.problem import LowRankOptions, LowRankProblem
from regem.low_rank.search import best_number, find_start, given_start
from regem.low_rank.strength import LowRankFit, choose_by_held_out, fit, leaves_only_noise


def fit_low_rank(
    storage: Storage,
    shape: tuple[int, int],
    rows: Block,
    options: LowRankOptions,
    n_components: int | None,
    init: FittedLowRank | Array | None,
    generator: np.random.Generator,
) -> FittedLowRank:
    """Fit `n_components` regressions, or with None as many as the data support, from `init` or from a cold start."""
    # 1. Count the evidence in the rows, and standardise the matrices.
    weighting = Weighting.of(isinstance(options.tuning, SelfTuned), options.frequency_weights)
    evidence = weighting.evidence(storage, rows)
    problem = LowRankProblem.of(storage, shape, evidence, options, generator)
    require_enough_rows(problem.rows.X.entries, problem.rows, n_components, not isinstance(options.tuning, Unpenalised))

    # 2. Find a start.
    selection = None
    if n_components is None:
        rough, selection = best_number(problem, generator)
        model, start = rough.model, rough.run.parameters
    else:
        model = problem.model(n_components)
        given = None if init is None else given_start(problem, model, init)
        if given is None or model.predictive(given, problem.rows.X).has_twins(problem.rows):
            start = find_start(problem, model, generator)
        else:
            start = given

    # 3. Run EM to convergence, and tune the penalty.
    final, background = _finish(problem, model, start)

    # 4. Return to the user's units, and label the rows.
    fitted = _in_users_units(problem, final, background)
    return replace(fitted, weighting=weighting, selection=selection).labelled(storage, rows, evidence)


def _finish(
    problem: LowRankProblem, model: LowRankMixture, start: LowRankParameters
) -> tuple[LowRankFit, Background | None]:
    """The converged fit, with a background that takes outliers and leaves the tails of the noise."""
    options, background = problem.options, problem.background
    if background is not None:
        background = background.beyond_the_noise(model.predictive(start, problem.rows.X), problem.rows)

    def rows_under(background: Background | None) -> Block:
        if background is None:
            return problem.usual._replace(background=None)
        return background.added_to(GAUSSIAN, problem.rows)

    current, background = fit_with_background(
        background,
        problem.rows,
        lambda background: fit(model, rows_under(background), start, options.max_iter, options.tol),
        lambda current: current.run.statistics.counts,
    )
    if not isinstance(options.tuning, SelfTuned):
        if (current.degrees_of_freedom > INTERPOLATING * current.run.statistics.counts).any():
            current = replace(current, run=replace(current.run, stop=Stop.SATURATED))
    elif options.tuning.penalty != "mcp" and not leaves_only_noise(current, problem.noise_draws):
        current = choose_by_held_out(current, rows_under(background), options.max_iter, options.tol)
    return current, background


def _in_users_units(problem: LowRankProblem, final: LowRankFit, background: Background | None) -> FittedLowRank:
    """The fit with its components in order of falling weight, and no labels yet."""
    run, order = final.run, np.argsort(-final.run.parameters.weights, kind="stable")
    coef, intercepts, noise_std, weights = (values[order] for values in run.parameters[:-1])
    root = run.parameters.random_root
    matrices, intercepts = problem.rows.X.original(coef, intercepts)
    penalty = "nuclear" if isinstance(final.model.form, Convex) else "mcp"
    penalised = not isinstance(problem.options.tuning, Unpenalised)
    return FittedLowRank(
        family=GAUSSIAN,
        slopes=matrices.reshape(len(matrices), -1),
        intercepts=intercepts,
        noise_std=noise_std,
        weights=weights,
        alphas=final.strengths[order],
        shrunk=penalised and penalty == "nuclear",
        background=background,
        random=None if root is None else RandomEffects.of(problem.rows.X.entries, None, root),
        shape=problem.rows.X.shape,
        ranks=final.ranks[order],
        penalty=penalty if penalised else None,
        history=History(run.stop, np.array(run.strengths), np.array(run.log_likelihoods)),
        originals=np.arange(weights.size),
        support=matrices.any(axis=0),
        labels=np.empty(0, dtype=np.intp),
        outliers=np.empty(0, dtype=bool),
        log_likelihood=math.nan,
    )
