"""Whether two components are subgroups, or only one population's skew, tails, curvature or changing spread.

The main rival of a pair of components is one regression with a single mode. It gets the pair's two linear predictors
for free, as their midpoint a and half-difference d, and its location and its scale are curved functions of them. A
response with few values has an ordinal regression as another rival. Where rows come in groups, each group is also
reduced to its place on the line through the pair. Those places must have two modes, and groups that differ by degrees
have one.

Gates can fit a curve piece by piece, so the rival of a gated pair also gets the log odds between the two.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import optimize

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.predictive import EMPTY, Predictive
from regem.families import Gaussian
from regem.families.ordinal import MOST_LEVELS, Ordinal

# A rival is a model of one population. None is exactly right, and with enough rows a mixture would win on that alone,
# which no simulation from the model can show. So this much log-likelihood a row is put down to the rival's misfit.
MISFIT = 0.015
# A component with this share of its rows on one value of y is a pile of ties.
POINT_MASS = 0.8
# The rival sees at most this many rows, evenly spaced, and is fitted in at most this many steps.
MOST_ROWS = 4000
MOST_STEPS = 60
# A row whose responsibilities for a pair of components sum to less than this is left out of that pair's test.
LEAST_SHARE = 1e-5
# Of many components, only this many of the closest pairs are tested.
MOST_PAIRS = 6
# The groups' places have at least this share of the variance that the model gives them, even if they are tied.
LEAST_PLACE_VARIANCE = 0.05
# Log odds that share this much of their variance with their own sign fall into two clumps. Normal ones share 0.64.
CLUMPED = 0.9
# The step of the finite differences that give each row's derivatives.
STEP = 1e-6


class _Pair(NamedTuple):
    """Two components on the rows that they may own, and each row's `share` in them.

    `others` is the log-density that the other components give a row, over the pair's weight. They stay in every
    likelihood, because the pair's own rows are cut off at its borders and would look like two modes too soon.
    `gates` are the pair's two gates, if the model has any. They are kept apart from the mixture's predictors.
    `causes` are what the single mode's place may depend on, where the pair's own predictors do not say that.
    """

    mixture: Predictive
    rows: Block
    share: Array
    others: Array
    gates: Array | None = None
    causes: list[Array] | None = None

    def log_likelihood(self, mixture: Predictive) -> float:
        """The total with another mixture in the pair's place."""
        mixture = _gated(mixture, self.gates)
        if self.rows.groups is not None:
            return mixture.log_likelihood(self.rows)
        return float(np.logaddexp(self.others, _log_densities(mixture, self.rows)) @ self.rows.row_weights)

    def advantage(self, rivals: Sequence[Callable[["_Pair"], float]]) -> float:
        own = self.log_likelihood(self.mixture) - MISFIT * self.share.sum()
        return _least(own - rival(self) for rival in rivals)


def advantage(mixture: Predictive, rows: Block) -> float:
    """The log-likelihood by which the closest pair of components beats one flexible regression in its place."""
    return _least(_advantages(mixture, rows))


def _least(advantages: Iterable[float]) -> float:
    """The least of the advantages, or the first that is negative, since the rest could not change the verdict."""
    least = math.inf
    for value in advantages:
        if (least := min(least, float(value))) < 0:
            break
    return least


