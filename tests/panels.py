"""Simulated repeated measures."""

from typing import NamedTuple

import numpy as np

TIME, TRAIT, DOSE = 0, 1, 2


class Panel(NamedTuple):
    """`level` and `slope` are each row's subject's standard normal effects, and `noise` the row's own."""

    X: np.ndarray
    subjects: np.ndarray
    level: np.ndarray
    slope: np.ndarray
    noise: np.ndarray
    rng: np.random.Generator

    def response(self, level_std=1.0, slope_std=0.0):
        time = self.X[:, TIME]
        mean = 0.5 * time + self.X[:, TRAIT] + 0.5 * self.X[:, DOSE]
        return mean + level_std * self.level + slope_std * self.slope * time + 0.5 * self.noise


def panel(sizes=(2, 4, 6, 8) * 20, n_columns=12, seed=0):
    """Rows in random order. After time, the odd columns are constant within subjects and the even ones are not."""
    rng = np.random.default_rng(seed)
    subjects = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = rng.normal(size=(subjects.size, n_columns))
    X[:, 1::2] = rng.normal(size=(len(sizes), n_columns // 2))[subjects]
    X[:, TIME] = rng.uniform(0, 5, subjects.size)
    return Panel(X, subjects, *rng.normal(size=(2, len(sizes)))[:, subjects], rng.normal(size=subjects.size), rng)
