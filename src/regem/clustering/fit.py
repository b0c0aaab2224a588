"""A whole fit of the sparse Gaussian mixture: a sample, the search for a start, and EM from there."""

import logging
import math
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.clustering.corroboration import is_corroborated
from regem.clustering.count import MOST_CLUSTERS, count_clusters
from regem.clustering.density import CONSTANT_VARIANCE
from regem.clustering.fitted import FittedClusters, Levels, Mixture, first_equal
from regem.clustering.model import SparseClusters, entry_price
from regem.clustering.search.memberships import complete_start, has_one_variance
from regem.clustering.search.sample import Sample, average_groups, draw_sample
from regem.clustering.search.screens import SearchOptions
from regem.clustering.search.search import Candidate, Search
from regem.clustering.search.views import shares_a_unit
from regem.clustering.task import ClusterTask
from regem.data.block import Block
from regem.data.design import Design
from regem.data.moments import column_moments
from regem.data.storage import Storage
from regem.engine.fitted import History
from regem.penalties.sparse import SparsePenalty

# Markers are seldom three times the threshold, so the usual concavity would shrink most: the default is nearly hard.
CONCAVITIES: dict[str | None, float] = {"auto": 1.2, "mcp": 3.0, "group": math.inf, "l1": math.inf, None: math.inf}
DEFAULT_STARTS = 5

logger = logging.getLogger(__name__)


class ClusterOptions(NamedTuple):
    """None leaves a choice to the data."""

    n_clusters: int | None
    concavity: float
    strength: float | None
    standardize: bool | None
    spherical: bool | None
    n_factors: int | None
    n_starts: int
    max_iter: int
    tol: float
    robust: bool
    covariate_levels: Levels


def fit_clusters(
    storage: Storage,
    given: Block,
    rows: Block,
    options: ClusterOptions,
    rng: np.random.Generator,
    memberships: Array | None,
) -> FittedClusters:
    """Fit from a cold start, or from `memberships` (n, K).

    `given` holds the user's weights, groups and covariates, and `rows` the same with the weights that the fit reads.
    """
    n_rows, n_columns = storage.shape
    if options.n_factors and options.n_factors >= min(n_rows, n_columns):
        raise ValueError(f"n_factors={options.n_factors} is too many for {n_rows} rows and {n_columns} columns.")
    if rows.groups is not None and rows.groups.max() + 1 < (options.n_clusters or 1):
        raise ValueError(
            f"groups has only {rows.groups.max() + 1} values, too few for n_components={options.n_clusters}."
        )
    moments = column_moments(storage, rows.weights)
    design = Design.standardized(storage, moments)
    _require_distinct_rows(design, np.flatnonzero(rows.row_weights), options.n_clusters or 1)
    rows, covariate_means, covariate_scales = _standardize_covariates(rows)
    sample = draw_sample(design, rows, options.standardize is not True, rng)
    own_units = shares_a_unit(sample) if options.standardize is None else not options.standardize

    candidate = selection = None
    if memberships is None:
        candidate, selection = _search(sample, rows.groups, n_columns, own_units, options, rng)
        memberships = np.zeros((n_rows, options.n_clusters or (1 if candidate is None else candidate.n_clusters)))
        memberships[sample.rows, 0 if candidate is None else candidate.labels] = 1
    n_factors = (0 if candidate is None else candidate.n_factors) if options.n_factors is None else options.n_factors
    spherical = options.spherical
    if spherical is None:
        spherical = own_units and candidate is not None and not n_factors and has_one_variance(sample, memberships)
    logger.info("Starting from %d clusters and %d shared factors.", memberships.shape[1], n_factors)

    price = entry_price(memberships.shape[1], n_columns) if candidate is None else candidate.price
    strength = math.sqrt(price / rows.total_weight) if options.strength is None else options.strength
    start = complete_start(sample, memberships, n_factors, strength, rng)
    design, model = _scaled_model(design, sample, own_units, spherical, options.robust)
    penalty = SparsePenalty(concavity=options.concavity)
    task = ClusterTask(design, rows, model, penalty, options.max_iter, options.tol * rows.total_weight)
    doubtful = candidate is not None and candidate.evidence <= 0 and options.strength is None
    clusters, run = task.fit(start, strength, price if doubtful else None)
    if candidate and options.strength is None and not is_corroborated(candidate, sample, clusters.effect_sizes > 0):
        clusters, run = task.fit(start, strength, math.inf)

    order, scale = np.argsort(-clusters.weights, kind="stable"), design.scale
    mixture = Mixture(
        clusters.weights[order],
        design.center + clusters.means[order] * scale,
        clusters.variances * scale**2,
        clusters.loadings * scale,
        clusters.effects * scale / covariate_scales[:, None],
        covariate_means,
        options.robust,
    )
    assignment = mixture.assign(storage, design.has_holes, given)
    gains = clusters.effect_sizes**2
    return FittedClusters(
        weights=mixture.weights,
        originals=first_equal(mixture.means),
        support=gains > 0,
        labels=assignment.probabilities.argmax(axis=1),
        outliers=assignment.outlying > 0.5,
        log_likelihood=assignment.log_likelihood,
        history=History(run.stop, np.array(run.strengths), np.array(run.log_likelihoods)),
        selection=selection,
        mixture=mixture,
        importances=gains / gains.sum() if gains.any() else gains,
        missing=moments.holes / n_rows,
        strength=strength,
        standardized=not own_units,
        covariance_type="spherical" if spherical else "diag",
        covariate_levels=options.covariate_levels,
        shrunk=math.isinf(options.concavity),
    )


