"""The mixture of matrix regressions, y ~ Σ_k π_k·N(b_k + ⟨X, B_k⟩, σ_k²), with each B_k of low rank.

A matrix has no small working set of columns, so the quadratic stays in row form. The block's X is the whole
`MatrixDesign`, whose products run over the storage's blocks.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from regem.arrays import Array
from regem.data.block import Block
from regem.data.matrices import MatrixDesign
from regem.engine.noise import LEAST_FREE_SHARE, NoiseRule
from regem.engine.predictive import EMPTY, Predictive, RowTerms
from regem.engine.subjects.covariance import CovarianceSums, spent_by_columns
from regem.engine.subjects.posterior import Effects
from regem.engine.tuning import Concave, Convex, FixedLambdas, StandardErrors
from regem.families import Gaussian
from regem.penalties.nuclear import Nuclear, singular_values
from regem.solvers.proximal import TOLERANCE, proximal_gradient
from regem.solvers.quadratic import Solution, Surrogate

GAUSSIAN = Gaussian()
# The next E-step moves the quadratic, so an M-step ends once its distance from optimality has fallen to this share.
M_STEP_REDUCTION = 0.3
M_STEP_LIMIT = 50
# The quadratic of standardised matrices has mean curvature 1, and about this along a step. The solver corrects it.
CURVATURE = 1.4


class LowRankParameters(NamedTuple):
    """`coef` has shape (K, p1, p2), and the next three (K,).

    `random_root`, of shape (1, 1), is the standard deviation of any random intercept, up to its sign.
    """

    coef: Array
    intercept: Array
    noise_std: Array
    weights: Array
    random_root: Array | None = None


class Intercepts(NamedTuple):
    """The E-step of a random intercept.

    `shares` (K,) is the part of an entry's information that the intercept leaves, and `spent` (K, 1, 1) what one degree
    of freedom takes from the subjects. Both are means over the model's probes.
    """

    terms: RowTerms
    covariance: CovarianceSums
    shares: Array
    spent: Array

    @classmethod
    def of(cls, terms: RowTerms, probes: Array) -> "Intercepts":
        subjects, tiny = terms.subjects, np.finfo(float).tiny
        assert subjects is not None
        whole = terms.curvatures @ (probes**2).T + tiny
        left = np.maximum(whole - subjects.absorbed_squares(probes), EMPTY * whole)
        spent = spent_by_columns(subjects, subjects.posterior.crossed(probes), left).mean(axis=1)
        return cls(terms, CovarianceSums.of(subjects), left.sum(axis=1) / whole.sum(axis=1), spent)

    def centred(self, values: Array) -> tuple[Array, Array]:
        """V⁻¹·(values - m) in each component, and the generalised least-squares means m."""
        both = [self.terms.information_times(k, np.array([own, np.ones(own.size)])) for k, own in enumerate(values)]
        weighted, weights = np.swapaxes(both, 0, 1)
        means = weighted.sum(axis=1) / np.maximum(weights.sum(axis=1), np.finfo(float).tiny)
        return weighted - weights * means[:, None], means

    def held_out(self, fitted: Predictive, effects: Effects, used: Array) -> tuple[Predictive, Array]:
        """The fit without each subject's influence on its own level, and the degrees of freedom of those levels."""
        subjects, variance = self.terms.subjects, effects.root.item() ** 2
        assert subjects is not None
        levels, shares, used = subjects.posterior.means[:, 0], subjects.weights, used * self.spent.ravel() * variance
        lost = np.vecdot(shares * (1 - shares), levels * subjects.posterior.scores[:, 0])
        errors = _error_ratios(used, self.covariance.counts, lost)
        predictors = fitted.predictors - (errors * shares * levels)[:, subjects.posterior.subjects]
        wider = effects._replace(root=effects.root * np.sqrt(1 + fitted.weights @ errors))
        return fitted._replace(predictors=predictors, effects=wider), used


