"""What a case is, and how it is run."""

import os
import time
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import regem
from benchmarks.scoreboard.sets import RealSet, real_sets

Scores = dict[str, float]


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "regem-scoreboard"


class Trial:
    """What a case runs with: its random numbers, a clock for regem's share of the work, and a note on its table."""

    def __init__(self, kind: str, seed: int) -> None:
        self.seed, self.seconds, self.note = seed, 0.0, ""
        self.rng = np.random.default_rng([seed, zlib.crc32(kind.encode())])

    def timed(self, call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        start = time.process_time()
        answer = call(*arguments, **options)
        self.seconds += time.process_time() - start
        return answer


class Case(NamedTuple):
    """One seed of one kind of problem, on the real set `data` if it has one. `score` fits it and names its scores."""

    kind: str
    seed: int
    score: Callable[[Trial], Scores]
    data: RealSet | None = None

    @property
    def key(self) -> str:
        return f"{self.kind}/{self.seed}" + (f"/{self.data.name}/{self.data.digest}" if self.data else "")

    @property
    def held_out(self) -> bool:
        return self.data is not None and self.data.held_out


class Outcome(NamedTuple):
    """A case's result. One that raised has the `error` and no scores."""

    key: str
    kind: str
    seed: int
    note: str
    seconds: float
    scores: Scores
    error: str


@dataclass(frozen=True)
class Request:
    """The seeds, and the real sets, that a board or a table is asked to use."""

    seeds: range
    folders: tuple[Path, ...] = ()
    held_out: bool = False

    @cached_property
    def sets(self) -> list[RealSet]:
        return [data for data in real_sets(self.folders) if self.held_out or not data.held_out]

    def each(self, kinds: Mapping[str, Any], score: Callable[[Any, Trial], Scores]) -> Iterator[Case]:
        """A case for every kind and seed, which is scored by ``score(kinds[kind], trial)``."""
        return (Case(kind, seed, partial(score, value)) for kind, value in kinds.items() for seed in self.seeds)


def run(case: Case) -> Outcome:
    trial, scores, error = Trial(case.kind, case.seed), {}, ""
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        try:
            scores = {name: float(value) for name, value in case.score(trial).items()}
        except Exception as raised:
            error = f"{type(raised).__name__}: {raised}"
    return Outcome(case.key, case.kind, case.seed, trial.note, trial.seconds, scores, error)


@cache
def warm_up() -> None:
    """Import regem's parts and compile its common loops, so that the first case does not pay for them."""

    def fit_each(trial: Trial) -> Scores:
        data = regem.datasets.make_missing_covariates(100, 30)
        for X in (data.X_complete, data.X):
            regem.infer(regem.SparseRegressionMixture("auto").fit(X, data.y), X, data.y)
            regem.SparseGaussianMixture().fit(X)
        return {}

    run(Case("warm-up", 0, fit_each))
