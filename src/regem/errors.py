"""Errors and warnings that carry the argument and the place that they are about as data.

A message is a sequence of parts: plain text, an `Argument` or a `Place`. The library prints the parts in Python's
terms. The command line prints the same parts as its options and as lines of the user's file.
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Argument:
    """An option of an estimator or an argument of a method, by its name."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Setting(Argument):
    """An argument together with a value, such as ``penalty=None``."""

    value: Any

    def __str__(self) -> str:
        return f"{self.name}={self.value!r}"


@dataclass(frozen=True)
class Place:
    """A row, a column or one entry of X, counted from 0."""

    row: int | None = None
    column: int | None = None

    def __str__(self) -> str:
        axes = [f"{axis} {at}" for axis, at in (("row", self.row), ("column", self.column)) if at is not None]
        return f"{', '.join(axes)} (counting from 0)"


class Message(Exception):
    """An exception whose `args` are the parts of its message."""

    def __str__(self) -> str:
        return "".join(map(str, self.args))


class InputError(Message, ValueError):
    """The data or the options cannot be used as they are."""


class FitWarning(Message, UserWarning):
    """The fit is finished, but it is not what was asked for."""