def _require_distinct_rows(design: Design, rows: Array, n_clusters: int) -> None:
    """Refuse more clusters than distinct rows. The first rows nearly always settle it; otherwise all are compared."""
    probe = np.sqrt(np.arange(2, design.shape[1] + 2))[None] % 1 + 1 / np.pi
    marks = probe @ np.nan_to_num(design.take(rows[: 2 * n_clusters], None)).T
    if len(np.unique(marks.round(9))) < n_clusters:
        n_distinct = len(np.unique(design.multiply(probe)[0, rows].round(9)))
        if n_distinct < n_clusters:
            raise ValueError(f"X has only {n_distinct} distinct rows, too few for n_components={n_clusters}.")


def _standardize_covariates(rows: Block) -> tuple[Block, Array, Array]:
    assert rows.covariates is not None
    means = rows.row_weights @ rows.covariates / rows.total_weight
    scales = np.ptp(rows.covariates, axis=0)
    scales[scales == 0] = np.inf
    return rows._replace(covariates=(rows.covariates - means) / scales), means, scales


def _search(
    sample: Sample,
    groups: Array | None,
    n_columns: int,
    own_units: bool,
    options: ClusterOptions,
    rng: np.random.Generator,
) -> tuple[Candidate | None, dict[str, Array] | None]:
    most_clusters, doubt_units = options.n_clusters or MOST_CLUSTERS, options.standardize is None
    settings = SearchOptions(n_columns, most_clusters, own_units, doubt_units, options.n_factors != 0, options.n_starts)
    codes = None if groups is None else np.unique(groups[sample.rows], return_inverse=True)[1]
    search = Search(sample if codes is None else average_groups(sample, codes), settings, rng)
    candidate = selection = None
    if options.n_clusters is None:
        candidate, selection = count_clusters(search)
    elif options.n_clusters > 1:
        candidate = search.best(options.n_clusters)
    if candidate is not None and codes is not None:
        candidate = candidate._replace(labels=candidate.labels[codes])
    return candidate, selection


def _scaled_model(
    design: Design, sample: Sample, own_units: bool, spherical: bool, robust: bool
) -> tuple[Design, SparseClusters]:
    """The design in the sample's centres and spreads, which wild rows have not touched, and the model in its units."""
    varies = sample.spread > 0
    columns = sample.columns[varies]
    center, scale = design.center.copy(), design.scale.copy()
    center[columns], scale[columns] = sample.center[varies], sample.spread[varies]
    # A column that the sample says nothing of keeps its whole variance.
    floor = np.where(scale > 0, 1, CONSTANT_VARIANCE)
    floor[columns] = sample.floor[varies]
    units = (scale if own_units else np.sign(scale)) if spherical else None
    return Design(design.storage, center, scale, design.has_holes), SparseClusters(floor, units, robust)
