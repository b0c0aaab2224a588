"""A whole clustering: read the table, search a sample of it for a partition, run EM from there, describe the result."""

import logging
import math

import numpy as np

from regem.arrays import Array
from regem.clustering import corroboration
from regem.clustering.calibration import reliability
from regem.clustering.counts import CountSummary, summarize_counts
from regem.clustering.density import Clusters
from regem.clustering.fitted import FittedClusters, first_equal
from regem.clustering.groupings import MOST_CLUSTERS, Finding, find_clusters, finer_grouping, other_grouping
from regem.clustering.mixture import Mixture, in_order
from regem.clustering.options import OWN_COVARIANCES, ClusterOptions
from regem.clustering.pictures import shares_a_unit
from regem.clustering.sample import Sample, average_groups, draw_sample
from regem.clustering.search import Search
from regem.clustering.start import complete_start, has_one_variance
from regem.clustering.table import Table, read_table
from regem.clustering.task import ClusterTask, Solution
from regem.data.block import Block
from regem.data.storage import Storage
from regem.engine.evidence import Weighting
from regem.engine.fitted import History

logger = logging.getLogger(__name__)


def fit_clusters(storage: Storage, given: Block, options: ClusterOptions, memberships: Array | None) -> FittedClusters:
    """Fit from a cold start, or from `memberships` (n, K). `given` holds the weights, groups and covariates."""
    table, self_tuned = read_table(storage, given, options), options.strength is None

    # The search draws from one fixed stream of random numbers, so that a table has one answer.
    rng = np.random.default_rng(0)
    sample = draw_sample(table, options.standardize is not True, options.weighting is not Weighting.RELATIVE, rng)
    own_units = _has_own_units(table, sample, options.standardize)
    units = np.unique(given.groups[sample.rows], return_inverse=True)[1] if given.groups is not None else None
    searched = sample if units is None else average_groups(sample, units)
    search = Search(searched, options.n_clusters or MOST_CLUSTERS, own_units, options.n_starts, rng)
    finding, rivals = Finding(None, []), list[Array]()
    if memberships is None:
        finding = find_clusters(search, options.n_clusters)
        labellings = finding.starts(len(searched.values), always_rivals=bool(options.categories))
        n_clusters = options.n_clusters or labellings[0].max() + 1
        memberships, *rivals = np.zeros((len(labellings), storage.shape[0], n_clusters))
        for shares, labels in zip([memberships, *rivals], labellings, strict=True):
            shares[sample.rows, labels if units is None else labels[units]] = 1

    price = corroboration.column_price(search, finding.partition, memberships.shape[1], storage.shape[1])
    strength = math.sqrt(price / table.rows.total_weight) if options.strength is None else options.strength
    starts = [complete_start(sample, memberships, table.numeric, options.n_factors, strength)]
    n_factors = starts[0].factor_scores.shape[1]
    if options.categories:  # Their own likelihood judges categories better than the pictures do.
        starts += [complete_start(sample, rival, table.numeric, n_factors, strength) for rival in rivals]
    logger.info("Starting from %d clusters and %d shared factors.", memberships.shape[1], n_factors)

    is_plain = own_units and finding.partition is not None and not n_factors and not table.categories.columns.size
    is_spherical = options.covariance_type is None and is_plain and has_one_variance(sample, memberships)
    covariance_type = options.covariance_type or ("spherical" if is_spherical else "diag")
    task = ClusterTask.of(table, sample, options, strength, covariance_type == "spherical", own_units)
    solution = task.fit(starts)
    if self_tuned and not corroboration.is_credible(search, finding.partition, solution.clusters.effect_sizes, price):
        logger.info("No column tells the clusters apart better than chance would.")
        solution = task.without_selection().fit(starts[:1])
    solution, covariance_type = _with_covariances(task, solution, rivals, options, covariance_type)

    clusters, design = in_order(solution.clusters), task.design
    mixture = Mixture(
        clusters._replace(effects=clusters.effects / table.covariate_ranges[:, None]),
        table.categories,
        design.center,
        design.scale,
        table.covariate_means,
        options.robust,
    )
    terms = mixture.log_densities(design.storage, design.has_holes, table.covariates, table.depths)
    if self_tuned:
        log_joint = terms[:-1, sample.rows] + np.log(clusters.weights)[:, None]
        mixture = mixture._replace(reliability=reliability(clusters, sample, log_joint))
    assignment = mixture.assign(terms, options.weighting.rescaled(given), table.depths)
    labels, gains = assignment.probabilities.argmax(axis=1), clusters.effect_sizes[table.reading.first_columns()] ** 2
    looks_further = finding.partition is not None and gains.any() and units is None
    return FittedClusters(
        weights=clusters.weights,
        originals=first_equal(clusters.means),
        support=gains > 0,
        labels=labels,
        outliers=assignment.outlying > 0.5,
        log_likelihood=assignment.log_likelihood,
        history=History(solution.run.stop, np.array(solution.run.strengths), np.array(solution.run.log_likelihoods)),
        selection=None if options.n_clusters else finding.table(searched, storage.shape[1]),
        tally=table.tally,
        reading=table.reading,
        mixture=mixture,
        importances=gains / gains.sum() if gains.any() else gains,
        missing=table.missing,
        strength=strength,
        standardized=not own_units,
        covariance_type=covariance_type,
        covariate_levels=options.covariate_levels,
        shrunk=math.isinf(options.concavity),
        weighting=options.weighting,
        count_summary=_count_summary(storage, given, table, clusters, labels),
        finer=finer_grouping(search, table, labels) if looks_further and not options.n_clusters else None,
        other=other_grouping(search, table, labels) if looks_further else None,
    )


def _has_own_units(table: Table, sample: Sample, standardize: bool | None) -> bool:
    if standardize is not None:
        return not standardize
    return table.depths is not None or (not table.reading.categories and shares_a_unit(sample))


def _with_covariances(
    task: ClusterTask, shared: Solution, rivals: list[Array], options: ClusterOptions, covariance_type: str
) -> tuple[Solution, str]:
    """The fit with the covariances that were asked for, or else with those that BIC prefers, and their name."""
    if covariance_type in OWN_COVARIANCES:
        found = task.with_own_covariances(shared, rivals, covariance_type == "full", forced=True)
        return (shared, "diag") if found is None else (found[0], covariance_type)
    fits = {covariance_type: (shared, 0.0)}
    if options.covariance_type is None and options.n_factors is None and not task.model.n_covariates:
        tried = {name: task.with_own_covariances(shared, rivals, name == "full", False) for name in OWN_COVARIANCES}
        fits |= {name: found for name, found in tried.items() if found is not None}
    best = max(fits, key=lambda name: fits[name][1])
    return fits[best][0], best


def _count_summary(
    storage: Storage, given: Block, table: Table, clusters: Clusters, labels: Array
) -> CountSummary | None:
    if table.reading.depth is None or table.depths is None:
        return None
    originals = first_equal(clusters.means)
    members = (originals[labels, None] == originals) * (given.row_weights * (table.depths > 0))[:, None]
    return summarize_counts(storage, table.reading.depth, table.depths, members)
