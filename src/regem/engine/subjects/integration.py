"""The likelihood of a subject's rows with its effects integrated out, in any family.

For a Gaussian the posterior of the effects is normal, and the integral is exact. For any other family it is taken by
adaptive Gauss-Hermite quadrature, about the posterior's mode.

A row may be an outlier given its subject's effects. Each row then counts with its probability t of being none, which
makes the likelihood a variational bound that is tight where every t is near 0 or 1.
"""

from functools import cache
from itertools import product as combinations
from typing import NamedTuple

import numpy as np
from scipy import special

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.responsibilities import LOG_INLIER, LOG_OUTLIER
from regem.engine.subjects.posterior import Effects, Posterior
from regem.families import Family, Terms

# The number of nodes along each axis for one, two and three effects. More effects get two nodes on each axis alone.
NODES = {1: 9, 2: 5, 3: 3}
# Newton's method has found the mode once no row's score is off its linear forecast by this many standard deviations.
MODE_TOLERANCE = 1e-3
MOST_NEWTON_STEPS = 30
# After the first step, the point at which a row's density is expanded moves by at most this many units.
LONGEST_STEP = 1.5
# One outlier drags its subject's effects, so that the other rows look like outliers too. A pass therefore sets aside
# only the rows whose log-odds of being one are at least this share of the subject's largest.
WORST_SHARE = 0.5
MOST_PASSES = 10


class Integral(NamedTuple):
    """The subjects' marginal likelihood in each component.

    Attributes
    ----------
    posterior : Posterior
    log_density : (K, G)
    terms : Terms
        The posterior means of the rows' terms. Each row has its whole subject's log-density.
    inliers : (K, n)
        Each row's probability of being no outlier, if its subject is none.
    usual : (K, G)
        The probability that the subject as a whole is no outlier.
    information, gradients : (K, q, q, G)
        As in `Subjects`.
    """

    posterior: Posterior
    log_density: Array
    terms: Terms
    inliers: Array
    usual: Array
    information: Array
    gradients: Array


class _Mode(NamedTuple):
    """The normal approximation of the posterior, and the rows' linear predictors and terms at its mean."""

    posterior: Posterior
    predictors: Array
    terms: Terms


