"""What the page shows under the finding, in order, and the words that go with each plot and table."""

from collections.abc import Iterator
from itertools import combinations, islice
from typing import Any, NamedTuple

import numpy as np

from regem.io.table import counted
from regem.report import facts, tables
from regem.report.pictures import NARROW, WIDE, Picture, picture
from regem.report.plots.clusters import MOST_HEAT_ROWS, MOST_MARKERS, draw_clusters, draw_markers
from regem.report.plots.coefficients import MOST_COLUMNS, leading_columns, plot_coefficients, plot_matrix
from regem.report.plots.fit import draw_fit, draw_memberships, has_lines
from regem.report.plots.search import plot_convergence, plot_selection
from regem.report.plots.style import MOST_POINTS
from regem.report.rows import Rows
from regem.report.words import Outline, Section, Table, number, percent

# A row belongs surely to a component that has this probability.
SURE = 0.9
# A plot flatters the fit if its residuals are under this share of the noise.
FLATTERING = 0.8
# Components are compared two by two if that takes at most this many tables.
MOST_PAIRS = 6


class Exhibit(NamedTuple):
    """A few sentences, and the pictures or the tables that they introduce."""

    text: str
    pictures: tuple[Picture, ...] = ()
    sections: tuple[Section, ...] = ()


def chapters(
    fitted: Any, rows: Rows, outline: Outline, names: list[str], target: str, inference: Any, annotations: Any
) -> dict[str, list[Exhibit]]:
    """The exhibits under each heading."""
    known, noun = tables.read_annotations(annotations, rows.labels.size), facts.noun(fitted)
    details = [Exhibit(outline.legend, sections=tuple(outline.sections))] if outline.sections else []
    if facts.is_clustering(fitted):
        heading = "What sets the clusters apart" if outline.sections else "The rows in two dimensions"
        found = {heading: [*_clusters(fitted, rows, names), *details]}
    else:
        found = {
            f"What predicts {target}": [*_coefficients(fitted, names, inference), *details],
            "How sure the effects are": list(_intervals(fitted, outline, names, inference)),
            "How well it fits": list(_fit(fitted, rows, names, target)),
        }
    found |= {
        f"Which rows belong to which {noun}": list(_memberships(fitted, rows, known, target)),
        "Wild rows": list(_wild_rows(fitted, rows, known, target)),
        "How the fit was reached": [_search(fitted)],
    }
    return {heading: exhibits for heading, exhibits in found.items() if exhibits}


def certainty(fitted: Any, inference: Any) -> str:
    """How many of the selected effects the tests bear out."""
    if inference is None or not facts.slopes(fitted).any():
        return ""
    selected = facts.slopes(fitted)[facts.components(fitted)] != 0
    n_clear = int((selected & (tables.discoveries(inference)[facts.components(fitted)] != 0)).sum())
    text = f"Selected effects that are statistically clear (q under 0.05): {n_clear:,} of {selected.sum():,}."
    return text + " The others may be chance, or stand in for columns like them." * int(n_clear < selected.sum())


def _sampled(rows: Rows, most: int) -> str:
    return f" A sample of about {most:,} rows is drawn." if rows.labels.size > most else ""


def _clusters(fitted: Any, rows: Rows, names: list[str]) -> Iterator[Exhibit]:
    has_clusters = len(facts.components(fitted)) > 1
    view = (
        "The view was chosen to separate the clusters, so with many features it makes them look further apart than "
        "new rows would."
        if has_clusters
        else "The axes are the directions in which the rows vary most."
    )
    if len(facts.components(fitted)) > 3:
        view += " A plane cannot separate this many, so clusters that overlap here may be apart in other directions."
    yield Exhibit(
        f"Each point is a row. {view}{_sampled(rows, MOST_POINTS)}",
        (picture(lambda ax: draw_clusters(fitted, rows, ax), "The rows in two dimensions"),),
    )
    if has_clusters:
        yield Exhibit(
            "The strongest markers, with the data's rows side by side. Red is high, blue is low, and grey is missing."
            + _sampled(rows, MOST_HEAT_ROWS),
            (picture(lambda ax: draw_markers(fitted, rows, names, MOST_MARKERS, ax), "A heat map of the markers"),),
        )


def _coefficients(fitted: Any, names: list[str], inference: Any) -> Iterator[Exhibit]:
    if not fitted.support_.any():
        return
    if facts.has_matrices(fitted):
        width = NARROW if len(facts.components(fitted)) > 1 else WIDE

        def matrix(k: int) -> Picture:
            return picture(lambda ax: plot_matrix(fitted, k, ax=ax), f"Coefficient matrix {k + 1}", width)

        text = "Each cell is one entry's coefficient. The response rises with red entries, and falls with blue ones."
        yield Exhibit(text, tuple(map(matrix, facts.components(fitted))))
        return
    text = "The strongest columns. Right of the line the response rises with a column, and left of it, it falls."
    if inference is not None:
        text += (
            " A bar is the interval around the debiased estimate: if it crosses the line, the direction is in doubt."
        )
        text += " A pale bar is for a column that the component does not use." * (len(facts.components(fitted)) > 1)
        if np.isinf(inference.upper[..., leading_columns(fitted, MOST_COLUMNS)]).any():
            text += " A dotted bar means that the data cannot tell a column's effect from those of others."
    yield Exhibit(
        text,
        (picture(lambda ax: plot_coefficients(fitted, inference, feature_names=names, ax=ax), "The coefficients"),),
    )


