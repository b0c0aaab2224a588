"""A clustering in words: each cluster's marker features."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from regem.arrays import Array
from regem.clustering.fitted import FittedClusters
from regem.summary.base import NAMED, TABULATED, Description, leading
from regem.summary.words import Section, Table, counted, listed, shown, side_by_side

# A marker differs from the other clusters by this many standard deviations, unless none does.
LEAST_CONTRAST = 0.5


class ClusterDescription(Description[FittedClusters]):
    noun = "cluster"
    why_not_more = "only by cutting where the rows do not clearly thin out"

    @cached_property
    def spreads(self) -> Array:
        """Each column's standard deviation within a cluster."""
        return np.sqrt(self.fitted.mixture.variances + (self.fitted.mixture.loadings**2).sum(axis=0))

    @cached_property
    def means_elsewhere(self) -> Array:
        """For each cluster, the weighted mean of the others' means, of shape (K, p)."""
        others = self.fitted.weights * (1 - np.eye(self.fitted.n_components))
        return others @ self.fitted.means / others.sum(axis=1, keepdims=True)

    @cached_property
    def contrasts(self) -> Array:
        """(μ_kj - the mean elsewhere)/sd_j, of shape (K, p). It is 0 for a feature that was not selected."""
        differences = self.fitted.means - self.means_elsewhere
        return np.divide(differences, self.spreads, out=np.zeros_like(differences), where=self.fitted.support)

    def headline(self) -> str:
        if self.has_groups:
            return f"{self._split_into('clusters')}."
        if self.fitted.selection is None and self.fitted.n_components == 1:
            return f"The {self._rows} were fitted as one cluster, as asked."
        return f"No clusters were found in the {self._rows}."

    def evidence(self) -> Iterator[str]:
        yield from super().evidence()
        if self.has_groups and self.fitted.support.size > 1:
            yield f"The clusters differ in {self._extent('feature')}."
        elif not self.has_groups and self.fitted.n_components > 1:
            yield "No feature sets groups of rows apart by more than chance would."

    def sections(self) -> Iterator[Section]:
        for k in self.components if self.has_groups else ():
            contrasts, means, elsewhere = self.contrasts[k], self.fitted.means[k], self.means_elsewhere[k]
            if not contrasts.any():
                yield Section(self._title(k), "It lies at the mean of the other clusters.", component=k)
                continue
            rows = [
                [self.names[j], *side_by_side(means[j], elsewhere[j]), f"{contrasts[j]:+.1f}"]
                for j in _markers(contrasts, TABULATED)
            ]
            gist = f"It is {self._directions(contrasts, _markers(contrasts, NAMED), 'high in', 'low in')}."
            table = Table(["marker", "mean here", "elsewhere", "difference (SD)"], rows)
            yield Section(self._title(k), gist, "", table, k)

    def legend(self) -> Iterator[str]:
        yield "A difference is from the other clusters' mean, in standard deviations (SD) within a cluster."

    def notes(self) -> Iterator[str]:
        fitted = self.fitted
        yield from self._missing(fitted.missing, "each row is judged by the values that it has")
        if fitted.covariate_levels:
            yield f"The effects of {listed(map(shown, fitted.covariate_levels))} were taken out of every feature."
        if n_factors := len(fitted.mixture.loadings):
            yield f"Within a cluster, features vary together along {counted(n_factors, 'hidden factor')}."
        if not fitted.strength:
            yield "The fit has no penalty: nothing was selected or shrunk."
        elif fitted.support.any():
            yield (
                "The fit is shrunk: the penalty makes the clusters' means closer than they are."
                if fitted.shrunk
                else "The penalty selects features, and does not shrink the clear differences."
            )
        yield from super().notes()


def _markers(contrasts: Array, most: int) -> Array:
    """A cluster's markers. Those that are high in it come first, since a low one mostly marks another cluster."""
    clear = np.where(np.abs(contrasts) >= min(LEAST_CONTRAST, np.abs(contrasts).max()), contrasts, 0)
    high, low = leading(clear, most), leading(-clear, most)
    return np.concatenate([high[: most - min(low.size, most // 3)], low])[:most]
