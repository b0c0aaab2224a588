"""The families that a response permits, for the fit to compare."""

import math

import numpy as np

from regem.arrays import Array
from regem.data.block import Block
from regem.errors import Argument, InputError, Setting
from regem.families import Binomial, Family, Gaussian, NegativeBinomial, Ordinal, Poisson, Weibull

FAMILIES: dict[str, Family] = {
    family.name: family for family in (Gaussian(), Binomial(), Poisson(), NegativeBinomial(), Weibull(), Ordinal())
}
# "auto" tries the ordinal family on a response with up to this many values, which covers a rating from 0 to 10.
MOST_RATINGS = 11
# An end of y with this many times the rows of the next value is a floor or a cap, with no need for a comparison.
SURE_LIMIT = 20
# Values of y that differ by less than this share of their size are the same value, computed in two ways.
SAME_VALUE = 1e-12


def permitted_families(family: Family | None, rows: Block, self_tuned: bool) -> list[Family]:
    """The families to compare, plainest first and adapted to the rows. `family` is None where the user left it open.

    A fit that is not `self_tuned` takes y at face value, so that it stays the fit of other packages.
    """
    named = _possible(rows, self_tuned) if family is None else [family]
    permitted: list[Family] = []
    for candidate in named:
        permitted += _readings(rows, self_tuned) if candidate == Gaussian() else [candidate.adapted(rows)]
    for candidate in permitted:
        check_response(candidate, rows)
    return permitted


def check_response(family: Family, rows: Block) -> None:
    """Refuse a y, trials or censoring that the family cannot take."""
    for argument, given, takes in (
        ("trials", rows.trials, "takes_trials"),
        ("censored", rows.censored, "takes_censored"),
    ):
        if given is not None and not getattr(family, takes):
            first, *others = (Setting("family", name) for name, known in FAMILIES.items() if getattr(known, takes))
            alternatives = [part for other in others for part in (" or ", other)]
            raise InputError(
                Argument(argument), " belongs to ", first, *alternatives, f", but the family is {family.name!r}."
            )
    if rows.y is not None:
        family.check(rows)


def _possible(rows: Block, self_tuned: bool) -> list[Family]:
    y, n_values = rows.y, np.unique(rows.y).size
    are_counts = y.min() >= 0 and (y == np.round(y)).all()
    if rows.censored is not None:
        return [Gaussian(), Weibull()] if y.min() > 0 and rows.offset is None else [Gaussian()]
    if rows.trials is not None or n_values == 2:
        return [Binomial()]
    if not self_tuned or n_values == 1:
        return [Gaussian()]
    counts: list[Family] = [Poisson(), NegativeBinomial()] if are_counts else []
    if rows.offset is not None:
        # An offset is on one family's scale, and beside counts it is the logarithm of an exposure.
        return counts or [Gaussian()]
    return [Gaussian(), *counts, *([Ordinal()] if n_values <= MOST_RATINGS else [])]


def rounding_step(y: Array) -> float:
    """The smallest gap between two values of y if some values are tied, and otherwise 0."""
    values = np.unique(y)
    gaps = np.diff(values)
    gaps = gaps[gaps > SAME_VALUE * np.maximum(np.abs(values[:-1]), np.abs(values[1:]))]
    return float(gaps.min()) if 0 < gaps.size < y.size - 1 else 0.0


def _readings(rows: Block, self_tuned: bool) -> list[Family]:
    """A Gaussian response as its ties suggest: rounded, and perhaps held at a floor or a cap, or else yes or no."""
    counted = rows.row_weights > 0
    y = rows.y[counted]
    values, counts = np.unique(y, return_counts=True)
    least, largest, step = float(values[0]), float(values[-1]), rounding_step(y) * self_tuned
    if rows.censored is not None:
        # Censoring that takes just the rows at one end of y is a limit, which then holds for new rows too.
        censored = rows.censored[counted]
        floor = least if counts[0] > 1 and np.array_equal(censored < 0, y == least) else -math.inf
        cap = largest if counts[-1] > 1 and np.array_equal(censored > 0, y == largest) else math.inf
        only_limits = np.array_equal(censored != 0, (y <= floor) | (y >= cap))
        return [Gaussian(step * only_limits, floor, cap)]
    if not step:
        return [Gaussian()]
    if values.size == 2 and rows.offset is None:
        return [Binomial(least, largest)]
    floors = [limit for limit, kept in zip((-math.inf, least), _is_limit(*counts[:2]), strict=True) if kept]
    caps = [limit for limit, kept in zip((math.inf, largest), _is_limit(*counts[:-3:-1]), strict=True) if kept]
    return [Gaussian(step, floor, cap) for cap in caps for floor in floors]


def _is_limit(at_end: int, beside_it: int) -> tuple[bool, bool]:
    """Whether an end of y may be an ordinary value, and whether it may be a limit, by its rows and its neighbour's.

    The tail of a rounded normal distribution thins out. Each answer that is ruled out here only saves a fit.
    """
    return at_end < SURE_LIMIT * beside_it, at_end > max(1, beside_it / 2)
