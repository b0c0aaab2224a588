"""Options that several commands share, in the sections under which `--help` lists them."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

TRANSFORMS = ("log", "log2", "log1p", "center-rows")
_OTHER_SPELLINGS = dict.fromkeys(("center", "centre", "centre-rows"), "center-rows")
_DELIMITERS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}
_DECIMAL_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}

EXISTING = click.Path(exists=True, path_type=Path)


class _Option(click.Option):
    section = ""


class SectionedCommand(click.Command):
    """A command whose help lists the options under headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Help"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def option(name: str, metavar: str | None, text: str, **settings: Any) -> _Option:
    """An option, which is a switch if it has no `metavar`. COLUMNS may be given more than once."""
    settings.setdefault("multiple", metavar == "COLUMNS")
    return _Option(name.split(), metavar=metavar, help=text, **({} if metavar else {"is_flag": True}), **settings)


def section(title: str, *options: _Option) -> list[click.Parameter]:
    """Options under one heading."""
    for member in options:
        member.section = title
    return list(options)


def _parsed(parse: Callable[[Any], Any], expected: str) -> Callable[[click.Context, click.Parameter, Any], Any]:
    """A callback that converts a value by `parse`, which raises for one that it does not take."""

    def callback(_context: click.Context, _parameter: click.Parameter, value: Any) -> Any:
        try:
            return None if value is None else parse(value)
        except (ValueError, KeyError):
            shown = ",".join(value) if isinstance(value, tuple) else value
            raise click.BadParameter(f"{shown!r} is not {expected}.") from None

    return callback


def _components(value: str) -> int | str:
    return "auto" if value.lower() == "auto" else int(value)


def _alpha(value: str) -> float | str:
    return "auto" if value.lower() == "auto" else float(value)


def _transforms(values: tuple[str, ...]) -> list[str]:
    known = {name: name for name in TRANSFORMS} | _OTHER_SPELLINGS
    return [known[name.strip().lower()] for value in values for name in value.split(",")]


def _delimiter(value: str) -> str:
    return value if len(value) == 1 and value.isascii() and value not in '"\r\n' else _DELIMITERS[value.lower()]


def _shape(value: str) -> tuple[int, int]:
    height, width = map(int, value.lower().replace("×", "x").replace(",", "x").split("x"))
    if min(height, width) < 1:
        raise ValueError(value)
    return height, width


def _finite(value: str) -> float:
    if not math.isfinite(number := float(value)):
        raise ValueError(value)
    return number


FLOOR, CAP = (
    option(name, "X", f"A response at or {side} this is only known to be so.", callback=_parsed(_finite, "a number"))
    for name, side in (("--floor", "below"), ("--cap", "above"))
)
TIMES = option(
    "--times",
    "T1,T2",
    "Also give the chance that the response exceeds each of these, such as that of surviving five years.",
    callback=_parsed(lambda value: list(map(_finite, value.split(","))), "a list of numbers such as 365,1825"),
)
SHAPE = option(
    "--shape",
    "P1xP2",
    "Read each row's features as a matrix, row after row, and fit coefficients of low rank.",
    callback=_parsed(_shape, "a shape such as 8x16"),
)
COMPONENTS = option(
    "--components -k",
    "N|auto",
    "How many subgroups. The default, auto, finds out, and answers 1 if there are none.",
    default="auto",
    callback=_parsed(_components, "auto or a whole number"),
)
OVERWRITE = option("--overwrite", None, "Replace the earlier results in --out.")
QUIET = option("--quiet -q", None, "Show no progress.")

LARGE_DATA = section(
    "Large data",
    option("--jobs -j n_jobs", "N", "How many cores to use; -1 for all.", type=int),
    option("--scheduler", "ADDRESS", "A Dask scheduler whose workers read a folder of Parquet files."),
)

RESULTS = section(
    "Results",
    option("--out -o", "DIR", "Write the tables, the model and an HTML report here.", type=click.Path(path_type=Path)),
    OVERWRITE,
    option("--json as_json", None, "Print the result as JSON."),
    QUIET,
)

COLUMNS = section(
    "Columns (a,b,c or a pattern such as 'gene*')",
    option("--columns", "COLUMNS", "Fit only these."),
    option("--drop", "COLUMNS", "Leave these out."),
    option("--id identifiers", "COLUMNS", "Identifiers: not fitted, but copied to the output."),
    option("--categorical", "COLUMNS", "Fit these as categories, even if they hold numbers."),
    option(
        "--transform transforms",
        "NAMES",
        f"Apply to the measurements, in order: {', '.join(TRANSFORMS)}.",
        multiple=True,
        callback=_parsed(_transforms, f"a list of {', '.join(TRANSFORMS)}"),
    ),
    option("--names", "FILE", "For a matrix: its features' names, one on each line.", type=EXISTING),
    option("--groups", "COLUMN", "Rows with the same value, such as a subject's, share a component."),
    option("--weights", "COLUMN", "How much each row counts, relative to the others."),
    option("--frequencies", "COLUMN", "How many times each row was observed, as in a frequency table."),
)

READING = section(
    "Reading the file",
    option("--transpose/--no-transpose", None, "The file has a feature (gene) in each row.", default=None),
    option("--samples", "FILE", "A sheet with a row for each sample, whose columns options can name.", type=EXISTING),
    option("--by-position", None, "Match --samples to the data by the order of the rows, whatever their names."),
    option("--block", "NAME", "Where each sample has several columns: the prefix or suffix of those to fit."),
    option("--skip", "COLUMNS", "Columns of the file that are not read. With --transpose, samples to leave out."),
    option("--sheet", "NAME", "The sheet of a workbook."),
    option("--header-row", "N", "The row with the column names, or 0 for none.", type=click.IntRange(0)),
    option(
        "--delimiter",
        "CHARACTER",
        "What separates the fields, such as ';' or tab.",
        callback=_parsed(_delimiter, "one character, tab or space"),
    ),
    option(
        "--decimal", "point|comma", "The decimal mark.", callback=_parsed(_DECIMAL_MARKS.__getitem__, "point or comma")
    ),
    option(
        "--missing",
        "TEXT",
        "A further mark of a missing value, such as -999, or COLUMNS=77,99 for some columns. May be repeated.",
        multiple=True,
    ),
    option("--encoding", "NAME", "The text encoding, such as cp1252, if not UTF-8.", default="utf-8"),
)


def fitting(*penalties: str) -> list[click.Parameter]:
    """The options of the search, for a model that takes these penalties."""
    return section(
        "Fitting (the defaults tune themselves)",
        option("--penalty", "NAME", f"One of {', '.join(penalties)}.", type=click.Choice(penalties, False)),
        option("--alpha", "X|auto", "The penalty's strength.", callback=_parsed(_alpha, "auto or a number")),
        option("--init", "COLUMN", "Start from the labels in this column."),
        option("--init-model", "FILE", "Start from a saved model of the same columns.", type=EXISTING),
        option("--starts n_init", "N", "How many starts to try.", type=int),
        option("--max-iter", "N", "The most EM iterations.", type=int),
        option("--robust/--no-robust", None, "Set outliers aside, as by default, or fit every row.", default=None),
        option("--seed random_state", "N", "The random seed; 0 by default.", type=int),
    )