class Integrand(NamedTuple):
    """The density of the rows as a function of the effects. `predictors` (K, n) include the offset."""

    family: Family
    predictors: Array
    dispersion: Array | float
    effects: Effects
    rows: Block

    def integral(self) -> Integral:
        rows, inliers = self.rows, np.ones(self.predictors.shape)
        mode = self._mode(rows.row_weights)
        if rows.background is not None:
            mode = self._without_outliers(mode)
            inliers = special.expit(-self._outlier_log_odds(mode))
            mode = self._mode(rows.row_weights * inliers, mode)
        posterior, information = mode.posterior, mode.posterior.marginal(mode.posterior.information)
        integrate = self._exactly if self.family.is_quadratic(rows) else self._by_quadrature
        log_density, terms, gradients = integrate(mode, rows.row_weights * inliers, information)
        usual = np.ones(log_density.shape)
        if rows.background is not None:
            outlier = rows.background + LOG_OUTLIER
            entropy = special.entr(inliers) + special.entr(1 - inliers)
            log_density += posterior.totals(rows.row_weights * (outlier + inliers * (LOG_INLIER - outlier) + entropy))
            all_outliers = posterior.totals((rows.row_weights * outlier)[None])
            usual, log_density = (log_density >= all_outliers) * 1.0, np.maximum(log_density, all_outliers)
        terms = terms._replace(log_density=log_density[:, posterior.subjects])
        return Integral(posterior, log_density, terms, inliers, usual, information, gradients)

    def _terms(self, predictors: Array) -> Terms:
        return self.family.terms(predictors, self.dispersion, self.rows)

    def _mode(self, weights: Array, start: _Mode | None = None) -> _Mode:
        """Newton's method. Without a `start`, each row's density is first expanded about the row's own y."""
        family, subjects, quadratic = self.family, self.rows.units, self.family.is_quadratic(self.rows)
        if start is None:
            at = self.predictors if quadratic else np.broadcast_to(family.linked(self.rows), self.predictors.shape)
        else:
            at = start.predictors
        terms = self._terms(at) if start is None else start.terms
        for step in range(MOST_NEWTON_STEPS):
            scores, curvatures = terms.score + terms.curvature * (at - self.predictors), np.empty(at.shape)
            np.multiply(terms.curvature, weights, out=curvatures)
            posterior = Posterior.of(self.effects, subjects, scores * weights, curvatures)
            shifts = posterior.along_rows(posterior.means)
            forecast, target = scores - terms.curvature * shifts, self.predictors + shifts
            if step and not quadratic:
                reach = LONGEST_STEP * (np.sqrt(self.dispersion) if family.location_scale else 1.0)
                if (np.abs(target - at) * (weights > 0) > reach).any():
                    at = at + np.clip(target - at, -reach, reach)
                    terms = self._terms(at)
                    continue
            at, terms = target, self._terms(target)
            if not (weights * ((terms.score - forecast) ** 2 - MODE_TOLERANCE**2 * terms.curvature) > 1e-12).any():
                break
        return _Mode(posterior, at, terms)

    def _outlier_log_odds(self, mode: _Mode) -> Array:
        return self.rows.background + (LOG_OUTLIER - LOG_INLIER) - mode.terms.log_density

    def _without_outliers(self, mode: _Mode) -> _Mode:
        """The mode once the outliers have been set aside, the worst of each subject first."""
        weights, subjects = np.broadcast_to(self.rows.row_weights, self.predictors.shape).copy(), self.rows.units
        for _ in range(MOST_PASSES):
            log_odds = self._outlier_log_odds(mode)
            component, row = np.nonzero((log_odds > 0) & (weights > 0))
            if not row.size:
                break
            worst, owners = np.zeros(mode.posterior.log_volume.shape), (component, subjects[row])
            np.maximum.at(worst, owners, log_odds[component, row])
            weights[component, row] *= log_odds[component, row] < WORST_SHARE * worst[owners]
            mode = self._mode(weights)
        return mode

    def _exactly(self, mode: _Mode, weights: Array, information: Array) -> tuple[Array, Terms, Array]:
        """A row's residual about the mode lacks the share h = w·zᵀPz of its variance, which is its leverage."""
        posterior, _, terms = mode
        leverages = posterior.variances * (terms.curvature**2 * self.dispersion)
        log_density = posterior.totals(weights * terms.log_density) + posterior.log_volume
        gradients = posterior.scores[:, :, None] * posterior.scores[:, None] - information
        return log_density, _less_informed(terms, terms.noise_score + leverages, leverages), gradients

    def _by_quadrature(self, mode: _Mode, weights: Array, _: Array) -> tuple[Array, Terms, Array]:
        """Sum over the nodes b + R·ξ, one at a time. The gradient in D is the posterior mean of aaᵀ - ZᵀWZ."""
        posterior, total, means = mode.posterior, -np.inf, dict[str, Array]()
        for node, log_weight in zip(*quadrature(len(posterior.design)), strict=True):
            move = node @ posterior.roots
            terms = self._terms(mode.predictors + posterior.along_rows(move))
            prior = (np.einsum("kabg,kbg->kag", posterior.information, move) / 2 - posterior.scores) * move
            log_density = posterior.totals(weights * terms.log_density) + prior.sum(axis=1) + log_weight
            total = np.logaddexp(total, log_density)
            share, scores = np.exp(log_density - total), posterior.sums(weights * terms.score)
            curvatures = posterior._replace(curvatures=weights * terms.curvature).crossed(posterior.design)
            values = {"gradients": scores[:, :, None] * scores[:, None] - curvatures, **terms._asdict()}
            of_rows = share[:, posterior.subjects]
            for name in ("gradients", "score", "noise_score", "shape_scores"):
                if values[name] is not None:
                    earlier, own = means.get(name, 0.0), share[:, None, None] if name == "gradients" else of_rows
                    means[name] = earlier + own * (values[name] - earlier)
        gradients, leverages = means.pop("gradients"), posterior.variances * mode.terms.curvature
        terms = _less_informed(mode.terms._replace(**means), means["noise_score"], leverages)
        return total + posterior.log_volume, terms, gradients


def _less_informed(terms: Terms, noise_score: Array, leverages: Array) -> Terms:
    """A row says the less about the noise level, the more of it the effects reproduce."""
    information = terms.noise_information * np.maximum(1 - leverages, 0)
    return terms._replace(noise_score=noise_score, noise_information=information)


@cache
def quadrature(n_effects: int) -> tuple[Array, Array]:
    """Nodes (J, q) and the logarithms of their weights, for the mean of a function under N(0, I)."""
    if n_effects not in NODES:
        axes = np.sqrt(n_effects) * np.eye(n_effects)
        return np.vstack([axes, -axes]), np.full(2 * n_effects, -np.log(2 * n_effects))
    nodes, weights = special.roots_hermitenorm(NODES[n_effects])
    grid = np.array(list(combinations(range(nodes.size), repeat=n_effects)))
    return nodes[grid], np.log(weights / weights.sum())[grid].sum(axis=1)
