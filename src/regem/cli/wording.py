"""The library's messages speak of arguments and of rows counted from 0. Here they speak of options and lines."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from regem.cli.console import warnings_as_lines
from regem.io.dataset import ARGUMENTS, Dataset

# The option that sets each of the estimators' parameters.
OPTIONS = {
    "alpha": "--alpha",
    "covariance_type": "--covariance",
    "covariates": "--adjust",
    "equal_noise": "--equal-noise",
    "family": "--family",
    "gating_features": "--gating",
    "init": "--init",
    "max_iter": "--max-iter",
    "n_components": "--components",
    "n_factors": "--factors",
    "n_init": "--starts",
    "n_jobs": "--jobs",
    "penalty": "--penalty",
    "penalty_factors": "--keep",
    "random_state": "--seed",
    "robust": "--robust",
    "shape": "--shape",
    "shared_features": "--shared",
    "standardize": "--standardize",
    "symmetric": "--symmetric",
}

_ROW = re.compile(r"row (\d+)(?:, column (\d+))? \(counting from 0\)")
# A quoted name is the user's own text. A parameter is reworded where it cannot be an English word.
_PARAMETER = re.compile(r"""(?<![\w=])'[^']*'|\b(\w+)=['"]?(\w+)['"]?|\b(\w+_\w+|alpha|^\w+)\b""")


def _as_option(match: re.Match[str]) -> str:
    name, value = match[1] or match[3], match[2]
    if name not in OPTIONS:
        return match[0]
    if value == "False":
        return OPTIONS[name].replace("--", "--no-")
    return OPTIONS[name] if value in (None, "True") else f"{OPTIONS[name]} {value.lower()}"


def reword(message: str, data: Dataset) -> str:
    """A message of the library, in the terms of the command line and of the user's file."""

    def place(match: re.Match[str]) -> str:
        column = f", column {data.recipe.features.feature_names()[int(match[2])]!r}" if match[2] else ""
        return data.locate(int(match[1]), 0) + column

    message = _ROW.sub(place, _PARAMETER.sub(_as_option, message))
    subject, _, rest = message.partition(" ")
    for role, argument in (ARGUMENTS | {"target": "y"}).items():
        if subject == argument and role in data.recipe.roles:
            return f"Column {data.recipe.roles[role]!r} (--{role}) {rest}"
    return message


@contextmanager
def in_users_terms(data: Dataset) -> Iterator[list[str]]:
    """Reword the errors and warnings of the block. Gives the list in which the warnings collect."""
    with warnings_as_lines(lambda message: reword(message, data)) as messages:
        try:
            yield messages
        except ValueError as error:
            raise ValueError(reword(str(error), data)) from error
