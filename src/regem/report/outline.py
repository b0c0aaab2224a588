"""The finding of a fit in plain words, with what speaks for it and what qualifies it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from regem.clustering.search.valleys import FAINT_VALLEY
from regem.io.table import counted
from regem.regression.criterion import EXACT
from regem.report import facts
from regem.report.sections import legend, sections
from regem.report.words import Outline, listed, number, percent, shown

# A component with fewer rows than this, or than this many for each of its unshrunk slopes, may be a fluke.
FEWEST_ROWS = 10
FEWEST_ROWS_PER_SLOPE = 3
# More wild rows than this share are a part of the data that the model does not describe.
MOST_WILD_SHARE = 0.05
# A note names this many of the columns with the most holes.
NAMED_HOLES = 3


def outline(fitted: Any, feature_names: Sequence[str] | None, target: str, notes: Sequence[str]) -> Outline:
    """All that there is to say of a fit without its data. `notes` come after its own."""
    names, target = facts.names_of(fitted, feature_names), shown(target)
    found = sections(fitted, names, target)
    return Outline(
        _headline(fitted, target),
        [*_choice(fitted), *_features(fitted), *_contrast(fitted, names)],
        [*_cautions(fitted), *_spikes(fitted, target)],
        found,
        legend(fitted, target) if any(section.table for section in found) else "",
        [*_holes(fitted, names), *_wild_rows(fitted), *_model(fitted), *notes],
    )


def _was_chosen(fitted: Any) -> bool:
    return hasattr(fitted, "selection_")


def _headline(fitted: Any, target: str) -> str:
    rows, found = counted(fitted.outliers_.size, "row"), len(facts.components(fitted))
    if found > 1:
        groups = "clusters" if facts.is_clustering(fitted) else "subgroups (components)"
        split = f"fall into {found} {groups}" if _was_chosen(fitted) else f"were split into {found} {groups}"
        return f"The {rows} {split}" + (
            "." if facts.is_clustering(fitted) else f", each with its own regression of {target}."
        )
    looked = _was_chosen(fitted) or facts.originals(fitted).size > 1
    if facts.is_clustering(fitted):
        return (
            f"No clusters were found in the {rows}." if looked else f"The {rows} were fitted as one cluster, as asked."
        )
    if looked:
        return f"No subgroups were found in the {rows}" + (
            f": one regression describes {target}."
            if fitted.support_.any()
            else f", and nothing that predicts {target}."
        )
    return f"One regression of {target} was fitted to the {rows}, with no search for subgroups."


def _choice(fitted: Any) -> Iterator[str]:
    if not _was_chosen(fitted):
        return
    tried, scores = fitted.selection_["n_components"], fitted.selection_["score"]
    if tried.size > 1:
        yield f"The data chose this answer among 1 to {tried.max()} {facts.noun(fitted)}s."
    hinted = tried[(tried > fitted.n_components_) & (fitted.selection_.get("separation", 0) > FAINT_VALLEY)]
    if hinted.size:
        yield f"There is a sign of {hinted.max()} clusters, too faint to rely on."
    elif (scores[tried > fitted.n_components_] > scores[tried == fitted.n_components_]).any():
        yield "A larger number scores higher, but " + (
            "only by cutting where the rows do not clearly thin out."
            if facts.is_clustering(fitted)
            else "its components are not clearly more than one population's skew, heavy tails, curvature or cap."
        )


def _features(fitted: Any) -> Iterator[str]:
    used, total = int(fitted.support_.sum()), fitted.n_features_in_
    extent = "every one" if used == total else f"{used:,}" if used else "none"
    if facts.has_matrices(fitted):
        yield f"Each row is a matrix of {fitted.shape_[0]} by {fitted.shape_[1]}."
    elif total == 1:
        return
    elif not facts.is_clustering(fitted):
        yield f"The fit uses {extent} of the {counted(total, 'column')}."
    elif used:
        yield f"The clusters differ in {extent} of the {counted(total, 'feature')}."
    elif not _was_chosen(fitted) and fitted.n_components_ > 1:
        yield f"None of the {counted(total, 'feature')} sets groups of rows apart by more than chance would."


def _contrast(fitted: Any, names: list[str]) -> Iterator[str]:
    """The column whose effect varies most between regressions."""
    if facts.is_clustering(fitted) or facts.has_matrices(fitted):
        return
    for j in facts.leading(np.ptp(facts.effects(fitted), axis=0), 1):
        slopes = facts.slopes(fitted)[:, j]
        ends = (f"{number(slopes[k], True)} in component {k + 1}" for k in sorted((slopes.argmin(), slopes.argmax())))
        yield f"The subgroups differ most in the effect of {names[j]}, whose coefficient is {listed(ends)}."


def _cautions(fitted: Any) -> Iterator[str]:
    noun, components, sizes = facts.noun(fitted), facts.components(fitted), facts.sizes(fitted)
    if not fitted.converged_:
        yield f"The fit did not converge in {counted(fitted.n_iter_, 'step')}, so none of these figures is final."
    owners = facts.originals(fitted)
    for k in components:
        copies = np.flatnonzero(owners == k) + 1
        if copies.size > 1 and (len(components) > 1 or not facts.is_clustering(fitted)):
            yield (
                f"The data support only {len(components)} of the {owners.size} {noun}s asked for. "
                f"{noun.title()}s {listed(copies)} are identical copies, and are shown here as one."
            )
    if len(components) == 1:
        return
    if not _was_chosen(fitted):
        yield (
            f"The number of {noun}s was given, not tested, and data with no real groups can be split too. "
            "Set the number to 'auto' to test it."
        )
    has_slopes = not (facts.is_clustering(fitted) or facts.has_matrices(fitted) or facts.is_shrunk(fitted))
    for k in components:
        n_slopes = int(np.count_nonzero(facts.slopes(fitted)[k])) if has_slopes else 0
        if sizes[k] < max(FEWEST_ROWS, FEWEST_ROWS_PER_SLOPE * n_slopes):
            load = f" for {counted(n_slopes, 'coefficient')}" if n_slopes else ""
            yield f"{noun.title()} {k + 1} has only {counted(sizes[k], 'row')}{load}, so its figures are uncertain."


def _spikes(fitted: Any, target: str) -> Iterator[str]:
    if facts.is_clustering(fitted):
        return
    variances = np.ravel(fitted.noise_std_) ** 2
    for k in facts.components(fitted):
        if variances[k] < EXACT * variances.max() and not facts.slopes(fitted)[k].any():
            yield (
                f"Component {k + 1} is the rows where {target} is exactly {number(round(fitted.intercept_[k], 8))}. "
                "If that is a cap, a detection limit or a code for no value, they are no subgroup."
            )


def _holes(fitted: Any, names: list[str]) -> Iterator[str]:
    if facts.has_matrices(fitted):
        return
    shares = fitted.missing_ if facts.is_clustering(fitted) else fitted.covariates_.missing
    if not shares.any():
        return
    worst = listed(f"{names[j]} ({percent(shares[j])})" for j in facts.leading(shares, NAMED_HOLES))
    if facts.is_clustering(fitted):
        treatment = "each row is judged by the values that it has"
    elif fitted.covariate_model == "independent":
        treatment = "the fit averages over the values that each column takes elsewhere"
    else:
        treatment = "the fit averages over what the other columns say about each missing value"
    n_columns = int(np.count_nonzero(shares))
    yield (
        f"Missing: {counted(round(shares.sum() * fitted.outliers_.size), 'value')} ({percent(shares.mean())}) in "
        f"{counted(n_columns, 'column')}{', most in' if n_columns > NAMED_HOLES else ':'} {worst}. "
        f"No row was dropped for that: {treatment}, which assumes that values are missing at random."
    )


def _wild_rows(fitted: Any) -> Iterator[str]:
    wild = fitted.outliers_
    if wild.any():
        yield (
            f"Wild rows: {wild.sum():,} ({percent(wild.mean())}). Such a row lies too far off to have a say in the "
            "fit, and is marked as an outlier. The sizes above include it."
            + (" So many suggest a group or a skew that the model lacks." if wild.mean() > MOST_WILD_SHARE else "")
        )


def _model(fitted: Any) -> Iterator[str]:
    if facts.is_clustering(fitted):
        if fitted.covariate_levels_:
            yield f"The effects of {listed(map(shown, fitted.covariate_levels_))} were taken out of every feature."
        if fitted.n_factors_:
            yield f"Within a cluster, features vary together along {counted(fitted.n_factors_, 'hidden factor')}."
    elif getattr(fitted, "symmetric", False) and len(facts.components(fitted)) > 1:
        yield "The two components were required to have opposite coefficients."
    if fitted.support_.any():
        yield _shrinkage(fitted)
    if fitted.converged_:
        yield f"The fit converged, at a log-likelihood of {fitted.log_likelihood_:,.1f}."


def _shrinkage(fitted: Any) -> str:
    if fitted.penalty is None:
        return "The fit has no penalty: nothing was selected or shrunk."
    if facts.is_clustering(fitted):
        if facts.is_shrunk(fitted):
            return "The fit is shrunk: the penalty makes the clusters' means closer than they are."
        return "The penalty selects features, and does not shrink the clear differences."
    if facts.is_shrunk(fitted):
        return (
            "The fit is shrunk: the penalty pulls every coefficient toward zero, which helps prediction. "
            "Effects tend to be understated, and the weak ones may be chance."
        )
    selected = "patterns" if facts.has_matrices(fitted) else "columns"
    return f"The penalty selects {selected}, and does not shrink the clear effects."
