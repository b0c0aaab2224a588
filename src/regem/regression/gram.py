"""Weighted Gram matrices of a working set, the bulk of an E-step's arithmetic."""

import numpy as np

from regem.arrays import Array, compiled

# A tile of this many rows of a working set stays in the fastest caches while every pair of columns reads it.
TILE_ROWS = 512


@compiled
def weighted_grams(columns: Array, weights: Array) -> Array:
    """G_k = Σ_i weights_ki·x_i·x_iᵀ, of shape (K, m, m), from `columns` of shape (m, n).

    Only the upper triangle is computed, in patches of 2×4 whose eight sums share their loads. A patch that overhangs
    the edge repeats the last column, and lands in a margin that is dropped.
    """
    width, n_rows = columns.shape
    last = width - 1
    sums = np.zeros((weights.shape[0], width + 1, width + 3))
    u, v = np.empty(TILE_ROWS), np.empty(TILE_ROWS)
    for begin in range(0, n_rows, TILE_ROWS):
        end = min(begin + TILE_ROWS, n_rows)
        for k in range(weights.shape[0]):
            w = weights[k, begin:end]
            for a in range(0, width, 2):
                p, q = columns[a, begin:end], columns[min(a + 1, last), begin:end]
                for i in range(w.size):
                    u[i], v[i] = w[i] * p[i], w[i] * q[i]
                for b in range(a, width, 4):
                    p, q = columns[b, begin:end], columns[min(b + 1, last), begin:end]
                    r, s = columns[min(b + 2, last), begin:end], columns[min(b + 3, last), begin:end]
                    up = uq = ur = us = vp = vq = vr = vs = 0.0
                    for i in range(w.size):
                        up, uq, ur, us = up + u[i] * p[i], uq + u[i] * q[i], ur + u[i] * r[i], us + u[i] * s[i]
                        vp, vq, vr, vs = vp + v[i] * p[i], vq + v[i] * q[i], vr + v[i] * r[i], vs + v[i] * s[i]
                    for j, (above, below) in enumerate(((up, vp), (uq, vq), (ur, vr), (us, vs))):
                        sums[k, a, b + j] += above
                        sums[k, a + 1, b + j] += below
    grams = np.empty((weights.shape[0], width, width))
    for k in range(weights.shape[0]):
        for a in range(width):
            for b in range(a, width):
                grams[k, a, b] = grams[k, b, a] = sums[k, a, b]
    return grams
