"""The subjects' random effects in words."""

from collections.abc import Callable, Iterator

import numpy as np

from regem.engine.mixture import FittedMixture
from regem.errors import Argument
from regem.summary.words import Section, SummaryTable, listed, number


def random_effects(fitted: FittedMixture, names: list[str], scale: str) -> Iterator[Section]:
    """How far the subjects of one component differ, if they have effects of their own."""
    if (random := fitted.random) is None:
        return
    covariance, slopes = random.root @ random.root.T, [names[j] for j in random.columns]
    spreads = np.sqrt(covariance.diagonal())
    correlations = covariance[0] / np.maximum(spreads[0] * spreads, np.finfo(float).tiny)
    rows = [["level", number(spreads[0]), ""]] + [
        [f"slope of {name}", number(spread), f"{correlation:+.2f}"]
        for name, spread, correlation in zip(slopes, spreads[1:] / random.scale, correlations[1:], strict=True)
    ]
    own = f", and its own slope of {listed(slopes)}" if slopes else ""
    where = "Within a component, each" if fitted.n_components > 1 else "Each"
    at = listed(f"{name} = {number(center)}" for name, center in zip(slopes, random.center, strict=True))
    yield Section(
        "How the subjects differ",
        f"{where} subject has its own level of {scale}{own}.",
        "SD is their standard deviation." + (f" The level is that at the mean, {at}." if slopes else ""),
        SummaryTable(
            ["effect", "SD", "correlation with level"][: 2 + bool(slopes)], [row[: 2 + bool(slopes)] for row in rows]
        ),
    )


def notes_on_subjects(fitted: FittedMixture, spell: Callable[[Argument], str]) -> Iterator[str]:
    if fitted.random is not None:
        yield (
            "Coefficients are those of a typical subject, and noise is what remains around each subject's own "
            "regression. A column that is constant within subjects has only as many observations as there are subjects."
        )
    elif fitted.tally.subjects and fitted.tally.n_samples is None:
        yield f"The subjects have no level or slope of their own in this fit. See {spell(Argument('random_effects'))}."
