"""From estimates and standard errors to intervals, p-values and q-values."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from regem.arrays import Array
from regem.regression.inference.debiasing import Estimates
from regem.regression.inference.separation import inner_bound

# A difference with less than this share of its two terms' variance is between coefficients that are tied.
TIED = 1e-9


class Tests(NamedTuple):
    """Some t tests, and their estimates. An infinite standard error stands for no test.

    `roots` are the roots of the likelihood ratio statistics that say more than Wald's, and 0 for the other tests.
    """

    estimate: Array
    std_error: Array
    freedom: Array
    roots: Array

    @classmethod
    def of_coefficients(cls, estimates: Estimates) -> "Tests":
        variance = np.maximum(np.einsum("jkk->kj", estimates.covariance), 0)
        errors, roots = np.where(estimates.lost, np.inf, np.sqrt(variance)), estimates.likelihood_roots
        wald = np.abs(estimates.estimate) / np.where(errors > 0, errors, np.inf)
        return cls(estimates.estimate, errors, estimates.freedom, np.where((roots > wald) & (wald > 0), roots, 0))

    @classmethod
    def of_difference(cls, estimates: Estimates, first: int, second: int) -> "Tests":
        """Of β_first - β_second, with the smaller of their degrees of freedom. Tied coefficients differ by 0."""
        covariance, pair = estimates.covariance, [first, second]
        both = covariance[:, first, first] + covariance[:, second, second]
        variance = both - 2 * covariance[:, first, second]
        tied = variance <= TIED * both
        std_error = np.where(estimates.lost[pair].any(axis=0), np.inf, np.sqrt(np.where(tied, 0, variance)))
        estimate = estimates.estimate[first] - estimates.estimate[second]
        return cls(
            np.where(std_error == 0, 0, estimate),
            std_error,
            estimates.freedom[pair].min(axis=0),
            np.zeros(estimate.size),
        )

    def interval(self, level: float) -> tuple[Array, Array]:
        quantiles = special.stdtrit(self.freedom, (1 + level) / 2)
        lower, upper = self.estimate - quantiles * self.std_error, self.estimate + quantiles * self.std_error
        for at in zip(*np.nonzero(self.roots), strict=True):
            inner = inner_bound(self.estimate[at], self.std_error[at], self.roots[at], quantiles[at])
            (lower if self.estimate[at] > 0 else upper)[at] = inner
        return lower, upper

    def p_and_q(self, kept: Iterable[int] = ()) -> tuple[Array, Array]:
        """The two-sided p-values and the q-values. Both are 1 where there is no test.

        A `kept` column was singled out beforehand, so its tests are adjusted only for each other.
        """
        tested = (self.std_error > 0) & np.isfinite(self.std_error)
        p, q = np.ones(tested.shape), np.ones(tested.shape)
        statistics = np.maximum(np.abs(self.estimate[tested]) / self.std_error[tested], self.roots[tested])
        p[tested] = 2 * special.stdtr(self.freedom[tested], -statistics)
        for column in kept:
            own = tested & (np.arange(tested.shape[-1]) == column)
            q[own] = stats.false_discovery_control(p[own])
            tested &= ~own
        q[tested] = stats.false_discovery_control(p[tested])
        return p, q
