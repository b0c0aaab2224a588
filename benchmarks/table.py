"""Results as rows of a Markdown table."""

import math
from collections.abc import Iterator
from statistics import median

from benchmarks.harness import Result

TITLES = ("case", "X", "accuracy", "time", "extra memory", "beside it")


def line(cells: tuple[str, ...]) -> str:
    return f"| {' | '.join(cells)} |"


def header() -> str:
    return f"{line(TITLES)}\n{line(('---',) * len(TITLES))}"


def row(result: Result) -> str:
    measure, accuracy = result.case.measure, result.ours.accuracy
    passes = "" if result.passes is None else f" ({figure(result.passes)} passes)"
    return line(
        (
            result.case.name,
            "×".join(f"{side:,}" for side in result.shape),
            f"{measure.name} {accuracy:.2g}" + ("" if measure.accepts(accuracy) else " **wrong**"),
            duration(median(result.ours.seconds)) + passes,
            "" if math.isnan(result.memory) else f"{figure(result.memory / result.size)} X",
            "; ".join(comparisons(result)),
        )
    )


def comparisons(result: Result) -> Iterator[str]:
    """Each peer's time over ours and its accuracy, with the fastest right one in bold; then our baseline."""
    for name, peer in result.peers.items():
        text = f"{name}: {figure(result.ratio(name))}× as long, {result.case.measure.name} {peer.accuracy:.2g}"
        yield f"**{text}**" if name == result.fastest_right else text
    yield from (f"{name}: {reason}" for name, reason in result.absent.items())
    if result.costs and result.case.baseline:
        time, memory = result.costs
        spent = f"{figure(time)}× the time" + ("" if math.isnan(memory) else f" and {figure(memory)}× the memory")
        yield f"{spent} of {result.case.baseline[0]}"


def figure(value: float) -> str:
    """Two significant digits, or the whole number."""
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def duration(seconds: float) -> str:
    return f"{figure(seconds)} s" if seconds >= 1 else f"{figure(1000 * seconds)} ms"
