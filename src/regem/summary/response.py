"""What the family of a regression adds to its summary: the scale of the slopes, and the meaning of the noise.

`Response` rests on the `Family` interface alone, so a user's own family is summarised too. A subclass for one of the
package's families says the same things in the words that are usual for it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.mixture import FittedMixture
from regem.engine.predictive import Predictive
from regem.families import Binomial, Family, Gaussian, NegativeBinomial, Ordinal, Weibull
from regem.families.base import bounded
from regem.summary.words import counted, listed, number, percent, shown

F = TypeVar("F", bound=Family)

# What the exponential of a slope is a ratio of, under the links that have such a reading.
_RATIOS = {"log": "rate", "logit": "odds", "cumulative logit": "odds"}


@dataclass(frozen=True)
class Response(Generic[F]):
    """The words for a response called `target`."""

    family: F
    fitted: FittedMixture
    target: str

    @property
    def subject(self) -> str:
        """What rises with a positive slope."""
        return self.target

    @property
    def scale(self) -> str:
        """What a slope is a change in."""
        if (link := self.family.link) in _RATIOS:
            return f"the log {_RATIOS[link]}"
        return self.target if link == "identity" else f"{self.target} on the {link} scale"

    @property
    def levels(self) -> dict[float, str]:
        """If the family gives y one of a few levels, the name of each value, from the lowest."""
        return {}

    def censoring(self, rows: Block) -> Array:
        """1 for each row whose true value is above its y, -1 for one below, and 0 for the others."""
        return np.zeros(rows.y.size, dtype=np.int8) if rows.censored is None else rows.censored

    def is_bounded(self, k: int) -> bool:
        """Whether the rows of component k give only bounds of y."""
        counts = self.fitted.tally.censoring
        return counts is not None and counts[k].any() and not counts[k, 1]

    def constant(self, k: int) -> float | None:
        """The value that y has in all rows of component k, if there is one and no slope says more."""
        return None if self.is_bounded(k) or self.fitted.slopes[k].any() else self.fitted.tally.constants.get(k)

    def introduction(self) -> Iterator[str]:
        """How y was read."""
        if names := self.fitted.level_names:
            yield f"{self.target} is {listed(f'{code} for {shown(name)!r}' for code, name in enumerate(names))}."
        if (counts := self.fitted.tally.censoring) is not None:
            yield from self._censored(*counts.sum(axis=0)[::2])

    def _censored(self, n_below: int, n_above: int) -> Iterator[str]:
        if sides := [f"{side} it in {counted(n, 'row')}" for side, n in (("below", n_below), ("above", n_above)) if n]:
            yield f"{self.target} is censored: the true value is {listed(sides)}."

    def figures(self, k: int) -> Iterator[str]:
        """Component k's noise level, under its usual name."""
        noise_std = self.fitted.noise_std[k]
        yield f"noise {number(noise_std)}" if self.family.has_noise else f"dispersion {number(noise_std**2)}"

    def ratios(self, k: int) -> dict[str, Array]:
        """The other ways to state the slopes of component k, by their names."""
        ratio = _RATIOS.get(self.family.link)
        return {f"{ratio} ratio": np.exp(bounded(self.fitted.slopes[k]))} if ratio else {}

    def typical(self, row: Predictive) -> str:
        """What y is like in one row."""
        return f"its mean is {number(row.mean(Block()).item())}"

    def legend(self) -> Iterator[str]:
        """What the ratios and the noise level mean."""
        if self.family.link in _RATIOS:
            yield f"The {_RATIOS[self.family.link]} ratio is for one unit more."
        yield from self._noise_legend()

    def _noise_legend(self) -> Iterator[str]:
        if self.family.has_noise:
            yield f"Noise is the spread of {self.scale} around the regression."
        else:
            yield "A dispersion of 1 is what chance gives."

    def _named(self, values: tuple[float, ...]) -> dict[float, str]:
        return dict(zip(values, self.fitted.level_names or [f"{value:.10g}" for value in values], strict=True))

    def _level(self, value: float) -> str:
        return f"'{shown(self.levels[value])}'" if self.fitted.level_names else self.levels[value]


class _Measurement(Response[Gaussian]):
    @property
    def scale(self) -> str:
        return self.target if self.fitted.tally.censoring is None else f"the uncensored {self.target}"

    def censoring(self, rows: Block) -> Array:
        return self.family.censoring(rows)

    def constant(self, k: int) -> float | None:
        value = self.fitted.tally.constants.get(k)
        return value if value in (self.family.floor, self.family.cap) else super().constant(k)

    def _censored(self, n_below: int, n_above: int) -> Iterator[str]:
        floor, cap = self.family.floor, self.family.cap
        if self.family.n_parameters:
            limits = (("floor", floor, n_below), ("cap", cap, n_above))
            held = listed(f"a {end} of {at:.10g} ({counted(n, 'row')})" for end, at, n in limits if math.isfinite(at))
            yield (
                f"{self.target} is held at {held}. Slopes are on the uncensored scale, as if there were no limit, "
                "while predictions are of what would be observed."
            )
        yield from super()._censored(n_below * math.isinf(floor), n_above * math.isinf(cap))

    def _noise_legend(self) -> Iterator[str]:
        yield f"Noise is the standard deviation of {self.scale} around the regression."


