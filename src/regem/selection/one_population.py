"""Whether two components are subgroups, or only one population's skew, tails, curvature or changing spread.

The main rival is one regression with one mode. It gets the pair's two linear predictors for free, as their midpoint a
and half-difference d, and makes its location and its scale curved functions of them. Where rows come in groups,
another lets the groups differ by degrees instead of in kind.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from scipy import optimize, special

from regem.arrays import Array
from regem.data.block import Block
from regem.models.families import Binomial, Family
from regem.models.row_terms import row_terms

# The pair must beat the rival by this much log-likelihood, plus this much a row: no rival is exactly right, and with
# enough rows a mixture would win on that alone.
MARGIN = 2.0
MARGIN_PER_ROW = 0.015
# The rival sees at most this many rows, evenly spaced, and is fitted in at most this many steps.
MOST_ROWS = 4000
MOST_STEPS = 60
# Of many components, only this many of the closest pairs are tested.
MOST_PAIRS = 6
# The standard normal places at which a group's random effect is summed over.
NODES = np.linspace(-3, 3, 49)
# The step of the finite differences that give each row's derivatives.
STEP = 1e-6

# The log-density of each row, from its location and log-scale (each (5, n)) and three shape parameters (each (5, 1)).
Density = Callable[..., Array]


def are_distinct(family: Family, predictors: Array, dispersion: Array | float, weights: Array, rows: Block) -> bool:
    """Whether every pair of components explains its own rows better than one flexible regression does.

    `predictors` has shape (K, n), and the arguments are those of `row_terms`.
    """
    dispersions = np.broadcast_to(dispersion, predictors.shape)
    memberships = row_terms(family, predictors, dispersion, weights, rows).rows

    def distance(pair: list[int]) -> float:
        return float(np.mean(np.diff(predictors[pair], axis=0) ** 2 / dispersions[pair].max(axis=0)))

    for pair in sorted(map(list, combinations(range(weights.size), 2)), key=distance)[:MOST_PAIRS]:
        share = memberships[pair].sum(axis=0)
        kept = np.flatnonzero(share > 1e-3 * share.max())
        kept = kept[:: 1 + kept.size // MOST_ROWS]
        block = rows.rows(kept)._replace(weights=share[kept], background=None)
        own, phi, prior = predictors[pair][:, kept], dispersions[pair][:, kept], weights[pair] / weights[pair].sum()
        mixture = row_terms(family, own, phi, prior, block).log_likelihood
        bar = mixture - MARGIN - MARGIN_PER_ROW * share[kept].sum()
        rivals = [_peak_and_tails] * family.has_noise + [_one_mode] + [_random_effect] * (block.groups is not None)
        if any(rival(family, own, phi, prior, block) > bar for rival in rivals):
            return False
    return True


def _peak_and_tails(family: Family, predictors: Array, dispersion: Array, prior: Array, block: Block) -> float:
    """The log-likelihood when both components lie on the narrower one's regression, and differ only in their noise."""
    peak = predictors[dispersion.mean(axis=1).argmin()]
    widened = dispersion + np.mean((predictors - peak) ** 2, axis=1, keepdims=True)
    return row_terms(family, np.array([peak, peak]), widened, prior, block).log_likelihood


def _one_mode(family: Family, predictors: Array, dispersion: Array, prior: Array, block: Block) -> float:
    """The largest log-likelihood of the regression with one mode."""
    assert block.weights is not None
    w, center, d = block.weights, prior @ predictors, (predictors[0] - predictors[1]) / 2
    spread = np.sqrt(prior @ dispersion * family.has_noise + 4 * prior.prod() * d**2 + 1e-12 * np.var(center) + 1e-300)
    a, typical = center - center.mean(), np.sqrt(np.mean(spread**2))
    locations = _orthonormal([a, d, np.abs(d), a * a, a * d, d * d, a**3], w)
    scales = _orthonormal([a, d, np.abs(a), np.log(spread + typical / 100)], w)
    if family.has_noise:
        density, base_location, base_scale = _skewed_t(block.y), center, np.log(spread)
        locations *= typical
    else:
        density = _beta_binomial(block) if isinstance(family, Binomial) else _negative_binomial(block.y)
        base_location, base_scale = center, np.log(spread + typical + 0.05)
    base_location = base_location + (0 if block.offset is None else block.offset)
    split = [len(locations), len(locations) + len(scales)]
    nudges = STEP * np.eye(6, 5, -1).T[:, :, None]
    nudges[0] *= typical if family.has_noise else 1

    def loss(parameters: Array) -> tuple[float, Array]:
        location, scale, shape = np.split(parameters, split)
        arguments = [base_location + location @ locations, np.clip(base_scale + scale @ scales, -300, 300), *shape]
        values = density(*(argument + nudge for argument, nudge in zip(arguments, nudges, strict=True)))
        slopes = (values[1:] - values[0]) * w / nudges.sum(axis=1)
        gradient = np.concatenate([locations @ slopes[0], scales @ slopes[1], slopes[2:].sum(axis=1)])
        return -(values[0] @ w) / w.sum(), -gradient / w.sum()

    with np.errstate(all="ignore"):
        options = {"maxiter": MOST_STEPS, "ftol": 1e-5}
        bounds = [(None, None)] * split[1] + [(-3, 3), (-3, 4), (-1, 2)]
        best = optimize.minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds, options=options)
    return float(-best.fun * w.sum())


def _random_effect(family: Family, predictors: Array, dispersion: Array, prior: Array, block: Block) -> float:
    """The largest log-likelihood when each group lies at a normally distributed place on the line through the pair."""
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
    y, trials = block.y, 1.0 if block.trials is None else block.trials
    ways = -np.log(trials + 1) - special.betaln(y + 1, trials - y + 1)

    def density(location: Array, log_scale: Array, *_: Array) -> Array:
        size, location = np.exp(np.clip(-2 * log_scale, -3, 10)), np.clip(location, -12, 12)
        alpha, beta = size * (1 + np.exp(location)), size * (1 + np.exp(-location))
        return ways + special.betaln(y + alpha, trials - y + beta) - special.betaln(alpha, beta)

    return density
