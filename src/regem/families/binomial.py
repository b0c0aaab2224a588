"""Successes out of a number of trials, and a response that is yes or no."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from regem.arrays import Array
from regem.checks import refuse_rows
from regem.data.block import Block
from regem.families.base import Family, FlexibleDensity, Terms, bounded, double_exponential_terms, require_counts


@dataclass(frozen=True)
class Binomial(Family):
    """y ~ Binomial(trials, expit(predictor)). Without trials, y is one of the two values `no` and `yes`."""

    name = "binomial"
    link = "logit"
    has_noise = False
    takes_trials = True

    no: float = 0.0
    yes: float = 1.0

    def adapted(self, rows: Block) -> Self:
        values = np.unique(rows.y)
        return (
            replace(self, no=float(values[0]), yes=float(values[1]))
            if rows.trials is None and values.size == 2
            else self
        )

    def check(self, rows: Block) -> None:
        successes = self._successes(rows.y)
        if (self.no, self.yes) != (0, 1):
            refuse_rows((successes != 0) & (successes != 1), "y", f"is neither {self.no:g} nor {self.yes:g}")
        require_counts(successes)
        given = ", which are 1 unless given," if rows.trials is None else ""
        refuse_rows(successes > _trials(rows), "y", f"has more successes than trials{given}")

    def terms(self, predictor: Array, dispersion: Array | float, rows: Block) -> Terms:
        y, trials, predictor = self._successes(rows.y), _trials(rows), bounded(predictor)
        odds, peak, ways = np.exp(predictor), np.zeros(1), np.zeros(1)
        if rows.trials is not None:
            peak = special.xlogy(y, y) + special.xlogy(trials - y, trials - y) - special.xlogy(trials, trials)
            ways = _log_ways(y, trials)
        mean = trials * odds / (1 + odds)
        deviance = 2 * (peak - y * predictor + trials * np.log1p(odds))
        return double_exponential_terms(y - mean, mean / (1 + odds), deviance, peak + ways, dispersion)

    def deviance(self, predictor: Array, dispersion: Array | float, rows: Block) -> Array:
        return np.abs(self.terms(predictor, dispersion, rows).noise_score + 1)

    def linked(self, rows: Block) -> Array:
        y = self._successes(rows.y)
        return np.log((y + 0.5) / (_trials(rows) - y + 0.5))

    def moments(self, predictor: Array, dispersion: Array | float, rows: Block) -> tuple[Array, Array]:
        successes, gap = _trials(rows) * special.expit(predictor), self.yes - self.no
        return self.no + gap * successes, gap**2 * successes * special.expit(-predictor)

    def cdf(self, y: Array, predictor: Array, dispersion: Array | float, rows: Block) -> Array:
        y, trials = self._successes(y), _trials(rows)
        successes = np.clip(np.floor(y), 0, trials)
        below = special.betainc(np.maximum(trials - successes, 1), successes + 1, special.expit(-predictor))
        return np.where(y < 0, 0, np.where(successes == trials, 1, below))

    def nearest_value(self, y: Array) -> Array:
        return self.no + (self.yes - self.no) * np.abs(np.round(self._successes(y)))

    def background(self, rows: Block, center: Array | float, spread: float) -> Array:
        """Every number of successes is equally likely."""
        return np.zeros(rows.y.size) - np.log(_trials(rows) + 1)

    def marginalized(
        self, predictor: Array, variance: Array, dispersion: Array | float, rows: Block
    ) -> tuple[Array, Array]:
        """The predictor is divided by √(1 + π·variance/8), which is exact for the probit curve of the same slope."""
        averaged = predictor / np.sqrt(1 + math.pi / 8 * variance)
        return averaged, _trials(rows) * special.expit(averaged) * special.expit(-averaged)

    def flexible_density(self, rows: Block, noise_std: float) -> FlexibleDensity:
        """The beta-binomial, whose scale is about the standard deviation of the log-odds."""
        y, trials = self._successes(rows.y), _trials(rows)
        ways = _log_ways(y, trials)

        def density(location: Array, log_scale: Array, *_: Array) -> Array:
            size, location = np.exp(np.clip(-2 * log_scale, -3, 10)), np.clip(location, -12, 12)
            alpha, beta = size * (1 + np.exp(location)), size * (1 + np.exp(-location))
            return ways + special.betaln(y + alpha, trials - y + beta) - special.betaln(alpha, beta)

        return density

    def can_disperse(self, rows: Block) -> bool:
        return bool(np.max(_trials(rows)) > 1)

    def most_components(self, rows: Block) -> float:
        """K binomial components need 2K - 1 trials in some row or group (Teicher, 1963)."""
        return float(np.bincount(rows.units, _trials(rows) * (rows.row_weights > 0)).max() + 1) // 2

    def _successes(self, y: Array) -> Array:
        return (y - self.no) / (self.yes - self.no)


def _trials(rows: Block) -> Array | float:
    return 1.0 if rows.trials is None else rows.trials


def _log_ways(y: Array, trials: Array | float) -> Array:
    """The logarithm of the binomial coefficient."""
    return -np.log(trials + 1) - special.betaln(y + 1, trials - y + 1)
