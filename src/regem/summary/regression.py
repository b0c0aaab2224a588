"""A regression on columns in words: each component's leading columns, and the gates."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from regem.arrays import Array
from regem.regression.fitted import FittedRegression
from regem.summary.base import NAMED, TABULATED, leading
from regem.summary.mixture import MixtureDescription
from regem.summary.words import Section, Table, counted, listed, number


class RegressionDescription(MixtureDescription[FittedRegression]):
    @property
    def spreads(self) -> Array:
        """Each column's standard deviation in the training rows."""
        return self.fitted.covariates.scale

    @cached_property
    def effects(self) -> Array:
        """β_kj·sd_j, of shape (K, p): the effect of one standard deviation, which is free of a column's units."""
        return self.slopes * self.spreads

    def n_unshrunk_slopes(self, k: int) -> int:
        return 0 if self.fitted.shrunk else int(np.count_nonzero(self.slopes[k]))

    def evidence(self) -> Iterator[str]:
        yield from super().evidence()
        if self.fitted.support.size > 1:
            yield f"The fit uses {self._extent('column')}."
        for j in leading(np.ptp(self.effects, axis=0), 1):
            slopes, name = self.slopes[:, j], self.names[j]
            ends = sorted((slopes.argmin(), slopes.argmax()))
            both = listed(f"{number(slopes[k], True)} in component {k + 1}" for k in ends)
            yield f"The subgroups differ most in the effect of {name}, whose coefficient is {both}."

    def sections(self) -> Iterator[Section]:
        yield from map(self._component, self.components)
        if self.fitted.gated and self.has_groups:
            yield self._gates()

    def legend(self) -> Iterator[str]:
        yield (
            f"'Per SD' is the change in {self.response.scale} for one standard deviation more of a column, the others "
            "held fixed."
        )
        yield from super().legend()

    def notes(self) -> Iterator[str]:
        yield from self._missing(self.fitted.covariates.missing, "the fit averages over what each value could be")
        yield from super().notes()

    def _component(self, k: int) -> Section:
        slopes, effects = self.slopes[k], self.effects[k]
        columns, n_used = leading(np.abs(effects), TABULATED), int(np.count_nonzero(effects))
        if not n_used:
            gist = f"No column passed the threshold for selection.{self._typical(k)}"
            return Section(self._title(k), gist, self._figures(k), component=k)
        shared = (self.slopes == slopes).all(axis=0) & self.has_groups
        cells = [
            {
                "column": self.names[j] + (" (shared)" if shared[j] else ""),
                "coefficient": number(slopes[j], True),
                "per SD": number(effects[j], True),
                **self.response.ratios(k, slopes[j]),
            }
            for j in columns
        ]
        extent = f" (the {TABULATED} strongest are listed)" if n_used > TABULATED else ""
        doubt = ", but so faintly that this may be chance" if self._is_faint(k) else ""
        directions = self._directions(effects, columns, "rises with", "falls with")
        return Section(
            self._title(k),
            f"{self.target} {directions}{doubt}.{self._typical(k)}",
            self._figures(k, counted(n_used, "column") + extent),
            Table(list(cells[0]), [list(row.values()) for row in cells]),
            k,
        )

    def _typical(self, k: int) -> str:
        """The response at the columns' means. Components with the same slopes differ in this alone."""
        predictor = self.fitted.intercepts[k] + self.slopes[k] @ self.fitted.covariates.center
        is_telling = self.has_groups and self.constant(k) is None
        return f" At the columns' means {self.response.typical(k, predictor)}." if is_telling else ""

    def _is_faint(self, k: int) -> bool:
        """Whether Σ|effect_j| < σ·√(2·log p/n_k): all effects together are under the largest that chance gives one."""
        chance = self.fitted.noise_std[k] * np.sqrt(2 * np.log(self.spreads.size) / max(self.sizes[k], 1))
        return self.fitted.family.location_scale and np.abs(self.effects[k]).sum() < chance

    def _gates(self) -> Section:
        title, (first, *others) = "What predicts the component", self.components
        gates = self.fitted.slopes[self.fitted.n_components :]
        odds = (gates - gates[first]) * self.spreads
        columns = leading(np.ptp(odds, axis=0), TABULATED)
        if not columns.size:
            return Section(title, "None of the gating columns passed the threshold for selection.")
        favoured = {k: [self.names[j] for j in columns[:NAMED] if odds[:, j].argmax() == k] for k in self.components}
        gist = [f"{self.label(k)} is likelier with higher {listed(own)}." for k, own in favoured.items() if own]
        rows = [[self.names[j], *(number(odds[k, j], True) for k in others)] for j in columns]
        table = Table(["column", *(f"component {k + 1}" for k in others)], rows)
        return Section(
            title, " ".join(gist), f"The change per SD in the log odds against component {first + 1}.", table
        )
