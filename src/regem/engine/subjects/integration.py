"""The likelihood of a subject's rows with its effects integrated out, in any family.

For a Gaussian the posterior of the effects is normal, and the integral is exact. For any other family it is taken by
adaptive Gauss-Hermite quadrature, about the posterior's mode.

A row may be an outlier given its subject's effects. Each row then counts with its probability t of being no outlier,
which makes the likelihood a variational bound that is tight where every t is near 0 or 1.
"""

from functools import cache
from itertools import product as grid_of
from typing import NamedTuple

import numpy as np
from scipy import special

from regem.arrays import Array
from regem.data.block import Block
from regem.engine.responsibilities import LOG_INLIER, LOG_OUTLIER
from regem.engine.subjects.kernels import product
from regem.engine.subjects.posterior import Effects, Posterior
from regem.families import Family, Terms

# The number of nodes along each axis for one and for two effects. More effects get two nodes on each axis alone.
NODES = {1: 9, 2: 3}
# The family is evaluated at about this many entries at a time.
BATCH = 2**16
# Newton's method has found the mode once no row's score is off its linear forecast by this many standard deviations.
MODE_TOLERANCE = 1e-3
MOST_NEWTON_STEPS = 30
# After the first step, the point at which a row's density is expanded moves by at most this many units.
LONGEST_STEP = 1.5
# One outlier drags its subject's effects, so that the other rows look like outliers too. A pass therefore sets aside
# only the rows whose log-odds of being one are at least this share of the subject's largest.
WORST_SHARE = 0.5
MOST_PASSES = 10
# This stands for the log-density -∞ of a row that cannot be an outlier, so that 0 times it is 0.
IMPOSSIBLE = -1e100


