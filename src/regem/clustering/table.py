"""From X as it is given to the columns that the model reads: logged counts, and 0/1 columns for categories."""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.clustering.categories import Categories
from regem.clustering.counts import Depth, depth_covariates, recognize_counts, totals
from regem.clustering.options import OWN_COVARIANCES, Category, ClusterOptions
from regem.data.block import Block
from regem.data.categories import indicators
from regem.data.design import Design
from regem.data.moments import Moments, column_moments
from regem.data.storage import DenseStorage, Storage
from regem.engine.tally import Tally
from regem.errors import Argument, InputError, Setting


class Reading(NamedTuple):
    """How the columns of X are read."""

    n_columns: int
    categories: dict[int, Category]  # by position in X
    depth: Depth | None  # if X holds counts

    @property
    def owners(self) -> Array:
        """For each of the model's columns, the column of X that it comes from."""
        widths = np.ones(self.n_columns, dtype=np.intp)
        widths[list(self.categories)] = [category.width for category in self.categories.values()]
        return np.repeat(np.arange(self.n_columns), widths)

    def first_columns(self) -> Array:
        """For each column of X, the first of the model's columns that come from it."""
        return np.searchsorted(self.owners, np.arange(self.n_columns))

    def expanded(self, storage: Storage) -> Storage:
        """X with 0/1 columns in the place of each category."""
        if not self.categories:
            return storage
        codes, first = storage.take(None, None), self.first_columns()
        table = codes[:, self.owners]
        for column, category in self.categories.items():
            if category.width > 1:
                own = slice(first[column], first[column] + category.width)
                table[:, own] = indicators(codes[:, column], category.width, reference=False)
        return DenseStorage(table)

    def categorical(self, moments: Moments) -> Categories:
        """The model's categorical columns: those of the categories, and any of 0 and 1, in which x² = x."""
        owners, mean = self.owners, moments.mean
        is_binary = (moments.std > 0) & np.isclose(moments.std**2, mean - mean**2, rtol=1e-9, atol=0)
        columns = np.flatnonzero(is_binary | np.isin(owners, list(self.categories)))
        ordered = [at for at, category in self.categories.items() if category.ordered and category.width > 1]
        return Categories(columns, owners[columns], np.isin(owners[columns], ordered))


class ClusterTable(NamedTuple):
    """The training data as the model reads it."""

    reading: Reading
    design: Design  # numeric columns are standardised, and categorical ones left as 0 and 1
    categories: Categories
    rows: Block  # with the weights that count as evidence, and the covariates of the depth after the known ones
    missing: Array  # (p,) each column of X's share of missing values
    depths: Array | None  # (n,) if X holds counts
    tally: Tally

    @property
    def numeric(self) -> Array:
        """A mask of the model's columns that are neither constant nor categorical."""
        return (self.design.scale > 0) & ~np.isin(np.arange(self.design.shape[1]), self.categories.columns)

    @property
    def covariates(self) -> Array:
        assert self.rows.covariates is not None
        return self.rows.covariates

    @property
    def covariate_means(self) -> Array:
        return self.rows.row_weights @ self.covariates / self.rows.total_weight

    @property
    def covariate_ranges(self) -> Array:
        """Infinite for a constant covariate, which then has no effect."""
        ranges = np.ptp(self.covariates, axis=0)
        return np.where(ranges > 0, ranges, np.inf)


def read_table(storage: Storage, given: Block, options: ClusterOptions) -> ClusterTable:
    """Decide how X is read, and refuse options that it cannot meet."""
    moments, rows = column_moments(storage, given.weights), options.weighting.evidence(storage, given)
    tally = Tally.of(given, rows, options.weighting)
    missing, depth, depths = moments.n_missing / storage.shape[0], None, None
    if options.counts and options.categories:
        raise InputError(Setting("counts", True), " needs numbers in every column of ", Argument("X"), ".")
    if not options.categories and (logged := recognize_counts(storage, moments, options.counts)) is not None:
        row_totals = totals(storage, logged)
        depth = Depth(logged, float(np.median(row_totals[row_totals > 0])) if row_totals.any() else 1.0)
        storage, depths = depth.normalized(storage, row_totals)
        rows = rows._replace(covariates=np.c_[given.covariates, depth_covariates(depths)])
        rows = rows.without((depths == 0) & depths.any())
    reading = Reading(storage.shape[1], options.categories, depth)
    storage = reading.expanded(storage)
    if depth is not None or options.categories or rows.weights is not given.weights:
        moments = column_moments(storage, rows.weights)
    # The effect of a covariate is a shift, which a probability cannot take. The 0/1 columns are then read as numbers.
    categories = Categories.none() if _has_covariates(rows) else reading.categorical(moments)
    center, scale = moments.mean.copy(), moments.std.copy()
    center[categories.columns], scale[categories.columns] = 0, 1
    design = Design(storage, center, scale, bool(moments.n_missing.any()))
    _check_options(design, rows, options)
    return ClusterTable(reading, design, categories, rows, missing, depths, tally)


def _has_covariates(rows: Block) -> bool:
    return rows.covariates is not None and rows.covariates.size > 0


def _check_options(design: Design, rows: Block, options: ClusterOptions) -> None:
    n_clusters = options.n_clusters or 1
    asked = Setting("n_components", n_clusters)
    if options.n_factors and options.n_factors >= min(design.shape):
        too_many = f" is too many for {design.shape[0]} rows and {design.shape[1]} columns."
        raise InputError(Setting("n_factors", options.n_factors), too_many)
    if rows.groups is not None and rows.groups.max() + 1 < n_clusters:
        raise InputError(Argument("groups"), f" has only {rows.groups.max() + 1} values, too few for ", asked, ".")
    if options.covariance_type in OWN_COVARIANCES and _has_covariates(rows):
        setting = Setting("covariance_type", options.covariance_type)
        raise InputError(setting, " cannot be combined with counts or with ", Argument("covariates"), ".")
    # The first rows nearly always show that there are enough distinct ones. Otherwise all are compared.
    used, probe = np.flatnonzero(rows.row_weights), np.sqrt(np.arange(2, design.shape[1] + 2))[None] % 1 + 1 / np.pi
    if len(np.unique((probe @ np.nan_to_num(design.take(used[: 2 * n_clusters], None)).T).round(9))) < n_clusters:
        n_distinct = len(np.unique(design.multiply(probe)[0, used].round(9)))
        if n_distinct < n_clusters:
            raise InputError(Argument("X"), f" has only {n_distinct} distinct rows, too few for ", asked, ".")
