"""Random tables with known truth. They do not come from regem, so every commit is given the same ones."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, softmax

Generator = np.random.Generator
# A setting of a design is a value, or a pair of bounds between which each case draws its own.
Whole = int | tuple[int, int]
Real = float | tuple[float, float]


def settled(design: Any, rng: Generator) -> Any:
    """The design with a value for each pair of bounds: log-uniform for whole numbers, and otherwise uniform."""

    def between(low: float, high: float) -> float:
        return int(low * ((high + 1) / low) ** rng.random()) if isinstance(low, int) else rng.uniform(low, high)

    return replace(design, **{name: between(*pair) for name, pair in vars(design).items() if isinstance(pair, tuple)})


def chained(X: np.ndarray, correlation: float, axis: int = 1) -> np.ndarray:
    """Independent standard normals made to have the correlation `correlation`**d at a distance of d along the axis."""
    innovation = np.sqrt(1 - correlation**2)
    start = (1 - innovation) * X.take([0], axis)
    return lfilter([innovation], [1, -correlation], X, axis, start)[0]


def columns(rng: Generator, n_rows: int, n_columns: int, correlation: float = 0.0, factors: int = 0) -> np.ndarray:
    """Standard normal columns that correlate with their neighbours, and owe half their variance to any factors."""
    X = chained(rng.normal(size=(n_rows, n_columns)), correlation)
    if not factors:
        return X
    loadings = rng.normal(size=(factors, n_columns))
    return (X + rng.normal(size=(n_rows, factors)) @ (loadings / np.linalg.norm(loadings, axis=0))) / np.sqrt(2)


def sparse_vector(rng: Generator, size: int, n_nonzero: int) -> np.ndarray:
    """A unit vector whose nonzeros have random places and signs, and sizes within a factor of two."""
    vector, n_nonzero = np.zeros(size), min(n_nonzero, size)
    vector[rng.choice(size, n_nonzero, replace=False)] = rng.uniform(1, 2, n_nonzero) * rng.choice([-1, 1], n_nonzero)
    return vector / np.linalg.norm(vector)


def shares(rng: Generator, n_components: int, smallest: float) -> np.ndarray:
    """Mixing weights within a factor of two of each other, except that a `smallest` above 0 is the last one."""
    weights = rng.uniform(1, 2, n_components)
    if smallest:
        weights[-1] = weights[:-1].sum() * smallest / (1 - smallest)
    return weights / weights.sum()


def noise(rng: Generator, form: str, size: Any) -> np.ndarray:
    """Noise of mean 0 and a spread of about 1."""
    match form:
        case "normal":
            return rng.normal(size=size)
        case "heavy":
            return rng.standard_t(rng.uniform(2.5, 5), size)
        case "skewed":
            spread = rng.uniform(0.4, 1)
            return (rng.lognormal(-(spread**2) / 2, spread, size) - 1) / np.sqrt(np.expm1(spread**2))
        case "flat":
            return rng.uniform(-np.sqrt(3), np.sqrt(3), size)
        case "contaminated":
            return rng.normal(size=size) * np.where(rng.random(size) < 0.15, 5, 1)
    raise ValueError(f"There is no noise named {form!r}.")


def some(rng: Generator, n_rows: int, share: float) -> np.ndarray:
    """That share of the rows, rounded up."""
    return rng.choice(n_rows, int(np.ceil(share * n_rows)), replace=False)


def with_holes(rng: Generator, X: np.ndarray, share: float, pattern: str = "random") -> np.ndarray:
    """X with NaN: at random, in every third column at once, or the more often the larger the first column is."""
    hidden = rng.random(X.shape) < share
    if pattern == "block":
        hidden = hidden[:, :1] & (np.arange(X.shape[1]) % 3 == 0)
    elif pattern == "by a column":
        hidden = rng.random(X.shape) < 2 * share * expit(2 * X[:, :1])
        hidden[:, 0] = False
    return np.where(hidden, np.nan, X)


@dataclass(frozen=True)
class Regression:
    """The design of a mixture of regressions."""

    components: Whole = 2
    rows: Whole = (80, 250)  # For each component.
    columns: Whole = (30, 1000)
    slopes: Whole = (2, 8)  # Nonzero ones, in each component.
    signal: Real = (3.0, 6.0)  # The standard deviation of a component's linear predictor.
    correlation: Real = (0.0, 0.6)
    factors: Whole = 0
    features: str = "normal"  # Or "rare", for a half that are rare 0/1 columns, or a form of `noise`.
    relation: str = "unrelated"  # Or "opposite", "same columns", "cancelling" neighbours, or "parallel".
    common: Whole = 0  # Further slopes, which all components share.
    smallest: Real = 0.0  # The last component's share of the rows.
    intercept: Real = 0.0
    shift: Real = (0.0, 1.0)  # From one component's intercept to the next.
    gate: Real = 0.0  # The slope of the first component's log-odds on the first column.
    family: str = "gaussian"
    trials: Whole = 1
    exposure: Real = 0.0  # The standard deviation of an offset.
    noise: str = "normal"
    overdispersion: Real = 0.0  # The standard deviation of noise in the linear predictor of a count.
    curvature: Real = 0.0
    heteroscedasticity: Real = 0.0
    capped: Real = 0.0  # The share of y at its cap.
    rounding: Real = 0.0
    visits: Whole = 1  # The rows of a subject.
    subject_spread: Real = 0.0  # The standard deviation of the subjects' own intercepts.
    weighted: bool = False
    copies: Whole = 1  # How often each row is entered.
    rare_effect: Real = 0.0  # The slope of the last column, which then is 1 in 3% of the rows and otherwise 0.
    outliers_in_y: Real = 0.0
    outliers_in_x: Real = 0.0
    holes: Real = 0.0
    pattern: str = "random"  # Of the holes.
    options: dict[str, Any] = field(default_factory=dict)  # What the estimator is told.


class Sample(NamedTuple):
    """A table, the other `arguments` of its fit, its truth, and further rows that have holes but no outliers."""

    design: Regression
    X: np.ndarray
    y: np.ndarray
    arguments: dict[str, np.ndarray]
    coef: np.ndarray
    labels: np.ndarray
    X_clean: np.ndarray
    y_clean: np.ndarray
    X_new: np.ndarray
    y_new: np.ndarray

    def __str__(self) -> str:
        sizes = "+".join(map(str, np.bincount(self.labels)))
        return f"{sizes} × {self.X.shape[1]}, {np.count_nonzero(self.coef[0])} slopes"


def regression(rng: Generator, design: Regression, n_new: int = 0, X: np.ndarray | None = None) -> Sample:
    """Draw a table of the design, or only a response for the standardised columns X."""
    design = settled(design, rng)
    if X is None:
        X = features(rng, design, design.components * design.rows + n_new)
    coef, subjects = slopes(rng, design, X), np.arange(len(X)) // design.visits
    if design.rare_effect:
        X[:, -1], coef[:, -1] = np.arange(len(X)) % 33 == 0, design.rare_effect
    log_odds = np.tile(np.log(shares(rng, design.components, design.smallest)), (len(X), 1))
    log_odds[:, 0] += design.gate * X[:, 0]
    labels = rng.multinomial(1, softmax(log_odds, axis=1)).argmax(axis=1)[subjects * design.visits]
    offset = rng.normal(0, design.exposure, len(X))
    level = design.intercept + design.shift * labels + offset + rng.normal(0, design.subject_spread, len(X))[subjects]
    y = response(rng, design, level, (X @ coef.T)[np.arange(len(X)), labels], labels)

    n_rows = len(X) - n_new
    seen_X, seen_y = with_holes(rng, X, design.holes, design.pattern), y[:n_rows].copy()
    rows = some(rng, n_rows, design.outliers_in_y)
    signs = rng.choice([-1, 1], len(rows)) if design.family == "gaussian" else 1
    seen_y[rows] += np.round(signs * y.std() * 10 ** rng.uniform(1, 2.5, len(rows)))
    rows = some(rng, n_rows, design.outliers_in_x)
    seen_X[rows, rng.choice(np.flatnonzero(coef.any(axis=0)), len(rows))] = 10 ** rng.uniform(1.5, 3, len(rows))

    optional = {
        "groups": (design.visits > 1, subjects),
        "trials": (design.family == "binomial", np.full(len(X), design.trials)),
        "offset": (design.exposure > 0, offset),
        "sample_weight": (design.weighted, rng.lognormal(0, 0.5, len(X))),
    }
    old, new = np.repeat(np.arange(n_rows), design.copies), slice(n_rows, None)
    arguments = {name: values[old] for name, (used, values) in optional.items() if used}
    return Sample(design, seen_X[old], seen_y[old], arguments, coef, labels[old], X[old], y[old], seen_X[new], y[new])


def features(rng: Generator, design: Regression, n_rows: int) -> np.ndarray:
    if design.features not in ("normal", "rare"):
        return chained(noise(rng, design.features, (n_rows, design.columns)), design.correlation)
    X = columns(rng, n_rows, design.columns, design.correlation, design.factors)
    if design.features == "rare":
        X[:, 1::2] = rng.random(X[:, 1::2].shape) < rng.uniform(0.005, 0.03, design.columns // 2)
    return X


def slopes(rng: Generator, design: Regression, X: np.ndarray) -> np.ndarray:
    """Each component's slopes. Rare columns get none: they are there to tempt the fit."""

    def scaled(vectors: np.ndarray) -> np.ndarray:
        return design.signal * vectors / (X @ vectors.T).std(axis=0)[:, None]

    coef = np.zeros((design.components, X.shape[1]))
    usable = coef[:, ::2] if design.features == "rare" else coef
    usable[:] = [sparse_vector(rng, usable.shape[1], design.slopes) for _ in coef]
    if design.relation == "opposite":
        coef[1] = -coef[0]
    elif design.relation == "same columns":
        coef[1:] = rng.normal(size=coef[1:].shape) * (coef[0] != 0)
    elif design.relation == "cancelling":
        coef -= np.roll(coef, 1, axis=1)
    own = np.zeros_like(coef) if design.relation == "parallel" else scaled(coef)
    return own + scaled(sparse_vector(rng, X.shape[1], design.common)[None]) if design.common else own


def response(
    rng: Generator, design: Regression, level: np.ndarray, products: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    standard = products / design.signal
    predictor = level + products + design.curvature * standard**2 + rng.normal(0, design.overdispersion, len(level))
    if design.family == "poisson":
        return rng.poisson(np.exp(predictor)).astype(float)
    if design.family == "binomial":
        return rng.binomial(design.trials, expit(predictor)).astype(float)
    spread = rng.uniform(0.6, 1.2, design.components)[labels] * np.exp(design.heteroscedasticity * standard)
    y = predictor + spread * noise(rng, design.noise, len(level))
    y = np.minimum(y, np.quantile(y, 1 - design.capped))
    return np.round(y / design.rounding) * design.rounding if design.rounding else y
