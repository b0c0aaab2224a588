"""The mean and covariance of a small group of columns, and its regressions for each pattern of missing entries."""

import numpy as np

from regem.arrays import Array, compiled

# Entries are not missing completely at random (MCAR) if a column's mean, over the rows that lack another column, lies
# this many standard errors from its overall mean.
MCAR_Z_LIMIT = 3.5
# Maximum likelihood ends when no moment moves by this share of its scale, or after this many steps.
SETTLED = 2e-3
MOST_STEPS = 60
# Added to the variances, relatively, so that duplicated columns can be swept.
JITTER = 1e-4


@compiled
def sweep_patterns(matrix: Array) -> Array:
    """The matrix swept on each subset of its indices but the first. Bit k - 1 of a subset's number stands for k.

    The sweep on k gives A_ab - A_ak·A_kb/A_kk, with A_ak/A_kk in row and column k and -1/A_kk on the pivot. A
    covariance swept on its observed members holds the weights of the regression on them, and between the other
    members their conditional covariance.
    """
    size = len(matrix)
    swept = np.empty((1 << (size - 1), size, size))
    swept[0] = matrix
    for k in range(1, size):
        bit = 1 << (k - 1)
        for before in range(bit):
            after, inverse = before | bit, 1 / swept[before, k, k]
            for a in range(size):
                ratio = swept[before, a, k] * inverse
                for b in range(size):
                    swept[after, a, b] = swept[before, a, b] - ratio * swept[before, k, b]
                swept[after, a, k] = ratio
            for b in range(size):
                swept[after, k, b] = swept[before, k, b] * inverse
            swept[after, k, k] = -inverse
    return swept


@compiled
def pairwise_correlations(values: Array, observed: Array, members: Array) -> Array:
    """Σ x_a·x_b / √(Σ x_a²·Σ x_b²) within each group, all three sums over the rows that hold both a and b.

    With the same rows in all three the error shrinks as 1 - ρ², so nearly collinear columns stay usable. `values` and
    `observed` have one row a column.
    """
    n_columns, size = members.shape
    correlation = np.zeros((n_columns, size, size))
    for j in range(n_columns):
        for a in range(size):
            correlation[j, a, a] = 1.0
            if members[j, a] < 0:
                continue
            for b in range(a):
                first, second = values[members[j, a]], values[members[j, b]]
                has_first, has_second = observed[members[j, a]], observed[members[j, b]]
                cross = first_squares = second_squares = np.float32(0)
                for i in range(len(first)):
                    cross += first[i] * second[i]
                    first_squares += first[i] * first[i] * has_second[i]
                    second_squares += second[i] * second[i] * has_first[i]
                if first_squares * second_squares > 0:
                    correlation[j, a, b] = correlation[j, b, a] = cross / np.sqrt(first_squares * second_squares)
    return correlation


@compiled
def refit_unless_mcar(values: Array, observed: Array, members: Array, means: Array, covariances: Array) -> None:
    """Replace a group's moments by those of maximum likelihood if missingness depends on its observed values.

    Moments taken pair by pair are far cheaper, but are right only for entries that are missing completely at random.
    """
    for j, padded in enumerate(members):
        group = padded[padded >= 0]
        shift = 0.0
        for k in group[1:]:
            shift = max(shift, _shift(values[j], observed[j], observed[k]), _shift(values[k], observed[k], observed[j]))
        if shift > MCAR_Z_LIMIT:
            size = len(group)
            _maximize(_pattern_sums(values, observed, group), means[j, :size], covariances[j, :size, :size])


@compiled
def _shift(values: Array, observed: Array, other_observed: Array) -> float:
    """The z-score of a centred column's mean over the rows in which another column is missing."""
    n_rows = n_missing = total = squares = np.float32(0)
    for i in range(len(values)):
        n_rows += observed[i]
        n_missing += observed[i] - observed[i] * other_observed[i]
        total += values[i] - values[i] * other_observed[i]
        squares += values[i] * values[i]
    spread = squares * n_missing * (n_rows - n_missing)
    return abs(total) * n_rows / np.sqrt(spread) if spread > 0 else 0.0


@compiled
def _pattern_sums(values: Array, observed: Array, group: Array) -> Array:
    """Σ (1, x)(1, x)ᵀ over the rows of each pattern, with zeros for the missing entries."""
    size = len(group) + 1
    sums, row = np.zeros((1 << (size - 1), size, size)), np.ones(size)
    for i in range(values.shape[1]):
        pattern = 0
        for k, column in enumerate(group):
            row[k + 1] = values[column, i]
            pattern |= int(observed[column, i]) << k
        for a in range(size):
            for b in range(size):
                sums[pattern, a, b] += row[a] * row[b]
    return sums


@compiled
def _maximize(sums: Array, mean: Array, covariance: Array) -> None:
    """Fit a Gaussian with missing entries by EM, in place: fill in the expected sums, take their moments, repeat."""
    size = len(mean)
    parameters = np.full((size + 1, size + 1), -1.0)
    for _ in range(MOST_STEPS):
        parameters[0, 1:], parameters[1:, 0], parameters[1:, 1:] = mean, mean, covariance
        moments, change = _expected_moments(sums, sweep_patterns(parameters)), 0.0
        for a in range(size):
            mean[a] = moments[0, a + 1]
            for b in range(size):
                value = (moments[a + 1, b + 1] - moments[0, a + 1] * moments[0, b + 1]) * (1 + JITTER * (a == b))
                scale = np.sqrt(parameters[a + 1, a + 1] * parameters[b + 1, b + 1])
                change, covariance[a, b] = max(change, abs(value - covariance[a, b]) / scale), value
        if change < SETTLED:
            return


@compiled
def _expected_moments(sums: Array, swept: Array) -> Array:
    """The mean of E[(1, x)(1, x)ᵀ | the observed members], from each pattern's sums and regressions."""
    size = sums.shape[1]
    total, filled = np.zeros((size, size)), np.empty((size, size))
    for pattern in range(len(sums)):
        count, known = sums[pattern, 0, 0], pattern << 1 | 1
        if count == 0:
            continue
        filled[:] = sums[pattern]
        for h in range(size):
            if not known >> h & 1:
                for k in range(size):
                    if known >> k & 1:
                        for b in range(size):
                            filled[h, b] += swept[pattern, h, k] * sums[pattern, k, b]
        for a in range(size):
            for b in range(size):
                if known >> b & 1:
                    total[a, b] += filled[a, b]
                    continue
                value = 0.0 if known >> a & 1 else count * swept[pattern, a, b]
                for k in range(size):
                    value += filled[a, k] * swept[pattern, b, k]
                total[a, b] += value
    return total / total[0, 0]
