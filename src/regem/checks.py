"""Checks of single options. Each failure is an InputError that names the option and what it may be."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from regem.arrays import Array
from regem.errors import Argument, InputError, Place


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    value = value.item() if isinstance(value, np.generic) else value
    if not any(value is choice or (isinstance(value, str) and value == choice) for choice in choices):
        raise InputError(Argument(name), f" must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_number(
    name: str, value: Any, least: float, most: float = math.inf, integer: bool = False, auto: bool = False
) -> None:
    """Require a finite number within the bounds, or "auto" where that is allowed."""
    if auto and isinstance(value, str) and value == "auto":
        return
    number: Any = value
    if isinstance(value, bool) or not isinstance(value, Integral if integer else Real):
        number = math.nan
    if not (least <= number <= most and math.isfinite(number)):
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        kind = ("'auto' or " if auto else "") + ("an integer" if integer else "a number")
        raise InputError(Argument(name), f" must be {kind} {bounds}; got {value!r}.")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise InputError(Argument(name), f" must be True or False; got {value!r}.")


def refuse_rows(found: Array, argument: str, fault: str) -> None:
    """Refuse the argument if the mask `found` has any row, and name the first."""
    if found.any():
        raise InputError(Argument(argument), f" {fault} at ", Place(int(np.argmax(found))), ".")
