"""Whether two components are subgroups, or only one population's skew, tails, curvature or changing spread.

The main rival is one regression with one mode. It gets the pair's two linear predictors for free, as their midpoint a
and half-difference d, and makes its location and its scale curved functions of them. Where rows come in groups,
another lets the groups differ by degrees instead of in kind.
"""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.censoring import gain_over_censoring
from regem.engine.row_terms import row_terms, with_offset
from regem.families.base import Binomial, Family, offset_of, trials_of

# The pair must beat the rival by this much log-likelihood, plus this much a row: no rival is exactly right, and with
# enough rows a mixture would win on that alone.
MARGIN = 2.0
MARGIN_PER_ROW = 0.015
# The rival sees at most this many rows, evenly spaced, and is fitted in at most this many steps.
MOST_ROWS = 4000
MOST_STEPS = 60
# Rows with a smaller share in a pair are left out of its test.
LEAST_SHARE = 1e-5
# Of many components, only this many of the closest pairs are tested.
MOST_PAIRS = 6
# The standard normal places at which a group's random effect is summed over.
NODES = np.linspace(-3, 3, 49)
# The step of the finite differences that give each row's derivatives.
STEP = 1e-6

# The log-density of each row, from its location and log-scale (each (5, n)) and three shape parameters (each (5, 1)).
Density = Callable[..., Array]


class _Pair(NamedTuple):
    """Two components on the rows that they may own, and each row's `share` in them.

    `others` is the log-density that the other components give a row, over the pair's weight. They stay in every
    likelihood: the pair's own rows alone are cut off at its borders, and look like two modes sooner than they should.
    """

    family: Family
    predictors: Array
    dispersion: Array
    prior: Array
    block: Block
    share: Array
    others: Array

    def log_likelihood(self, predictors: Array, dispersion: Array) -> float:
        """The total with two components of the pair's weights in its place."""
        if self.block.groups is not None:
            return row_terms(self.family, predictors, dispersion, self.prior, self.block).log_likelihood
        own = _mixed(self.family, predictors, dispersion, self.prior, self.block)
        return float(np.logaddexp(self.others, own) @ self.block.weights)


def are_distinct(
    family: Family, predictors: Array, dispersion: Array | float, weights: Array, rows: Block, overfit: float = 0.0
) -> bool:
    """Whether every pair of components explains the rows better than one flexible regression in its place.

    `predictors` has shape (K, n), and the arguments are those of `row_terms`. A pair must also win by `overfit`.
    """
    dispersions = np.broadcast_to(dispersion, predictors.shape)
    memberships = row_terms(family, predictors, dispersion, weights, rows).rows
    if (
        family.has_noise
        and gain_over_censoring(rows.y, with_offset(predictors, weights.size, rows), memberships) < MARGIN
    ):
        return False
    rivals = [_peak_and_tails] * family.has_noise + [_one_mode] + [_random_effect] * (rows.groups is not None)

    def distance(two: list[int]) -> float:
        return float(np.mean(np.diff(predictors[two], axis=0) ** 2 / dispersions[two].max(axis=0)))

    for two in sorted(map(list, combinations(range(weights.size), 2)), key=distance)[:MOST_PAIRS]:
        share = memberships[two].sum(axis=0)
        kept = np.flatnonzero(share > LEAST_SHARE * share.max())
        kept = kept[:: 1 + kept.size // MOST_ROWS]
        # Groups belong to one component or another, so that the pair's share of them is not cut off.
        counts = rows.row_weights if rows.groups is None else share
        block = rows.rows(kept)._replace(weights=counts[kept], background=None)
        own = predictors[two][:, kept], dispersions[two][:, kept], weights[two] / weights[two].sum(), block
        others = _mixed(family, *own) + np.log(np.maximum(block.weights / share[kept] - 1, 1e-300))
        pair = _Pair(family, *own, share[kept], others)
        bar = pair.log_likelihood(*own[:2]) - overfit - MARGIN - MARGIN_PER_ROW * pair.share.sum()
        if any(rival(pair) > bar for rival in rivals):
            return False
    return True


def _mixed(family: Family, predictors: Array, dispersion: Array, prior: Array, block: Block) -> Array:
    """Each row's log-density under two components."""
    deviances = family.terms(with_offset(predictors, 2, block), block)[2]
    return np.logaddexp(*(family.log_density(deviances, dispersion, block) + np.log(prior)[:, None]))


def _peak_and_tails(pair: _Pair) -> float:
    """The log-likelihood when both components lie on the narrower one's regression, and differ only in their noise."""
    peak = pair.predictors[pair.dispersion.mean(axis=1).argmin()]
    widening = np.average((pair.predictors - peak) ** 2, axis=1, weights=pair.share, keepdims=True)
    return pair.log_likelihood(np.array([peak, peak]), pair.dispersion + widening)


def _one_mode(pair: _Pair) -> float:
    """The largest log-likelihood of the regression with one mode."""
    family, predictors, dispersion, prior, block, share, others = pair
    assert block.weights is not None
    center, d = prior @ predictors, (predictors[0] - predictors[1]) / 2
    spread = np.sqrt(prior @ dispersion * family.has_noise + 4 * prior.prod() * d**2 + 1e-12 * np.var(center) + 1e-300)
    a, typical = center - center.mean(), np.sqrt(np.mean(spread**2))
    locations = _orthonormal([a, d, np.abs(d), a * a, a * d, d * d, a**3], share)
    scales = _orthonormal([a, d, np.abs(a), np.log(spread + typical / 100)], share)
    if family.has_noise:
        density, base_scale = _skewed_t(block.y), np.log(spread)
        locations *= typical
    else:
        density = _beta_binomial(block) if isinstance(family, Binomial) else _negative_binomial(block.y)
        base_scale = np.log(spread + typical + 0.05)
    base_location, w = center + offset_of(block), block.weights / share.sum()
    split = [len(locations), len(locations) + len(scales)]
    nudges = STEP * np.eye(6, 5, -1).T[:, :, None]
    nudges[0] *= typical if family.has_noise else 1
    # The optimiser's tolerance is relative to the loss, which must therefore not depend on y's units.
    reference = np.logaddexp(others, _mixed(family, predictors, dispersion, prior, block))

    def loss(parameters: Array) -> tuple[float, Array]:
        location, scale, shape = np.split(parameters, split)
        arguments = [base_location + location @ locations, np.clip(base_scale + scale @ scales, -300, 300), *shape]
        values = density(*(argument + nudge for argument, nudge in zip(arguments, nudges, strict=True)))
        total = np.logaddexp(others, values[0])
        slopes = (values[1:] - values[0]) * (w * np.exp(values[0] - total)) / nudges.sum(axis=1)
        gradient = np.concatenate([locations @ slopes[0], scales @ slopes[1], slopes[2:].sum(axis=1)])
        return (reference - total) @ w, -gradient

    with np.errstate(all="ignore"):
        options = {"maxiter": MOST_STEPS, "ftol": 1e-5}
        bounds = [(None, None)] * split[1] + [(-3, 3), (-3, 4), (-1, 2)]
        best = optimize.minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds, options=options)
    return float((reference @ w - best.fun) * share.sum())


