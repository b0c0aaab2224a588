"""A regression on columns in words: each component's leading columns, and the gates."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import special

from regem.arrays import Array
from regem.engine.predictive import Predictive
from regem.errors import Argument
from regem.regression.fitted import FittedRegression
from regem.summary.base import NAMED, TABULATED, leading
from regem.summary.kept import kept_columns
from regem.summary.mixture import MixtureDescription
from regem.summary.subjects import random_effects
from regem.summary.words import Section, SummaryTable, counted, listed, number, ratio, side_by_side


class RegressionDescription(MixtureDescription[FittedRegression]):
    @property
    def spreads(self) -> Array:
        """Each column's standard deviation in the training rows."""
        return self.fitted.covariates.scale

    @cached_property
    def effects(self) -> Array:
        """β_kj·sd_j, of shape (K, p): the effect of one standard deviation, which is free of a column's units."""
        return self.slopes * self.spreads

    @cached_property
    def kept(self) -> Array:
        """A mask of the first few columns that the user kept in. They have a section of their own."""
        mask = np.zeros(self.spreads.size, dtype=bool)
        mask[[j for j in self.fitted.kept if self.spreads[j]][:TABULATED]] = True
        return mask

    @cached_property
    def common(self) -> Array:
        """A mask of the effects that are the same in all subgroups, and so are shown once."""
        return self.fitted.shared & (self.slopes[0] != 0) & ~self.kept & self.has_groups

    def n_unshrunk_slopes(self, k: int) -> int:
        return 0 if self.fitted.shrunk else int(np.count_nonzero(self.slopes[k, ~self.common]))

    def evidence(self) -> Iterator[str]:
        if len(self.fitted.compared) > 1:
            yield self._choice_of_family()
        yield from super().evidence()
        if self.fitted.beside_ridge is not None:
            yield "The signal is spread over many columns, so the fit includes a ridge regression on all of them."
        elif self.fitted.support.size > 1:
            yield f"The fit uses {self._extent('column')}."
        for j in leading(np.ptp(self.effects, axis=0), 1) if self.regressions == self.components else ():
            slopes, name = self.slopes[:, j], self.names[j]
            ends = sorted((slopes.argmin(), slopes.argmax()))
            both = listed(f"{number(slopes[k], True)} in component {k + 1}" for k in ends)
            yield f"The subgroups differ most in the effect of {name}, whose coefficient is {both}."

    def sections(self) -> Iterator[Section]:
        if self.kept.any():
            yield kept_columns(self, np.flatnonzero(self.kept).tolist())
        if self.common.any():
            yield self._common_effects()
        yield from map(self._component, self.components)
        if self.fitted.gated and self.has_groups:
            yield self._gates()
        yield from random_effects(self.fitted, self.names, self.response.scale)

    def legend(self) -> Iterator[str]:
        yield (
            f"'Per SD' is the change in {self.response.scale} for one standard deviation more of a column, the others "
            "held fixed."
        )
        yield from super().legend()

    def notes(self) -> Iterator[str]:
        if len(self.fitted.compared) == 1:
            yield self._choice_of_family()
        yield from self._missing(self.fitted.covariates.missing, "the fit averages over what each value could be")
        yield from super().notes()

    def _choice_of_family(self) -> str:
        chosen, compared = self.fitted.family.name, self.fitted.compared
        rivals = f", chosen from {listed(compared)} by how well each fits" if len(compared) > 1 else ""
        return f"The family is {chosen}{rivals}. Name another with {self.spell(Argument('family'))}."

    def _no_column(self, k: int) -> str:
        if (value := self.response.constant(k)) is not None:
            return f"{self.target} is {value:.10g} in all its rows."
        if self.response.is_bounded(k):
            return "None of its rows had the event."
        if (strongest := self.fitted.near_miss) is None:
            other = "other " if self.kept.any() else ""
            return f"No {other}column passed the threshold for selection.{self._typical(k)}"
        column, slope, std_error = strongest
        lower, upper = side_by_side(*special.ndtri([0.025, 0.975]) * std_error + slope)
        return (
            f"No column passed the threshold for selection. The strongest is {self.names[column]}: alone, its "
            f"coefficient is {number(slope, True)} (95% interval {lower} to {upper})."
            + (
                f" That interval holds if the column was singled out beforehand, and not for the best of "
                f"{self.spreads.size:,}. To keep a column in the fit, see {self.spell(Argument('penalty_factors'))}."
                if self.spreads.size > 1
                else ""
            )
        )

    def _common_effects(self) -> Section:
        """A ratio that also depends on a component's noise level, as a hazard ratio does, is not common."""
        first, *others = (self.response.ratios(k) for k in self.components)
        ratios = {
            name: values
            for name, values in first.items()
            if all(np.array_equal(values[self.common], other[name][self.common]) for other in others)
        }
        directions, extent, table = self._listing(self.components[0], self.common, ratios)
        return Section("Common to all subgroups", f"{directions}.", f"{extent}.", table)

    def _component(self, k: int) -> Section:
        own = ~(self.common | self.kept)
        if not self.effects[k, own].any():
            only_common = self.common.any() and k in self.regressions
            gist = f"It has only the common effects.{self._typical(k)}" if only_common else self._no_column(k)
            return Section(self._title(k), gist, self._figures(k), component=k)
        directions, extent, table = self._listing(k, own, self.response.ratios(k))
        extent += " besides the common effects" * bool(self.common.any())
        doubt = ", but so faintly that this may be chance" if self._is_faint(k) else ""
        gist = f"{directions}{doubt}.{self._typical(k)}"
        return Section(self._title(k), gist, self._figures(k, extent), table, k)

    def _listing(self, k: int, mask: Array, ratios: dict[str, Array]) -> tuple[str, str, SummaryTable]:
        """Component k's effects among the masked columns: in a sentence, their number, and a table of the strongest."""
        slopes, effects = self.slopes[k], self.effects[k] * mask
        columns, n_used = leading(np.abs(effects), TABULATED), int(np.count_nonzero(effects))
        rows = [
            [
                self.names[j],
                *(number(values[j], True) for values in (slopes, effects)),
                *(ratio(values[j]) for values in ratios.values()),
            ]
            for j in columns
        ]
        return (
            f"{self.response.subject} {self._directions(effects, columns, 'rises with', 'falls with')}",
            counted(n_used, "column") + (f" (the {TABULATED} strongest are listed)" if n_used > TABULATED else ""),
            SummaryTable(["column", "coefficient", "per SD", *ratios], rows),
        )

    def _typical(self, k: int) -> str:
        """The response at the columns' means. Components with the same slopes differ in this alone."""
        predictor = self.fitted.intercepts[k] + self.slopes[k] @ self.fitted.covariates.center
        row = Predictive(self.fitted.family, np.full((1, 1), predictor), self.fitted.noise_std[k] ** 2, np.ones(1))
        is_telling = self.has_groups and k in self.regressions
        return f" At the columns' means {self.response.typical(row)}." if is_telling else ""

    def _is_faint(self, k: int) -> bool:
        """Whether Σ|effect_j| < σ·√(2·log p/n_k): all effects together are under the largest that chance gives one."""
        chance = self.fitted.noise_std[k] * np.sqrt(2 * np.log(self.spreads.size) / max(self.sizes[k], 1))
        return self.fitted.family.location_scale and np.abs(self.effects[k]).sum() < chance

    def _who_is_in(self, k: int, odds: Array, columns: Array) -> Iterator[str]:
        """The columns that favour component k most or least. One of zeros and ones has the variance m·(1 - m)."""
        means = self.fitted.covariates.center
        sides: dict[str, list[str]] = {"with": [], "without": []}
        for j in columns:
            if not ((high := odds[:, j].argmax() == k) or odds[:, j].argmin() == k):
                continue
            if np.isclose(self.spreads[j] ** 2, means[j] * (1 - means[j]), atol=0):
                sides["with" if high else "without"].append(self.names[j])
            else:
                sides["with"].append(f"{'higher' if high else 'lower'} {self.names[j]}")
        if phrases := [f"{word} {listed(names)}" for word, names in sides.items() if names]:
            yield f"{self.label(k)} is likelier {', and '.join(phrases)}."

    def _gates(self) -> Section:
        title, (first, *others) = "Who is in each subgroup", self.components
        gates = self.fitted.slopes[self.fitted.n_components :]
        odds = (gates - gates[first]) * self.spreads
        columns = leading(np.ptp(odds, axis=0), TABULATED)
        if not columns.size:
            return Section(title, "None of the gating columns passed the threshold for selection.")
        gist = [sentence for k in self.components for sentence in self._who_is_in(k, odds, columns[:NAMED])]
        rows = [[self.names[j], *(number(odds[k, j], True) for k in others)] for j in columns]
        table = SummaryTable(["column", *(f"component {k + 1}" for k in others)], rows)
        return Section(
            title, " ".join(gist), f"The change per SD in the log odds against component {first + 1}.", table
        )
