"""The likelihood of each row under the fit that leaves it out, approximated by one Newton step.

Leaving out row i moves its predictor by -q_i·s_i/(1 - w_i·q_i), with s its score, w its curvature and q = xᵀH⁻¹x on
the nonzero coefficients (Rahnama Rad and Maleki, 2020). Where rows come in groups, the whole group is left out.
"""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block, total
from regem.engine.row_terms import EMPTY, RowTerms
from regem.regression.missing import hidden_sums, noise_evidence
from regem.regression.model import Parameters, RegressionMixture
from regem.regression.task import Fit, Task
from regem.solvers.newton import group_curvature

# The share of a row's own information that is taken out with it. Short of 1, a row that alone fixes a coefficient
# keeps a finite prediction.
REMOVED = 0.999
# Added to H's diagonal, relatively, so that duplicated columns leave it invertible.
JITTER = 1e-8
# The share of missing information counts up to this. Beyond it the components are hardly told apart.
MOST_MISSING = 0.6
# EM steps that fit the noise levels to the held-out residuals.
NOISE_STEPS = 3


class HeldOut(NamedTuple):
    """The total held-out log-likelihood, the noise levels that reach it, and the held-out responsibilities (n, K).

    `saturation` is the largest share of a component's rows that its effective degrees of freedom use up, and
    `predictors` are the held-out linear predictors.
    """

    log_likelihood: float
    noise_std: Array
    memberships: Array
    saturation: float
    predictors: Array


def held_out(task: Task, fit: Fit, strength: float) -> HeldOut:
    model, parameters = task.model.on(fit.columns), fit.parameters
    roots = _covariance_roots(model, fit, strength)
    moves = list(task.source(fit.columns).map(lambda block: _left_out(model, parameters, roots, block)))
    terms, noise_std = _with_fitted_noise(
        model, parameters, [(fitted - shift, block) for fitted, shift, block in moves]
    )
    missing = missing_information(task, terms, noise_std)
    parts = [(fitted - shift / (1 - missing), block) for fitted, shift, block in moves]
    if missing.any():
        terms, noise_std = _with_fitted_noise(model, parameters, parts)
    rows = np.hstack([part.rows for part in terms])
    if task.rows.weights is not None:
        rows /= np.where(task.rows.weights > 0, task.rows.weights, 1)
    own = zip(roots, fit.statistics.grams, model.precisions(parameters), fit.statistics.counts, strict=False)
    saturation = max(precision * np.vdot(root, gram @ root) / count for root, gram, precision, count in own)
    predictors = np.hstack([part[0] for part in parts])
    return HeldOut(sum(part.log_likelihood for part in terms), noise_std, rows.T, float(saturation), predictors)


def missing_information(task: Task, terms: list[RowTerms], noise_std: Array) -> Array:
    """The share f of each predictor's information that is lost to the unknown memberships, as a column.

    It is Σ r(1 - r)·deviance/φ over Σ r (Louis, 1982). A row also moves the fit through the other rows' memberships,
    which stretches its influence by 1/(1 - f). Groups of rows leave next to no doubt of their memberships.
    """
    shares = np.zeros((len(terms[0].scores), 1))
    if task.model.n_components == 1 or task.rows.groups is not None:
        return shares
    rows = np.hstack([part.rows for part in terms])
    others = 1 - rows / (rows.sum(axis=0) + EMPTY)
    lost = np.vecdot(rows * others, np.hstack([part.deviances for part in terms])) / noise_std**2
    shares[: len(rows), 0] = np.minimum(lost / (rows.sum(axis=1) + EMPTY), MOST_MISSING)
    return shares


def likelihood_of(task: Task, fit: Fit, predictors: Array) -> float:
    """The log-likelihood of held-out predictors that were made in another way. The working set must be in memory."""
    parts = [(predictors, block) for block in task.source(fit.columns).map(lambda block: block)]
    return _with_fitted_noise(task.model.on(fit.columns), fit.parameters, parts)[0][0].log_likelihood


