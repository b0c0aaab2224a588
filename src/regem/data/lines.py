"""Compiled sums over a NumPy block, which centre each entry in float64 as they read it and make no copy.

The loops follow memory. A line is a row of a C-ordered block or a column of a Fortran-ordered one, so that a loop
along the lines and a loop across them serve both products in both layouts. They read four lines at once, which
keeps the memory bus full, for three vectors at once. A last group that overhangs the edge repeats a line, with a weight
of 0 or into a margin.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from regem.arrays import Array, compiled

# Four stretches of this many entries stay in the cache while every vector reads them.
TILE = 8192
# A block of at most this many entries is converted to float64, which saves compiling the loops for its type.
CONVERTED_ENTRIES = 2**19


class Lines(NamedTuple):
    """Line i is ``memory[i·step:i·step + length]``."""

    memory: Array
    step: int
    number: int
    length: int


def products(block: Array, vectors: Array, center: Array, squared: bool, of_columns: bool) -> Array:
    """The vectors' products with the deviations of each column, or of each row."""
    lines, by_row = _as_lines(block)
    centers = (np.zeros(block.shape[0]), _plain(center))
    loop = _across if by_row == of_columns else _along
    return loop(lines, _plain(vectors), *(centers if by_row else centers[::-1]), squared)


def moments(block: Array, weights: Array, center: Array) -> Array:
    """For each column, with d = deviation(x, center): Σw·d, Σw·d², max d², and the weight and the number of its NaN."""
    lines, by_row = _as_lines(block)
    return (_moments_across if by_row else _moments_along)(lines, _plain(weights), _plain(center))


def is_readable(block: Array) -> bool:
    """Whether the loops can read the block where it lies."""
    small, large = sorted(block.strides)
    known = block.dtype.isnative and block.dtype.char not in "eg"  # Numba has no half or extended precision.
    return known and block.flags.aligned and small == block.itemsize and large % small == 0


def _as_lines(block: Array) -> tuple[Lines, bool]:
    """The block's lines, and whether they are its rows."""
    if not is_readable(block) or (block.dtype != np.float64 and block.size <= CONVERTED_ENTRIES):
        block = np.array(block, dtype=np.float64, order="C")
    by_row = block.strides[1] == block.itemsize
    lines = block if by_row else block.T
    (number, length), step = lines.shape, lines.strides[0] // block.itemsize
    memory = as_strided(block, ((number - 1) * step + length,), (block.itemsize,), writeable=False)
    return Lines(memory, step, number, length), by_row


def _plain(values: Array) -> Array:
    """The values as the one type of array that the loops are compiled for."""
    return np.require(values, np.float64, ["C", "W"])


@compiled
def deviation(value: float, center: float, squared: bool) -> float:
    """value - center or its square, and 0 for NaN."""
    difference = value - center
    difference = difference if difference == difference else 0.0
    return difference * difference if squared else difference


@compiled
def _four(lines: Lines, first: int, begin: int, end: int) -> tuple[Array, Array, Array, Array]:
    """The same stretch of four lines."""
    last, memory, step = lines.number - 1, lines.memory, lines.step
    a, b, c, d = first * step, min(first + 1, last) * step, min(first + 2, last) * step, min(first + 3, last) * step
    return (
        memory[a + begin : a + end],
        memory[b + begin : b + end],
        memory[c + begin : c + end],
        memory[d + begin : d + end],
    )


@compiled
def _padded(values: Array) -> Array:
    """The matrix with a margin of zeros: two rows and three columns."""
    padded = np.zeros((values.shape[0] + 2, values.shape[1] + 3))
    for k in range(values.shape[0]):
        for i in range(values.shape[1]):
            padded[k, i] = values[k, i]
    return padded


@compiled
def _across(lines: Lines, vectors: Array, line_center: Array, place_center: Array, squared: bool) -> Array:
    """sums_kt = Σ_i vectors_ki·deviation(x_it, line_center_i + place_center_t), for line i and place t."""
    v, shift = _padded(vectors), _padded(line_center.reshape(1, -1))[0]
    sums = np.zeros((v.shape[0], lines.length))
    for i in range(0, lines.number, 4):
        e, f, g, h = shift[i], shift[i + 1], shift[i + 2], shift[i + 3]
        for begin in range(0, lines.length, TILE):
            end = min(begin + TILE, lines.length)
            a, b, c, d = _four(lines, i, begin, end)
            center = place_center[begin:end]
            for k in range(0, vectors.shape[0], 3):
                upper, middle, lower = sums[k, begin:end], sums[k + 1, begin:end], sums[k + 2, begin:end]
                u0, u1, u2, u3 = v[k, i], v[k, i + 1], v[k, i + 2], v[k, i + 3]
                if k + 1 == vectors.shape[0]:  # Writing the margin would cost a third more.
                    for t in range(center.size):
                        p, q = deviation(a[t], center[t] + e, squared), deviation(b[t], center[t] + f, squared)
                        r, s = deviation(c[t], center[t] + g, squared), deviation(d[t], center[t] + h, squared)
                        upper[t] += u0 * p + u1 * q + u2 * r + u3 * s
                    break
                m0, m1, m2, m3 = v[k + 1, i], v[k + 1, i + 1], v[k + 1, i + 2], v[k + 1, i + 3]
                l0, l1, l2, l3 = v[k + 2, i], v[k + 2, i + 1], v[k + 2, i + 2], v[k + 2, i + 3]
                for t in range(center.size):
                    p, q = deviation(a[t], center[t] + e, squared), deviation(b[t], center[t] + f, squared)
                    r, s = deviation(c[t], center[t] + g, squared), deviation(d[t], center[t] + h, squared)
                    upper[t] += u0 * p + u1 * q + u2 * r + u3 * s
                    middle[t] += m0 * p + m1 * q + m2 * r + m3 * s
                    lower[t] += l0 * p + l1 * q + l2 * r + l3 * s
    return sums[:-2]


