"""A fitted mixture of regressions, whether its covariates are columns or matrices."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.data.design import Design
from regem.data.moments import require_finite
from regem.data.storage import Storage
from regem.engine.evidence import Weighting
from regem.engine.fitted import Fitted
from regem.engine.outliers import Background
from regem.engine.predictive import Predictive
from regem.engine.subjects.fitted import RandomEffects
from regem.engine.tally import Tally
from regem.families import Family, Gaussian


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedMixture(Fitted):
    """y ~ Σ_k π_k(x)·family(b_k + ⟨x, β_k⟩ + offset).

    Attributes
    ----------
    slopes, intercepts : (K, p) and (K,), or with gates (2K, p) and (2K,)
        The components' linear predictors, followed by the gates'.
    noise_std, alphas : (K,)
        Each component's noise level and final λ.
    shrunk : bool
        Whether the slopes come from a convex penalty, which shrinks them toward zero.
    background : Background or None
        The component that takes outliers.
    weighting : Weighting
        How the weights of rows are read, in the fit and afterwards.
    has_offset : bool
        Whether the training rows had an offset.
    level_names : tuple of str or None
        If y was given as text or categories, the names of the values 0, 1, ... that stand for them.
    random : RandomEffects or None
        The distribution of the subjects' own effects, which is the same in all components.
    """

    family: Family
    slopes: Array
    intercepts: Array
    noise_std: Array
    alphas: Array
    shrunk: bool
    background: Background | None
    weighting: Weighting = Weighting.RELATIVE
    has_offset: bool = False
    level_names: tuple[str, ...] | None = None
    random: RandomEffects | None = None

    @property
    def gated(self) -> bool:
        return len(self.slopes) > self.n_components

    def predictive(self, storage: Storage, rows: Block) -> Predictive:
        """The distribution of y in the rows of X."""
        require_finite(storage, allow_nan=False)
        columns, design = np.flatnonzero(self.slopes.any(axis=0)), Design.unscaled(storage)
        if 2 * columns.size > storage.shape[1]:
            products = design.multiply(self.slopes)
        else:
            used = self.slopes[:, columns]
            products = np.hstack(list(design.restrict(Block(), columns).map(lambda block: used @ block.X.T)))
        return self._predictive(products, storage, rows)

    def as_in_the_fit(self, rows: Block) -> Block:
        """Rows that have a y, with their weights read as the fit read them and with the background."""
        rows = self.weighting.rescaled(rows)
        return rows if self.background is None else self.background.added_to(self.family, rows)

    def labelled(self, storage: Storage, rows: Block, evidence: Block) -> Self:
        """The fit with its labels, outliers and log-likelihood from a last E-step on the training rows.

        `evidence` is the same rows as the fit counted them.
        """
        tally = Tally.of(rows, evidence, self.weighting)
        predictive, rows = self.predictive(storage, rows), self.as_in_the_fit(rows)
        probabilities, outlying = predictive.posterior(rows)
        labels, outliers = probabilities.argmax(axis=0), outlying > 0.5
        censoring = self.family.censoring(rows) if isinstance(self.family, Gaussian) else rows.censored
        return replace(
            self,
            labels=labels,
            outliers=outliers,
            tally=tally.with_responses(rows, censoring, labels, self.n_components),
            log_likelihood=predictive.log_likelihood(rows),
            has_offset=rows.offset is not None,
        )

    def _columns(self, storage: Storage, rows: Block, columns: Array) -> Array:
        """Some columns of X, of shape (m, n)."""
        return storage.take(None, columns).T if columns.size else np.empty((0, storage.shape[0]))

    def _predictive(self, products: Array, storage: Storage, rows: Block) -> Predictive:
        dispersion = self.noise_std[:, None] ** 2 if self.family.has_noise else 1.0
        predictive = Predictive(self.family, products + self.intercepts[:, None], dispersion, self.weights)
        if self.random is None:
            return predictive
        effects = self.random.on(self._columns(storage, rows, self.random.columns))
        return predictive._replace(effects=effects, uncertainty=effects.variance)
