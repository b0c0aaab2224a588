"""The report: one HTML file that needs nothing else."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

import regem
from regem.checks import check_choice
from regem.estimators.base import EMEstimator, description_of
from regem.estimators.inference import Inference
from regem.estimators.profile import Profile
from regem.io.output import atomic_file
from regem.regression.fitted import FittedRegression
from regem.report.chapters import certainty, chapters
from regem.report.plots.style import colour
from regem.report.profile import profile_of
from regem.report.rows import Rows
from regem.report.tables import read_annotations
from regem.summary import Description
from regem.summary.words import LONGEST_TEXT, shown

_TEMPLATES = Environment(
    loader=PackageLoader("regem.report", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_report(
    path: str | os.PathLike[str],
    fitted: EMEstimator,
    X: Any,
    y: Any = None,
    *,
    inference: Any = "auto",
    feature_names: Sequence[str] | None = None,
    target: str | None = None,
    title: str = "",
    annotations: Any = None,
    **row_arguments: Any,
) -> None:
    """Write a fit's finding, plots and tables as one HTML file, which opens with no network.

    Parameters
    ----------
    path : str or path
        It is replaced only once the report is complete.
    fitted : any of the estimators
    X, y : the training rows. Clusters need no y.
    inference : "auto", None or the result of `regem.infer`, default="auto"
        The intervals, p-values and q-values to show. "auto" works them out for the models that have them.
    feature_names : list of str, optional
    target : str, optional
        What to call the response. By default the name of y, if it has one.
    title : str, optional
    annotations : data frame or dict of lists, optional
        More columns for the same rows. One with few values, such as a diagnosis or a batch, is counted against the
        components. One whose values all differ names the rows. Numbers and categories get a `regem.profile`.
    **row_arguments
        `sample_weight`, `groups`, `trials`, `offset`, `censored` or `covariates`, as in `fit`.
    """
    fit = description_of(fitted, feature_names, target or getattr(y, "name", None) or "y")
    notes: list[str] = []
    if isinstance(inference, str):
        check_choice("inference", inference, ("auto", None))
        inference, notes = _inference(fitted, X, y, row_arguments)
    html = render(
        fitted,
        X,
        y,
        row_arguments=row_arguments,
        fit=fit,
        title=title,
        notes=notes,
        annotations=annotations,
        inference=inference,
        profile=profile_of(fitted, read_annotations(annotations, fit.fitted.labels.size), X, y, row_arguments),
    )
    with atomic_file(Path(path)) as staged:
        staged.write_text(html, encoding="utf-8")


def _inference(fitted: EMEstimator, X: Any, y: Any, row_arguments: dict[str, Any]) -> tuple[Any, list[str]]:
    """The intervals of a sparse regression, or a note of why it has none."""
    if not isinstance(fitted.fitted_, FittedRegression):
        return None, []
    try:
        return regem.infer(fitted, X, y, **row_arguments), []
    except ValueError as refusal:
        return None, [f"There are no intervals. {refusal}"]


def render(
    fitted: EMEstimator,
    X: Any,
    y: Any = None,
    *,
    row_arguments: Mapping[str, Any] | None = None,
    fit: Description[Any] | None = None,
    title: str = "",
    notes: Sequence[str] = (),
    warnings: Sequence[str] = (),
    annotations: Any = None,
    inference: Inference | None = None,
    profile: Profile | None = None,
) -> str:
    """The report's HTML, in the names that `fit` has.

    `notes` say how the table was prepared, and `warnings` are those that the fit gave.
    """
    fit = replace(fit or description_of(fitted), inference=inference)
    rows = Rows.read(fitted, X, y, dict(row_arguments or {}))
    if rows.labels.size != fit.fitted.outliers.size:
        raise ValueError(
            f"The report describes the {fit.fitted.outliers.size:,} training rows, but X has {rows.labels.size:,}."
        )
    content, rows = fit.outline(notes), rows._replace(outliers=fit.fitted.outliers)
    return _TEMPLATES.get_template("page.html").render(
        title=shown(title, LONGEST_TEXT),
        outline=content,
        certainty=certainty(fit, inference),
        chapters=chapters(fit, rows, content, inference, annotations, profile),
        warnings=warnings,
        colour=colour,
        model=type(fitted).__name__,
        version=regem.__version__,
    )
