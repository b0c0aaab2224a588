"""A fitted sparse mixture of regressions, in the units of the user's data."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.data.moments import require_finite
from regem.data.storage import Storage
from regem.engine.fitted import History
from regem.engine.mixture import FittedMixture
from regem.engine.outliers import Background
from regem.engine.predictive import Predictive
from regem.engine.subjects.fitted import RandomEffects
from regem.engine.tuning import Convex
from regem.imputation.table import Covariates
from regem.regression.held_out import held_out
from regem.regression.missing import marginalized
from regem.regression.penalty import Finished
from regem.regression.problem import Problem
from regem.regression.shrunk import final_lambdas
from regem.regression.task import Solved


class NearMiss(NamedTuple):
    """The column that came nearest to entering a model with no slopes, and its slope if it were fitted alone."""

    column: int
    slope: float
    std_error: float


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedRegression(FittedMixture):
    """A mixture of regressions on columns. `covariates` says what a row's other entries tell of a missing one.

    If the family was left to the fit, `compared` names those that it chose from. A fit that includes a ridge
    regression uses every column, and `beside_ridge` then masks those that its sparse parts chose.
    `kept` has the columns that the user exempted from the penalty.
    """

    covariates: Covariates
    near_miss: NearMiss | None = None
    named_shared: Array | None = None
    beside_ridge: Array | None = None
    compared: tuple[str, ...] = ()
    kept: tuple[int, ...] = ()

    @property
    def shared(self) -> Array:
        """A mask of the columns that the user named as common, or that several components have one nonzero slope in."""
        slopes = self.slopes[np.unique(self.originals)]
        found = (slopes == slopes[0]).all(axis=0) & (slopes[0] != 0) & (len(slopes) > 1)
        return found if self.named_shared is None else found | self.named_shared

    @property
    def selected(self) -> Array:
        return self.support if self.beside_ridge is None else self.beside_ridge

    def predictive(self, storage: Storage, rows: Block) -> Predictive:
        if not require_finite(storage, allow_nan=True):
            return super().predictive(storage, rows)
        products, variance = self.covariates.products(storage, self.slopes, rows.groups)
        return marginalized(self._predictive(products, storage, rows), variance[: self.n_components], rows)[0]

    def _columns(self, storage: Storage, rows: Block, columns: Array) -> Array:
        """A missing entry is at its conditional mean."""
        values = super()._columns(storage, rows, columns)
        if not np.isnan(values).any():
            return values
        return self.covariates.products(storage, (np.arange(storage.shape[1]) == columns[:, None]) * 1.0, rows.groups)[
            0
        ]

    def padded(self, n_components: int) -> Self:
        """The same distribution with more components, by splitting the largest into equal copies."""
        order = np.r_[np.arange(self.n_components), np.zeros(n_components - self.n_components, dtype=int)]
        shares = 1 / np.bincount(order)[order]
        falling = np.argsort(-self.weights[order] * shares, kind="stable")
        return self._components(order[falling], shares[falling])

    def without_copies(self) -> tuple[Self, Array]:
        """The same distribution with each set of copies as one component, and every component's place in it."""
        kept, places, counts = np.unique(self.originals, return_inverse=True, return_counts=True)
        return self._components(kept, counts), places

    def _components(self, order: Array, factors: Array) -> Self:
        """The given components, with their weights multiplied by `factors`. One component alone has no gate."""
        rows = np.r_[order, order + self.n_components] if self.gated and order.size > 1 else order
        return replace(
            self,
            slopes=self.slopes[rows],
            intercepts=self.intercepts[rows] + np.r_[np.zeros(order.size), np.log(factors)][: rows.size],
            noise_std=self.noise_std[order],
            weights=self.weights[order] * factors,
            alphas=self.alphas[order],
            originals=(order[:, None] == order).argmax(axis=1),
            support=np.count_nonzero(self.slopes[rows], axis=0) > 0,
        )


def in_users_units(
    problem: Problem, finished: Finished, background: Background | None, selection: dict[str, Array] | None
) -> FittedRegression:
    """The fit with its components in order of falling weight, less any that lost all their rows, and no labels yet."""
    (solved, average), design, options = finished, problem.design, problem.options
    fit = solved.fit
    answer = fit.on(np.arange(design.shape[1])) if average is None else average.parameters
    coef, noise_std, weights, family, root = answer.parameters
    own, lambdas = slice(weights.size), final_lambdas(solved)
    shrunk = options.penalised and isinstance(solved.task.model.form, Convex)
    if shrunk and options.self_tuned and average is None:
        # A dense fit's own residuals understate the error of its predictions.
        noise_std = held_out(solved).noise_std
    coef[own, 0] += problem.shift
    unit = float(noise_std[0]) if family.free_scale else 1.0
    coef[own] /= unit
    slopes = coef[:, 1:] * design.inverse_scale + 0.0
    fitted = FittedRegression(
        family=family.with_shape(family.shape / unit),
        slopes=slopes,
        intercepts=coef[:, 0] - slopes @ design.center,
        noise_std=noise_std / unit,
        weights=weights,
        alphas=lambdas[own],
        shrunk=shrunk,
        background=background and background._replace(center=background.center + problem.shift),
        random=None if root is None else RandomEffects.of(design, problem.random_slopes, root / unit),
        covariates=problem.columns.covariates,
        named_shared=options.structure.shared,
        beside_ridge=average.selected if average is not None and (slopes[0] != 0)[~average.selected].any() else None,
        kept=options.structure.kept,
        near_miss=_near_miss(solved, unit) if weights.size == 1 and not slopes.any() else None,
        history=History(fit.run.stop, np.array(fit.run.strengths), np.array(fit.run.log_likelihoods)),
        selection=selection,
        originals=np.arange(weights.size),
        support=slopes.any(axis=0),
        labels=np.empty(0, dtype=np.intp),
        outliers=np.empty(0, dtype=bool),
        log_likelihood=math.nan,
    )
    order = np.argsort(-weights, kind="stable")
    if not options.structure.symmetric:
        order = order[weights[order] * problem.rows.n_rows >= 0.5]
    return fitted._components(order, np.full(order.size, 1 / weights[order].sum()))


def _near_miss(solved: Solved, unit: float) -> NearMiss | None:
    """One Newton step for each column alone, with the larger of the model's and the sandwich's standard error."""
    design, parts = solved.task.design, solved.task.expectations(solved.fit)
    scores = np.hstack([part.terms.scores[0] for part in parts])
    curvatures = np.hstack([part.terms.curvatures[0] for part in parts])
    information, sandwich = design.correlate(np.array([curvatures, scores**2]), squared=True)
    if (terms := parts[0].terms).subjects is not None:
        information = sandwich = solved.task.column_information(terms)[0]
        curvatures = terms.information_times(0, np.ones((1, scores.size)))[0]
    gradients, means = design.correlate(np.array([scores, curvatures]))
    information -= means**2 / max(curvatures.sum(), np.finfo(float).tiny)
    layout = solved.task.model.layout
    usable = (information > 0) & np.isfinite(layout.factors[layout.index[0, 1:]])
    errors = np.sqrt(np.where(usable, np.maximum(information, sandwich), np.inf))
    j = int(np.argmax(np.abs(gradients) / errors))
    if not (usable[j] and gradients[j]):
        return None
    per_unit = design.inverse_scale[j] / (information[j] * unit)
    return NearMiss(j, float(gradients[j] * per_unit), float(errors[j] * per_unit))
