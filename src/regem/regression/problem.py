"""From a table and the user's options to the tasks that the engine runs."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.data.design import Design
from regem.data.moments import column_moments
from regem.data.storage import Storage
from regem.engine.noise import NoiseRule
from regem.engine.response import Bulk, mean_and_variance
from regem.engine.suspects import wild_in_x
from regem.families.base import Binomial, Family, offset_of
from regem.imputation.table import Covariates
from regem.regression.layout import Layout, Structure
from regem.regression.model import Parameters, RegressionMixture
from regem.regression.rare import carriers, with_rare_columns
from regem.regression.task import Task

# MCP's γ: a coefficient is no longer shrunk at γ times the size at which it enters. At 2, weak signals keep a
# bias that adds half to their error; at 1.2, starts lock in early.
CONCAVITY = 1.5
# However small the table, the strength is at least this many standard errors.
LEAST_LEVEL = 2.0


class Options(NamedTuple):
    """The user's choices. `alpha` and `n_init` are None where they are left to the data."""

    family: Family
    structure: Structure
    penalty: str | None = "auto"
    alpha: float | None = None
    equal_noise: bool = False
    robust: bool = True
    n_init: int | None = None
    max_iter: int = 1000
    tol: float = 1e-7
    covariate_model: str = "auto"


@dataclass(frozen=True)
class Setup:
    """A standardised table. The Gaussian y in `rows` is centred by `shift`.

    `suspects` masks the rows that are far out in y or in X, and `levers` those that the starts leave out. Starts
    that are `guarded` have the background. `carriers` counts the rows that hold each rare column's variance.
    """

    design: Design
    rows: Block
    options: Options
    shift: float
    bulk: Bulk
    suspects: Array
    levers: Array
    covariates: Covariates
    carriers: Array | None = None
    guarded: bool = True

    @classmethod
    def of(cls, storage: Storage, rows: Block, options: Options) -> "Setup":
        family, moments = options.family, column_moments(storage, rows.weights)
        bulk, suspects = Bulk.of(family, rows), np.zeros(storage.shape[0], dtype=bool)
        wild = suspects
        if options.robust and options.penalty is not None:
            wild = wild_in_x(storage, moments)
            if wild.any():
                moments = column_moments(storage, rows.row_weights * ~wild)
            suspects = wild | bulk.far(family, rows)
        shift = bulk.center if family.has_noise else 0.0
        design = Design.standardized(storage, moments)
        usable = rows.row_weights * ~wild > 0
        covariates = Covariates.learn(design, moments.holes, usable, options.covariate_model)
        design = covariates.filled(storage) if design.has_holes else design
        centred = Bulk(bulk.center - shift, bulk.spread)
        rows = rows._replace(y=rows.y - shift)
        return cls(design, rows, options, shift, centred, suspects, wild, covariates, carriers(moments))

    @property
    def penalised(self) -> bool:
        return self.options.penalty is not None

    @cached_property
    def n_candidates(self) -> int:
        """The number of columns that vary."""
        return int(np.count_nonzero(self.design.scale))

    @cached_property
    def level(self) -> float:
        """The limit of the self-tuned schedule, in standard errors.

        It is √(2 log p), the largest that noise reaches among p columns, or with few columns BIC's √(log n).
        """
        least = max(LEAST_LEVEL**2, math.log(self.rows.total_weight))
        return math.sqrt(max(least, 2 * math.log(max(self.n_candidates, 1)))) if self.penalised else 0.0

    @property
    def response_scale(self) -> float:
        """The standard deviation of a Gaussian y without its suspects, by which glmnet divides its ridge term."""
        if not self.options.family.has_noise:
            return 1.0
        linked, weights = self.options.family.linked(self.rows), self.rows.row_weights * ~self.suspects
        return math.sqrt(mean_and_variance(linked, weights)[1]) or self.bulk.spread

    def structure(self, n_components: int) -> Structure:
        """The user's structure, with the thresholds that self-tuning gives to rare columns."""
        return with_rare_columns(self.options.structure, self.carriers, n_components, self.level)

    def task(self, n_components: int) -> Task:
        """The self-tuned sparse fit, or with no penalty plain maximum likelihood."""
        family, rows = self.options.family, self.rows
        layout = Layout.of(self.structure(n_components), n_components, self.level or None)
        noise: NoiseRule | None
        if family.has_noise:
            floor = self.bulk.noise_floor(rows, n_components if self.penalised else 1)
            noise = NoiseRule(floor, self.options.equal_noise, corrected=self.penalised)
        else:
            noise = NoiseRule(1.0) if self.penalised and family.can_disperse(rows) else None
        if self.options.robust and self.penalised:
            rows = self.bulk.with_background(family, rows)
        model = RegressionMixture(family, n_components, layout, noise, CONCAVITY if self.penalised else math.inf)
        return Task(self.design, rows, model)

    def starting_task(self, n_components: int) -> Task:
        """The task of the starts. Counts that a start does not yet explain are dispersed.

        A row far out in X would pull a start onto itself before the background could take it, so it is left out.
        """
        task = without(self.task(n_components), self.levers)
        task = task if self.guarded else replace(task, rows=task.rows._replace(background=None))
        return task.with_model(dispersed=True) if task.model.noise else task

    @property
    def most_identified(self) -> float:
        """The most components that y can tell apart: K binomials need 2K - 1 trials in a row or group (Teicher)."""
        if not isinstance(self.options.family, Binomial):
            return math.inf
        trials = np.ones(self.rows.y.size) if self.rows.trials is None else self.rows.trials
        return float(np.bincount(self.rows.units, trials).max() + 1) // 2

    def empty_start(self) -> tuple[Array, Parameters]:
        """One component with no slopes, and the columns that are in from the first step."""
        n_columns, family = self.design.shape[1], self.options.family
        columns = np.arange(0 if self.penalised else n_columns)
        coef = np.zeros((1, columns.size + 1))
        coef[0, 0] = self.bulk.center
        noise_std = 1.0
        if self.task(1).model.noise is not None:
            predictor = coef[:, :1] + offset_of(self.rows)
            deviances = family.terms(predictor, self.rows)[2][0]
            noise_std = math.sqrt(np.average(deviances, weights=self.rows.row_weights * ~self.suspects))
        return columns, Parameters(coef, np.array([noise_std or self.bulk.spread]), np.ones(1))


def without(task: Task, mask: Array) -> Task:
    """The task with no weight on the masked rows."""
    return replace(task, rows=task.rows._replace(weights=task.rows.row_weights * ~mask)) if mask.any() else task
