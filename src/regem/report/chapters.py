"""What the page shows under the finding, in order, and the words that go with each plot and table."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations, islice
from typing import Any, NamedTuple

import numpy as np

from regem.errors import Argument
from regem.estimators.inference import Inference
from regem.estimators.profile import LEAST_RELIABILITY, Profile
from regem.families import Gaussian, Weibull
from regem.report import tables
from regem.report.pictures import NARROW, WIDE, RenderedPlot, picture
from regem.report.plots.clusters import MOST_HEAT_ROWS, MOST_MARKERS, draw_clusters, draw_markers
from regem.report.plots.coefficients import MOST_COLUMNS, draw_coefficients, draw_matrix, leading_columns
from regem.report.plots.fit import draw_fit, draw_memberships, has_lines, is_striped, without_events
from regem.report.plots.search import draw_convergence, draw_selection
from regem.report.plots.style import MOST_POINTS
from regem.report.plots.survival import draw_survival
from regem.report.plots.trajectories import MOST_SUBJECTS, draw_trajectories, time_column
from regem.report.profile import MOST_VARIABLES, profile_table
from regem.report.rows import Rows
from regem.summary.base import Description, leading
from regem.summary.clusters import ClusterDescription
from regem.summary.low_rank import LowRankDescription
from regem.summary.mixture import MixtureDescription
from regem.summary.regression import RegressionDescription
from regem.summary.words import Outline, Section, SummaryTable, counted, number, percent

# A row belongs surely to a component that has this probability.
SURE = 0.9
# A plot flatters the fit if its residuals are under this share of the noise.
FLATTERING = 0.8
# Components are compared two by two if that takes at most this many tables.
MOST_PAIRS = 6


class Exhibit(NamedTuple):
    """A few sentences, and the pictures or the tables that they introduce."""

    text: str
    pictures: tuple[RenderedPlot, ...] = ()
    sections: tuple[Section, ...] = ()


def chapters(
    fit: Description[Any],
    rows: Rows,
    outline: Outline,
    inference: Inference | None,
    annotations: Any,
    profile: Profile | None,
) -> dict[str, list[Exhibit]]:
    """The exhibits under each heading."""
    known, noun = tables.read_annotations(annotations, rows.labels.size), fit.noun
    details = [Exhibit(outline.legend, sections=tuple(outline.sections))] if outline.sections else []
    found: dict[str, list[Exhibit]] = {}
    if isinstance(fit, ClusterDescription):
        heading = "What sets the clusters apart" if outline.sections else "The rows in two dimensions"
        found[heading] = [*_clusters(fit, rows), *details]
    elif isinstance(fit, LowRankDescription):
        found[f"What predicts {fit.target}"] = [*_matrices(fit), *details]
    elif isinstance(fit, RegressionDescription):
        found["The subjects' trajectories"] = list(_trajectories(fit, rows))
        found[f"What predicts {fit.target}"] = [*_coefficients(fit, inference), *details]
        found["How sure the effects are"] = list(_intervals(fit, outline, inference))
    if isinstance(fit, MixtureDescription):
        found["Survival"] = list(_survival(fit, rows))
        found["How well it fits"] = list(_fit(fit, rows))
    found |= {
        f"Which rows belong to which {noun}": list(_memberships(fit, rows, known)),
        f"How the {noun}s differ in other columns": [] if profile is None else [_profile(fit, profile)],
        "Outliers": list(_outliers(fit, rows, known)),
        "How the fit was reached": [_search(fit)],
    }
    return {heading: exhibits for heading, exhibits in found.items() if exhibits}


def certainty(fit: Description[Any], inference: Inference | None) -> str:
    """How many of the selected effects the tests bear out."""
    if inference is None or not isinstance(fit, RegressionDescription) or not fit.slopes[:, ~fit.kept].any():
        return ""
    selected = (fit.slopes[fit.components] != 0) & ~fit.kept
    n_clear = int((selected & (tables.discoveries(inference)[fit.components] != 0)).sum())
    text = f"Selected effects that are statistically clear (q under 0.05): {n_clear:,} of {selected.sum():,}."
    return text + " The others may be chance, or stand in for columns like them." * int(n_clear < selected.sum())


def _sampled(rows: Rows, most: int) -> str:
    return f" A sample of about {most:,} rows is drawn." if rows.labels.size > most else ""


def _clusters(fit: ClusterDescription, rows: Rows) -> Iterator[Exhibit]:
    has_clusters = fit.has_groups
    view = (
        "The view was chosen to separate the clusters, so with many features it makes them look further apart than "
        "new rows would."
        if has_clusters
        else "The axes are the directions in which the rows vary most."
    )
    if len(fit.components) > 3:
        view += " A plane cannot separate this many, so clusters that overlap here may be apart in other directions."
    yield Exhibit(
        f"Each point is a row. {view}{_sampled(rows, MOST_POINTS)}",
        (picture(partial(draw_clusters, fit, rows), "The rows in two dimensions"),),
    )
    if has_clusters:
        yield Exhibit(
            "The strongest markers, with the data's rows side by side. Red is high, blue is low, and grey is missing."
            + _sampled(rows, MOST_HEAT_ROWS),
            (picture(partial(draw_markers, fit, rows, MOST_MARKERS), "A heat map of the markers"),),
        )


def _matrices(fit: LowRankDescription) -> Iterator[Exhibit]:
    if fit.slopes.any():
        width = NARROW if fit.has_groups else WIDE
        yield Exhibit(
            "Each cell is one entry's coefficient. The response rises with red entries, and falls with blue ones.",
            tuple(picture(partial(draw_matrix, fit, k), f"Coefficient matrix {k + 1}", width) for k in fit.components),
        )


def _trajectories(fit: RegressionDescription, rows: Rows) -> Iterator[Exhibit]:
    if rows.block.groups is None or fit.fitted.tally.n_samples is not None:
        return
    if (column := time_column(fit, rows)) is None and fit.fitted.random is None:
        return
    whose = "its component's" if fit.has_groups else "their"
    text = f"Each thin line is a subject, and the thick one is {whose} mean curve under the fit."
    if np.ptp(np.bincount(rows.block.groups)):
        text += " That is the curve if all stayed to the end, so it can part from the subjects that did."
    text += " Outliers are left out." * bool(rows.outliers.any())
    text += f" A sample of {MOST_SUBJECTS} subjects is drawn." * bool(rows.block.groups.max() >= MOST_SUBJECTS)
    yield Exhibit(text, (picture(partial(draw_trajectories, fit, rows, column), "The subjects' trajectories"),))


def _coefficients(fit: RegressionDescription, inference: Inference | None) -> Iterator[Exhibit]:
    if not fit.slopes.any():
        return
    text = f"The strongest columns. Right of the line a column raises {fit.response.scale}, and left of it, lowers it."
    if inference is not None:
        text += (
            " A bar is the interval around the debiased estimate: if it crosses the line, the direction is in doubt."
        )
        text += " A pale bar is for a column that the component does not use." * (fit.has_groups)
        if np.isinf(inference.upper[..., leading_columns(fit, MOST_COLUMNS)]).any():
            text += " A dotted bar means that the data cannot tell a column's effect from those of others."
    yield Exhibit(
        text,
        (picture(partial(draw_coefficients, fit, inference), "The coefficients"),),
    )


def _intervals(fit: RegressionDescription, outline: Outline, inference: Inference | None) -> Iterator[Exhibit]:
    if inference is None:
        return
    sections = [
        Section(section.title, "", _extent(table), table, section.component)
        for section in outline.sections
        if section.component is not None and (table := tables.intervals(fit, inference, section.component)).rows
    ]
    if sections:
        yield Exhibit(
            "The debiased estimate undoes the penalty, and its interval allows for the columns having been selected. "
            "Judge by q, which allows for testing every column: of the effects with q under 0.05, about 5% at most are "
            "expected to be false. They are associations, and need not be causes."
            + " A common effect is tested in each subgroup apart, in case it does differ." * bool(fit.common.any())
            + " A column that was kept in comes first, and its q does not allow for the others."
            * bool(fit.fitted.kept),
            sections=tuple(sections),
        )
    if fit.has_groups:
        yield Exhibit(
            "Each component's share of the population and its intercept"
            + (", and how one unit of a column changes the log odds of membership." if fit.fitted.gated else "."),
            sections=tuple(Section("", "", table=table) for table in tables.membership(fit, inference)),
        )
    pairs = list(combinations(fit.regressions, 2))
    if 0 < len(pairs) <= MOST_PAIRS:
        yield Exhibit(
            "The columns whose coefficient differs between two components, with q under 0.05.",
            sections=tuple(_difference(fit, inference, *pair) for pair in pairs),
        )


def _extent(table: SummaryTable) -> str:
    return f"The first {len(table.rows)} are listed." if len(table.rows) == tables.MOST_COEFFICIENTS else ""


def _difference(fit: RegressionDescription, inference: Inference, first: int, second: int) -> Section:
    table = tables.differences(fit, inference.difference(first, second))
    title = f"Component {first + 1} less component {second + 1}"
    return Section(title, "No coefficient clearly differs.", _extent(table), table if table.rows else None)


def _survival(fit: MixtureDescription[Any], rows: Rows) -> Iterator[Exhibit]:
    family, sides = fit.fitted.family, fit.response.censoring(rows.block)
    has_times = isinstance(family, Weibull) or (sides.any() and not family.n_parameters)
    if not has_times or (sides < 0).any():
        return
    text = "The steps are the Kaplan-Meier estimate, and the dashed line is the model's curve for the same rows."
    if fit.has_groups:
        text += (
            " A row counts toward each component by its probability of belonging to it. Its own outcome helped to "
            "place it, so the gap between the components' curves is no test of a difference, and new rows cannot be "
            "told apart as well."
        )
    yield Exhibit(text, (picture(partial(draw_survival, fit, rows), "The survival curves"),))


def _fit(fit: MixtureDescription[Any], rows: Rows) -> Iterator[Exhibit]:
    if not fit.has_groups and not fit.fitted.support.any():
        return
    text = "Each point is a row, and " + (
        "a line is a regression." if has_lines(fit, rows) else "on the line its fitted value would be exact."
    )
    if fit.has_groups:
        text += f" A row's {fit.target} helps to decide its component, so new rows are predicted less well than this."
    else:
        text += " These are the rows that were fitted, so new ones may lie further off."
    if rows.has_effects:
        text += " The fitted values include each subject's own effects, which are not known for a new subject."
    if is_striped(fit, rows):
        text += " Points are spread a little to be seen. A diamond is the mean of some rows, and belongs on the line."
    if fit.fitted.tally.censoring is not None:
        text += " A hollow point is censored: its true value lies beyond where it is drawn."
        text += " The rows of a component with no event have no fitted value." * bool(without_events(fit))
    elif isinstance(fit.fitted.family, Gaussian) and not (fit.has_groups or rows.has_effects):
        distance, noise = np.std(np.subtract(*rows.observed_and_fitted())[~rows.outliers]), fit.fitted.noise_std[0]
        if distance < FLATTERING * noise:
            text += (
                f" They are off by about {number(float(distance))}, where the noise is estimated at {number(noise)}."
            )
    plot = picture(partial(draw_fit, fit, rows), "The response against the fit")
    yield Exhibit(text + _sampled(rows, MOST_POINTS), (plot,))


def _memberships(fit: Description[Any], rows: Rows, known: dict[str, Any]) -> Iterator[Exhibit]:
    if not fit.has_groups:
        return
    noun, highest = fit.noun, rows.probabilities.max(axis=1)
    text = (
        f"Each row is a thin bar, coloured by its probabilities. {percent(np.mean(highest >= SURE)).capitalize()} of "
        f"the rows belong to one {noun} with a probability of {SURE} or more."
    )
    if isinstance(fit, ClusterDescription) and fit.fitted.support.sum() > highest.size:
        text += " With more selected features than rows, such probabilities can still be too sure of themselves."
    yield Exhibit(text, (picture(partial(draw_memberships, fit, rows), "The membership probabilities"),))
    if crossed := list(islice(tables.cross_tables(fit, rows, known), tables.MOST_ANNOTATIONS)):
        sections = tuple(Section("", "", table=table) for table in crossed)
        yield Exhibit(f"The rows of each {noun}, counted by what else is known of them.", sections=sections)
    doubtful = leading((SURE - highest) * ~rows.outliers, tables.MOST_ROWS)
    if doubtful.size:
        table = tables.row_table(fit, rows, doubtful, known)
        yield Exhibit(f"The rows whose {noun} is least sure.", sections=(Section("", "", table=table),))


def _profile(fit: Description[Any], profile: Profile) -> Exhibit:
    text = (
        f"These columns had no say in the fit. Each {fit.noun}'s mean or share is corrected for the rows that are "
        "assigned wrongly, and comes with its 95% margin. p tests whether they differ, and q allows for testing "
        "several columns."
    )
    if len(set(profile.variables)) > MOST_VARIABLES:
        text += f" The {MOST_VARIABLES} columns that differ most clearly are listed."
    if profile.reliability < LEAST_RELIABILITY:
        text += f" Some {fit.noun}s barely differ, so the correction is unstable and the margins are too small."
    return Exhibit(text, sections=(Section("", "", table=profile_table(fit, profile)),))


def _outliers(fit: Description[Any], rows: Rows, known: dict[str, Any]) -> Iterator[Exhibit]:
    outliers = np.flatnonzero(rows.outliers)
    if not outliers.size:
        return
    if not isinstance(fit, ClusterDescription):
        outliers = outliers[np.argsort(-np.abs(np.subtract(*rows.observed_and_fitted()))[outliers], kind="stable")]
    extent = f" Here are {tables.MOST_ROWS} of them." if outliers.size > tables.MOST_ROWS else ""
    yield Exhibit(
        f"{counted(outliers.size, 'row')} lay too far off to have a say in the fit. That can be a sign of an "
        f"error in the data.{extent}",
        sections=(Section("", "", table=tables.row_table(fit, rows, outliers, known)),),
    )


def _search(fit: Description[Any]) -> Exhibit:
    text = "The log-likelihood should level off. It can fall on the way, as the penalty takes hold."
    pictures = (picture(partial(draw_convergence, fit), "The log-likelihood at each step", NARROW),)
    if fit.fitted.selection is None or fit.fitted.selection["score"].size == 1:
        return Exhibit(text, pictures)
    rule = (
        "A number is supported if the rows thin out between every two of its clusters. The largest such is chosen. "
        "Failing that, it is the number that departs most surely from one population, if any does."
        if isinstance(fit, ClusterDescription)
        else "The score is the likelihood, less a price for each parameter. A number is supported if it scores higher "
        "than the smaller ones, and its components beat one flexible regression, by more than chance would give."
    )
    remark = (
        "Lower AIC and BIC are better, but both also reward skew, curvature and the choice of columns. An entropy of 1 "
        f"means that every row is sure of its {fit.noun}. To see a fit that was not chosen, give its number as "
        f"{fit.spell(Argument('n_components'))}."
    )
    return Exhibit(
        f"{rule} {text}",
        (picture(partial(draw_selection, fit), "The evidence for each number", NARROW), *pictures),
        (Section("Each number that was tried", "", remark, tables.selection(fit)),),
    )