class Integral(NamedTuple):
    """The subjects' marginal likelihood in each component.

    Attributes
    ----------
    posterior : Posterior
    log_density : (K, G)
    terms : Terms
        The posterior means of the rows' terms. Each row has its whole subject's log-density.
    inliers : broadcasts to (K, n)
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
        rows, inliers, weights = (
            self.rows,
            np.ones((1, 1)),
            np.broadcast_to(self.rows.row_weights, self.predictors.shape),
        )
        mode = self._mode(weights)
        if rows.background is not None:
            mode = self._without_outliers(mode)
            inliers = special.expit(-self._outlier_log_odds(mode))
            weights = weights * inliers
            mode = self._mode(weights, mode)
        posterior, information = mode.posterior, mode.posterior.marginal(mode.posterior.information)
        integrate = self._exactly if self.family.is_quadratic(rows) else self._by_quadrature
        log_density, terms, gradients = integrate(mode, weights, information)
        usual: Array = np.ones(log_density.shape)
        if rows.background is not None:
            outlier = np.maximum(rows.background + LOG_OUTLIER, IMPOSSIBLE)
            entropy = special.entr(inliers) + special.entr(1 - inliers)
            bounds = (1 - inliers) * outlier + inliers * LOG_INLIER + entropy
            log_density += posterior.totals(rows.row_weights * bounds)
            all_outliers = posterior.totals((rows.row_weights * outlier)[None])
            usual, log_density = (log_density >= all_outliers) * 1.0, np.maximum(log_density, all_outliers)
        terms = terms._replace(log_density=log_density.take(posterior.subjects, axis=1))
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
            scores = terms.score if at is self.predictors else terms.score + terms.curvature * (at - self.predictors)
            curvatures = np.empty(at.shape)
            np.multiply(terms.curvature, weights, out=curvatures)
            posterior = Posterior.of(self.effects, subjects, scores * weights, curvatures)
            shifts = posterior.along_rows(posterior.means)
            earlier, target = terms, self.predictors + shifts
            if step and not quadratic:
                reach = LONGEST_STEP * (np.sqrt(self.dispersion) if family.location_scale else 1.0)
                if (np.abs(target - at) * (weights > 0) > reach).any():
                    at = at + np.clip(target - at, -reach, reach)
                    terms = self._terms(at)
                    continue
            at, terms = target, self._terms(target)
            if np.size(terms.curvature) <= len(at) < at.size:  # Only a parabola has one curvature for all rows.
                break
            errors = terms.score - (scores - earlier.curvature * shifts)
            if not (weights * (errors**2 - MODE_TOLERANCE**2 * terms.curvature) > 1e-12).any():
                break
        return _Mode(posterior, at, terms)

    def _outlier_log_odds(self, mode: _Mode) -> Array:
        assert self.rows.background is not None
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

    def _by_quadrature(self, mode: _Mode, weights: Array, information: Array) -> tuple[Array, Terms, Array]:
        """The sum over the nodes b + R·ξ, of which each batch updates the posterior means of all before it."""
        posterior, total, means = mode.posterior, np.array(-np.inf), dict[str, Array]()
        nodes, log_weights = quadrature(len(posterior.design))
        for batch in np.array_split(np.arange(len(nodes)), min(len(nodes), 1 + len(nodes) * weights.size // BATCH)):
            log_densities, values = self._at_nodes(mode, weights, nodes[batch])
            log_densities += log_weights[batch, None, None]
            earlier, total = total, np.logaddexp(total, np.logaddexp.reduce(log_densities))
            of_subjects = np.exp(earlier - total), np.exp(log_densities - total)
            of_rows = [shares.take(posterior.subjects, axis=-1) for shares in of_subjects]
            for name, value in values.items():
                kept, shares = of_rows if name in Terms._fields else of_subjects
                means[name] = kept * means.get(name, 0.0) + (shares * value).sum(axis=-3)
        scores, effects = (np.moveaxis(means.pop(name), 2, 0) for name in ("outer_scores", "outer_effects"))
        curvatures = posterior._replace(curvatures=weights * means["curvature"]).crossed(posterior.design)
        terms = mode.terms._replace(**means)._replace(curvature=mode.terms.curvature)
        terms = _less_informed(terms, means["noise_score"], posterior.variances * terms.curvature)
        return total + posterior.log_volume, terms, self._gradients(scores - curvatures, effects, information)

    def _at_nodes(self, mode: _Mode, weights: Array, nodes: Array) -> tuple[Array, dict[str, Array]]:
        """The integrand over its normal approximation (J, K, G), and the values (..., J, K, n or G) to average."""
        posterior, shape = mode.posterior, (len(nodes), *weights.shape)
        moves = np.einsum("kabg,jb->jkag", posterior.roots, nodes)
        dispersion = np.tile(self.dispersion * np.ones((len(weights), 1)), (len(nodes), 1))
        predictors = mode.predictors + posterior.along_rows(moves)
        terms = self.family.terms(predictors.reshape(-1, shape[2]), dispersion, self.rows)
        values = {}
        for name in ("score", "curvature", "noise_score"):
            values[name] = np.broadcast_to(getattr(terms, name), terms.score.shape).reshape(shape)
        if terms.shape_scores is not None:
            values["shape_scores"] = terms.shape_scores.reshape(-1, *shape)
        scores = posterior.sums((weights * values["score"]).reshape(terms.score.shape)).reshape(moves.shape)
        for name, vectors in (("outer_scores", scores), ("outer_effects", posterior.means + moves)):
            values[name] = np.einsum("jkag,jkbg->abjkg", vectors, vectors)
        prior = (np.einsum("kabg,jkbg->jkag", posterior.information, moves) / 2 - posterior.scores) * moves
        log_densities = posterior.totals((weights * terms.log_density.reshape(shape)).reshape(terms.score.shape))
        return log_densities.reshape(*shape[:2], -1) + prior.sum(axis=2), values

    def _gradients(self, by_scores: Array, outer_effects: Array, information: Array) -> Array:
        """Twice the gradient in D is both the posterior mean of Zᵀs·sᵀZ - ZᵀWZ and D⁻¹(E bbᵀ - D)D⁻¹.

        Quadrature gets the first right where the rows say little of the effects, and the second where they say much.
        The second has the weight B·D on either side, which runs from 0 to I between those ends and cancels D⁻¹.
        """
        covariance = self.effects.root @ self.effects.root.T
        excess = (
            outer_effects - covariance[:, :, None] - np.einsum("ab,kbcg,cd->kadg", covariance, by_scores, covariance)
        )
        return by_scores + product(product(information, np.ascontiguousarray(excess)), information)


def _less_informed(terms: Terms, noise_score: Array, leverages: Array) -> Terms:
    """The more closely the random effects reproduce a row, the less it says about the noise level."""
    information = terms.noise_information * np.maximum(1 - leverages, 0)
    return terms._replace(noise_score=noise_score, noise_information=information)


@cache
def quadrature(n_effects: int) -> tuple[Array, Array]:
    """Nodes (J, q) and the logarithms of their weights, for the mean of a function under N(0, I)."""
    if n_effects not in NODES:
        axes = np.sqrt(n_effects) * np.eye(n_effects)
        return np.vstack([axes, -axes]), np.full(2 * n_effects, -np.log(2 * n_effects))
    nodes, weights = special.roots_hermitenorm(NODES[n_effects])
    grid = np.array(list(grid_of(range(nodes.size), repeat=n_effects)))
    return nodes[grid], np.log(weights / weights.sum())[grid].sum(axis=1)
