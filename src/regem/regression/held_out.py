"""The likelihood of each row under the fit that leaves it out, approximated by one Newton step.

Leaving out row i moves its predictor by -q_i·s_i/(1 - w_i·q_i), with s its score, w its curvature and q = xᵀH⁻¹x on
the nonzero coefficients (Rahnama Rad and Maleki, 2020). Where rows come in groups, the whole group is left out.
"""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block, total
from regem.engine.predictive import EMPTY, Predictive, RowTerms
from regem.engine.tuning import Convex
from regem.regression.model import STEEPEST_FALL, Expectations, Parameters, RegressionMixture, residual_squares
from regem.regression.task import Fit, Solved, Task, joined
from regem.solvers.newton import group_curvature

# The share of a row's own information that is taken out with it. Short of 1, a row that alone fixes a coefficient
# keeps a finite prediction.
REMOVED = 0.999
# This share of H's diagonal is added to it, so that duplicated columns leave it invertible.
JITTER = 1e-8
# The share of missing information counts up to this. Beyond it the components are hardly told apart.
MOST_MISSING = 0.6
# The number of EM steps that fit the noise levels to the held-out residuals.
NOISE_STEPS = 3


class HeldOut(NamedTuple):
    """A fit as rows that it has not seen would judge it.

    Attributes
    ----------
    noise_std : (K,)
        The noise levels that fit the held-out residuals.
    responsibilities : (n, K)
    saturation : float
        The largest share of a component's rows that its effective degrees of freedom use up.
    predictors : one row for each linear predictor
    predictive : Predictive
        The distribution of y at those predictors and noise levels.
    """

    log_likelihood: float
    noise_std: Array
    responsibilities: Array
    saturation: float
    predictors: Array
    predictive: Predictive


def held_out(solved: Solved) -> HeldOut:
    task, fit, strength = solved
    model, parameters = task.model.on(fit.columns), fit.parameters
    roots = _covariance_roots(model, fit, strength)
    moves = list(task.source(fit.columns).map(lambda block: _left_out(model, parameters, roots, block)))
    parts = [(fitted - shift, block) for fitted, shift, block in moves]
    expectations, noise_std = _with_fitted_noise(model, parameters, parts)
    if (missing := missing_information(task, [part.terms for part in expectations])).any():
        parts = [(fitted - shift / (1 - missing[:, None]), block) for fitted, shift, block in moves]
        expectations, noise_std = _with_fitted_noise(model, parameters, parts)
    rows = np.hstack([part.terms.rows for part in expectations])
    if task.rows.weights is not None:
        rows /= np.where(task.rows.weights > 0, task.rows.weights, 1)
    own = zip(roots, fit.statistics.grams, fit.statistics.counts, strict=False)
    return HeldOut(
        sum(part.terms.log_likelihood for part in expectations),
        noise_std,
        rows.T,
        float(max(np.vdot(root, gram @ root) / count for root, gram, count in own)),
        np.hstack([predictors for predictors, _ in parts]),
        joined([part.predictive for part in expectations]),
    )


def missing_information(task: Task, terms: list[RowTerms]) -> Array:
    """The share f of each predictor's information that is lost because the memberships are unknown.

    It is Σ r·(1 - r)·score² over Σ r·curvature (Louis, 1982). A row also moves the fit through the other rows'
    responsibilities, which stretches its influence by 1/(1 - f). A group of rows leaves next to no doubt of its own.
    """
    shares, own = np.zeros(len(terms[0].scores)), slice(task.model.n_components)
    if task.model.n_components == 1 or task.rows.groups is not None:
        return shares
    lost = sum(
        np.vecdot(part.scores[own] * part.own.score, 1 - part.rows / (part.rows.sum(axis=0) + EMPTY)) for part in terms
    )
    complete = sum(part.curvatures[own].sum(axis=1) for part in terms)
    shares[own] = np.minimum(lost / np.maximum(complete, np.finfo(float).tiny), MOST_MISSING)
    return shares


def likelihood_of(task: Task, fit: Fit, predictors: Array) -> tuple[float, Array]:
    """The log-likelihood of held-out predictors that were made in another way, and the noise levels that reach it."""
    blocks = list(task.source(fit.columns).map(lambda block: block._replace(X=None)))
    ends = np.cumsum([block.n_rows for block in blocks])
    parts = list(zip(np.split(predictors, ends[:-1], axis=1), blocks, strict=True))
    expectations, noise_std = _with_fitted_noise(task.model.on(fit.columns), fit.parameters, parts)
    return sum(part.terms.log_likelihood for part in expectations), noise_std