def _advantages(mixture: Predictive, rows: Block) -> Iterator[float]:
    family, independent = mixture.family, mixture.effects is None
    predictors, gates = np.split(mixture.predictors, [mixture.weights.size])
    dispersions, responsibilities = np.broadcast_to(mixture.dispersion, predictors.shape), mixture.row_terms(rows).rows
    mixture = mixture._replace(predictors=predictors)
    if family.location_scale and _describes_only_ties(mixture, responsibilities, rows):
        yield -math.inf
    rivals = [_peak_and_tails] * family.has_noise + [_ordered_levels] * family.location_scale + [_one_mode]

    def distance(two: list[int]) -> float:
        return float(np.mean(np.diff(predictors[two], axis=0) ** 2 / dispersions[two].max(axis=0)))

    for two in sorted(map(list, combinations(range(len(predictors)), 2)), key=distance)[:MOST_PAIRS]:
        share = responsibilities[two].sum(axis=0)
        if rows.groups is not None:
            yield _advantage_of_groups(mixture, two, responsibilities, rows)
        if not independent:
            continue
        kept = np.flatnonzero(share > LEAST_SHARE * share.max())
        kept = kept[:: 1 + kept.size // MOST_ROWS]
        # A group belongs to one component or another, so the pair's share of it is not cut off.
        counts = (rows.row_weights if rows.groups is None else share)[kept]
        block, weights = rows.rows(kept)._replace(weights=counts, background=None), mixture.weights[two]
        both = Predictive(family, predictors[two][:, kept], dispersions[two][:, kept], weights / weights.sum())
        own_gates = gates[two][:, kept] if gates.size else None
        others = _log_densities(_gated(both, own_gates), block) + np.log(np.maximum(counts / share[kept] - 1, 1e-300))
        yield _Pair(both, block, share[kept], others, own_gates).advantage(rivals)


def _advantage_of_groups(mixture: Predictive, two: list[int], responsibilities: Array, rows: Block) -> float:
    """By how much the groups' places along the pair's half-difference d beat a single mode.

    A group's place is its score along d at the pair's midpoint, over that score's standard deviation s. Under either
    component it is then about normal, with mean ±s and variance 1.
    """
    predictors, prior = mixture.predictors[two], mixture.weights[two] / mixture.weights[two].sum()
    dispersion = prior @ np.broadcast_to(mixture.dispersion, mixture.predictors.shape)[two]
    midpoint = Predictive(mixture.family, predictors.mean(axis=0)[None], dispersion[None], np.ones(1), mixture.effects)
    totals = np.array([np.bincount(rows.units, own) for own in responsibilities])
    shares, inliers = totals[two] / (totals.sum(axis=0) + EMPTY), responsibilities.sum(axis=0)
    terms, d = midpoint.row_terms(rows._replace(weights=inliers, background=None)), np.diff(predictors, axis=0) / 2
    errors = np.sqrt(np.maximum(np.bincount(rows.units, (d * terms.information_times(0, d))[0]), 0))
    kept = np.flatnonzero((shares.sum(axis=0) > LEAST_SHARE) & (errors > 0))
    kept = kept[:: 1 + kept.size // MOST_ROWS]
    if not kept.size:
        return -math.inf
    errors, shares = errors[kept], shares[:, kept] + EMPTY
    places = np.bincount(rows.units, (d * terms.scores)[0])[kept] / errors
    means = np.outer(shares @ (places * errors) / (shares @ errors**2), errors)
    variances = np.maximum(np.average((places - means) ** 2, axis=1, weights=shares), LEAST_PLACE_VARIANCE)
    both = Predictive(Gaussian(), means, variances[:, None] + 0 * means, shares.sum(axis=1) / shares.sum())
    share = shares.sum(axis=0)
    others = _log_densities(both, block := Block(y=places)) + np.log(np.maximum(1 / share - 1, 1e-300))
    # A curved regression bends the groups' levels away from the midpoint, on either side of where the pair crosses.
    sizes = np.bincount(rows.units)[kept]
    level, side = (np.bincount(rows.units, values[0])[kept] / sizes for values in (midpoint.predictors, d))
    side = np.sign(side)
    causes = [errors, level, side, side * errors, side * errors**2, side * level]
    return _Pair(both, block, share, others, causes=causes).advantage([_peak_and_tails, _one_mode])


def _describes_only_ties(mixture: Predictive, responsibilities: Array, rows: Block) -> bool:
    """Whether a component is a pile of ties, and no other has a regression from which those rows could depart."""
    values = np.unique(rows.y, return_inverse=True)[1]
    piles = np.array([np.bincount(values, own).max() > POINT_MASS * own.sum() for own in responsibilities])
    return bool(piles.any() and not np.ptp(mixture.predictors[~piles], axis=1).any())


def _gated(pair: Predictive, gates: Array | None) -> Predictive:
    return pair if gates is None else pair._replace(predictors=np.vstack([pair.predictors, gates]))


def _functions_of_gates(pair: _Pair, d: Array) -> list[Array]:
    """Powers of the pair's log odds g, and the product g·d by which slopes change smoothly along g.

    Where g falls into two clumps, as that of a 0/1 column does, the product would be the pair itself.
    """
    if pair.gates is None or not np.ptp(g := pair.gates[0] - pair.gates[1]):
        return []
    g = g - np.average(g, weights=pair.share)
    covariance = np.cov(g, np.sign(g), aweights=pair.share, ddof=0)
    clumped = covariance[0, 1] ** 2 > CLUMPED * covariance[0, 0] * covariance[1, 1]
    return [g, g * g, g**3] + [g * d] * (not clumped)


def _log_densities(pair: Predictive, rows: Block) -> Array:
    return np.logaddexp(*(pair.terms(rows).log_density + pair.log_prior))


def _peak_and_tails(pair: _Pair) -> float:
    """The log-likelihood when both components lie on the narrower one's regression, and differ only in their noise."""
    _, predictors, dispersion, *_ = pair.mixture
    peak = predictors[np.mean(dispersion, axis=1).argmin()]
    widening = np.average((predictors - peak) ** 2, axis=1, weights=pair.share, keepdims=True)
    return pair.log_likelihood(
        pair.mixture._replace(predictors=np.array([peak, peak]), dispersion=dispersion + widening)
    )


def _one_mode(pair: _Pair) -> float:
    """The largest log-likelihood of the regression with a single mode."""
    (family, predictors, dispersion, prior, *_), rows, share, others, _, causes = pair
    center, d = prior @ predictors, (predictors[0] - predictors[1]) / 2
    spread = np.sqrt(prior @ dispersion * family.has_noise + 4 * prior.prod() * d**2 + 1e-12 * np.var(center) + 1e-300)
    a, typical = center - center.mean(), np.sqrt(np.mean(spread**2))
    unit = typical if family.location_scale else 1.0
    of_gates = _functions_of_gates(pair, d)
    locations = unit * _orthonormal(causes or [a, d, np.abs(d), a * a, a * d, d * d, a**3, *of_gates], share)
    widths = [] if causes else [a, d, np.abs(a)]
    scales = _orthonormal([*widths, np.log(spread + typical / 100), *of_gates[:2]], share)
    base_location = center + rows.row_offsets
    base_scale = np.log(spread if family.location_scale else spread + typical + 0.05)
    density, w = family.flexible_density(rows, np.sqrt(np.min(dispersion))), rows.row_weights / share.sum()
    split = [len(locations), len(locations) + len(scales)]
    nudges = STEP * np.eye(6, 5, -1).T[:, :, None]
    nudges[0] *= unit
    # The optimiser's tolerance is relative to the loss, which must therefore not depend on y's units.
    reference = np.logaddexp(others, _log_densities(pair.mixture, rows))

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


def _ordered_levels(pair: _Pair) -> float:
    """The log-likelihood of one ordinal regression on the pair's midpoint, for a y whose steps may be uneven.

    It is charged BIC's penalty for the cutpoints beyond the five parameters of a pair.
    """
    rows, (own_family, predictors, _, prior, *_) = pair.rows, pair.mixture
    n_levels = np.unique(rows.y).size
    if not 3 <= n_levels <= min(MOST_LEVELS, rows.y.size / 2) or rows.censored is not None or rows.groups is not None:
        return -np.inf
    family, midpoint = Ordinal().adapted(rows._replace(weights=pair.share)), prior @ predictors + rows.row_offsets
    midpoint = (midpoint - midpoint.mean()) / (midpoint.std() or 1)
    log_steps, w = own_family.log_steps(rows), rows.row_weights / pair.share.sum()

    def loss(parameters: Array) -> tuple[float, Array]:
        widths = np.exp(parameters[2:])
        terms = family.with_shape(np.cumsum([parameters[1], *widths])).terms(parameters[0] * midpoint[None], 1.0, rows)
        total = np.logaddexp(pair.others + log_steps, terms.log_density[0])
        weights = w * np.exp(terms.log_density[0] - total)
        assert terms.shape_scores is not None
        onward = np.cumsum((terms.shape_scores[:, 0] @ weights)[::-1])[::-1]
        return -total @ w, -np.r_[terms.score[0] * midpoint @ weights, onward * np.r_[1, widths]]

    start = np.r_[0, family.shape[0], np.log(np.diff(family.shape))]
    bounds, options = [(-50, 50)] * 2 + [(-30, 5)] * (n_levels - 2), {"maxiter": MOST_STEPS, "ftol": 1e-5}
    best = optimize.minimize(loss, start, jac=True, bounds=bounds, options=options)
    price = max(n_levels - 5, 0) * np.log(max(pair.share.sum(), 1)) / 2
    return float(-(best.fun + np.sum(w * log_steps)) * pair.share.sum() - price)


def _orthonormal(functions: list[Array], weights: Array) -> Array:
    """An orthonormal basis, one function a row, of the span of a constant and the given functions."""
    basis = np.array([np.ones(weights.size), *functions])
    basis /= np.maximum(np.abs(basis).max(axis=1, keepdims=True), 1e-300)
    values, vectors = np.linalg.eigh((basis * weights) @ basis.T / weights.sum())
    kept = values > 1e-9 * values[-1]
    return (vectors[:, kept] / np.sqrt(values[kept])).T @ basis
