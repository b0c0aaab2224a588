"""A whole clustering: read the table, search a sample of it for a partition, run EM from there, describe the result."""

import logging
import math

import numpy as np

from regem.arrays import Array
from regem.clustering import corroboration
from regem.clustering.calibration import reliability
from regem.clustering.counts import CountSummary, summarize_counts
from regem.clustering.covariances import spreads_differ
from regem.clustering.density import Clusters
from regem.clustering.fitted import FittedClusters, first_equal
from regem.clustering.groupings import MOST_CLUSTERS, Finding, find_clusters, finer_grouping, other_grouping
from regem.clustering.mixture import Mixture, in_order
from regem.clustering.options import OWN_COVARIANCES, ClusterOptions
from regem.clustering.pictures import shares_a_unit
from regem.clustering.sample import Sample, average_groups, draw_sample, replicate_codes
from regem.clustering.search import ClusterSearch, Partition
from regem.clustering.start import complete_start, has_one_variance
from regem.clustering.table import ClusterTable, read_table
from regem.clustering.task import ClusterSolution, ClusterTask
from regem.data.block import Block
from regem.data.storage import Storage
from regem.engine.evidence import Weighting
from regem.engine.fitted import History

logger = logging.getLogger(__name__)


def fit_clusters(
    storage: Storage, given: Block, options: ClusterOptions, responsibilities: Array | None
) -> FittedClusters:
    """Fit from a cold start, or from `responsibilities` (n, K). `given` holds the weights, groups and covariates."""
    table, self_tuned = read_table(storage, given, options), options.strength is None

    # The search draws from one fixed stream of random numbers, so that a table has one answer.
    rng = np.random.default_rng(0)
    sample = draw_sample(table, options.standardize is not True, options.weighting is not Weighting.RELATIVE, rng)
    own_units = _has_own_units(table, sample, options.standardize)
    if given.groups is None:
        units = replicate_codes(sample, max(MOST_CLUSTERS, 2 * (options.n_clusters or 0))) if self_tuned else None
        rows_each = 1 if units is None else units.size / (units.max() + 1)
    else:
        units, rows_each = np.unique(given.groups[sample.rows], return_inverse=True)[1], 1
    searched = sample if units is None else average_groups(sample, units)
    search = ClusterSearch(searched, options.n_clusters or MOST_CLUSTERS, own_units, options.n_starts, rng)
    finding, rivals = Finding(None, []), list[Array]()
    if responsibilities is None:
        finding = find_clusters(search, options.n_clusters)
        labellings = finding.starts(len(searched.values), always_rivals=bool(options.categories))
        n_clusters = options.n_clusters or labellings[0].max() + 1
        responsibilities, *rivals = np.zeros((len(labellings), storage.shape[0], n_clusters))
        for shares, labels in zip([responsibilities, *rivals], labellings, strict=True):
            shares[sample.rows, labels if units is None else labels[units]] = 1

    price = corroboration.column_price(search, finding.partition, responsibilities.shape[1], storage.shape[1])
    strength = math.sqrt(price * rows_each / table.rows.total_weight) if options.strength is None else options.strength
    starts = [complete_start(sample, responsibilities, table.numeric, options.n_factors, strength)]
    n_factors = starts[0].factor_scores.shape[1]
    if options.categories:  # Their own likelihood judges categories better than the pictures do.
        starts += [complete_start(sample, rival, table.numeric, n_factors, strength) for rival in rivals]
    logger.info("Starting from %d clusters and %d shared factors.", responsibilities.shape[1], n_factors)

    is_plain = own_units and finding.partition is not None and not n_factors and not table.categories.columns.size
    is_spherical = options.covariance_type is None and is_plain and has_one_variance(sample, responsibilities)
    covariance_type = options.covariance_type or ("spherical" if is_spherical else "diag")
    task = ClusterTask.of(table, sample, options, strength, covariance_type == "spherical", own_units)
    solution = task.fit(starts)
    if self_tuned and not corroboration.is_credible(search, finding.partition, solution.clusters.effect_sizes, price):
        logger.info("No column tells the clusters apart better than chance would.")
        solution = task.without_selection().fit(starts[:1])
    if covariance_type in OWN_COVARIANCES:
        found = task.with_own_covariances(solution, rivals, covariance_type == "full", forced=True)
        solution, covariance_type = (solution, "diag") if found is None else (found[0], covariance_type)
    elif options.covariance_type is None and options.n_factors is None and not table.covariates.size:
        own = _better_covariances(
            task, sample, solution, [responsibilities, *rivals], finding.partition if units is None else None
        )
        solution, covariance_type = own or (solution, covariance_type)

    clusters, design = in_order(solution.clusters), task.design
    mixture = Mixture(
        clusters._replace(effects=clusters.effects / table.covariate_ranges[:, None]),
        table.categories,
        design.center,
        design.scale,
        table.covariate_means,
        options.robust,
    )
    terms = mixture.log_densities(design, table.covariates, table.depths)
    if self_tuned:
        log_joint = terms[:-1, sample.rows] + np.log(clusters.weights)[:, None]
        mixture = mixture._replace(reliability=reliability(clusters, sample, log_joint))
    assignment = mixture.assign(terms, options.weighting.rescaled(given), table.depths)
    labels, gains = assignment.probabilities.argmax(axis=1), clusters.effect_sizes[table.reading.first_columns()] ** 2
    looks_further = finding.partition is not None and gains.any() and units is None
    finding = finding.after_em(labels[sample.rows]) if units is None else finding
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


def _has_own_units(table: ClusterTable, sample: Sample, standardize: bool | None) -> bool:
    if standardize is not None:
        return not standardize
    return table.depths is not None or (not table.reading.categories and shares_a_unit(sample))


def _better_covariances(
    task: ClusterTask, sample: Sample, shared: ClusterSolution, starts: list[Array], partition: Partition | None
) -> tuple[ClusterSolution, str] | None:
    """The fit with a covariance for each cluster that BIC prefers to the shared one, if any, and the name of its kind.

    A cluster with a wide covariance of its own gains likelihood by taking the long tails of the others. That is no
    reason to give up clusters with valleys between them for ones with none.
    """
    markers = sample.values[:, (shared.clusters.effect_sizes * task.model.floor)[sample.columns] > 0]
    best, best_gain = None, 0.0
    for name in OWN_COVARIANCES:
        if spreads_differ(markers, starts[0][sample.rows], name == "full"):
            found = task.with_own_covariances(shared, starts[1:], name == "full", forced=False)
            if found is None or found[1] <= best_gain:
                continue
            if partition is None or partition.keeps_valleys(task.labels(found[0])[sample.rows]):
                best, best_gain = (found[0], name), found[1]
    return best


def _count_summary(
    storage: Storage, given: Block, table: ClusterTable, clusters: Clusters, labels: Array
) -> CountSummary | None:
    if table.reading.depth is None or table.depths is None:
        return None
    originals = first_equal(clusters.means)
    members = (originals[labels, None] == originals) * (given.row_weights * (table.depths > 0))[:, None]
    return summarize_counts(storage, table.reading.depth, table.depths, members)
