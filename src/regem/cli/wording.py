"""The library's messages name arguments, and rows counted from 0. Here they name options, columns and lines."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from regem.cli.commands import cluster, regress
from regem.cli.console import warnings_as_lines
from regem.errors import Argument, InputError, Message, Place, Setting
from regem.io.dataset import Dataset

_OPTIONS = {option.name: option for command in (regress, cluster) for option in command.params}
# An argument is set by the option that stores its value under the same name, unless it is listed here.
_OPTION_NAMES = {
    "censored": "event",
    "frequency_weights": "frequencies",
    "sample_weight": "weights",
    "covariates": "adjust",
    "gating_features": "gating",
    "n_components": "components",
    "penalty_factors": "keep",
    "random_effects": "random",
    "shared_features": "shared",
    "y": "target",
}


def as_option(argument: Argument) -> str:
    """An argument or a setting as it is typed on the command line. One that has no option keeps its Python form."""
    option = _OPTIONS.get(_OPTION_NAMES.get(argument.name, argument.name))
    if not isinstance(option, click.Option):
        return "the table" if argument.name == "X" else str(argument)
    flag = option.opts[0]
    if not isinstance(argument, Setting) or argument.value is True:
        return flag
    if argument.value is False:
        return option.secondary_opts[0] if option.secondary_opts else f"no {flag}"
    return f"{flag} {'none' if argument.value is None else argument.value}"


def _as_argument(argument: Argument, data: Dataset, column: str | None) -> tuple[str, str | None]:
    """An argument with the file's column that fills it, and that column. Without one, `column` stays what it was."""
    roles, role = data.recipe.roles, _OPTION_NAMES.get(argument.name, argument.name)
    role = "frequencies" if role == "weights" and "frequencies" in roles else role
    if role in roles and not isinstance(argument, Setting):
        return f"column {roles[role]!r} (--{role})", roles[role]
    if argument.name == "censored":
        return f"the censoring of column {roles['target']!r}", roles["target"]
    return as_option(argument), column


def _as_place(place: Place, data: Dataset, column: str | None) -> str:
    """A row alone is looked up in `column`, since the response may stand in another file than the features."""
    words = []
    if place.column is not None:
        features = data.recipe.features
        column = features.columns[features.owners()[place.column]]
        words.append(f"column {features.feature_names()[place.column]!r}")
    if place.row is not None:
        words.insert(0, data.locate(place.row, column))
    return ", ".join(words)


def reword(message: BaseException | str, data: Dataset) -> str:
    """An error or a warning of the library, in the terms of the command line and of the user's file."""
    # A warning of scikit-learn's own category holds the message as its only argument.
    if not any(isinstance(each, Message) for each in (message, *getattr(message, "args", ()))):
        return str(message)
    text, column = "", None
    for part in getattr(message, "args", ()):
        if isinstance(part, Argument):
            words, column = _as_argument(part, data, column)
            text += words[0].upper() + words[1:] if not text or text.endswith(". ") else words
        elif isinstance(part, Place):
            text += _as_place(part, data, column)
        else:
            text += reword(part, data)
    return text


@contextmanager
def in_users_terms(data: Dataset) -> Iterator[list[str]]:
    """Reword the errors and warnings of the block. Gives the list in which the warnings collect."""
    with warnings_as_lines(lambda message: reword(message, data)) as messages:
        try:
            yield messages
        except InputError as error:
            raise InputError(reword(error, data)) from error
