"""The distributions that a response can have within a component, one file each.

A family of one's own is a subclass of `Family`, and an instance of it is a valid ``family=``.
"""

from regem.families.base import Family, Terms
from regem.families.binomial import Binomial
from regem.families.gaussian import Gaussian
from regem.families.negative_binomial import NegativeBinomial
from regem.families.ordinal import Ordinal
from regem.families.poisson import Poisson
from regem.families.weibull import Weibull

__all__ = ["Binomial", "Family", "Gaussian", "NegativeBinomial", "Ordinal", "Poisson", "Terms", "Weibull"]
