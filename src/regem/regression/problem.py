"""From a table and the user's options to the tasks that EM runs."""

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
from regem.engine.evidence import share_one_response
from regem.engine.noise import NoiseRule
from regem.engine.outliers import Background, high_leverage_rows
from regem.engine.sampling import mean_and_variance
from regem.engine.subjects.covariance import first_root
from regem.engine.subjects.request import NO_EFFECTS, RandomChoice
from regem.engine.tuning import Concave, Convex, GivenAlpha, SelfTuned, Tuning, Unpenalised
from regem.families import Family
from regem.imputation.subjects import intraclass_correlations
from regem.imputation.table import Covariates
from regem.regression.layout import Layout, Structure
from regem.regression.model import Parameters, RegressionMixture
from regem.regression.rare import count_carriers, mixture_factors, skewed_factors
from regem.regression.task import Start, Task

# However small the table, the strength is at least this many standard errors.
LEAST_STRENGTH = 2.0


class Options(NamedTuple):
    """The user's choices. `family` and `n_init` are None where they are left to the data."""

    family: Family | None
    structure: Structure
    tuning: Tuning
    equal_noise: bool = False
    robust: bool = True
    n_init: int | None = None
    max_iter: int = 1000
    tol: float = 1e-8
    covariate_model: str = "auto"
    frequency_weights: bool = False
    random_effects: RandomChoice = NO_EFFECTS
    finds_gates: bool = False

    @property
    def penalised(self) -> bool:
        return not isinstance(self.tuning, Unpenalised)

    @property
    def self_tuned(self) -> bool:
        return isinstance(self.tuning, SelfTuned)

    @property
    def finds_ties(self) -> bool:
        """Whether the search decides which coefficients are common to all components."""
        return self.self_tuned and not self.structure.symmetric

    @property
    def has_background(self) -> bool:
        return self.robust and self.penalised


class Columns(NamedTuple):
    """X made ready: standardised, with a model of its missing entries and a mask of its rows of high leverage."""

    design: Design
    covariates: Covariates
    high_leverage: Array
    carriers: Array | None
    unfilled: Design

    @classmethod
    def of(cls, storage: Storage, rows: Block, options: Options) -> "Columns":
        if isinstance(options.tuning, GivenAlpha) and rows.trials is not None:
            # glmnet counts a row once for each trial when it standardises.
            rows = rows._replace(weights=rows.row_weights * rows.trials)
        moments, high_leverage = column_moments(storage, rows.weights), np.zeros(storage.shape[0], dtype=bool)
        if options.has_background and (high_leverage := high_leverage_rows(storage, moments)).any():
            rows = rows.without(high_leverage)
            moments = column_moments(storage, rows.weights)
        design = Design.standardized(storage, moments)
        carriers = count_carriers(design, moments, rows) if options.penalised else None
        covariates = Covariates.learn(design, moments.n_missing, rows.row_weights > 0, options.covariate_model)
        if design.has_missing and rows.groups is not None and not share_one_response(rows.groups, rows):
            covariates = covariates._replace(correlations=intraclass_correlations(design, rows.groups))
        filled = covariates.filled(storage, rows.groups) if design.has_missing else design
        return cls(filled, covariates, high_leverage, carriers, design)


