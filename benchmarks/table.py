"""Results as rows of a Markdown table."""

import math
from statistics import median

from benchmarks.harness import Result

TITLES = ("case", "X", "accuracy", "time", "passes", "extra memory", "speed-up", "beside it")


def line(cells: tuple[str, ...]) -> str:
    return f"| {' | '.join(cells)} |"


def header() -> str:
    return f"{line(TITLES)}\n{line(('---',) * len(TITLES))}"


def row(result: Result) -> str:
    measure, accuracy, fastest = result.case.measure, result.ours.accuracy, result.fastest_right
    peers = [
        f"{name}: {measure.name} {peer.accuracy:.3g} in {figure(result.ratio(name))}× our time"
        for name, peer in result.peers.items()
    ]
    peers += [f"{name}: {reason}" for name, reason in result.absent.items()]
    if result.costs and result.case.baseline:
        time, memory = result.costs
        spent = f"{figure(time)}× the time" + ("" if math.isnan(memory) else f" and {figure(memory)}× the memory")
        peers.append(f"{spent} of {result.case.baseline[0]}")
    memory_cell = f"{figure(result.memory / 1e6)} MB ({figure(result.memory / result.size)} X)"
    speed_up = "no peer is right" if result.peers else ""
    return line(
        (
            result.case.name,
            "×".join(f"{side:,}" for side in result.shape),
            f"{measure.name} {accuracy:.3g}" + ("" if measure.accepts(accuracy) else " **wrong**"),
            duration(median(result.ours.seconds)),
            "" if result.passes is None else figure(result.passes),
            "" if math.isnan(result.memory) else memory_cell,
            speed_up if fastest is None else f"{figure(result.ratio(fastest))}× {fastest}",
            "; ".join(peers),
        )
    )


def figure(value: float) -> str:
    """Two significant digits, or the whole number."""
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def duration(seconds: float) -> str:
    return f"{figure(seconds)} s" if seconds >= 1 else f"{figure(1000 * seconds)} ms"
