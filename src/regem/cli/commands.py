"""What `regress`, `cluster` and `predict` take. Their work is imported only when one of them runs."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import click

from regem.cli import options
from regem.cli.options import SectionedCommand, option, section

_FILE = click.Argument(["file"], type=options.EXISTING)
_FAMILIES = ("auto", "gaussian", "binomial", "poisson", "negative_binomial", "weibull", "ordinal")
_COVARIANCES = ("auto", "spherical", "diag", "varying", "full")


@contextmanager
def _loading() -> Iterator[None]:
    """Keep the garbage collector off what imports make. Searching them takes a fifth of the start."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@click.command(
    cls=SectionedCommand,
    params=[
        _FILE,
        *section(
            "The question", option("--target -t", "COLUMN", "The response. In an .npz file, y."), options.COMPONENTS
        ),
        *options.RESULTS,
        *section(
            "Results",
            option(
                "--intervals/--no-intervals",
                None,
                "Whether --out and --keep give intervals, as by default.",
                default=True,
            ),
        ),
        *section(
            "The response",
            option(
                "--family",
                "NAME",
                f"One of {', '.join(_FAMILIES)}. The default, auto, takes the one that fits best.",
                type=click.Choice(_FAMILIES, False),
            ),
            option(
                "--event",
                "COLUMN[=VALUE]",
                "The response is a time, and this says whether it ended in the event. The family is then weibull.",
            ),
            options.FLOOR,
            options.CAP,
            option("--levels", "A,B,C", "The response's levels from the lowest, or its no and its yes."),
            option("--trials", "COLUMN", "For binomial: out of how many trials the response counts successes."),
            option("--offset", "COLUMN", "Added to the linear predictor, such as the log of an exposure."),
        ),
        *section(
            "The model",
            option("--gating", "COLUMNS", "These may predict a row's component. By default such columns are found."),
            option("--gating-only", "COLUMNS", "The same, but these stay out of the regressions."),
            option("--no-gating", None, "No column predicts a row's component.", default=False),
            option("--shared", "COLUMNS", "These have one coefficient for all components."),
            option("--keep", "COLUMNS", "These always stay in, and are reported first, as a treatment should be."),
            option(
                "--random",
                "COLUMNS",
                "With --groups: each subject has its own slope of these, and its own level. Or say intercept or none. "
                "By default the data decide.",
            ),
            option("--equal-noise", None, "All components have the same noise level.", default=None),
            option("--symmetric", None, "Two components with opposite coefficients.", default=None),
            options.SHAPE,
        ),
        *options.COLUMNS,
        *options.READING,
        *options.fitting("auto", "l1", "mcp", "elasticnet", "group", "nuclear", "none"),
        *options.LARGE_DATA,
    ],
)
def regress(**given: Any) -> None:
    """Find subgroups that follow different regressions.

    Prints each subgroup's size, noise level and leading columns. FILE is a table (CSV, TSV, Excel, Parquet, or a
    folder of Parquet files) or a matrix (.npz, .npy, .mtx). It may have missing values and text, and be wide.
    """
    with _loading():
        from regem.cli.fitting import run_regress

    run_regress(SimpleNamespace(**given))


@click.command(
    cls=SectionedCommand,
    params=[
        _FILE,
        *section(
            "The question",
            options.COMPONENTS,
            option("--adjust", "COLUMNS", "Known effects, such as batch or age, that must not become the clusters."),
            option("--label labels", "COLUMNS", "Known labels: not fitted, but compared with the clusters."),
        ),
        *options.RESULTS,
        *section(
            "The model (the defaults choose for themselves)",
            option("--counts/--no-counts", None, "Read the values as counts with a depth.", default=None),
            option("--ordinal", "COLUMNS", "Fit these numbers, such as ratings, as ordered categories."),
            option("--standardize/--no-standardize", None, "Put all features on one scale.", default=None),
            option(
                "--covariance covariance_type",
                "NAME",
                f"One of {', '.join(_COVARIANCES)}.",
                type=click.Choice(_COVARIANCES),
            ),
            option("--factors n_factors", "N", "How many factors the clusters share.", type=int),
        ),
        *options.COLUMNS,
        *options.READING,
        *options.fitting("auto", "l1", "mcp", "group", "none"),
        *options.LARGE_DATA,
    ],
)
def cluster(**given: Any) -> None:
    """Find clusters of rows, and the few features that define them.

    Prints each cluster's size and marker features. FILE is a table (CSV, TSV, Excel, Parquet, or a folder of
    Parquet files) or a matrix (.npz, .npy, .mtx). Values may be missing, or be raw counts. Text columns are
    fitted as categories if they are most of the table, and otherwise copied to the output.
    """
    with _loading():
        from regem.cli.fitting import run_cluster

    run_cluster(SimpleNamespace(**given))


@click.command(
    cls=SectionedCommand,
    params=[
        click.Argument(["model"], type=click.Path(exists=True, path_type=Path)),
        _FILE,
        *section(
            "Results",
            option("--out -o", "FILE", "Write the CSV here instead of printing it.", type=click.Path(path_type=Path)),
            options.TIMES,
            options.OVERWRITE,
            options.QUIET,
        ),
        *options.READING,
        *options.LARGE_DATA,
    ],
)
def predict(**given: Any) -> None:
    """Apply a saved model to new rows.

    MODEL is a model.npz, or the folder that --out wrote it to. The columns of FILE are matched by name, and prepared
    as those of the training file were. The result is CSV, with a row for each row of FILE.
    """
    with _loading():
        from regem.cli.prediction import run_predict

    run_predict(SimpleNamespace(**given))
