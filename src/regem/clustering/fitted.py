"""A fitted clustering: what it says of rows and of columns, and rows drawn from it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.clustering.counts import CountSummary, depth_covariates
from regem.clustering.mixture import Assignment, Mixture
from regem.clustering.options import Levels
from regem.clustering.table import Reading
from regem.data.block import Block
from regem.data.design import Design
from regem.data.moments import require_finite
from regem.data.storage import Storage
from regem.engine.evidence import Weighting
from regem.engine.fitted import Fitted


class Grouping(NamedTuple):
    """Another partition of the training rows that is also real."""

    labels: Array  # (n,) from 0
    markers: Array  # the few columns of X that show it best, best first


class Markers(NamedTuple):
    """The columns that set one cluster apart from the others, best first. For a category, it is one of its levels."""

    columns: Array  # positions in X
    level: Array  # of a category, and otherwise None
    inside: Array  # the cluster's mean, or the share of its rows that have the level
    outside: Array  # the same of the other rows
    contrast: Array  # the difference in standard deviations within a cluster; of counts, on the model's log scale
    log2_fold_change: Array | None = None  # of counts, at equal depth
    detected_inside: Array | None = None  # of counts, the share of rows above 0
    detected_outside: Array | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedClusters(Fitted):
    """A finished clustering.

    Attributes
    ----------
    reading : Reading
        How X becomes the model's columns.
    mixture : Mixture
        The distribution of those columns.
    importances : (p,)
        Each column's share of the likelihood that the clusters gain.
    missing : (p,)
        Each column's share of missing values in the training rows.
    strength, standardized, covariance_type
        What the options came to.
    covariate_levels : dict
        The known covariates whose effects were estimated.
    shrunk : bool
        Whether a convex penalty shrinks the clusters' means together.
    weighting : Weighting
        How the weights of rows are read.
    count_summary : CountSummary or None
        If X holds counts, what each cluster's rows hold.
    finer, other : Grouping or None
        A split of some clusters into smaller ones, and a grouping that is unrelated to the clusters.
    """

    reading: Reading
    mixture: Mixture
    importances: Array
    missing: Array
    strength: float
    standardized: bool
    covariance_type: str
    covariate_levels: Levels
    shrunk: bool = False
    weighting: Weighting = Weighting.RELATIVE
    count_summary: CountSummary | None = None
    finer: Grouping | None = None
    other: Grouping | None = None

    def assign(self, storage: Storage, rows: Block) -> Assignment:
        """What the model says of the rows of X, in which each category is given by its codes."""
        has_missing, rows, depths = require_finite(storage, allow_nan=True), self.weighting.rescaled(rows), None
        if self.reading.depth is not None:
            storage, depths = self.reading.depth.read(storage)
            rows = rows._replace(covariates=np.c_[rows.covariates, depth_covariates(depths)])
        assert rows.covariates is not None
        design = Design(self.reading.expanded(storage), self.mixture.center, self.mixture.scale, has_missing)
        terms = self.mixture.log_densities(design, rows.covariates, depths)
        return self.mixture.assign(terms, rows, depths)

    def draw(self, n_rows: int, covariates: Array | None, rng: np.random.Generator) -> tuple[Array, Array]:
        """Rows of X and their clusters. Categories come as codes, and counts at the typical depth."""
        mixture, categories = self.mixture, self.mixture.categories
        labels = rng.choice(self.n_components, n_rows, p=self.weights)
        centred = np.zeros((n_rows, len(mixture.covariate_means)))
        if covariates is not None:
            centred[:, : self.n_covariates] = covariates - mixture.covariate_means[: self.n_covariates]
        values = mixture.draw(labels, centred, rng)
        X = values[:, self.reading.first_columns()]
        binary = categories.columns[categories.widths == 1]
        X[:, self.reading.owners[binary]] = rng.random((n_rows, len(binary))) < values[:, binary]
        for column in self.reading.categories:
            shares = np.maximum(self.level_probabilities(column), 0).cumsum(axis=1)[labels]
            X[:, column] = (rng.random((n_rows, 1)) * shares[:, -1:] > shares).sum(axis=1)
        if self.reading.depth is not None:
            X = np.round(np.expm1(np.maximum(X, 0)))
            X = np.log1p(X) if self.reading.depth.logged else X
        return X, labels

    @property
    def n_covariates(self) -> int:
        """The number of terms of the known covariates, which come before those of the depth."""
        return sum(1 if levels is None else len(levels) - 1 for levels in self.covariate_levels.values())

    @property
    def means(self) -> Array:
        """What each cluster's rows average, of shape (K, p). A category has no mean, and gets NaN."""
        if self.count_summary is not None:
            return self.count_summary.means
        means = self.mixture.means[:, self.reading.first_columns()]
        means[:, list(self.reading.categories)] = np.nan
        return means

    def level_probabilities(self, column: int) -> Array:
        """Of a category, in each cluster: shape (K, number of levels)."""
        means = self.mixture.means[:, self.reading.owners == column]
        return (
            means if means.shape[1] > 1 else np.c_[1 - means, means][:, : len(self.reading.categories[column].levels)]
        )

    @property
    def contrasts(self) -> Array:
        """(K, the model's columns): a cluster's mean less the others', in standard deviations within a cluster."""
        differences = self.mixture.means - self._elsewhere @ self.mixture.means
        selected = self.support[self.reading.owners] & (self.mixture.within_std > 0)
        return np.divide(differences, self.mixture.within_std, out=np.zeros_like(differences), where=selected)

    def deviations(self, storage: Storage, covariates: Array, columns: Array) -> Array:
        """Some of the model's columns for the rows of X, less their means and the effects of covariates and depth."""
        mixture = self.mixture
        if self.reading.depth is not None:
            storage, depths = self.reading.depth.read(storage)
            covariates = np.c_[covariates, depth_covariates(depths)]
        effects = (covariates - mixture.covariate_means) @ (mixture.clusters.effects * mixture.scale)[:, columns]
        return self.reading.expanded(storage).take(None, columns) - self.weights @ mixture.means[:, columns] - effects

    def markers(self, cluster: int, most: int) -> Markers:
        """The selected columns in which a cluster differs most from the other rows.

        A count must be higher in the cluster. A category is shown by the level that is most typical of the cluster.
        """
        owners, categories, summary = self.reading.owners, self.reading.categories, self.count_summary
        contrasts, others, means = self.contrasts[cluster], self._elsewhere[cluster], self.mixture.means
        merit = np.where(np.bincount(owners)[owners] > 1, contrasts, np.abs(contrasts))
        if summary is not None:
            merit, means = contrasts * (summary.rates[cluster] > others @ summary.rates), summary.means
        order = np.argsort(-merit, kind="stable")[: np.count_nonzero(merit > 0)]
        best = order[np.sort(np.unique(owners[order], return_index=True)[1])][:most]
        found = Markers(
            owners[best], np.full(len(best), None), means[cluster, best], others @ means[:, best], contrasts[best]
        )
        for at, column in enumerate(found.columns):
            if column in categories:
                shares = self.level_probabilities(column)
                is_lower = categories[column].width == 1 and contrasts[best[at]] < 0
                level = best[at] - owners.searchsorted(column) if categories[column].width > 1 else int(not is_lower)
                found.level[at], found.contrast[at] = categories[column].levels[level], abs(contrasts[best[at]])
                found.inside[at], found.outside[at] = shares[cluster, level], others @ shares[:, level]
        if summary is None:
            return found
        rates, detected = summary.rates[:, best], summary.detected[:, best]
        # One count in a cluster of the mean size keeps the ratio finite where the other rows have none.
        one = self.n_components / self.labels.size
        return found._replace(
            log2_fold_change=np.log2((rates[cluster] + one) / (others @ rates + one)),
            detected_inside=detected[cluster],
            detected_outside=others @ detected,
        )

    def marker_table(self, names: Array, most: int) -> dict[str, Array]:
        """The `markers` of all clusters as the columns of one table."""
        lists = [self.markers(cluster, most) for cluster in range(self.n_components)]
        fields = {field: [getattr(own, field) for own in lists] for field in Markers._fields}
        table = {field: np.concatenate(parts) for field, parts in fields.items() if parts[0] is not None}
        if not self.reading.categories:
            del table["level"]
        clusters = np.repeat(np.arange(len(lists)), [len(own.columns) for own in lists])
        return {"cluster": clusters, "feature": names[table.pop("columns")], **table}

    @property
    def _elsewhere(self) -> Array:
        """(K, K): for each cluster, the weights with which the others make up the rest of the rows."""
        others = self.weights * (self.originals[:, None] != self.originals)
        return others / np.maximum(others.sum(axis=1, keepdims=True), 1e-300)


def first_equal(means: Array) -> Array:
    """For each cluster, the first one that has the same means."""
    return np.array([(means == own).all(axis=1).argmax() for own in means])