class LowRankSums(NamedTuple):
    """The rows, their weights in each component's fit, of shape (K, n), and the sums that need no X."""

    block: Block
    rows: Array
    counts: Array
    units: Array
    log_likelihood: float
    intercepts: Intercepts | None = None


class MatrixQuadratic(NamedTuple):
    """½·Σ_k Σ_i w_ki·(y_i - b_k - ⟨Z_i, B_k⟩)² at the best intercepts, in the free matrices F of B = ties·F.

    The weights that feed one free matrix add up to 1, and `n_rows` counts the rows behind them. With random
    `intercepts`, V⁻¹ takes the place of the weights, which then are its factor in each component, of shape (K, 1).
    """

    design: MatrixDesign
    weights: Array
    ties: Array
    n_rows: Array
    linear: Array
    intercepts: Intercepts | None = None

    def product(self, free: Array) -> Array:
        return self.correlate(self.ties @ self.design.multiply(free))

    def correlate(self, values: Array) -> Array:
        """Σ_k ties_kf·Σ_i w_ki·(values_ki - their weighted mean)·Z_i."""
        if self.intercepts is not None:
            centred = self.intercepts.centred(np.broadcast_to(values, self.intercepts.terms.rows.shape))[0]
            return self.design.correlate(self.ties.T @ (self.weights * centred))
        weighted = self.weights * values
        means = weighted.sum(axis=1) / np.maximum(self.weights.sum(axis=1), np.finfo(float).tiny)
        return self.design.correlate(self.ties.T @ (weighted - self.weights * means[:, None]))


def tie_matrix(n_components: int, symmetric: bool) -> Array:
    """The signs by which the free matrices feed the components, of shape (K, number of free matrices)."""
    return np.array([[1.0], [-1.0]]) if symmetric and n_components == 2 else np.eye(n_components)


def tied(ties: Array, free: Array) -> Array:
    """The components' matrices. The free ones are the first of them."""
    return (ties @ free.reshape(len(free), -1)).reshape(-1, *free.shape[1:])


def layer_sizes(shape: tuple[int, ...]) -> Array:
    """The parameters that the j-th singular value and its vectors add to a matrix: p1 + p2 - 2j + 1."""
    return sum(shape) - 1.0 - 2 * np.arange(min(shape))


