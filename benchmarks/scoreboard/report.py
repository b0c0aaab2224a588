"""Outcomes as Markdown tables: means by kind, and the paired differences between two runs.

A score with " / " in its name is a ratio. It is averaged, and compared, on the log scale.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from benchmarks.scoreboard.cases import Outcome

MOST_CHANGED = 8
# A difference of this many standard errors gets a star.
NOTABLE = 2


def markdown(rows: Sequence[dict[str, object]], aligned: bool = True) -> str:
    titles = list(dict.fromkeys(title for row in rows for title in row))
    lines = [titles, ["---"] * len(titles), *([str(row.get(title, "")) for title in titles] for row in rows)]
    widths = [max(map(len, column)) * aligned for column in zip(*lines, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def is_ratio(name: str) -> bool:
    return " / " in name


def additive(outcomes: Sequence[Outcome]) -> pd.DataFrame:
    """A row of scores for each outcome, with ratios as their logarithms and NaN where it has no such score."""
    table = pd.DataFrame([outcome.scores for outcome in outcomes])
    return table.apply(lambda column: np.log(column) if is_ratio(column.name) else column)


def by_kind(outcomes: Sequence[Outcome]) -> Iterator[tuple[str, list[int]]]:
    """The places of each kind's outcomes, and then of all."""
    for kind in dict.fromkeys(outcome.kind for outcome in outcomes):
        yield kind, [place for place, outcome in enumerate(outcomes) if outcome.kind == kind]
    yield "**all**", list(range(len(outcomes)))


def mean(values: pd.Series) -> str:
    if not values.count():
        return ""
    return f"{np.exp(values.mean()):.2f}" if is_ratio(values.name) else f"{values.mean():.3f}"


def change(differences: pd.Series) -> str:
    """The mean of paired differences and its standard error, in per cent for a ratio."""
    if not differences.dropna().any():
        return "=" if differences.count() else ""
    size, error = differences.mean(), differences.sem()
    ratio, star = is_ratio(differences.name), " *" * bool(abs(size) > NOTABLE * error)
    text = f"{np.expm1(size):+.0%}" if ratio else f"{size:+.3f}"
    return text if np.isnan(error) else f"{text} ± {error:{'.0%' if ratio else '.3f'}}{star}"


def summary(outcomes: Sequence[Outcome]) -> str:
    scores, rows = additive(outcomes), []
    for kind, places in by_kind(outcomes):
        counts = {"kind": kind, "cases": len(places), "raised": sum(bool(outcomes[i].error) for i in places) or ""}
        means = {name: mean(values) for name, values in scores.loc[places].items()}
        rows.append({**counts, **means, "CPU s": f"{sum(outcomes[i].seconds for i in places):.2f}"})
    return markdown(rows)


def comparison(old: Sequence[Outcome], new: Sequence[Outcome]) -> str:
    """Each new mean, and in brackets its change over the cases that ran to their end both times."""
    scores, rows = additive(new), []
    differences = (scores - additive(old)).reindex(columns=scores.columns)
    for kind, places in by_kind(new):
        before, after = (sum(bool(side[i].error) for i in places) for side in (old, new))
        row = {"kind": kind, "cases": len(places), "raised": f"{before} → {after}" if before or after else ""}
        for name, values in scores.loc[places].items():
            row[name] = f"{mean(values)} ({change(differences.loc[places, name])})".replace(" ()", "")
        ran = [i for i in places if not (old[i].error or new[i].error)]
        spent = [sum(side[i].seconds for i in ran) for side in (old, new)]
        rows.append({**row, "time": f"{spent[1] / spent[0]:.2f}×" if spent[0] else ""})
    return markdown(rows)


def most_changed(old: Sequence[Outcome], new: Sequence[Outcome]) -> str:
    """The cases in which a score moved most, in units of its spread over the board."""
    before, after = additive(old), additive(new)
    moves = ((after - before).abs() / pd.concat([before, after]).std()).max(axis=1)
    rows = [
        {
            **named(new[i]),
            **{name: f"{old[i].scores[name]:.3g} → {value:.3g}" for name, value in new[i].scores.items()},
        }
        for i in moves[moves > 1e-3].nlargest(MOST_CHANGED).index
    ]
    return f"Changed most:\n\n{markdown(rows)}" if rows else "No score changed."


def listing(outcomes: Sequence[Outcome]) -> str:
    def row(outcome: Outcome) -> dict[str, object]:
        scores = {name: f"{value:.3g}" for name, value in outcome.scores.items()}
        return {**named(outcome), "CPU s": f"{outcome.seconds:.2f}", **scores}

    return markdown([row(outcome) for outcome in outcomes])


def named(outcome: Outcome) -> dict[str, object]:
    return {"kind": outcome.kind, "seed": outcome.seed, "table": outcome.note}


def errors(outcomes: Sequence[Outcome], source: str) -> str:
    failed = (outcome for outcome in outcomes if outcome.error)
    return "\n".join(f"- {one.kind}, seed {one.seed} ({one.note}) raised in {source}: {one.error}" for one in failed)