def _random_effect(pair: _Pair) -> float:
    """The largest log-likelihood when each group lies at a normally distributed place on the line through the pair."""
    family, predictors, dispersion, prior, block = pair[:5]
    center, step = prior @ predictors, np.sqrt(prior.prod()) * (predictors[0] - predictors[1])
    masses = special.softmax(-(NODES**2) / 2)

    def loss(parameters: Array) -> float:
        places = parameters[0] + np.exp(parameters[1]) * NODES[:, None]
        phi = prior @ dispersion * np.exp(parameters[2] * family.has_noise)
        return -row_terms(family, center + places * step, phi, masses, block).log_likelihood

    options = {"maxfev": MOST_STEPS, "initial_simplex": np.eye(4, 3, -1) / 4, "fatol": 0.1, "xatol": 0.1}
    return float(-optimize.minimize(loss, np.zeros(3), method="Nelder-Mead", options=options).fun)


def _orthonormal(functions: list[Array], weights: Array) -> Array:
    """An orthonormal basis, one function a row, of the span of a constant and the given functions."""
    basis = np.array([np.ones(weights.size), *functions])
    basis /= np.maximum(np.abs(basis).max(axis=1, keepdims=True), 1e-300)
    values, vectors = np.linalg.eigh((basis * weights) @ basis.T / weights.sum())
    kept = values > 1e-9 * values[-1]
    return (vectors[:, kept] / np.sqrt(values[kept])).T @ basis


def _skewed_t(y: Array) -> Density:
    """A two-piece generalised t, ∝ (1 + |z|^q/(q·ν))^-(ν + 1/q): from near uniform to Cauchy, with any skew."""

    def density(location: Array, log_scale: Array, skew: Array, tail: Array, peak: Array) -> Array:
        nu, q, residuals = 4 * np.exp(tail), 2 * np.exp(peak), y - location
        log_z = np.log(np.abs(residuals) + 1e-300) - log_scale - np.log1p(np.sign(residuals) * np.tanh(skew))
        constant = np.log(q / 2) - np.log(q * nu) / q - special.betaln(1 / q, nu)
        return constant - log_scale - (nu + 1 / q) * np.log1p(np.exp(np.minimum(q * log_z, 700)) / (q * nu))

    return density


def _negative_binomial(y: Array) -> Density:
    """Poisson counts whose rate has a gamma distribution with the given coefficient of variation."""

    def density(location: Array, log_scale: Array, *_: Array) -> Array:
        log_size = np.clip(-2 * log_scale, -10, 12)
        size, log_sum = np.exp(log_size), np.logaddexp(log_size, location)
        return size * (log_size - log_sum) + y * (location - log_sum) - special.betaln(y + 1, size) - np.log(y + size)

    return density


def _beta_binomial(block: Block) -> Density:
    """Binomial successes whose probability has a beta distribution, with about the given spread of its logit."""
    y, trials = block.y, trials_of(block)
    ways = -np.log(trials + 1) - special.betaln(y + 1, trials - y + 1)

    def density(location: Array, log_scale: Array, *_: Array) -> Array:
        size, location = np.exp(np.clip(-2 * log_scale, -3, 10)), np.clip(location, -12, 12)
        alpha, beta = size * (1 + np.exp(location)), size * (1 + np.exp(-location))
        return ways + special.betaln(y + alpha, trials - y + beta) - special.betaln(alpha, beta)

    return density
