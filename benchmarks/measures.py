"""Accuracies that several benchmarks share."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks.harness import Measure


def relative_error(truth: np.ndarray, coef: np.ndarray) -> float:
    """‖coef - truth‖/‖truth‖ under the best matching of components, which lie along the first axis."""
    truth = np.atleast_2d(truth).reshape(len(np.atleast_2d(truth)), -1)
    found = np.zeros((max(len(truth), len(np.atleast_2d(coef))), truth.shape[1]))
    found[: len(np.atleast_2d(coef))] = np.reshape(coef, (-1, truth.shape[1]))
    costs = ((truth[:, None] - found[None]) ** 2).sum(axis=2)
    return float(np.sqrt(costs[linear_sum_assignment(costs)].sum()) / np.linalg.norm(truth))


def error_at_most(bound: float) -> Measure:
    """The relative error of coefficients against the problem's."""
    return Measure("error", lambda problem, coef: relative_error(problem.coef, coef), at_most=bound)
