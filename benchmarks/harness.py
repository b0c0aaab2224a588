"""Declare a benchmark, and measure it.

A module that `__main__.SECTIONS` names has a list of CASES::

    CASES = [
        Case(
            "blobs",
            data=lambda seed: make_blobs(seed),
            ours=lambda problem: SparseGaussianMixture(3).fit(problem.X).labels_,
            measure=Measure("ARI", lambda problem, labels: adjusted_rand_score(problem.labels, labels), at_least=0.9),
            peers={"KMeans": lambda problem: KMeans(3).fit(problem.X).labels_},
        )
    ]

Every call gets the problem and returns an answer for the measure. A call that holds work which should not count, such
as starting R, times itself and returns `Timed`.
"""

import math
import time
import tracemalloc
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import median
from typing import Any, NamedTuple

import numpy as np

Call = Callable[[Any], Any]

# A pass over X is repeated for this long, and the fastest one counts.
PASS_SECONDS = 0.15
# A smaller X stays in the processor's cache, where a pass says nothing of the cost of reading it.
LEAST_PASS_BYTES = 5e7


class UnavailableError(Exception):
    """A call needs something that is not installed. The table says so."""


class Timed(NamedTuple):
    """An answer from a call that timed itself. `memory` is for work done in another process: bytes, or NaN."""

    answer: Any
    seconds: float
    memory: float | None = None


class Measure(NamedTuple):
    """``function(problem, answer)`` gives the accuracy. The answer is right if its median lies within the bounds."""

    name: str
    function: Callable[[Any, Any], float]
    at_most: float = math.inf
    at_least: float = -math.inf

    def accepts(self, accuracy: float) -> bool:
        return self.at_least <= accuracy <= self.at_most


@dataclass(frozen=True)
class Case:
    """One row of the table.

    data: makes a problem, with an attribute X, from a seed.
    seeds: how many problems are drawn. Slow peers see only the first `peer_seeds` of them.
    baseline: a name and a simpler call of ours, in whose time and memory the cost is also stated.
    """

    name: str
    data: Callable[[int], Any]
    ours: Call
    measure: Measure
    peers: Mapping[str, Call] = field(default_factory=dict)
    seeds: int = 3
    peer_seeds: int = 3
    baseline: tuple[str, Call] | None = None


class Outcome(NamedTuple):
    """One tool's accuracies and times, one entry a seed."""

    accuracies: list[float]
    seconds: list[float]

    @property
    def accuracy(self) -> float:
        return median(self.accuracies)


@dataclass(frozen=True)
class Result:
    """A measured case. `memory` is our peak beyond the input, and `size` that of X, both in bytes.

    `costs` are our time and our memory over the baseline's.
    """

    case: Case
    shape: tuple[int, ...]
    size: int
    ours: Outcome
    peers: dict[str, Outcome]
    absent: dict[str, str]
    passes: float | None
    memory: float
    costs: tuple[float, float] | None

    def ratio(self, peer: str) -> float:
        """The peer's median time over ours, on the seeds that both ran."""
        theirs = self.peers[peer].seconds
        return median(theirs) / median(self.ours.seconds[: len(theirs)])

    @property
    def fastest_right(self) -> str | None:
        """The fastest peer that reached a right answer."""
        right = [name for name, outcome in self.peers.items() if self.case.measure.accepts(outcome.accuracy)]
        return min(right, key=self.ratio, default=None)


def timed(call: Call, problem: Any) -> Timed:
    start = time.perf_counter()
    answer = call(problem)
    return answer if isinstance(answer, Timed) else Timed(answer, time.perf_counter() - start)


def peak_memory(call: Call, problem: Any) -> float:
    """The most bytes that the call holds at once, after a first call that loads its compiled code.

    Tracing slows the call, so neither run is the timed one.
    """
    if (reported := timed(call, problem).memory) is not None:
        return reported
    tracemalloc.start()
    try:
        call(problem)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def pass_seconds(X: Any) -> float | None:
    """The time of ``np.ones(n) @ X``, for a large array."""
    if not isinstance(X, np.ndarray) or X.nbytes < LEAST_PASS_BYTES:
        return None
    matrix, ones = X.reshape(X.shape[0], -1), np.ones(X.shape[0], dtype=X.dtype)
    times: list[float] = []
    while sum(times) < PASS_SECONDS and len(times) < 100:
        times.append(timed(lambda _: ones @ matrix, None).seconds)
    return min(times)


def size_in_bytes(X: Any) -> int:
    """What X takes as a dense array."""
    return math.prod(X.shape) * np.dtype(getattr(X, "dtype", float)).itemsize


def run_case(case: Case, first_seed: int, with_peers: bool = True) -> Result:
    """Measure the case on consecutive seeds."""
    ours, passes, absent, time_costs = Outcome([], []), [], {}, []
    peers = {name: Outcome([], []) for name in case.peers if with_peers}

    def record(outcome: Outcome, call: Call, problem: Any) -> Timed:
        run = timed(call, problem)
        outcome.accuracies.append(float(case.measure.function(problem, run.answer)))
        outcome.seconds.append(run.seconds)
        return run

    for index in range(case.seeds):
        problem = case.data(first_seed + index)
        if index == 0:
            shape, size, memory = tuple(problem.X.shape), size_in_bytes(problem.X), peak_memory(case.ours, problem)
            memory_cost = memory / peak_memory(case.baseline[1], problem) if case.baseline else math.nan
        run = record(ours, case.ours, problem)
        if case.baseline:
            time_costs.append(run.seconds / timed(case.baseline[1], problem).seconds)
        if run.memory is None and (unit := pass_seconds(problem.X)):
            passes.append(run.seconds / unit)
        for name in list(peers) if index < case.peer_seeds else []:
            try:
                with warnings.catch_warnings(action="ignore"):
                    record(peers[name], case.peers[name], problem)
            except UnavailableError as error:
                absent[name] = str(error)
                del peers[name]
        del problem
    costs = (median(time_costs), memory_cost) if case.baseline else None
    return Result(case, shape, size, ours, peers, absent, median(passes) if passes else None, memory, costs)