def _with_fitted_noise(
    model: RegressionMixture, parameters: Parameters, parts: list[tuple[Array, Block]]
) -> tuple[list[Expectations], Array]:
    """The E-step at given predictors, and the noise levels that fit those best."""
    sizes = np.zeros(model.n_components)
    for remaining in reversed(range(NOISE_STEPS + 1 if parameters.family.has_noise else 1)):
        expectations = [model.expect(parameters, block, predictors) for predictors, block in parts]
        if remaining and model.noise is not None:
            sums = total(part.noise_sums(block) for part, (_, block) in zip(expectations, parts, strict=True))
            counts = total(part.terms.rows.sum(axis=1) for part in expectations) + EMPTY
            squares, counts = residual_squares(sums, counts, parameters.coef[: sizes.size], sizes)
            squares = np.maximum(squares, counts * (STEEPEST_FALL * parameters.noise_std) ** 2)
            parameters = parameters._replace(noise_std=model.noise.estimate(squares, counts, sizes))
        parts = [(predictors, block._replace(responsibilities=None)) for predictors, block in parts]
    return expectations, parameters.noise_std


def _covariance_roots(model: RegressionMixture, fit: Fit, strength: float) -> list[Array]:
    """For each predictor a matrix L such that LLᵀ is its part of H⁻¹."""
    layout = model.layout
    free = layout.contract(fit.parameters.coef)
    active = np.flatnonzero(free)
    thresholds = strength * model.scale(fit.parameters, fit.statistics)[active] * layout.factors[active]
    hessian = model.quadratic(fit.parameters, fit.statistics).gram[np.ix_(active, active)]
    extra = JITTER * hessian.diagonal() + model.form.ridge * thresholds + np.finfo(float).tiny
    if layout.groups is not None and isinstance(model.form, Convex):
        hessian = hessian + group_curvature(thresholds, layout.groups[active], free[active])
    root = np.zeros((free.size, active.size))
    root[active] = np.linalg.inv(np.linalg.cholesky(hessian + np.diag(extra))).T
    roots = [signs[:, None] * root[index] for index, signs in zip(layout.index, layout.signs, strict=True)]
    return [root[:, root.any(axis=0)] for root in roots]


def _left_out(
    model: RegressionMixture, parameters: Parameters, roots: list[Array], block: Block
) -> tuple[Array, Array, Block]:
    """The predictors, what leaving each row out takes off them, and the block without its X."""
    terms = model.expect(parameters, block).terms
    shifts = np.empty(terms.scores.shape)
    for k, root in enumerate(roots):
        whitened = block.X @ root
        if block.groups is None:
            shifts[k] = row_shifts(
                np.vecdot(whitened, whitened), terms.scores[k], REMOVED * terms.curvatures[k], model, block
            )
        else:
            shifts[k] = group_shifts(
                whitened, terms.scores[k], REMOVED * terms.information_times(k, whitened.T).T, block.groups
            )
    return parameters.coef @ block.X.T, shifts, block._replace(X=None)


def row_shifts(
    q: Array, scores: Array, curvatures: Array, model: RegressionMixture, rows: Block, floor: float = 1 - REMOVED
) -> Array:
    """q·s/max(1 - w·q, floor). Of a row that stands for several observations, only one is left out."""
    q = q / np.maximum(rows.row_weights, 1) if model.frequencies else q
    return q * scores / np.maximum(1 - curvatures * q, floor)


def group_shifts(whitened: Array, scores: Array, weighted: Array, groups: Array) -> Array:
    """A(I - AᵀWA)⁻¹Aᵀs = AAᵀ(I - WAAᵀ)⁻¹s on each group's rows A, by the smaller system, where `weighted` is WA.

    Groups of equal size share a call.
    """
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)[groups[order]]
    shifts = np.zeros(groups.size)
    for size in np.unique(sizes):
        rows = order[sizes == size].reshape(-1, size)
        A, s, WA = whitened[rows], scores[rows, None], weighted[rows]
        if size <= A.shape[2]:
            shifts[rows] = (A @ (A.mT @ np.linalg.solve(np.eye(size) - WA @ A.mT, s)))[..., 0]
        else:
            shifts[rows] = (A @ np.linalg.solve(np.eye(A.shape[2]) - A.mT @ WA, A.mT @ s))[..., 0]
    return shifts