@dataclass(frozen=True)
class LowRankMixture:
    """The model on the EM loop. Run it with the penalty `Nuclear()` and with `solve` as the solver.

    `strength` is the schedule's limit, and `unit` says what a strength of 1 means: the standard error σ_k/√n_k of an
    entry of the gradient, or a fixed λ for each free matrix. An M-step may end once the norm of its subgradient is
    under `slack`. `probes` (m, n) are a few random combinations of the matrices' entries, which show how much of
    their information a random intercept takes.
    """

    ties: Array
    noise: NoiseRule
    strength: float
    form: Concave | Convex
    unit: StandardErrors | FixedLambdas = field(default=StandardErrors())
    slack: float = 0.0
    probes: Array | None = None

    def predictors(self, parameters: LowRankParameters, design: MatrixDesign) -> Array:
        """b_k + ⟨Z_i, B_k⟩, of shape (K, n)."""
        return self.ties @ design.multiply(self.free(parameters)) + parameters.intercept[:, None]

    def free(self, parameters: LowRankParameters) -> Array:
        return parameters.coef[: self.ties.shape[1]]

    def predictive(self, parameters: LowRankParameters, design: MatrixDesign) -> Predictive:
        predictors, root = self.predictors(parameters, design), parameters.random_root
        effects = None if root is None else Effects(np.ones((1, predictors.shape[1])), root)
        return Predictive(GAUSSIAN, predictors, parameters.noise_std[:, None] ** 2, parameters.weights, effects)

    def statistics(self, parameters: LowRankParameters, block: Block) -> LowRankSums:
        terms = self.predictive(parameters, block.X).row_terms(block)
        counts, units = terms.rows.sum(axis=1) + EMPTY, terms.units.sum(axis=1) + EMPTY
        intercepts = None if terms.subjects is None or self.probes is None else Intercepts.of(terms, self.probes)
        return LowRankSums(block, terms.rows, counts, units, terms.log_likelihood, intercepts)

    def surrogate(self, parameters: LowRankParameters, statistics: LowRankSums) -> Surrogate:
        weights, free = 1 / (self.ties**2 @ self._information(parameters, statistics))[:, None], self.free(parameters)
        if statistics.intercepts is None:
            weights = statistics.rows * (weights / parameters.noise_std[:, None] ** 2)
        quadratic = MatrixQuadratic(statistics.block.X, weights, self.ties, statistics.counts @ self.ties**2, free)
        quadratic = quadratic._replace(intercepts=statistics.intercepts)
        quadratic = quadratic._replace(linear=quadratic.correlate(statistics.block.y))
        return Surrogate(quadratic, free, self.scale(parameters, statistics))

    def scale(self, parameters: LowRankParameters, statistics: LowRankSums) -> Array:
        """Each free matrix's λ at strength 1, as a column."""
        if isinstance(self.unit, FixedLambdas):
            return self.unit.lambdas[:, None]
        return self._information(parameters, statistics)[:, None] ** -0.5

    def solve(self, quadratic: Any, penalty: Nuclear, strength: Array, start: Array) -> Solution:
        """A partial M-step, under the penalty reweighted at the start."""
        if isinstance(self.form, Concave):
            penalty = self.reweighted(singular_values(start), strength, quadratic.n_rows, start.shape[1:])
        tolerance = max(TOLERANCE, self.slack / (float(np.linalg.norm(quadratic.linear)) or 1))
        return proximal_gradient(
            quadratic, penalty, strength, start, tolerance, M_STEP_LIMIT, M_STEP_REDUCTION, CURVATURE
        )

    def reweighted(self, values: Array, strength: Array, n_rows: Array, shape: tuple[int, ...]) -> Nuclear:
        """MCP's weights, with the knee of singular value j at γ·λ/(1 - (d_j/n)²)₊.

        d_j is the size of a matrix of rank j. As it nears the number of rows an unshrunk fit would interpolate them,
        so the knee recedes and the penalty becomes the nuclear norm.
        """
        room = np.maximum(1 - (np.cumsum(layer_sizes(shape)) / n_rows[:, None]) ** 2, 0)
        return Nuclear.reweighted(values * room, self.form.concavity * np.maximum(strength, 1e-100))

    def update(self, parameters: LowRankParameters, statistics: LowRankSums, free: Array) -> LowRankParameters:
        block, rows, counts = statistics.block, statistics.rows, statistics.counts
        residuals = block.y - self.ties @ block.X.multiply(free)
        moved = parameters._replace(coef=tied(self.ties, free), weights=statistics.units / statistics.units.sum())
        used = self.degrees_of_freedom(moved, statistics)
        if statistics.intercepts is not None:
            return self._with_variances(moved, statistics.intercepts, residuals, used)
        intercept = np.vecdot(rows, residuals) / counts
        deviances = np.vecdot(rows, (residuals - intercept[:, None]) ** 2)
        return moved._replace(intercept=intercept, noise_std=self.noise.estimate(deviances, counts, used))

    def _with_variances(
        self, moved: LowRankParameters, intercepts: Intercepts, residuals: Array, used: Array
    ) -> LowRankParameters:
        """Update the intercepts and the two variances. The `used` degrees of freedom are shared between those."""
        (terms, covariance, _, spent), root = intercepts, moved.random_root
        assert root is not None
        spent = spent * used[:, None, None] * self.noise.corrected
        deviances = np.vecdot(terms.rows, terms.own.score**2) * moved.noise_std**4
        counts = np.vecdot(terms.rows, terms.own.noise_information) / 2 + EMPTY
        noise_std = self.noise.estimate(deviances, counts, np.maximum(used - (spent * root**2).ravel(), 0))
        root = covariance.step(root, spent.sum(axis=0), float(moved.weights @ (noise_std / moved.noise_std) ** 2) - 1)
        return moved._replace(intercept=intercepts.centred(residuals)[1], noise_std=noise_std, random_root=root)

    def thresholds(self, parameters: LowRankParameters, statistics: LowRankSums) -> tuple[Array, Array]:
        """The singular values of the free matrices, and the λ·w_j that shrink them at the schedule's limit."""
        values, strength = singular_values(self.free(parameters)), self.strength * self.scale(parameters, statistics)
        penalty = self.reweighted(values, strength, statistics.counts @ self.ties**2, parameters.coef.shape[1:])
        return values, strength * penalty.factors

    def degrees_of_freedom(self, parameters: LowRankParameters, statistics: LowRankSums) -> Array:
        """Each component's: its intercept, and its share of its matrix's."""
        values, thresholds = self.thresholds(parameters, statistics)
        n_rows, shape = statistics.counts @ self.ties**2, parameters.coef.shape[1:]
        shares = [_used_share(layer_sizes(shape) / n, s, t) for n, s, t in zip(n_rows, values, thresholds, strict=True)]
        return 1 + statistics.counts * (self.ties**2 @ shares)

    def held_out(self, parameters: LowRankParameters, statistics: LowRankSums) -> Predictive:
        """The distribution of each row's y under the fit that leaves the row out.

        A row of typical size moves its own predictor by v·r_ik·e_ik, with v = d/(m - d) for d degrees of freedom. m is
        the component's rows less the information that their unknown memberships cost, Σ_i r_ik·(1 - r_ik)·e_ik²/σ_k².
        """
        block, variances = statistics.block, parameters.noise_std[:, None] ** 2
        assert block.weights is not None
        fitted = self.predictive(parameters, block.X)
        shares, own = statistics.rows / np.where(block.weights > 0, block.weights, 1), statistics.intercepts
        residuals = block.y - fitted.predictors if own is None else own.terms.own.score * variances
        used = self.degrees_of_freedom(parameters, statistics)
        if own is not None and fitted.effects is not None:
            fitted, on_subjects = own.held_out(fitted, fitted.effects, used)
            used = np.maximum(used - on_subjects, 0)
        lost = np.vecdot(statistics.rows * (1 - shares), residuals**2 / variances)
        errors = _error_ratios(used, statistics.counts, lost) * block.X.mean_squares
        predictors = fitted.predictors - errors * shares * residuals
        return fitted._replace(predictors=predictors, dispersion=variances * (1 + errors))

    def _information(self, parameters: LowRankParameters, statistics: LowRankSums) -> Array:
        """Σ n_k/σ_k² over the components that each free matrix feeds, less what a random intercept takes."""
        shares = 1.0 if statistics.intercepts is None else statistics.intercepts.shares
        return (shares * statistics.counts / parameters.noise_std**2) @ self.ties**2


def _error_ratios(used: Array, counts: Array, lost: Array) -> Array:
    """d/(m - d) as a column, where m is the `counts` less the information that is `lost`."""
    return (used / np.maximum(counts - lost - used, LEAST_FREE_SHARE * counts + EMPTY))[:, None]


def _used_share(sizes: Array, values: Array, thresholds: Array) -> float:
    """The degrees of freedom a row, d, that solve d = Σ_j sizes_j·s_j/(s_j + t_j/(1 - d)).

    A singular value counts by the share that shrinkage left of it. The count is continuous as one enters: a jump would
    raise the noise level, push it out again, and never settle.
    """
    kept = values > 0
    sizes, ratios = sizes[kept], thresholds[kept] / values[kept]

    def excess(share: float) -> float:
        return float(sizes @ (1 / (1 + ratios / (1 - share)))) - share

    most = 1 - 1e-6
    return most if excess(most) >= 0 else optimize.brentq(excess, 0, most)
