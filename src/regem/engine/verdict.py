"""Whether the evidence for one more component is more than a search finds by chance.

The evidence is a log-likelihood ratio against the best model without that component. How much of it a search can
pick up from noise depends on the rows, the columns and the family. So where the call is close, the search is repeated
on responses drawn from the fit without the component: a parametric bootstrap, which stops as soon as it can.
"""

import math
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import special

# Evidence up to LEAST_EVIDENCE counts for nothing, since a skew that the simulation lacks can give that much in few
# rows. Evidence over CLEAR_EVIDENCE needs no simulation.
LEAST_EVIDENCE = 3.0
CLEAR_EVIDENCE = 15.0
# Between them, it must be over every simulated value, and over their one-sided prediction bound at this level. The
# bound is tested after each draw, so false positives are more frequent: up to 1.5% if the null distribution is normal,
# and 4.4% if it is Gumbel.
LEVEL = 0.005
FEWEST_DRAWS = 5
MOST_DRAWS = 19


class Verdict(NamedTuple):
    """Whether a fit's components are subgroups, the evidence, and its p-value if that was simulated."""

    distinct: bool
    evidence: float = math.nan
    p_value: float = math.nan

    @classmethod
    def of_held_out(cls, evidence: float) -> "Verdict":
        """Evidence from held-out rows is not inflated by the search, and so needs no simulation."""
        return cls(evidence > LEAST_EVIDENCE, evidence)

    @classmethod
    def of_search(cls, evidence: float, by_chance: Iterable[float]) -> "Verdict":
        """`by_chance` gives the evidence that the same search finds in one simulated table after another."""
        if not LEAST_EVIDENCE < evidence <= CLEAR_EVIDENCE:
            return cls(evidence > CLEAR_EVIDENCE, evidence)
        draws, p_value = [], math.nan
        for draw in islice(by_chance, MOST_DRAWS):
            # Very low draws say nothing of the upper tail, and a failed search has no finite value, so both are
            # floored.
            draws.append(max(draw, -CLEAR_EVIDENCE))
            if draw >= evidence:
                # The sequential p-value of Besag and Clifford.
                return cls(False, evidence, 1 / len(draws))
            if len(draws) >= FEWEST_DRAWS and (p_value := _chance_of_more(evidence, draws)) < LEVEL:
                return cls(True, evidence, p_value)
        return cls(False, evidence, p_value)

    @property
    def undecided(self) -> bool:
        """Whether the evidence was a close call that simulation did not bear out."""
        return not self.distinct and self.evidence > LEAST_EVIDENCE


def _chance_of_more(value: float, draws: list[float]) -> float:
    """The probability that a further draw from the same normal distribution passes the value."""
    spread = np.std(draws, ddof=1) * math.sqrt(1 + 1 / len(draws))
    return float(special.stdtr(len(draws) - 1, (np.mean(draws) - value) / spread)) if spread else 0.0
