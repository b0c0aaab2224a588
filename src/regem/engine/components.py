"""The choice of the number of components of a regression mixture."""

import math
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from scipy import special

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.predictive import Predictive
from regem.engine.verdict import LEAST_EVIDENCE, Verdict

T = TypeVar("T")

# "auto" looks no further than this.
MOST_COMPONENTS = 10
# Two regressions may fit three subgroups no better than one does, so this many are always tried.
ALWAYS_TRIED = 3
# Skewed or curved data raise the score with every component. To save time, the search ends after this many numbers in
# a row whose components were not distinct.
MOST_INDISTINCT = 4
# Two equal subgroups that lie four noise levels apart gain this much log-likelihood a row over one regression.
PLAIN_GAIN = 0.17
# A second component has at least an intercept, a noise level, a weight and one slope of its own.
LEAST_PARAMETERS = 4


class Figures(NamedTuple):
    """The usual fit statistics for one number of components. `entropy` is 1 if every row is sure of its component."""

    log_likelihood: float
    n_parameters: int
    aic: float
    bic: float
    entropy: float
    smallest_size: int

    @classmethod
    def of(cls, mixture: Predictive, rows: Block, n_parameters: int) -> "Figures":
        deviance, probabilities = -2 * mixture.log_likelihood(rows), mixture.posterior(rows)[0]
        n_components, labels = len(probabilities), probabilities.argmax(axis=0)[rows.row_weights > 0]
        doubt = np.average(special.entr(probabilities).sum(axis=0), weights=rows.row_weights)
        return cls(
            -deviance / 2,
            n_parameters,
            deviance + 2 * n_parameters,
            deviance + math.log(max(rows.total_weight, 2)) * n_parameters,
            float(1 - doubt / math.log(max(n_components, 2))),
            int(np.bincount(labels, minlength=n_components).min()),
        )


class ScoredFit(NamedTuple, Generic[T]):
    """The best fit with some number of components. `score` is an information criterion, higher being better.

    `verdict` takes the best smaller fit and the gain in score over it, and tests whether the components are real
    subgroups. The test is slow, so only a fit that would win takes it.
    """

    fit: T
    score: float
    figures: Figures
    verdict: Callable[[T, float], Verdict]


def choose(fits: Iterable[ScoredFit[T]], n_rows: float, n_columns: int = 1) -> tuple[T, dict[str, Array]]:
    """The fit of the best score among those with distinct components, and the record of every number tried.

    The fits have 1, 2, 3, ... components, and are made one at a time until the score stops rising. A number is
    `undecided` if the rows are too few to tell: it was a close call, or even plain subgroups that differ in one of
    `n_columns` slopes would not be expected to pass the criterion.
    """
    scores: list[float] = []
    records: list[dict[str, Any]] = []
    price = LEAST_PARAMETERS * math.log(max(n_rows, 2)) / 2 + math.log(max(n_columns, 1)) + LEAST_EVIDENCE
    best = None
    for number, fit in enumerate(islice(fits, MOST_COMPONENTS), 1):
        verdict = Verdict(best is None)
        if best is not None and fit.score > best.score:
            verdict = fit.verdict(best.fit, fit.score - best.score)
        best = fit if verdict.distinct else best
        undecided = verdict.undecided or (number == 2 and not verdict.distinct and PLAIN_GAIN * n_rows < price)
        outcome = {"n_components": number, "score": fit.score, **verdict._asdict(), "undecided": undecided}
        records.append(outcome | fit.figures._asdict())
        rising = fit.score > max(scores, default=-np.inf)
        scores.append(fit.score)
        if not rising and number >= ALWAYS_TRIED:
            break
        if not any(record["distinct"] for record in records[-MOST_INDISTINCT:]):
            break
    assert best is not None
    return best.fit, {name: np.array([record[name] for record in records]) for name in records[0]}
