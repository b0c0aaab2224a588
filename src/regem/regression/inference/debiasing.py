"""Debiased estimates of all the coefficients of a fit, with their covariances.

Where rows are plentiful every column is in the core, and this is the classical Newton step. Otherwise the core holds
what the fit selected, and the columns take their steps a slab at a time, which bounds the memory.

A dense fit's residuals are too small, and its coefficients are shrunk. Both are mended by taking the step from each
row's held-out prediction: that is the degrees-of-freedom adjustment of the debiased lasso.
"""

import logging
import math
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.engine.tuning import Convex
from regem.regression.held_out import held_out
from regem.regression.inference.calibration import calibrate
from regem.regression.inference.directions import Directions
from regem.regression.inference.imputation import imputation_controls
from regem.regression.inference.information import Core, Information
from regem.regression.inference.membership import Membership
from regem.regression.inference.one_step import Steps, one_step
from regem.regression.layout import Layout
from regem.regression.task import Solved, Task

logger = logging.getLogger(__name__)

# The core is the set of coefficients that take their Newton step together. All columns are in it if the smallest
# component has this many rows for each, and its arrays stay this small.
ROWS_PER_COLUMN = 4
NARROW_ENTRIES = 2**24
# A dense fit has its largest coefficients in the core: one for this many rows of their component.
ROWS_PER_CORE_COEFFICIENT = 20
# The core's arrays (K, n, s) may have this many entries: 2 GB.
MOST_CORE_ENTRIES = 2**28
# Every entry of X is visited, its zeros too, and this many take about ten minutes.
MOST_ENTRIES = 2**33
# The largest array of a slab has about this many entries, or this share of X's, or half as many as the core's, which
# is read once a slab.
SLAB_ENTRIES = 2**19
SLAB_SHARE = 0.01


class Estimates(NamedTuple):
    """Coefficients (K, p), the covariance (p, K, K) within each column, and the t distributions' degrees of freedom.

    `lost` masks the coefficients that the data cannot identify. `inflation` is each standard error over the one
    that the information alone gives. `likelihood_roots` are the roots of any likelihood ratio statistics, or 0.
    `membership` has the intercepts, weights and gates of the distinct components.
    """

    estimate: Array
    covariance: Array
    freedom: Array
    lost: Array
    inflation: Array
    likelihood_roots: Array
    membership: Membership

    def of_components(self, components: Array) -> "Estimates":
        covariance = self.covariance[:, components][:, :, components]
        fields = ("estimate", "freedom", "lost", "inflation", "likelihood_roots")
        return self._replace(covariance=covariance, **{name: getattr(self, name)[components] for name in fields})


def debias(pilot: Solved, penalised: bool, frequencies: bool) -> Estimates:
    """The estimates in the user's units. Row weights are counts of repeated rows if they are `frequencies`."""
    task, fit = pilot.task, pilot.fit
    design, model, own = task.design, task.model, slice(task.model.n_components)
    n_rows, n_columns = design.shape
    allowed = np.isfinite(model.layout.factors)
    usable = (design.scale > 0) & allowed[model.layout.index[own, 1:]].any(axis=0)
    coef, counts = fit.on(np.arange(n_columns)).parameters.coef, fit.statistics.counts
    narrow = not penalised or _is_narrow(counts, n_rows, int(usable.sum()))
    dense = not narrow and isinstance(model.form, Convex)
    active = allowed.copy() if narrow else _selected(model.layout, coef, counts, dense)
    active[model.layout.index[:, 1:][:, design.scale == 0]] = False
    core = np.flatnonzero(active[model.layout.index[:, 1:]].any(axis=0))
    _check_size(counts.size, n_rows, n_columns, int(active.sum()))

    information = _information(pilot, core, active, usable, dense, penalised)
    directions = None if narrow else Directions.learn(design, information.curvatures.sum(axis=0), usable, core)
    steps = _all_steps(task, information, core, directions, frequencies)
    covariance, freedom, inflation = calibrate(task, information, steps, penalised, frequencies)
    # A component whose rows are all censored could lie anywhere beyond them.
    unbounded = model.informative_rows(fit.parameters, fit.statistics) < 1
    lost = steps.lost.T | ~usable | unbounded[:, None]
    if not penalised:
        lost |= _overfitted(task, information)
    per_unit = design.inverse_scale / (information.noise_std[0] if information.family.free_scale else 1)
    estimate = (coef[own, 1:] + np.where(lost, 0, steps.step.T)) * per_unit
    membership = Membership.of(task, information, core, penalised, frequencies)
    membership.intercepts.std_error[unbounded] = np.inf
    return Estimates(
        estimate, covariance * per_unit[:, None, None] ** 2, freedom, lost, inflation, np.zeros(lost.shape), membership
    )


