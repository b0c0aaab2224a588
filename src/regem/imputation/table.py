"""The covariate model in a table's own units: learning it from a table, and applying it to new rows."""

from typing import NamedTuple

import numpy as np

from regem.arrays import Array
from regem.data.block import Block, Source
from regem.data.design import Design
from regem.data.storage import DenseStorage, SparseStorage, Storage
from regem.imputation.design import evidence_for, fill
from regem.imputation.learning import learn_covariates
from regem.imputation.model import (
    CovariateModel,
    combination_moments,
    condition,
    filled_variances,
    independent_columns,
    stretched,
)
from regem.imputation.subjects import Pooling

COVARIATE_MODELS = ("auto", "correlated", "independent")
# The model is learned from a sample of rows: of this many entries or this share of the table, whichever is more.
SAMPLE_ENTRIES = 2**22
SAMPLE_SHARE = 0.05
LEAST_SAMPLE_ROWS = 500
MOST_SAMPLE_ROWS = 5000
# The model is only an approximation, so its error is taken as this many times what sampling alone would give.
CAUTION = 2.0
# Imputation lowers a column's variance, so that its slope would need more evidence to enter. The column is therefore
# stretched back to this standard deviation.
LEAST_SPREAD = 0.85
# It is stretched at most this many times, since a slope that rests on a handful of rows adds noise to all the others.
MOST_STRETCH = 2.0


class Covariates(NamedTuple):
    """Each column's mean, standard deviation and missing share in training, and the model of the standardised ones.

    If the rows had missing entries and came in subjects, `correlations` is each column's intraclass correlation.
    """

    center: Array
    scale: Array
    missing: Array
    model: CovariateModel
    correlations: Array | None = None

    @classmethod
    def learn(cls, design: Design, n_missing: Array, usable: Array, kind: str) -> "Covariates":
        """Learn one of the `COVARIATE_MODELS` from the `usable` rows. `n_missing` counts each column's NaN."""
        n_rows, n_columns = design.shape
        too_sparse = isinstance(design.storage, SparseStorage) and n_rows * n_columns > SAMPLE_ENTRIES
        if too_sparse and design.has_missing and kind == "correlated":
            raise ValueError(
                f"covariate_model='correlated' would make a sparse matrix of over {SAMPLE_ENTRIES:,} entries dense. "
                "Pass covariate_model='independent', or X as a NumPy array."
            )
        if too_sparse or kind == "independent" or (kind == "auto" and not design.has_missing):
            return cls(design.center, design.scale, n_missing / n_rows, independent_columns(n_columns))
        rows = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(usable))[: _sample_rows(n_rows, n_columns)])
        model = learn_covariates(design.take(rows, None).astype(np.float32))
        return cls(design.center, design.scale, n_missing / n_rows, model)

    def filled(self, storage: Storage, subjects: Array | None = None) -> Design:
        """The training table's design, with its missing entries imputed and its narrowed columns stretched.

        A column's imputation variance is inflated in proportion to the number of rows that lack it, over the number
        from which the model learned it. The model's error is the same in all of them, and does not average out.
        """
        spreads = np.sqrt(filled_variances(self.model, self.missing))
        stretches = LEAST_SPREAD / np.clip(spreads, LEAST_SPREAD / MOST_STRETCH, LEAST_SPREAD)
        design = Design(storage, self.center, self.scale / stretches, bool(self.missing.any()))
        n_rows = storage.shape[0]
        n_observed = _sample_rows(n_rows, self.missing.size) * (1 - self.missing)
        learned = self.model.factors.loadings.any(axis=1) | (self.model.neighbours.members[:, 1:] >= 0).any(axis=1)
        ratios = CAUTION * learned * n_rows * self.missing / np.maximum(n_observed, 1)
        pooling = (
            None if subjects is None or self.correlations is None else Pooling(subjects, self.correlations, stretches)
        )
        return fill(design, stretched(self.model, stretches), np.maximum(ratios, 1), pooling)

    def products(self, storage: Storage, slopes: Array, subjects: Array | None = None) -> tuple[Array, Array]:
        """The means and variances (K, n) of ⟨x, β_k⟩ for `slopes` (K, p), given a row's and its subject's entries."""
        columns, model = np.flatnonzero(slopes.any(axis=0)), self.model
        coef = slopes[:, columns] * self.scale[columns]
        if subjects is not None and self.correlations is not None and columns.size:
            blocks = self._read(storage, columns).map(lambda block: condition(model, block.X, columns))
            pooling = Pooling(subjects, self.correlations, np.ones(self.scale.size))
            mean, variance = map(np.concatenate, zip(*blocks, strict=True))
            mean, variance = pooling.applied(mean, variance, columns)
            return coef @ mean.T + (slopes @ self.center)[:, None], coef**2 @ variance.T
        parts = self._read(storage, columns).map(lambda block: combination_moments(model, block.X, columns, coef))
        means, variances = zip(*parts, strict=True)
        return np.hstack(means) + (slopes @ self.center)[:, None], np.hstack(variances)

    def impute(self, storage: Storage) -> Array:
        """A float64 copy of X with conditional means for its missing entries."""
        if not isinstance(storage, DenseStorage) and storage.shape[0] * storage.shape[1] > SAMPLE_ENTRIES:
            raise ValueError(
                f"impute returns a NumPy array, and does not make one from {storage.kind} of over {SAMPLE_ENTRIES:,} "
                "entries. Pass some rows at a time."
            )
        X, model, first = storage.take(None, None), self.model, 0
        columns = np.flatnonzero(np.isnan(X).any(axis=0))
        for mean in self._read(storage, columns).map(lambda block: condition(model, block.X, columns)[0]):
            rows = X[first : first + len(mean)]
            given = rows[:, columns]
            rows[:, columns] = np.where(np.isnan(given), self.center[columns] + self.scale[columns] * mean, given)
            first += len(mean)
        return X

    def _read(self, storage: Storage, columns: Array) -> Source:
        return evidence_for(Design(storage, self.center, self.scale, has_missing=True), self.model, Block(), columns)


def _sample_rows(n_rows: int, n_columns: int) -> int:
    wanted = max(SAMPLE_ENTRIES / n_columns, SAMPLE_SHARE * n_rows)
    return min(n_rows, int(np.clip(wanted, LEAST_SAMPLE_ROWS, MOST_SAMPLE_ROWS)))
