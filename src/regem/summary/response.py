"""What the family of a regression adds to its summary: the scale of the slopes, and the meaning of the noise."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from regem.data.block import Block
from regem.engine.mixture import FittedMixture
from regem.families.base import bounded
from regem.summary.words import number

# What the exponential of a slope is a ratio of, under the links that have such a reading.
_RATIOS = {"log": "rate", "logit": "odds"}


@dataclass(frozen=True)
class Response:
    """The words for any family. They rest on the `Family` interface alone, so a user's own family has them too."""

    fitted: FittedMixture
    target: str

    def noise(self, k: int) -> str:
        noise_std = self.fitted.noise_std[k]
        return f"noise {number(noise_std)}" if self.fitted.family.has_noise else f"dispersion {number(noise_std**2)}"

    def ratios(self, k: int, slope: float) -> dict[str, str]:
        """The other ways to state a slope of component k, under their headings."""
        ratio = _RATIOS.get(self.fitted.family.link)
        return {f"{ratio} ratio": number(np.exp(bounded(slope)).item())} if ratio else {}

    def typical(self, k: int, predictor: float) -> str:
        """What y is like in component k at the given value of the linear predictor."""
        mean = self.fitted.family.moments(np.full((1, 1), predictor), self.fitted.noise_std[k] ** 2, Block())[0]
        return f"it is {number(mean.item())}"

    @property
    def scale(self) -> str:
        """What a slope is a change in."""
        link = self.fitted.family.link
        if link in _RATIOS:
            return f"the log {_RATIOS[link]}"
        return self.target if link == "identity" else f"{self.target} on the {link} scale"

    def legend(self) -> Iterator[str]:
        family = self.fitted.family
        if family.link in _RATIOS:
            yield f"The {_RATIOS[family.link]} ratio is for one unit more."
        if family.has_noise:
            yield f"Noise is the standard deviation of {self.scale} around the regression."
        else:
            yield "A dispersion of 1 is what chance gives."