def _intervals(fitted: Any, outline: Outline, names: list[str], inference: Any) -> Iterator[Exhibit]:
    if inference is None:
        return
    sections = [
        Section(section.title, "", _extent(table), table, section.component)
        for section in outline.sections
        if section.component is not None
        and (table := tables.intervals(fitted, inference, names, section.component)).rows
    ]
    if sections:
        yield Exhibit(
            "The debiased estimate undoes the penalty, and its interval allows for the columns having been selected. "
            "Judge by q, which allows for testing every column: of the effects with q under 0.05, about 5% at most are "
            "expected to be false. They are associations, and need not be causes.",
            sections=tuple(sections),
        )
    pairs = list(combinations(facts.components(fitted), 2))
    if 0 < len(pairs) <= MOST_PAIRS:
        yield Exhibit(
            "The columns whose coefficient differs between two components, with q under 0.05.",
            sections=tuple(_difference(fitted, inference, names, *pair) for pair in pairs),
        )


def _extent(table: Table) -> str:
    return f"The first {len(table.rows)} are listed." if len(table.rows) == tables.MOST_COEFFICIENTS else ""


def _difference(fitted: Any, inference: Any, names: list[str], first: int, second: int) -> Section:
    table = tables.differences(fitted, inference.difference(first, second), names)
    title = f"Component {first + 1} less component {second + 1}"
    return Section(title, "No coefficient clearly differs.", _extent(table), table if table.rows else None)


def _fit(fitted: Any, rows: Rows, names: list[str], target: str) -> Iterator[Exhibit]:
    if len(facts.components(fitted)) == 1 and not fitted.support_.any():
        return
    text = "Each point is a row, and " + (
        "a line is a regression." if has_lines(fitted, rows) else "on the line its fitted value would be exact."
    )
    if len(facts.components(fitted)) > 1:
        text += f" A row's {target} helps to decide its component, so new rows are predicted less well than this."
    else:
        text += " These are the rows that were fitted, so new ones may lie further off."
    if facts.family(fitted) == "gaussian" and len(facts.components(fitted)) == 1:
        distance, noise = np.std((rows.observed - rows.expected)[~rows.wild]), np.ravel(fitted.noise_std_)[0]
        if distance < FLATTERING * noise:
            text += f" They are off by about {number(distance)}, where the noise is estimated at {number(noise)}."
    plot = picture(lambda ax: draw_fit(fitted, rows, names, target, ax), "The response against the fit")
    yield Exhibit(text + _sampled(rows, MOST_POINTS), (plot,))


def _memberships(fitted: Any, rows: Rows, known: dict[str, Any], target: str) -> Iterator[Exhibit]:
    if len(facts.components(fitted)) == 1:
        return
    noun, highest = facts.noun(fitted), rows.probabilities.max(axis=1)
    text = (
        f"Each row is a thin bar, coloured by its probabilities. {percent(np.mean(highest >= SURE)).capitalize()} of "
        f"the rows belong to one {noun} with a probability of {SURE} or more."
    )
    if facts.is_clustering(fitted) and fitted.support_.sum() > highest.size:
        text += " With more selected features than rows, such probabilities are too sure of themselves."
    yield Exhibit(text, (picture(lambda ax: draw_memberships(fitted, rows, ax), "The membership probabilities"),))
    if crossed := list(islice(tables.cross_tables(fitted, rows, known), tables.MOST_ANNOTATIONS)):
        sections = tuple(Section("", "", table=table) for table in crossed)
        yield Exhibit(f"The rows of each {noun}, counted by what else is known of them.", sections=sections)
    doubtful = facts.leading((SURE - highest) * ~rows.wild, tables.MOST_ROWS)
    if doubtful.size:
        table = tables.row_table(fitted, rows, doubtful, known, target)
        yield Exhibit(f"The rows whose {noun} is least sure.", sections=(Section("", "", table=table),))


def _wild_rows(fitted: Any, rows: Rows, known: dict[str, Any], target: str) -> Iterator[Exhibit]:
    wild = np.flatnonzero(rows.wild)
    if not wild.size:
        return
    if not facts.is_clustering(fitted):
        wild = wild[np.argsort(-np.abs(rows.observed - rows.expected)[wild], kind="stable")]
    extent = f" Here are {tables.MOST_ROWS} of them." if wild.size > tables.MOST_ROWS else ""
    yield Exhibit(
        f"{counted(wild.size, 'row')} lay too far off to have a say in the fit. That can be a sign of an error in the "
        f"data.{extent}",
        sections=(Section("", "", table=tables.row_table(fitted, rows, wild, known, target)),),
    )


def _search(fitted: Any) -> Exhibit:
    text = "The log-likelihood should level off. It can fall on the way, as the penalty takes hold."
    pictures = (picture(lambda ax: plot_convergence(fitted, ax=ax), "The log-likelihood at each step", NARROW),)
    if not hasattr(fitted, "selection_"):
        return Exhibit(text, pictures)
    rule = (
        "A number is supported if the rows thin out between every two of its clusters. The largest such is chosen."
        if facts.is_clustering(fitted)
        else "The score is the likelihood, less a price for each parameter. A number is supported if it scores higher "
        "than the smaller ones, and its components beat one flexible regression."
    )
    return Exhibit(
        f"{rule} {text}",
        (picture(lambda ax: plot_selection(fitted, ax=ax), "The evidence for each number", NARROW), *pictures),
    )