@compiled
def _along(lines: Lines, vectors: Array, line_center: Array, place_center: Array, squared: bool) -> Array:
    """sums_ki = Σ_t vectors_kt·deviation(x_it, line_center_i + place_center_t), for line i and place t."""
    shift, last = _padded(line_center.reshape(1, -1))[0], vectors.shape[0] - 1
    sums = np.zeros((vectors.shape[0] + 2, lines.number + 3))
    for i in range(0, lines.number, 4):
        e, f, g, h = shift[i], shift[i + 1], shift[i + 2], shift[i + 3]
        for begin in range(0, lines.length, TILE):
            end = min(begin + TILE, lines.length)
            a, b, c, d = _four(lines, i, begin, end)
            center = place_center[begin:end]
            for k in range(0, vectors.shape[0], 3):
                upper = vectors[k, begin:end]
                middle, lower = vectors[min(k + 1, last), begin:end], vectors[min(k + 2, last), begin:end]
                u0 = u1 = u2 = u3 = m0 = m1 = m2 = m3 = l0 = l1 = l2 = l3 = 0.0
                for t in range(center.size):
                    p, q = deviation(a[t], center[t] + e, squared), deviation(b[t], center[t] + f, squared)
                    r, s = deviation(c[t], center[t] + g, squared), deviation(d[t], center[t] + h, squared)
                    u0, u1, u2, u3 = u0 + upper[t] * p, u1 + upper[t] * q, u2 + upper[t] * r, u3 + upper[t] * s
                    m0, m1, m2, m3 = m0 + middle[t] * p, m1 + middle[t] * q, m2 + middle[t] * r, m3 + middle[t] * s
                    l0, l1, l2, l3 = l0 + lower[t] * p, l1 + lower[t] * q, l2 + lower[t] * r, l3 + lower[t] * s
                for j, patch in enumerate(((u0, m0, l0), (u1, m1, l1), (u2, m2, l2), (u3, m3, l3))):
                    for own in range(3):
                        sums[k + own, i + j] += patch[own]
    return sums[:-2, :-3]


@compiled
def _moments_across(lines: Lines, weights: Array, center: Array) -> Array:
    sums = np.zeros((5, lines.length))
    first, second, peak, missing_weight, n_missing = sums[0], sums[1], sums[2], sums[3], sums[4]
    w, real = _padded(weights.reshape(1, -1))[0], _padded(np.ones((1, lines.number)))[0]
    for i in range(0, lines.number, 4):
        a, b, c, d = _four(lines, i, 0, lines.length)
        e, f, g, h = w[i], w[i + 1], w[i + 2], w[i + 3]
        found = 0
        for t in range(center.size):
            p, q = deviation(a[t], center[t], False), deviation(b[t], center[t], False)
            r, s = deviation(c[t], center[t], False), deviation(d[t], center[t], False)
            first[t] += e * p + f * q + g * r + h * s
            p, q, r, s = p * p, q * q, r * r, s * s
            second[t] += e * p + f * q + g * r + h * s
            peak[t] = max(peak[t], p * (e > 0), q * (f > 0), r * (g > 0), s * (h > 0))
            found += (a[t] != a[t]) | (b[t] != b[t]) | (c[t] != c[t]) | (d[t] != d[t])
        if found:
            is_b, is_c, is_d = real[i + 1], real[i + 2], real[i + 3]
            for t in range(center.size):
                p, q = (0.0 if a[t] == a[t] else 1.0), (0.0 if b[t] == b[t] else is_b)
                r, s = (0.0 if c[t] == c[t] else is_c), (0.0 if d[t] == d[t] else is_d)
                missing_weight[t] += e * p + f * q + g * r + h * s
                n_missing[t] += p + q + r + s
    return sums


@compiled
def _moments_along(lines: Lines, weights: Array, center: Array) -> Array:
    sums = np.zeros((5, lines.number))
    for i in range(lines.number):
        line, shift = lines.memory[i * lines.step : i * lines.step + lines.length], center[i]
        first = second = missing_weight = 0.0
        peak = n_missing = 0
        for t in range(line.size):
            d, w, is_missing = deviation(line[t], shift, False), weights[t], line[t] != line[t]
            first, second = first + w * d, second + w * d * d
            missing_weight, n_missing = missing_weight + (w if is_missing else 0.0), n_missing + is_missing
            # Squares are ordered as their bits are, and a maximum of integers vectorises.
            peak = max(peak, int(np.float64(d * d * (w > 0)).view(np.int64)))
        sums[0, i], sums[1, i], sums[3, i], sums[4, i] = first, second, missing_weight, n_missing
        sums[2, i] = np.int64(peak).view(np.float64)
    return sums
