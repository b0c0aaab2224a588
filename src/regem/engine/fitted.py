"""What the result of every fit holds. Each model adds its own parameters in a subclass."""

from dataclasses import dataclass, field
from typing import NamedTuple

from regem.arrays import Array
from regem.engine.loop import Stop
from regem.engine.tally import Tally


class History(NamedTuple):
    """Why the final run of EM ended, and the strength and the log-likelihood after each of its steps."""

    stop: Stop
    strengths: Array
    log_likelihoods: Array


@dataclass(frozen=True, kw_only=True, eq=False)
class Fitted:
    """A finished fit in the units of the user's data, with its components in order of falling weight.

    Estimators publish this value, and inference, reports and model files read it. Its fields are part of the model
    format, so a field that is added needs a default.

    Attributes
    ----------
    weights : (K,)
        The mixing proportions.
    originals : (K,)
        For each component, the first one that has the same parameters. That is the component itself, unless the data
        supported fewer components than were asked for and copies make up the number.
    support : (p,)
        A mask of the columns that the model uses.
    labels, outliers : (n,)
        Each training row's likeliest component, and a mask of the rows that were set aside as outliers.
    log_likelihood : float
        The total on the training rows.
    selection : dict of arrays or None
        If the number of components was chosen, one entry for each number that was tried.
    tally : Tally
        What a summary says of the training rows.
    """

    weights: Array
    originals: Array
    support: Array
    labels: Array
    outliers: Array
    log_likelihood: float
    history: History
    selection: dict[str, Array] | None = None
    tally: Tally = field(default_factory=Tally)

    @property
    def n_components(self) -> int:
        return self.weights.size

    @property
    def selected(self) -> Array:
        """A mask of the columns that the penalty chose. That is the support, unless the model uses every column."""
        return self.support
