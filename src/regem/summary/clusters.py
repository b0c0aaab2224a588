"""A clustering in words: each cluster's marker features."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from regem.clustering.fitted import FittedClusters, Grouping, Markers
from regem.clustering.search import CLEAR_VALLEY
from regem.summary.base import NAMED, TABULATED, Description
from regem.summary.words import Section, SummaryTable, counted, listed, number, percent, shown, side_by_side

# A marker differs from the other clusters by this many standard deviations, unless none does.
LEAST_CONTRAST = 0.5
_COVARIANCES = {"varying": "its own spread in each marker", "full": "its own spreads and correlations in the markers"}


class ClusterDescription(Description[FittedClusters]):
    noun = "cluster"
    why_not_more = "only by cutting where the rows do not clearly thin out"

    @cached_property
    def column_names(self) -> list[str]:
        """Of the model's columns, in which a category has one for each level, or one in all if it has two."""
        categories, names = self.fitted.reading.categories, []
        for column, name in enumerate(self.names):
            levels = categories[column].levels[-categories[column].width :] if column in categories else []
            names += [f"{name}={shown(level)}" for level in levels] or [name]
        return names

    def headline(self) -> str:
        if self.has_groups:
            return f"{self._split_into('clusters')}."
        if self.fitted.selection is None and self.fitted.n_components == 1:
            return f"The {self._rows} were fitted as one cluster, as asked."
        return f"No clusters were found in the {self._rows}."

    def evidence(self) -> Iterator[str]:
        fitted = self.fitted
        if fitted.reading.depth is not None:
            yield "The values were read as counts, and each row's total was allowed for."
        if categories := [self.names[column] for column in fitted.reading.categories]:
            more = [f"{len(categories) - TABULATED:,} more"] if len(categories) > TABULATED else []
            yield f"Fitted as categories: {listed(categories[:TABULATED] + more)}."
        yield from super().evidence()
        if self.has_groups and fitted.support.size > 1:
            yield f"The clusters differ in {self._extent('feature')}."
        elif not self.has_groups and fitted.n_components > 1:
            yield "No feature sets groups of rows apart by more than chance would."
        if self.has_groups and fitted.selection is not None:
            tried, separation = fitted.selection["n_components"], fitted.selection["separation"]
            if separation[tried == fitted.n_components] <= CLEAR_VALLEY:
                yield "The rows are not one population, but the clusters overlap, so their number is uncertain."
            if (coarser := tried[(separation > CLEAR_VALLEY) & (tried < fitted.n_components)]).size:
                yield f"They also fall into {listed(coarser)} broader clusters, which setting the number gives."

    def sections(self) -> Iterator[Section]:
        for k in self.components if self.has_groups else ():
            markers = _clearest(self.fitted.markers(k, self.fitted.support.size))
            if not markers.columns.size:
                gist = "It lies at the mean of the other clusters."
                yield Section(self._title(k), "No count is higher in it." if self._has_counts else gist, component=k)
            else:
                yield Section(self._title(k), self._gist(markers), "", self._table(markers), k)
        if (finer := self.fitted.finer) is not None:
            parts = [
                (k, np.unique(finer.labels[self.fitted.labels == k], return_counts=True)[1]) for k in self.components
            ]
            splits = listed(f"cluster {k + 1} ({listed(sizes)} rows)" for k, sizes in parts if sizes.size > 1)
            yield self._grouping("A finer level", f"Smaller clusters lie within {splits}.", finer, "finer")
        if (other := self.fitted.other) is not None:
            gist = f"Groups of {listed(np.bincount(other.labels))} rows cut across the clusters."
            yield self._grouping("A second grouping", gist, other, "other")

    def legend(self) -> Iterator[str]:
        if self._has_counts:
            yield "A fold change is over the other clusters, at equal depth. A count is detected where it is above 0."
        else:
            yield "A difference is from the other clusters' mean, in standard deviations (SD) within a cluster."

    def notes(self) -> Iterator[str]:
        fitted = self.fitted
        yield from self._missing(fitted.missing, "each row is judged by the values that it has")
        if fitted.covariate_levels:
            yield f"The effects of {listed(map(shown, fitted.covariate_levels))} were taken out of every feature."
        if fitted.covariance_type in _COVARIANCES:
            yield f"Each cluster has {_COVARIANCES[fitted.covariance_type]}."
        elif n_factors := fitted.mixture.clusters.loadings.shape[1]:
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

    @property
    def _has_counts(self) -> bool:
        return self.fitted.count_summary is not None

    def _marker_names(self, markers: Markers) -> list[str]:
        pairs = zip(markers.columns, markers.level, strict=True)
        return [self.names[j] if level is None else f"{self.names[j]}={shown(level)}" for j, level in pairs]

    def _gist(self, markers: Markers) -> str:
        verbs = np.where(
            [level is None for level in markers.level], np.where(markers.contrast > 0, "high in", "low in"), "marked by"
        )
        names, named = np.array(self._marker_names(markers), dtype=object), _with_a_low_one(markers, NAMED)
        sides = {verb: names[named][verbs[named] == verb] for verb in ("high in", "marked by", "low in")}
        return f"It is {', and '.join(f'{verb} {listed(own)}' for verb, own in sides.items() if own.size)}."

    def _table(self, markers: Markers) -> SummaryTable:
        names, rows = self._marker_names(markers), []
        for at in _with_a_low_one(markers, TABULATED):
            pair = markers.inside[at], markers.outside[at]
            cells = [*(side_by_side(*pair) if markers.level[at] is None else map(percent, pair))]
            if markers.log2_fold_change is None or markers.detected_inside is None or markers.detected_outside is None:
                cells.append(f"{markers.contrast[at]:+.1f}")
            else:
                detected = markers.detected_inside[at].round(9), markers.detected_outside[at].round(9)
                cells += [number(2 ** markers.log2_fold_change[at]), *map(percent, detected)]
            rows.append([names[at], *cells])
        last = ["fold change", "detected here", "elsewhere"] if self._has_counts else ["difference (SD)"]
        return SummaryTable(["marker", "mean here", "elsewhere", *last], rows)

    def _grouping(self, title: str, gist: str, grouping: Grouping, name: str) -> Section:
        return Section(
            title,
            f"{gist} They differ most in {listed(self.names[j] for j in grouping.markers[:TABULATED])}.",
            f"Its labels are {name}_labels_ in Python, and the column {name}_cluster of memberships.csv. To fit it, "
            "give them as the start: init, or --init.",
        )


def _clearest(markers: Markers) -> Markers:
    """Those that are high in the cluster come first, since a low one mostly marks another cluster."""
    sizes = np.abs(markers.contrast)
    clear = np.flatnonzero(sizes >= min(LEAST_CONTRAST, sizes.max(initial=0)))
    order = clear[np.argsort(markers.contrast[clear] < 0, kind="stable")]
    return Markers(*(None if field is None else field[order] for field in markers))  # type: ignore[arg-type]


def _with_a_low_one(markers: Markers, most: int) -> list[int]:
    """The positions of the first markers, with up to a third of the places kept for low ones."""
    high, low = np.flatnonzero(markers.contrast > 0), np.flatnonzero(markers.contrast < 0)
    return [*high[: most - min(low.size, most // 3)], *low][:most]