def _with_fitted_noise(
    model: RegressionMixture, parameters: Parameters, parts: list[tuple[Array, Block]]
) -> tuple[list[RowTerms], Array]:
    """The rows' terms at given predictors, and the noise levels that fit those best."""
    blocks = [block for _, block in parts]
    sizes = np.zeros(model.n_components)
    for remaining in reversed(range(NOISE_STEPS + 1 if model.family.has_noise else 1)):
        terms = [model.terms_at(part[0], parameters, block) for part, block in zip(parts, blocks, strict=True)]
        if remaining and model.noise is not None:
            deviances = total(np.vecdot(part.rows, part.deviances) for part in terms)
            counts = total(part.rows.sum(axis=1) for part in terms) + EMPTY
            if (hidden := total(map(hidden_sums, terms, blocks))) is not None:
                deviances, counts = noise_evidence(hidden, parameters.coef[: sizes.size], 0.0, sizes)
            parameters = parameters._replace(noise_std=model.noise.estimate(deviances, counts, sizes))
        blocks = [block._replace(memberships=None) for block in blocks]
    return terms, parameters.noise_std


def _covariance_roots(model: RegressionMixture, fit: Fit, strength: float) -> list[Array]:
    """For each predictor a matrix L such that LLᵀ is its part of H⁻¹."""
    free, scale = (
        model.layout.contract(fit.parameters.coef),
        model.scale(fit.statistics, model.precisions(fit.parameters)),
    )
    penalty, active = model.penalty, np.flatnonzero(free)
    thresholds = strength * scale[active] * model.layout.factors[active]
    hessian = model.quadratic(fit.parameters, fit.statistics).gram[np.ix_(active, active)]
    extra = JITTER * hessian.diagonal() + penalty.ridge * thresholds + np.finfo(float).tiny
    if model.layout.groups is not None and penalty.concavity == np.inf:
        groups = model.layout.groups[active]
        hessian = hessian + group_curvature(thresholds, groups, free[active])
    root = np.zeros((free.size, active.size))
    root[active] = np.linalg.inv(np.linalg.cholesky(hessian + np.diag(extra))).T
    roots = [signs[:, None] * root[index] for index, signs in zip(model.layout.index, model.layout.signs, strict=True)]
    return [root[:, root.any(axis=0)] for root in roots]


def _left_out(
    model: RegressionMixture, parameters: Parameters, roots: list[Array], block: Block
) -> tuple[Array, Array, Block]:
    """The predictors, what leaving each row out takes off them, and the block without its X."""
    terms, precisions = model.row_terms(parameters, block), model.precisions(parameters)
    shifts = np.empty(terms.scores.shape)
    for k, root in enumerate(roots):
        whitened = block.X @ root
        scores, curvatures = precisions[k] * terms.scores[k], REMOVED * precisions[k] * terms.curvatures[k]
        if block.groups is None:
            q = np.vecdot(whitened, whitened)
            shifts[k] = q * scores / np.maximum(1 - curvatures * q, 1 - REMOVED)
        else:
            shifts[k] = _group_shifts(whitened, scores, curvatures, block.groups)
    return parameters.coef @ block.X.T, shifts, block._replace(X=None)


def _group_shifts(whitened: Array, scores: Array, curvatures: Array, groups: Array) -> Array:
    """A(I - AᵀWA)⁻¹Aᵀs = AAᵀ(I - WAAᵀ)⁻¹s on each group's rows A, by the smaller system. Equal sizes share a call."""
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)[groups[order]]
    shifts = np.zeros(groups.size)
    for size in np.unique(sizes):
        rows = order[sizes == size].reshape(-1, size)
        A, s, w = whitened[rows], scores[rows, None], curvatures[rows, None]
        if size <= A.shape[2]:
            outer = A @ A.mT
            shifts[rows] = (outer @ np.linalg.solve(np.eye(size) - w * outer, s))[..., 0]
        else:
            shifts[rows] = (A @ np.linalg.solve(np.eye(A.shape[2]) - A.mT @ (w * A), A.mT @ s))[..., 0]
    return shifts
