"""Each component in words and in a table: its leading columns, its marker features or its matrix's patterns."""

from typing import Any

import numpy as np
from scipy.special import expit

from regem.arrays import Array
from regem.io.table import counted
from regem.report import facts
from regem.report.words import Section, Table, listed, number, percent, side_by_side

# A sentence names this many features, and a table lists this many.
NAMED = 4
TABULATED = 8
# A marker differs from the other clusters by this many standard deviations, unless none does.
LEAST_CONTRAST = 0.5
# A sentence leaves out what has less than this share of the leading effect.
LEAST_SHARE = 0.1
# A matrix's row or column leads a pattern only if it has this share of the largest weight.
LEAST_WEIGHT = 0.4

# exp overflows soon after this.
LARGEST_EXPONENT = 700

_RATIOS = {"poisson": "rate ratio", "binomial": "odds ratio"}


def sections(fitted: Any, names: list[str], target: str) -> list[Section]:
    """A section for each component that is no copy, and one for the gates."""
    components, sizes = facts.components(fitted), facts.sizes(fitted)
    if facts.is_clustering(fitted) and len(components) == 1:
        return []
    describe = _cluster if facts.is_clustering(fitted) else _matrix if facts.has_matrices(fitted) else _regression
    found = []
    for k in components:
        title = f"{facts.noun(fitted).title()} {k + 1}: {counted(sizes[k], 'row')} ({percent(sizes[k] / sizes.sum())})"
        found.append(Section(title if len(components) > 1 else "All rows", *describe(fitted, k, names, target), k))
    is_gated = getattr(fitted, "gating_coef_", None) is not None and len(components) > 1
    return [*found, _gates(fitted, names)] if is_gated else found


def legend(fitted: Any, target: str) -> str:
    """What the figures in the sections mean."""
    if facts.is_clustering(fitted):
        return "A difference is from the other clusters' mean, in standard deviations (SD) within a cluster."
    ratio = _RATIOS.get(facts.family(fitted))
    change = target if ratio is None else f"the log {ratio.split()[0]}"
    sentences = [
        "A coefficient matrix of rank r is the sum of r patterns, each a weighting of the matrix's rows times a "
        "weighting of its columns. Both are counted from 1."
        if facts.has_matrices(fitted)
        else f"'Per SD' is the change in {change} for one standard deviation more of a column, the others held fixed.",
        f"Noise is the standard deviation of {target} around the regression."
        if ratio is None
        else f"The {ratio} is for one unit more. A dispersion of 1 is what chance gives.",
    ]
    if len(facts.components(fitted)) > 1:
        sentences.append("A weight is a component's estimated share of the population.")
    return " ".join(sentences)


def _directions(values: Array, columns: Array, names: list[str], up: str, down: str) -> str:
    """'rises with a and b, and falls with c', for the first of the columns."""
    columns = columns[np.abs(values[columns]) >= LEAST_SHARE * np.abs(values[columns]).max()][:NAMED]
    sides = {up: columns[values[columns] > 0], down: columns[values[columns] < 0]}
    return ", and ".join(f"{verb} {listed(names[j] for j in side)}" for verb, side in sides.items() if side.size)


def _levels(fitted: Any, k: int) -> str:
    noise, intercept = np.ravel(fitted.noise_std_)[k], np.ravel(fitted.intercept_)[k]
    spread = f"noise {number(noise)}" if facts.family(fitted) == "gaussian" else f"dispersion {number(noise**2)}"
    weight = (
        f"weight {number(fitted.weights_[facts.originals(fitted) == k].sum())}, "
        if len(facts.components(fitted)) > 1
        else ""
    )
    return f"{weight}{spread}, intercept {number(intercept)}".capitalize()


def _typical(fitted: Any, k: int) -> str:
    """The response at the columns' means. Components with the same slopes differ in this alone."""
    if len(facts.components(fitted)) == 1:
        return ""
    predictor = fitted.intercept_[k] + fitted.coef_[k] @ fitted.covariates_.center
    if facts.family(fitted) == "binomial":
        return f" At the columns' means its probability is {percent(expit(predictor))}."
    if facts.family(fitted) == "poisson":
        return f" At the columns' means its rate is {number(np.exp(min(predictor, LARGEST_EXPONENT)))}."
    return f" At the columns' means it is {number(predictor)}."


def _is_faint(fitted: Any, k: int, effects: Array) -> bool:
    """Whether Σ|effect_j| < σ·√(2·log p/n_k): all effects together are under the largest that chance gives one."""
    chance = np.sqrt(2 * np.log(effects.size) / max(facts.sizes(fitted)[k], 1))
    return facts.family(fitted) == "gaussian" and np.abs(effects).sum() < np.ravel(fitted.noise_std_)[k] * chance