class _Chance(Response[Binomial]):
    @property
    def subject(self) -> str:
        if self.levels:
            return f"The chance that {self.target} is {self._level(self.family.yes)}"
        return f"The proportion of {self.target}"

    @property
    def levels(self) -> dict[float, str]:
        return self._named((self.family.no, self.family.yes)) if self.fitted.tally.two_valued else {}

    def introduction(self) -> Iterator[str]:
        if self.levels:
            no, yes = map(self._level, self.levels)
            if (no, yes) == ("0", "1"):
                no, yes = "0 (false)", "1 (true)"
            yield f"{self.target} has two values: {yes} counts as yes, and {no} as no."

    def figures(self, k: int) -> Iterator[str]:
        """One yes or no cannot vary more than its chance says."""
        yield from () if self.levels else super().figures(k)

    def typical(self, row: Predictive) -> str:
        return f"the chance is {percent(1 - row.cdf(np.array([self.family.no]), Block()).item())}"

    def _noise_legend(self) -> Iterator[str]:
        yield from () if self.levels else super()._noise_legend()


class _OverdispersedCount(Response[NegativeBinomial]):
    def figures(self, k: int) -> Iterator[str]:
        dispersion = self.fitted.noise_std[k] ** 2
        yield f"dispersion {number(dispersion)} (theta {number(1 / dispersion)})"

    def _noise_legend(self) -> Iterator[str]:
        yield "The variance of a count is mean + dispersion × mean², so a dispersion of 0 is Poisson's."


class _Time(Response[Weibull]):
    @property
    def scale(self) -> str:
        return f"the logarithm of {self.target}"

    def introduction(self) -> Iterator[str]:
        yield f"{self.target} is a time to an event, with {self._events(slice(None))}."

    def figures(self, k: int) -> Iterator[str]:
        if self.fitted.n_components > 1:
            yield self._events(slice(k, k + 1))
        yield f"scale {number(self.fitted.noise_std[k])}"

    def ratios(self, k: int) -> dict[str, Array]:
        slopes = self.fitted.slopes[k]
        return {
            "time ratio": np.exp(bounded(slopes)),
            "hazard ratio": np.exp(bounded(-slopes / self.fitted.noise_std[k])),
        }

    def typical(self, row: Predictive) -> str:
        return f"its median is {number(row.quantile(0.5, Block()).item())}"

    def legend(self) -> Iterator[str]:
        yield (
            "One unit more of a column multiplies the time by the time ratio, and the risk of the event at any moment "
            "by the hazard ratio. With a scale under 1 that risk grows over time, and with one over 1 it falls."
        )

    def _events(self, components: slice) -> str:
        if (counts := self.fitted.tally.censoring) is None:
            return "no censored row"
        below, exact, above = counts[components].sum(axis=0)
        early = f" ({below:,} known only to be before their time)" if below else ""
        return f"{counted(below + exact, 'event')}{early} and {counted(above, 'censored row')}"


class _Rating(Response[Ordinal]):
    @property
    def scale(self) -> str:
        return "the log odds of a higher level"

    @property
    def levels(self) -> dict[float, str]:
        return self._named(self.family.levels)

    def introduction(self) -> Iterator[str]:
        lowest, *_, highest = map(self._level, self.levels)
        order = " < ".join(map(self._level, self.levels)) if self.fitted.level_names else f"{lowest} to {highest}"
        yield f"{self.target} has {len(self.levels)} ordered levels: {order}."

    def figures(self, k: int) -> Iterator[str]:
        """The noise is the unit of the slopes, and so always 1."""
        yield from ()

    def typical(self, row: Predictive) -> str:
        return f"its median is {self._level(row.quantile(0.5, Block()).item())}"

    def legend(self) -> Iterator[str]:
        yield (
            "One unit more of a column multiplies the odds of lying above any given level by the odds ratio. The "
            f"cutpoints between the levels are {listed(map(number, self.family.cutpoints))}."
        )


def response_of(fitted: FittedMixture, target: str) -> Response[Family]:
    """The words for a fit's family. A subclass of a known family may differ in anything, and gets the plain ones."""
    known: dict[type, type] = {
        Binomial: _Chance,
        Gaussian: _Measurement,
        NegativeBinomial: _OverdispersedCount,
        Ordinal: _Rating,
        Weibull: _Time,
    }
    return known.get(type(fitted.family), Response)(fitted.family, fitted, target)
