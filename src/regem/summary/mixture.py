"""What is said of every mixture of regressions, whether its covariates are columns or matrices."""

from collections.abc import Iterator
from functools import cached_property
from typing import TypeVar

import numpy as np

from regem.arrays import Array
from regem.engine.mixture import FittedMixture
from regem.families import Family
from regem.summary.base import Description
from regem.summary.response import Response, response_of
from regem.summary.subjects import notes_on_subjects
from regem.summary.words import number

M = TypeVar("M", bound=FittedMixture)


class MixtureDescription(Description[M]):
    noun = "component"
    why_not_more = "its components are not clearly more than one population's skew, heavy tails or curvature"

    @property
    def slopes(self) -> Array:
        """The components' slopes without the gates', of shape (K, p)."""
        return self.fitted.slopes[: self.fitted.n_components]

    @cached_property
    def response(self) -> Response[Family]:
        return response_of(self.fitted, self.target)

    @cached_property
    def regressions(self) -> list[int]:
        """The components whose parameters mean something, as they do not where y is one value or only a bound."""
        return [k for k in self.components if self.response.constant(k) is None and not self.response.is_bounded(k)]

    def headline(self) -> str:
        if self.has_groups:
            return f"{self._split_into('subgroups (components)')}, each with its own regression of {self.target}."
        if self.fitted.selection is None and self.fitted.n_components == 1:
            return f"One regression of {self.target} was fitted to the {self._rows}, with no search for subgroups."
        if self.undecided.size:
            return f"The {self._rows} are too few to tell whether there are subgroups, so one regression was fitted."
        one = f": one regression describes {self.target}" if self.fitted.support.any() else ""
        return f"No subgroups were found in the {self._rows}{one}."

    def evidence(self) -> Iterator[str]:
        yield from self.response.introduction()
        yield from super().evidence()

    def cautions(self) -> Iterator[str]:
        yield from super().cautions()
        for k in self.components if self.has_groups else ():
            if (value := self.response.constant(k)) is not None:
                yield (
                    f"{self.label(k)} is the rows where {self.target} is exactly {value:.10g}. "
                    "If that is a cap, a detection limit or a code for no value, they are no subgroup."
                )
            elif self.response.is_bounded(k):
                yield (
                    f"{self.label(k)} has no event: all its rows are censored, so the data give only a bound for its "
                    f"{self.target}."
                )

    def legend(self) -> Iterator[str]:
        yield from self.response.legend()
        if self.has_groups:
            yield "A weight is a component's estimated share of the population."

    def notes(self) -> Iterator[str]:
        slopes = self.slopes
        yield from notes_on_subjects(self.fitted, self.spell)
        if len(slopes) == 2 and slopes.any() and np.array_equal(slopes[0], -slopes[1]):
            yield "The two components were required to have opposite coefficients."
        if not self.fitted.alphas.any():
            yield "The fit has no penalty: nothing was selected or shrunk."
        elif slopes.any():
            yield (
                "The fit is shrunk: the penalty pulls every coefficient toward zero, which helps prediction. "
                "Effects tend to be understated, and the weak ones may be chance."
                if self.fitted.shrunk
                else "The penalty selects the effects, and does not shrink the clear ones."
            )
        yield from super().notes()

    def _figures(self, k: int, *more: str) -> str:
        """'Weight 0.4, noise 1.2, intercept 3.'"""
        weight = self.fitted.weights[self.fitted.originals == k].sum()
        figures = [f"weight {number(weight)}"] if self.has_groups else []
        if k in self.regressions:
            figures += [*self.response.figures(k), f"intercept {number(self.fitted.intercepts[k])}"]
        return f"{', '.join([*figures, *more]).capitalize()}." if figures else ""