def _regression(fitted: Any, k: int, names: list[str], target: str) -> tuple[str, str, Table | None]:
    slopes, effects = facts.slopes(fitted), facts.effects(fitted)[k]
    columns, n_used = facts.leading(np.abs(effects), TABULATED), int(np.count_nonzero(effects))
    if not n_used:
        return f"No column was found to predict {target}.{_typical(fitted, k)}", f"{_levels(fitted, k)}.", None
    ratio = _RATIOS.get(facts.family(fitted))
    shared = (slopes == slopes[k]).all(axis=0) & (len(facts.components(fitted)) > 1)
    rows = [
        [names[j] + (" (shared)" if shared[j] else ""), number(slopes[k, j], True), number(effects[j], True)]
        + ([number(np.exp(min(slopes[k, j], LARGEST_EXPONENT)))] if ratio else [])
        for j in columns
    ]
    extent = f" (the {TABULATED} strongest are listed)" if n_used > TABULATED else ""
    doubt = ", but so faintly that this may be chance" if _is_faint(fitted, k, effects) else ""
    return (
        f"{target} {_directions(effects, columns, names, 'rises with', 'falls with')}{doubt}.{_typical(fitted, k)}",
        f"{_levels(fitted, k)}, {counted(n_used, 'column')}{extent}.",
        Table(["column", "coefficient", "per SD", *([ratio] if ratio else [])], rows),
    )


def _matrix(fitted: Any, k: int, _names: list[str], target: str) -> tuple[str, str, Table | None]:
    rank, values = fitted.ranks_[k], fitted.singular_values_[k]
    if not rank:
        return f"The matrices were not found to predict {target} (rank 0).", f"{_levels(fitted, k)}.", None

    def heaviest(factors: Array, pattern: int) -> Array:
        weights = np.abs(factors[:, pattern])
        return facts.leading(weights - LEAST_WEIGHT * weights.max(), NAMED) + 1

    left, right = fitted.left_factors_[k], fitted.right_factors_[k]
    rows = [
        [str(r + 1), number(value), listed(heaviest(left, r)), listed(heaviest(right, r))]
        for r, value in enumerate(values)
    ]
    places = [
        f"their {side}{'s' * (heaviest(factors, 0).size > 1)} {listed(heaviest(factors, 0))}"
        for side, factors in (("row", left), ("column", right))
    ]
    return (
        f"{target} follows {counted(rank, 'pattern')} in the matrices (rank {rank}). "
        f"{'It' if rank == 1 else 'The strongest'} weighs most on {', and on '.join(places)}.",
        f"{_levels(fitted, k)}.",
        Table(["pattern", "singular value", "leading rows", "leading columns"], rows[:TABULATED]),
    )


def markers(contrasts: Array, most: int) -> Array:
    """A cluster's markers. Those that are high in it come first, since a low one mostly marks another cluster."""
    clear = np.where(np.abs(contrasts) >= min(LEAST_CONTRAST, np.abs(contrasts).max()), contrasts, 0)
    high, low = facts.leading(clear, most), facts.leading(-clear, most)
    return np.concatenate([high[: most - min(low.size, most // 3)], low])[:most]


def _cluster(fitted: Any, k: int, names: list[str], _target: str) -> tuple[str, str, Table | None]:
    contrasts, elsewhere = facts.contrasts(fitted)[k], facts.means_elsewhere(fitted)[k]
    if not contrasts.any():
        return "It lies at the mean of the other clusters.", "", None
    rows = [
        [names[j], *side_by_side(fitted.means_[k, j], elsewhere[j]), f"{contrasts[j]:+.1f}"]
        for j in markers(contrasts, TABULATED)
    ]
    gist = f"It is {_directions(contrasts, markers(contrasts, NAMED), names, 'high in', 'low in')}."
    return gist, "", Table(["marker", "mean here", "elsewhere", "difference (SD)"], rows)


def _gates(fitted: Any, names: list[str]) -> Section:
    title, (first, *others) = "What predicts the component", facts.components(fitted)
    odds = (fitted.gating_coef_ - fitted.gating_coef_[first]) * facts.column_spreads(fitted)
    columns = facts.leading(np.ptp(odds, axis=0), TABULATED)
    if not columns.size:
        return Section(title, "None of the gating columns was found to predict a row's component.")
    favoured = {k: [names[j] for j in columns[:NAMED] if odds[:, j].argmax() == k] for k in (first, *others)}
    gist = " ".join(f"Component {k + 1} is likelier with higher {listed(own)}." for k, own in favoured.items() if own)
    rows = [[names[j], *(number(odds[k, j], True) for k in others)] for j in columns]
    header = ["column", *(f"component {k + 1}" for k in others)]
    return Section(
        title, gist, f"The change per SD in the log odds against component {first + 1}.", Table(header, rows)
    )