def _overfitted(task: Task, information: Information) -> Array:
    """A mask (K, p) of the coefficients of the unpenalised components that have too few rows for any test.

    A Gaussian component among others can choose the rows that it fits best, so it needs several for each coefficient.
    """
    model = task.model
    measured = information.family.location_scale
    needed = ROWS_PER_COLUMN if measured and model.n_components > 1 else 1
    thin = np.round(information.counts - needed * information.sizes) < measured
    index = model.layout.index[: model.n_components, 1:]
    return np.isin(index, index[thin])


def _is_narrow(counts: Array, n_rows: int, n_columns: int) -> bool:
    return ROWS_PER_COLUMN * n_columns <= counts.min() and counts.size**2 * n_rows * n_columns <= NARROW_ENTRIES


def _selected(layout: Layout, coef: Array, counts: Array, dense: bool) -> Array:
    """A mask of the free coefficients: those with no penalty, and the nonzero ones or, if `dense`, the largest.

    A few gating columns are all taken, so that each gets an interval.
    """
    sizes, active = np.abs(coef), layout.factors == 0
    gates = layout.index[counts.size :, 1:]
    gates = gates[np.isfinite(layout.factors[gates])]
    active[gates] |= ROWS_PER_CORE_COEFFICIENT * gates.size <= counts.sum()
    if dense:
        room = np.resize(counts, len(coef)) // ROWS_PER_CORE_COEFFICIENT
        sizes[:, 0] = 0
        sizes[np.argsort(np.argsort(-sizes, axis=1), axis=1) >= room[:, None]] = 0
    active[layout.index[sizes > 0]] = True
    return active


def _check_size(n_components: int, n_rows: int, n_columns: int, n_parameters: int) -> None:
    if n_rows * n_columns > MOST_ENTRIES:
        raise ValueError(
            f"infer visits every entry of X, and {n_rows:,} × {n_columns:,} is past the limit of {MOST_ENTRIES:,}. "
            "Fit a sample of the rows, or fewer columns."
        )
    if n_components * n_rows * n_parameters > MOST_CORE_ENTRIES:
        raise ValueError(
            f"infer keeps components × rows × fitted coefficients in memory, and {n_components} × {n_rows:,} × "
            f"{n_parameters:,} is past the limit of {MOST_CORE_ENTRIES:,}. Fit a sample of the rows."
        )


def _information(pilot: Solved, core: Array, active: Array, usable: Array, dense: bool, penalised: bool) -> Information:
    task, fit = pilot.task, pilot.fit
    model, parameters = task.model.on(core), fit.on(core).parameters
    parts = list(task.source(core).map(lambda block: (block.X, block.imputation_variance)))
    X, variances = (None if field[0] is None else np.concatenate(field) for field in zip(*parts, strict=True))
    block = task.rows._replace(X=X, imputation_variance=variances, responsibilities=None)
    predictors = parameters.coef @ block.X.T
    if dense:
        held = held_out(pilot)
        predictors, parameters = held.predictors, parameters._replace(noise_std=held.noise_std)
    free = np.unique(task.model.layout.index[:, np.r_[0, core + 1]])
    controls = imputation_controls(
        task.design, block, core, parameters.coef[: model.n_components], fit.statistics.counts, usable
    )
    return Information(model, Core(parameters, block, active[free], controls), predictors, at_maximum=not penalised)


def _all_steps(
    task: Task, information: Information, core: Array, directions: Directions | None, frequencies: bool
) -> Steps:
    """The steps of all columns. With no `directions` the core holds every column, and nothing is added to it."""
    (n_rows, n_columns), (n_components, _, size) = task.design.shape, information.embedding.shape
    ties, position = _ties(task.model.layout, n_components), np.zeros(n_columns, dtype=np.intp)
    position[core] = np.arange(1, core.size + 1)
    entries = max(n_rows, size) * max(n_components, 1 if directions is None else directions.width)
    width = max(
        1, int(max(SLAB_ENTRIES, SLAB_SHARE * n_rows * n_columns, information.cross_information.size / 2)) // entries
    )
    slabs = []
    for columns in np.array_split(np.arange(n_columns), math.ceil(n_columns / width)):
        logger.info("intervals: column %d of %d", columns[0] + 1, n_columns)
        readers = information.embedding[:, position[columns]].transpose(1, 0, 2) * (position[columns, None, None] > 0)
        if directions is None:
            along, tied = np.zeros((columns.size, n_rows)), np.zeros_like(ties[columns])
        else:
            along, tied = directions.of(columns), ties[columns]
        slabs.append(one_step(information, along, readers, tied, frequencies))
    return Steps(*map(np.concatenate, zip(*slabs, strict=True)))


def _ties(layout: Layout, n_components: int) -> Array:
    """For each column the matrix (K, K) whose column l says which components take component l's free coefficient."""
    index, signs = layout.index[:n_components, 1:].T, layout.signs[:n_components, 1:].T
    same = index[:, :, None] == index[:, None, :]
    return signs[:, :, None] * (same.argmax(axis=2)[:, :, None] == np.arange(n_components))
