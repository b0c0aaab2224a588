"""`regem predict`: a saved model applied to a new file."""

import io
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import click
import pandas as pd

from regem.cli import tables
from regem.cli.console import logger, progress
from regem.cli.inputs import input_from, load_model, model_path, workers
from regem.cli.wording import in_users_terms
from regem.errors import InputError
from regem.io import arrays, parquet, workbook
from regem.io.dataset import read_for_prediction
from regem.io.output import atomic_file, check_file, save_csv, write_csv
from regem.io.source import FOREIGN_SUFFIXES

_NOT_TEXT = (*arrays.SUFFIXES, *parquet.SUFFIXES, *workbook.SUFFIXES, *FOREIGN_SUFFIXES, ".gz", ".html")


def _as_fitted(X: Any, fitted: Any) -> Any:
    """X with column names if the model was fitted with them, and without them if not."""
    if hasattr(fitted, "feature_names_in_"):
        return X.set_axis(fitted.feature_names_in_, axis=1) if isinstance(X, pd.DataFrame) else X
    return X.to_numpy() if isinstance(X, pd.DataFrame) else X


def run_predict(given: SimpleNamespace) -> None:
    """Do what `regem predict` was asked."""
    if given.out is not None:
        check_file(given.out, given.overwrite, [model_path(given.model), given.file, *filter(None, [given.samples])])
        if (suffix := given.out.suffix.lower()) in _NOT_TEXT:
            raise InputError(
                f"Predictions are written as text, not as a {suffix} file. Let --out end in .csv, which Excel opens "
                "too, or in .tsv."
            )
    with workers(given.scheduler):
        with progress(given.quiet):
            logger.info("Reading %s", given.file.name)
            fitted, recipe = load_model(given.model)
            fitted.set_params(n_jobs=given.n_jobs)
            data = read_for_prediction(input_from(given, recipe), recipe)
        data = replace(data, X=_as_fitted(data.X, fitted))
        with in_users_terms(data):
            columns = tables.predictions(fitted, data, given.times or [])
    for note in [] if given.quiet else data.notes:
        click.echo(note, err=True)
    if given.out is None:
        write_csv(text := io.StringIO(), columns)
        click.echo(text.getvalue().encode(), nl=False)
    else:
        with atomic_file(given.out) as staged:
            save_csv(staged, columns)
