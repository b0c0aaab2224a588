"""From estimates and standard errors to intervals, p-values and q-values."""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

from regem.arrays import Array
from regem.regression.inference.debiasing import Estimates

# A difference with less than this share of its two terms' variance is between coefficients that are tied.
TIED = 1e-9


class Tests(NamedTuple):
    """Some t tests, and their estimates. An infinite standard error stands for no test.

    `inner_error` is the standard error on the side of 0. It is smaller than `std_error` where the likelihood ratio
    shows that the likelihood falls faster on that side than its curvature at the estimate says.
    """

    estimate: Array
    std_error: Array
    freedom: Array
    inner_error: Array

    @classmethod
    def of_coefficients(cls, estimates: Estimates) -> "Tests":
        variance = np.maximum(np.einsum("jkk->kj", estimates.covariance), 0)
        errors, roots = np.where(estimates.lost, np.inf, np.sqrt(variance)), estimates.likelihood_roots
        implied = np.divide(np.abs(estimates.estimate), roots, out=errors.copy(), where=roots > 0)
        return cls(estimates.estimate, errors, estimates.freedom, np.minimum(errors, implied))

    @classmethod
    def of_difference(cls, estimates: Estimates, first: int, second: int) -> "Tests":
        """Of β_first - β_second, with the smaller of their degrees of freedom. Tied coefficients differ by 0."""
        covariance, pair = estimates.covariance, [first, second]
        both = covariance[:, first, first] + covariance[:, second, second]
        variance = both - 2 * covariance[:, first, second]
        tied = variance <= TIED * both
        std_error = np.where(estimates.lost[pair].any(axis=0), np.inf, np.sqrt(np.where(tied, 0, variance)))
        estimate = estimates.estimate[first] - estimates.estimate[second]
        return cls(np.where(std_error == 0, 0, estimate), std_error, estimates.freedom[pair].min(axis=0), std_error)

    def interval(self, level: float) -> tuple[Array, Array]:
        quantile, positive = special.stdtrit(self.freedom, (1 + level) / 2), self.estimate > 0
        below, above = np.where(positive, [self.inner_error, self.std_error], [self.std_error, self.inner_error])
        return self.estimate - quantile * below, self.estimate + quantile * above

    def p_and_q(self) -> tuple[Array, Array]:
        """The two-sided p-values, and the q-values among all the tests. Both are 1 where there is no test."""
        tested = (self.std_error > 0) & np.isfinite(self.std_error)
        p, q = np.ones(tested.shape), np.ones(tested.shape)
        p[tested] = 2 * special.stdtr(self.freedom[tested], -np.abs(self.estimate[tested]) / self.inner_error[tested])
        q[tested] = stats.false_discovery_control(p[tested])
        return p, q
