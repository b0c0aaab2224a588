"""The fitted distribution of the model's columns: it assigns rows to clusters, and draws rows."""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.clustering.categories import Categories
from regem.clustering.density import Clusters, Evaluation, evaluate, evaluate_block, observed_totals
from regem.data.block import Block
from regem.data.design import Design
from regem.engine.responsibilities import posterior, responsibilities


class Assignment(NamedTuple):
    """What a model says of n rows."""

    probabilities: Array  # (n, K)
    outlying: Array  # (n,) the probability that the row is an outlier
    log_likelihood: float
    total_weight: float


class Mixture(NamedTuple):
    """The distribution of the model's columns: `clusters` describes (x - center)/scale, at centred covariates."""

    clusters: Clusters
    categories: Categories
    center: Array
    scale: Array
    covariate_means: Array
    robust: bool  # whether a faint background takes the outliers
    reliability: float = 1.0  # what multiplies the log-odds, so that the probabilities are not too sure

    @property
    def means(self) -> Array:
        """Of the model's columns, in their own units: shape (K, p)."""
        return self.center + self.clusters.means * self.scale

    @property
    def within_std(self) -> Array:
        """Each column's standard deviation within a cluster, pooled over the clusters."""
        clusters, shares = self.clusters, self.clusters.means[:, self.categories.columns]
        variances = np.broadcast_to(
            clusters.variances + (clusters.loadings**2).sum(axis=1), clusters.means.shape
        ).copy()
        variances[:, self.categories.columns] = np.abs(shares * (1 - shares))
        return np.sqrt(clusters.weights @ variances) * self.scale

    def log_densities(self, design: Design, covariates: Array, depths: Array | None) -> Array:
        """Of shape (K + 1, n): under each cluster, and last as an outlier. A row with no counts gets 0 for all.

        The design has the mixture's `center` and `scale`.
        """
        log_scale = np.log(np.where(self.clusters.variances[0] > 0, self.scale, 1))[None]

        def densities(terms: Evaluation, observed: Array | None) -> Array:
            return np.vstack([terms.log_density, terms.background]) - observed_totals(log_scale, observed)

        def of_block(block: Block) -> Array:
            terms, entries = evaluate_block(self.clusters, self.categories, block)
            return densities(terms, entries.observed)

        covariates = covariates - self.covariate_means
        if design.has_missing:
            terms = np.hstack(list(design.stream(Block(covariates=covariates)).map(of_block)))
        else:
            terms = densities(evaluate(self.clusters, self.categories, design, None, covariates), None)
        return terms if depths is None else np.where(depths > 0, terms, 0)

    def assign(self, terms: Array, rows: Block, depths: Array | None) -> Assignment:
        """The last E-step, from the `log_densities`. A row with no counts is an outlier."""
        rows = rows._replace(background=terms[-1] if self.robust else None)
        log_density, log_prior = terms[:-1], np.log(self.clusters.weights)[:, None]
        outlying = np.maximum(posterior(log_density, log_prior, rows)[1], depths is not None and depths == 0)
        # The weights are scaled too, so that no label changes. A row that says nothing keeps them as they are.
        factors = np.where(np.ptp(log_density, axis=0) > 0, self.reliability, 1)
        tempered = rows._replace(background=terms[-1] * factors if self.robust else None)
        probabilities = posterior(log_density * factors, log_prior * factors, tempered)[0]
        log_likelihood = responsibilities(log_density, log_prior, rows).log_likelihood
        return Assignment(probabilities.T, outlying, log_likelihood, rows.total_weight)

    def draw(self, labels: Array, covariates: Array, rng: np.random.Generator) -> Array:
        """Rows x = μ_k + Bᵀc + Λᵀf + ε for centred covariates c. A categorical column gets its probability."""
        clusters = self.clusters
        own = np.minimum(labels, len(clusters.variances) - 1)
        values = clusters.means[labels] + covariates @ clusters.effects
        values += rng.standard_normal(values.shape) * np.sqrt(clusters.variances)[own]
        for k, loadings in enumerate(clusters.loadings):
            values[own == k] += rng.standard_normal((np.count_nonzero(own == k), len(loadings))) @ loadings
        return self.center + values * self.scale


def in_order(clusters: Clusters) -> Clusters:
    """The largest cluster first, and of equal ones that with the lower mean in the best marker."""
    weights = clusters.weights.round(9).clip(1e-12)
    order = np.lexsort((clusters.means[:, clusters.effect_sizes.round(6).argmax()], -weights))
    own = order if len(clusters.variances) > 1 else [0]
    return clusters._replace(
        weights=weights[order] / weights.sum(),
        means=clusters.means[order],
        loadings=clusters.loadings[own],
        variances=clusters.variances[own],
    )