@dataclass(frozen=True)
class Problem:
    """The columns, the rows and one family.

    Attributes
    ----------
    shift : float
        The centre of a measured y. It is part of the rows' offset, so that a large mean costs no precision.
    extreme : (n,)
        A mask of the rows that are far out in y or in X, whatever the regression.
    left_out : (n,)
        A mask of the rows that the starts do not see.
    skewed_factors : (p,) or None
        What the tails of the residuals add to the thresholds of rare columns.
    starts_have_background : bool
        False where the starts must take every y at face value.
    random_slopes : array or None
        The columns that have a random slope beside the subjects' random intercept. None means no random effects.
    tied : array or None
        The columns that the search found to have one coefficient for all components.
    """

    columns: Columns
    rows: Block
    options: Options
    family: Family
    shift: float
    background: Background
    extreme: Array
    left_out: Array
    skewed_factors: Array | None = None
    starts_have_background: bool = True
    random_slopes: Array | None = None
    tied: Array | None = None

    @classmethod
    def of(cls, columns: Columns, rows: Block, options: Options, family: Family) -> "Problem":
        background, extreme, shift = Background.of(family, rows), columns.high_leverage, 0.0
        if options.has_background:
            extreme = extreme | background.extreme(family, rows)
        if family.location_scale:
            shift, background = background.center, background._replace(center=0.0)
            rows = rows._replace(offset=np.full(rows.n_rows, shift) + rows.row_offsets)
        return cls(columns, rows, options, family, shift, background, extreme, columns.high_leverage)

    @property
    def design(self) -> Design:
        return self.columns.design

    @cached_property
    def n_rows(self) -> int:
        """The number of rows that have weight."""
        return int(np.count_nonzero(self.rows.row_weights))

    @cached_property
    def n_candidates(self) -> int:
        """The number of columns that vary."""
        return int(np.count_nonzero(self.design.scale))

    @cached_property
    def strength(self) -> float:
        """The limit of the self-tuned schedule in standard errors, or 0 for a fit with no penalty.

        It is √(2 log p), the largest that noise reaches among p columns, or with few columns BIC's √(log n).
        """
        squared = max(LEAST_STRENGTH**2, math.log(self.rows.total_weight), 2 * math.log(max(self.n_candidates, 1)))
        return math.sqrt(squared) if self.options.penalised else 0.0

    @property
    def response_scale(self) -> float:
        """The standard deviation of a measured y, by which glmnet divides its ridge term. It is 1 for counts."""
        return self._spread(about_mean=True) if self.family.location_scale else 1.0

    def with_random_effects(self, slopes: Array | None) -> "Problem":
        """The problem with a random intercept and random slopes on the given columns, or for None with neither."""
        if slopes is None:
            return replace(self, rows=self.rows._replace(random=None), random_slopes=None)
        (design,) = self.design.restrict(self.rows, slopes, intercept=True).map(lambda block: block.X)
        return replace(self, rows=self.rows._replace(random=design), random_slopes=slopes)

    def with_residuals_of(self, single: Start) -> "Problem":
        """The problem whose thresholds of rare columns allow for the tails of a single regression's residuals."""
        if self.columns.carriers is None:
            return self
        scores = np.hstack([part.terms.scores[0] for part in self.starting_task(1).expectations(single)])
        factors = skewed_factors(self.columns.carriers, scores[self.rows.row_weights > 0], self.strength)
        return replace(self, skewed_factors=factors)

    @cached_property
    def users_structure(self) -> Structure:
        """A column with a random slope keeps its mean slope unpenalised. The subjects' slopes would absorb it."""
        structure, slopes = self.options.structure, self.random_slopes
        if slopes is None or not slopes.size:
            return structure
        factors = np.ones(structure.n_columns) if structure.factors is None else structure.factors.copy()
        factors[slopes] = np.where(np.isinf(factors[slopes]), np.inf, 0)
        return structure._replace(factors=factors)

    def structure(self, n_components: int) -> Structure:
        """The user's structure, with the thresholds of rare columns raised. A group's shared one is left as it is."""
        structure, carriers = self.users_structure, self.columns.carriers
        if self.tied is not None:
            shared = np.zeros(structure.n_columns, dtype=bool) if structure.shared is None else structure.shared.copy()
            shared[self.tied] = True
            structure = structure._replace(shared=shared)
        if carriers is None:
            return structure
        factors = np.ones(carriers.size)
        if n_components > 1 and not structure.symmetric:
            factors = mixture_factors(carriers, n_components, self.strength)
            if structure.shared is not None:
                factors[structure.shared] = 1
        if self.skewed_factors is not None:
            factors = np.maximum(factors, self.skewed_factors)
        if structure.groups is not None:
            factors[np.bincount(structure.groups)[structure.groups] > 1] = 1
        return structure._replace(factors=factors if structure.factors is None else factors * structure.factors)

    def task(self, n_components: int) -> Task:
        """The self-tuned sparse fit, or with no penalty plain maximum likelihood."""
        layout = Layout.of(self.structure(n_components), n_components, self.strength or None)
        form = Concave() if self.options.penalised else Convex()
        exact, frequencies = self.family.is_quadratic(self.rows), self.options.frequency_weights
        model = RegressionMixture(n_components, layout, self._noise, exact, form, frequencies=frequencies)
        if self.random_slopes is not None:
            # The subjects' effects are told from overdispersion only if the density has both.
            model = replace(model, widened=True, restricted=self.options.penalised)
        return Task(self.design, self._rows_with_background if self.options.has_background else self.rows, model)

    def final_task(self, n_components: int, background: Background | None) -> Task:
        """The task with the given background. With none, the rows that are extreme in themselves are left out."""
        rows = self.rows.without(self.extreme) if background is None else background.added_to(self.family, self.rows)
        return replace(self.task(n_components), rows=rows)

    def starting_task(self, n_components: int) -> Task:
        """The task of the starts, in which overdispersion widens the density of counts.

        A row of high leverage would draw a start onto itself before the background could take it, so it is left out.
        """
        task = self.task(n_components)
        rows = (task.rows if self.starts_have_background else self.rows).without(self.left_out)
        return Task(self.design, rows, replace(task.model, widened=True))

    def empty_start(self) -> Start:
        """One component with no slopes, on the columns that are in from the first step."""
        columns = np.arange(0 if self.options.penalised else self.design.shape[1])
        coef, noise_std = np.zeros((1, columns.size + 1)), 1.0
        coef[0, 0] = self.background.center
        if self._noise is not None and self.family.has_noise:
            noise_std = max(self._spread(about_mean=False), self._noise.floor)
        elif self._noise is not None:
            deviances = self.family.deviance(coef[:, :1] + self.rows.row_offsets, 1.0, self.rows)[0]
            noise_std = math.sqrt(np.average(deviances, weights=self.rows.without(self.extreme).weights)) or 1.0
        parameters = Parameters(coef, np.array([noise_std]), np.ones(1), self.family)
        if self.random_slopes is None:
            return Start(columns, parameters)
        root = first_root(self.random_slopes.size + 1, parameters.units[0])
        return Start(columns, parameters._replace(random_root=root)).on(np.union1d(columns, self.random_slopes))

    @cached_property
    def _rows_with_background(self) -> Block:
        return self.background.added_to(self.family, self.rows)

    @cached_property
    def _noise(self) -> NoiseRule | None:
        """The overdispersion of counts is no parameter of their density, and matters only to a penalty."""
        family, penalised = self.family, self.options.penalised
        if not (family.can_disperse(self.rows) and (family.has_noise or penalised)):
            return None
        equal = family.has_noise and (self.options.equal_noise or family.free_scale)
        return NoiseRule(family.least_noise(self.background.spread), equal, corrected=penalised)

    def _spread(self, about_mean: bool) -> float:
        """The root mean square of the linked y about its mean or its median, without the extreme rows."""
        deviations = self.family.linked(self.rows) - self.rows.row_offsets - self.background.center
        mean, variance = mean_and_variance(deviations, self.rows.without(self.extreme).weights)
        return math.sqrt(variance + (0 if about_mean else mean**2)) or self.background.spread
